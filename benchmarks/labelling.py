"""Labelling through a real `lookalike serve`: a scripted curator's work, and marks under kills.

Both take a folder to work in, and a set in the objects layout. `snapping` takes an index of such a
set's gallery, and measures how much tighter its boxes become.
"""

import csv
import random
import shutil
import subprocess
import sys
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count, groupby
from pathlib import Path

import httpx
import numpy as np
import typer

from lookalike import Box, Example, Hit, Index, Labels, Query, overlaps, snap

GOAL, FOUND, LOOSE = 0.9, 0.5, 0.2
SHOWN = 20
"""Pictures in a round, as on the page."""
PATIENCE = 2
"""Rounds without a new object, after which the curator gives up a label's search."""

app = typer.Typer(help=__doc__, pretty_exceptions_enable=False)


def prepare(work: Path, labelled: Path, pictures: int, feature: str | None) -> Index:
    """Return an index, without labels, of the set's first pictures."""
    (work / "pictures").mkdir(parents=True, exist_ok=True)
    for path in sorted((labelled / "gallery").iterdir())[:pictures]:
        if not (work / "pictures" / path.name).exists():
            shutil.copyfile(path, work / "pictures" / path.name)
    index = Index.build(work / "pictures", work / "index.zarr", feature=feature)
    Labels(index).path.unlink(missing_ok=True)
    return index


@contextmanager
def serving(index: Index) -> Iterator[tuple[httpx.Client, subprocess.Popen[str]]]:
    command = [sys.executable, "-m", "lookalike", "serve", "--port", "0", "--previews", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*command, "--index", str(index.path)], text=True, **pipes) as server:
        try:
            url = f"{server.stdout.readline().strip()}api"
            with httpx.Client(base_url=url, timeout=600, trust_env=False) as client:
                yield client, server
        finally:
            server.kill()


def listing(client: httpx.Client) -> dict[str, str]:
    """Return the pictures' ids, by name."""
    pictures = client.get("pictures", params={"count": 1000}).json()["pictures"]
    return {each["name"]: each["id"] for each in pictures}


class Curator:
    """Does what the page allows, and counts each click, key and drag. Scrolling is free."""

    def __init__(self, client: httpx.Client, truth: Path, labels: list[str]) -> None:
        self.client, self.ids, self.cost = client, listing(client), Counter[str]()
        self.missing = defaultdict(list)
        """By picture, the label and box of each object that is neither boxed nor difficult."""
        with truth.open(newline="") as file:
            for row in csv.DictReader(file):
                if row["image"] in self.ids and row["label"] in labels and row["difficult"] == "0":
                    box = Box.of([row[side] for side in Box._fields])
                    self.missing[row["image"]].append((row["label"], box))
        self.objects = self.left()
        self.boxed, self.opened, self.pen = set[str](), set[str](), ""

    def left(self) -> int:
        return sum(map(len, self.missing.values()))

    def is_done(self) -> bool:
        return self.left() <= (1 - GOAL) * self.objects

    def save(self, label: str, **change: object) -> dict:
        answer = self.client.post("labels", params={"label": label}, json={"label": label} | change)
        return answer.raise_for_status().json()

    def draw_all(self, name: str) -> None:
        """In an open picture, draw every box that it lacks."""
        self.opened.add(name)
        for label, box in sorted(self.missing.pop(name, [])):
            self.cost["drawing"] += 1 + (label != self.pen)  # a key sets its label
            self.pen = label
            self.save(label, drawn={"id": self.ids[name], "box": box})

    def seed(self, label: str) -> dict | None:
        """Take the first picture that shows the label, and box its largest."""
        for name, id in self.ids.items():
            if boxes := [box for own, box in self.missing.get(name, []) if own == label]:
                self.pen = label
                self.cost["queries"] += 4  # Collection, the picture, the drag and the label
                return {"id": id, "box": max(boxes, key=lambda box: box.width * box.height)}
        return None

    def round(self, label: str, query: dict) -> int:
        """Judge one list, and return how many objects it has led to."""
        before, marks = self.left(), self.save(label)["marks"]
        search = query | {"label": label, "top": SHOWN + len(marks)}
        search |= {"per_image": "all", "weak": True}
        hits = self.client.post("search", json=search).raise_for_status().json()["hits"]
        for mark in marks:
            boxes = [mark["box"], mark["origin"] or mark["box"]]
            hits = [
                hit
                for hit in hits
                if hit["id"] != mark["id"] or overlaps(hit["box"], boxes).max() <= FOUND
            ]
        names = list(dict.fromkeys(hit["name"] for hit in hits))[:SHOWN]
        hits = sorted((hit for hit in hits if hit["name"] in names), key=lambda hit: -hit["score"])
        verdicts, loose = [], []
        for hit in hits:
            own = [each for each in self.missing[hit["name"]] if each[0] == label]
            best = max(((overlaps(hit["box"], each[1]).item(), each) for each in own), default=[0])
            verdicts.append(best[0] >= FOUND)
            if best[0] >= FOUND:
                self.missing[hit["name"]].remove(best[1])
                self.boxed.add(hit["name"])
            elif best[0] >= LOOSE:
                loose.append(hit["name"])
        self.cost["marking"] += _clicks(verdicts) + 1  # and Next round
        judged = {
            key: [hit for hit, right in zip(hits, verdicts, strict=True) if right == wanted]
            for key, wanted in (("right", True), ("wrong", False))
        }
        self.save(label, query=query, **judged)
        for name in dict.fromkeys(loose):
            if self.missing[name]:
                self.cost["opening"] += 2  # the pencil, and Delete for the loose box
                self.draw_all(name)
        return before - self.left()

    def page_through(self, names: list[str], stage: str) -> None:
        for name in names:
            if name not in self.opened and not self.is_done():
                self.cost[stage] += 1
                self.draw_all(name)


