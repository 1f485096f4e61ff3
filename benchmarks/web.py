"""The page: time to the first crops and early hits, long lists, many clients, and cancelling.

`prepare` fills a working folder once, and the other commands measure a real `lookalike serve`
on it. They need Chromium on the PATH.
"""

import csv
import os
import re
import shutil
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
import psutil
import typer
from PIL import Image
from playwright.sync_api import Page, expect, sync_playwright

from lookalike import Box, Index, LookalikeWarning
from lookalike.search.settings import Options
from lookalike.web.service import SearchService

QUERIES = 10
ROW = 4
"""Crops in the first row, in a window of 1440×900."""
FRAME = 1000 / 60
MANY = 100_000
AS_THE_PAGE: Options = {"per_image": "all", "weak": True, "fold_duplicates": True}

app = typer.Typer(help=__doc__, pretty_exceptions_enable=False)
warnings.simplefilter("ignore", LookalikeWarning)

WATCH_PAINTS = """() => {
  addEventListener("pointerup", (event) => (window.letGo = event.timeStamp), true);
  window.paints = new Map();
  new PerformanceObserver((list) => {
    for (const entry of list.getEntries()) paints.set(entry.element, entry.renderTime);
  }).observe({ type: "element" });
}"""
WATCH_LIST = """() => {
  const inFrame = (name) => requestAnimationFrame(() => (window[name] ??= performance.now()));
  addEventListener("pointerup", () => (window.firstAt = window.wholeAt = null), true);
  new MutationObserver(() => {
    if (!document.querySelector(".hit")) return;
    inFrame("firstAt");
    if (!document.getElementById("count").textContent.endsWith("so far")) inFrame("wholeAt");
  }).observe(document.getElementById("results"), { childList: true, subtree: true });
}"""
AWAIT_PAINTS = """async (count) => {
  for (let tries = 0; tries < 100; tries++) {
    await new Promise((resolve) => setTimeout(resolve, 250));
    const images = [...document.querySelectorAll(".hit img:first-child")].slice(0, count);
    if (images.length && images.every((image) => paints.has(image))) {
      return Math.max(...images.map((image) => paints.get(image))) - letGo;
    }
  }
  throw new Error("No crops were painted.");
}"""
SCROLL = """async ([frames, step]) => {
  const gaps = [];
  for (let last = await new Promise(requestAnimationFrame); gaps.length < frames; ) {
    scrollBy(0, step);
    const now = await new Promise(requestAnimationFrame);
    gaps.push(now - last);
    last = now;
  }
  return gaps;
}"""
LEAP = """async (share) => {
  const [start, old] = [performance.now(), document.querySelector(".tile")];
  scrollTo(0, share * document.body.scrollHeight);
  const images = () => [...document.querySelectorAll(".tile img")];
  while (old?.isConnected || !images().length || !images().every((image) => image.complete)) {
    await new Promise(requestAnimationFrame);
  }
  return performance.now() - start;
}"""


def read_queries(folder: Path) -> list[tuple[Path, Box]]:
    with (folder / "queries.csv").open(newline="") as file:
        return [(folder / name, Box.of(box)) for name, *box in csv.reader(file)]


def enlarge(source: Path, target: Path) -> float:
    """Save a picture at 24 megapixels, with a camera's grain, and return the factor."""
    image = Image.open(source).convert("RGB")
    factor = (24e6 / (image.width * image.height)) ** 0.5
    size = round(image.width * factor), round(image.height * factor)
    pixels = np.array(image.point(lambda v: min(v, 243)).resize(size, Image.Resampling.BILINEAR))
    grain = np.random.default_rng(0).integers(0, 13, (61, size[0], 1), np.uint8).repeat(3, 2)
    pixels += np.resize(grain, pixels.shape)
    Image.fromarray(pixels).save(target, quality=92)
    return factor


def build(work: Path, name: str) -> Index:
    index = Index.build(work / name / "pictures", work / name / "index.zarr", rebuild=True)
    os.environ["XDG_CACHE_HOME"] = str(work / name / "cache")
    service = SearchService(index)
    for entry in service.previews.missing(service.collection().entries):
        service.previews.make(entry, "preview")
    return index