def _clicks(verdicts: list[bool]) -> int:
    """Each run takes a click with Shift, or each right one a click and the rest one more."""
    return min(len(list(groupby(verdicts))), sum(verdicts) + 1)


@app.command()
def curator(
    work: Path,
    labelled: Path,
    labels: str = "bicycle,car,horse",
    pictures: int = 400,
    feature: str | None = None,
) -> None:
    """Label 90% of some classes' objects, against drawing every box and paging every picture."""
    index = prepare(work, labelled, pictures, feature)
    with serving(index) as (client, _):
        person = Curator(client, labelled / "truth.csv", labels.split(","))
        for label in labels.split(","):
            query, idle = person.seed(label), 0
            while query and idle < PATIENCE and not person.is_done():
                idle = 0 if person.round(label, query) else idle + 1
            print(f"after {label}: {person.left()} left, {person.cost.total()} actions", flush=True)
        person.page_through(sorted(person.boxed), "reviewing")
        print(f"after the review: {person.left()} left, {person.cost.total()} actions")
        person.page_through(list(person.ids), "paging")
    by_hand, spent = person.objects + pictures, person.cost.total()
    print(f"{len(Labels(index).boxes())} boxes saved, of {person.objects} objects")
    print(f"{spent} actions, {spent / by_hand:.2f} of {by_hand} by hand: {dict(person.cost)}")


@app.command()
def kills(work: Path, labelled: Path, times: int = 100) -> None:
    """Kill the server while two clients mark, and count the acknowledged marks that are lost."""
    index, acknowledged, numbers = prepare(work, labelled, 8, "hog"), set(), count()
    labels, chance, unfinished = Labels(index), random.Random(0), 0

    def mark(client: httpx.Client, id: str, started: threading.Event) -> None:
        with suppress(httpx.TransportError):
            while True:
                label, right = f"label {next(numbers)}", [{"id": id, "box": [5, 5, 50, 50]}]
                client.post("labels", json={"label": label, "right": right}).raise_for_status()
                acknowledged.add(label)
                started.set()

    for _ in range(times):
        with serving(index) as (client, server):
            started, ids = threading.Event(), list(listing(client).values())[:2]
            tabs = [threading.Thread(target=mark, args=(client, id, started)) for id in ids]
            for tab in tabs:
                tab.start()
            assert started.wait(120)
            threading.Event().wait(chance.uniform(0, 0.1))
            server.kill()
            server.wait()
            for tab in tabs:
                tab.join()
        unfinished += labels.path.with_name(f"{labels.path.name}-journal").exists()
    lost = acknowledged - labels.tallies().keys()
    print(f"{times} kills, {unfinished} of them within a write")
    print(f"{len(acknowledged):,} marks acknowledged, {len(lost)} lost")


def right_hits(index: Index, labelled: Path, labels: str, draw: int, top: int) -> dict[Hit, Box]:
    """Return the right hits of one query of each label, with the objects that they are on."""
    truth, queries = defaultdict(list), defaultdict(list)
    for name in ("truth.csv", "queries.csv"):
        with (labelled / name).open(newline="") as file:
            for row in csv.DictReader(file):
                box, label = Box.of([row[side] for side in Box._fields]), row["label"]
                if "query" in row:
                    queries[label].append(
                        Query([Example(labelled / row["image"], box)], name=label)
                    )
                elif row["difficult"] == "0":
                    truth[label, row["image"]].append(box)
    right, names = {}, queries if labels == "all" else labels.split(",")
    for hit in index.search([queries[name][draw] for name in names], top=top, using="dinov2"):
        boxes = truth[hit.query, hit.image]
        if boxes and (shared := overlaps(hit.box, boxes)).max() >= FOUND:
            right[hit] = boxes[shared.argmax()]
    return right


@app.command()
def snapping(
    index: Path,
    labelled: Path,
    labels: str = "all",
    top: int = 40,
    boxes: int = 150,
    draw: int = 0,
    refiner: str = "sam",
) -> None:
    """Snap a sample of `dinov2`'s right hits, against the truth. `draw` picks the queries."""
    right = right_hits(Index(index), labelled, labels, draw, top)
    right = dict(random.Random(0).sample(list(right.items()), min(boxes, len(right))))
    first, *rest = right
    snapped = list(snap([first], refiner))  # it loads the network
    start = time.perf_counter()
    snapped += snap(rest, refiner)
    each = (time.perf_counter() - start) / len(rest)
    for name, hits in (("found", right), ("snapped", snapped)):
        pairs = zip(hits, right.values(), strict=True)
        shared = np.array([overlaps(hit.box, box).item() for hit, box in pairs])
        shares = ", ".join(f"{np.mean(shared >= n):.2f} at {n}" for n in (0.5, 0.75, 0.9))
        print(f"{len(right)} boxes as {name}: {shares}; mean IoU {shared.mean():.3f}")
    print(f"{sum(bool(hit.mask) for hit in snapped)} have a mask; {each:.2f} s a box")


if __name__ == "__main__":
    app()