@app.command()
def prepare(work: Path, gallery: Path, queries: Path) -> None:
    """Make three collections from a folder of small JPEGs and a queries file, with previews.

    In `large`, the queries' pictures and their best hits have 24 megapixels. `many` is copies.
    """
    with queries.open(newline="") as file:
        rows = list(csv.DictReader(file))
    chosen = [
        (queries.parent / row["image"], Box.of([row[key] for key in Box._fields]))
        for row in rows[:: len(rows) // QUERIES][:QUERIES]
    ]
    for name in ("small", "large"):
        if not (work / name).exists():
            shutil.copytree(gallery, work / name / "pictures", copy_function=shutil.copyfile)
            with (work / name / "queries.csv").open("w", newline="") as file:
                for path, box in chosen:
                    target = work / name / path.name
                    shutil.copyfile(path, target)
                    factor = enlarge(path, target) if name == "large" else 1
                    csv.writer(file).writerow([path.name, *box.scaled(factor, factor)])
            if name == "large":
                index = Index(work / "small/index.zarr")
                for image in {hit.image for q in chosen for hit in index.search(*q, top=ROW + 2)}:
                    enlarge(gallery / image, work / "large/pictures" / image)
        build(work, name)
    if not (work / "many").exists():
        for number, path in enumerate(sorted(gallery.iterdir())[:200]):
            small = Image.open(path).convert("RGB")
            small.thumbnail((320, 320))
            for batch in range(MANY // 200):
                target = work / f"many/pictures/box {batch}/scan {number}.jpg"
                target.parent.mkdir(parents=True, exist_ok=True)
                if batch:
                    target.hardlink_to(work / "many/pictures/box 0" / target.name)
                else:
                    small.save(target, quality=60)
    build(work, "many")


@contextmanager
def serving(
    folder: Path, previews: bool = True, index: Path | None = None
) -> Iterator[tuple[str, psutil.Process]]:
    """Give the address and process of a server that has finished starting."""
    command = [sys.executable, "-m", "lookalike", "serve", "--port", "0"]
    environment = os.environ | {"XDG_CACHE_HOME": str(folder / ("cache" if previews else "none"))}
    command += ["--index", str(index or folder / "index.zarr")]
    command += [] if previews else ["--previews", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment, text=True) as server:
        try:
            assert server.stdout
            url, process = server.stdout.readline().strip(), psutil.Process(server.pid)
            while process.cpu_percent(0.5) > 5:
                pass
            yield url, process
        finally:
            server.terminate()


@contextmanager
def browsing(url: str) -> Iterator[Page]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.goto(url)
        page.wait_for_selector(".tile")
        yield page


def milliseconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return 1000 * (time.perf_counter() - start)


def draw(page: Page, path: Path, box: Box, rest: float = 0) -> None:
    """Open a picture, drag a box on it, and let go after so many milliseconds."""
    page.set_input_files("#file", path)
    expect(page.locator("#title")).to_have_text(path.name)
    page.wait_for_timeout(700)
    sheet = page.locator("#sheet").bounding_box()
    assert sheet
    scale = sheet["width"] / Image.open(path).width
    left, top, right, bottom = box.scaled(scale, scale).corners
    page.mouse.move(sheet["x"] + left, sheet["y"] + top)
    page.mouse.down()
    page.mouse.move(sheet["x"] + right, sheet["y"] + bottom, steps=5)
    time.sleep(rest / 1000)
    page.mouse.up()
    time.sleep(0.3)  # leaves the CPUs to the server and the browser


@app.command()
def latency(folder: Path, previews: bool = True, rest: int = 0) -> None:
    """Time from letting go of a box until the first row is on the screen, against Python.

    FOLDER is WORK/small or WORK/large. The browser has seen no preview before. By default the
    box is let go in mid-movement; with --rest, the pointer is first still for that many ms.
    """
    index, queries, rows, large = Index(folder / "index.zarr"), read_queries(folder), [], []
    index.search(*queries[0], **AS_THE_PAGE)
    with serving(folder, previews) as (url, _), browsing(url) as page:
        page.evaluate(WATCH_PAINTS)
        for number, (path, box) in enumerate(queries):
            plain, python = (
                np.median([milliseconds(search) for _ in range(3)])
                for options in ({}, AS_THE_PAGE)
                for search in [partial(index.search, path, box, **options)]
            )
            draw(page, path, box, rest + FRAME * number / len(queries))  # at any time in a frame
            rows.append((plain, python, page.evaluate(AWAIT_PAINTS, ROW)))
            large += [np.prod(hit.size) > 23e6 for hit in index.search(path, box)[:ROW]]
    plain, python, painted = np.array(rows).T
    print(f"{len(index):,} pictures; {np.mean(large):.0%} of the crops are from 24 megapixels")
    print(f"Python {np.median(python):.0f} ms, page {np.median(painted):.0f} ms (medians)")
    print(f"Python, for only the best match in each picture: {np.median(plain):.0f} ms")
    ratios = painted / python
    print(f"ratio: median {np.median(ratios):.2f}, {ratios.min():.2f} to {ratios.max():.2f}")


@app.command()
def early(index: Path, queries: Path, count: int = 5) -> None:
    """Time from letting go of a box until the first hits show, and until the whole list does.

    INDEX is a large one, and QUERIES a queries file of things that have copies in it.
    """
    with queries.open(newline="") as file:
        rows = list(csv.DictReader(file))[: count + 1]
    library, times, same = Index(index), [], 0
    with (
        TemporaryDirectory() as cache,
        serving(Path(cache), False, index) as (url, _),
        browsing(url) as page,
    ):
        page.evaluate(WATCH_PAINTS)
        page.evaluate(WATCH_LIST)
        for row in rows:  # the first only warms up
            path, box = queries.parent / row["image"], Box.of([row[key] for key in Box._fields])
            page.goto(f"{url}#")
            draw(page, path, box)
            expect(page.locator("#results")).to_have_attribute(
                "aria-busy", "false", timeout=120_000
            )
            times.append(page.evaluate("[firstAt - letGo, wholeAt - letGo]"))
            drawn = Box.of(re.findall(r"\d+", page.locator("#numbers").inner_text()))
            hits = library.search(path, drawn, **AS_THE_PAGE)
            listed = page.locator(".hit").evaluate_all("all => all.map(({ hit }) => hit)")
            same += sorted((hit["name"], Box(*hit["box"])) for hit in listed) == sorted(
                (hit.image, hit.box) for hit in hits
            )
    first, whole = np.array(times[1:]).T
    print(f"{len(library):,} pictures; {same} of {len(times)} final lists equal Python's")
    print(f"first hits {np.median(first):.0f} ms, whole list {np.median(whole):.0f} ms (medians)")
    shares = first / whole
    print(f"share: median {np.median(shares):.2f}, {shares.min():.2f} to {shares.max():.2f}")


@app.command()
def browse(folder: Path) -> None:
    """Time frames while scrolling, leaps, and the listing. FOLDER is WORK/many, or WORK/small."""
    with serving(folder) as (url, process), browsing(url) as page, httpx.Client() as client:
        page.wait_for_timeout(1000)
        gaps = np.array(page.evaluate(SCROLL, [300, 40]))
        leaps = [page.evaluate(LEAP, share) for share in (0.9, 0.5, 0.7, 0.3, 1)]
        total = client.get(f"{url}api/collection").json()["pictures"]
        listing, filtering = (
            np.median([milliseconds(partial(client.get, f"{url}api/pictures?{q}")) for q in each])
            for each in (
                [f"start={total * n // 9}&count=200" for n in range(9)],
                [f"filter=scan+{n}&count=200" for n in range(9)],
            )
        )
        print(f"{total:,} pictures, {page.locator('.tile').count()} tiles in the page")
        print(
            f"frames at 2,400 pixels a second: median {np.median(gaps):.1f} ms, longest"
            f" {gaps.max():.0f} ms, {np.mean(gaps > 25):.1%} late"
        )
        print(f"a leap, until every thumbnail has come: median {np.median(leaps):.0f} ms")
        print(f"200 entries: {listing:.1f} ms; with a new filter: {filtering:.1f} ms")
        print(f"server: {process.memory_info().rss / 1e6:.0f} MB")


def upload(url: str, path: Path) -> str:
    return str(httpx.post(f"{url}api/uploads", content=path.read_bytes()).json()["id"])


@app.command()
def soak(folder: Path, clients: int = 20, seconds: int = 60) -> None:
    """Search from many clients at once, and compare each answer with Python's."""
    index, queries = Index(folder / "index.zarr"), read_queries(folder)
    truths = [index.search(*query) for query in queries]
    with serving(folder) as (url, process), ThreadPoolExecutor(clients) as pool:
        asks, over = [{"id": upload(url, p), "box": box} for p, box in queries], threading.Event()

        def client(seed: int) -> list[bool]:
            random, verdicts = np.random.default_rng(seed), []
            with httpx.Client(base_url=url, timeout=120) as http:
                while not over.is_set():
                    number = random.integers(len(asks))
                    hits = http.post("api/search", json=asks[number]).raise_for_status().json()
                    http.get(f"api/pictures/{hits['hits'][0]['id']}/preview").raise_for_status()
                    got, truth = hits["hits"], truths[number]
                    verdicts.append(
                        [(h["name"], Box(*h["box"])) for h in got]
                        == [(h.image, h.box) for h in truth]
                        and np.allclose([h["score"] for h in got], truth.scores, rtol=1e-5)
                    )
            return verdicts

        running, memory = [pool.submit(client, seed) for seed in range(clients)], []
        for _ in range(6):
            time.sleep(seconds / 6)
            memory.append(f"{process.memory_info().rss / 1e6:.0f}")
        over.set()
        verdicts = [verdict for future in running for verdict in future.result()]
    print(f"{len(verdicts):,} searches by {clients} clients in {seconds} s, with no error")
    print(f"{verdicts.count(False)} differ from Python's")
    print(f"server, in MB after each sixth: {', '.join(memory)}")


@app.command()
def cancel(folder: Path) -> None:
    """Compare the CPU time of a slow search with what it uses after its client hangs up."""
    with serving(folder) as (url, process), httpx.Client(base_url=url, timeout=120) as client:
        path, box = read_queries(folder)[0]
        ask = {"id": upload(url, path), "box": box, "angles": list(range(0, 360, 15))}

        def cpu(job: Callable[[], object]) -> float:
            before = sum(process.cpu_times()[:2])
            job()
            return 1000 * (sum(process.cpu_times()[:2]) - before)

        search = partial(client.post, "api/search", json=ask)
        search()
        whole, wall = cpu(search), milliseconds(search)
        with suppress(httpx.ReadTimeout):
            search(timeout=wall / 2000)
        rest = cpu(partial(time.sleep, wall / 1000))
    print(f"whole search: {whole:.0f} ms of CPU; after hanging up half way: {rest:.0f} ms")


if __name__ == "__main__":
    app()
