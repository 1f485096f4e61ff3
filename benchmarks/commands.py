"""What a user waits for: each command from cold, and each call from Python when warm.

    python benchmarks/commands.py SET WORK [--feature NAME] [--more FOLDER] [--sizes 100,1400,14000]

SET holds gallery/, queries.csv and truth.csv. Collections that are larger than its gallery are
filled up from FOLDER. They and their indexes are kept in WORK, so a run can be resumed.
"""

import csv
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
import warnings
from functools import partial
from pathlib import Path

import typer

import lookalike
from lookalike import Index
from timing import seconds

LOOKALIKE = [sys.executable, "-m", "lookalike"]
BOXES = {"small": (200, 120, 80, 80), "large": (20, 20, 440, 290), "thin": (20, 140, 440, 50)}


def command(*words, repeats=1, **options):
    line = [*LOOKALIKE, *map(str, words)]
    run = partial(subprocess.run, line, check=True, stdout=subprocess.DEVNULL, **options)
    return seconds(run, repeats)


def make_set(source, more, size, folder):
    """The first pictures of a set with their truth, and then unlabelled ones."""
    if folder.exists():
        return
    (folder / "gallery").mkdir(parents=True)
    files = sorted((source / "gallery").iterdir()) + sorted(more.rglob("*.jpg") if more else [])
    for path in files[:size]:
        shutil.copy(path, folder / "gallery")
    for name in ("queries.csv", "truth.csv"):
        with (source / name).open() as old, (folder / name).open("w", newline="") as new:
            rows = csv.DictReader(old)
            writer = csv.DictWriter(new, rows.fieldnames)
            writer.writeheader()
            for row in rows:
                if name == "queries.csv":
                    writer.writerow(row | {"image": (source / row["image"]).resolve()})
                elif (folder / "gallery" / Path(row["image"]).name).exists():
                    writer.writerow(row)


def until_served(index):
    start, line = time.perf_counter(), ["serve", "--index", index, "--port", "0", "--no-open"]
    with subprocess.Popen([*LOOKALIKE, *line], stdout=subprocess.PIPE, text=True) as server:
        try:
            url = next(word for word in server.stdout.readline().split() if "://" in word)
            urllib.request.build_opener(urllib.request.HTTPCookieProcessor).open(url).read()
            return time.perf_counter() - start
        finally:
            server.terminate()


def indexing(folder, path, feature):
    """The time of the first build is kept beside the index."""
    note = path.with_suffix(".json")
    if not note.exists():
        words = "index", folder / "gallery", "--index", path, "--feature", feature, "--rebuild"
        note.write_text(json.dumps(command(*words)))
    return json.loads(note.read_text())


def measure(folder, feature, picture, detector, out):
    """Yield what was done, and its seconds: one figure, or one for each box."""
    path = folder.with_name(f"{folder.name}-{feature}.zarr")
    here = "--index", path
    yield "`index`", [indexing(folder, path, feature)]
    yield "`index`, unchanged", [command("index", folder / "gallery", *here)]
    boxes = [("--box", ",".join(map(str, box))) for box in BOXES.values()]
    yield (
        "`search`",
        (cold := [command("search", picture, *box, *here, repeats=3) for box in boxes]),
    )
    yield "`search`, 100 queries", [command("search", "--queries", folder / "queries.csv", *here)]
    yield "`serve`, until the page", [until_served(path)]
    yield "`info`", [command("info", *here, repeats=3)]
    figures = "--output", out / "figures"
    yield "`explain`", [taken := command("explain", picture, *boxes[1], *here, *figures, repeats=3)]
    print(f"`explain` takes {taken / cold[1]:.1f} times a cold search of {folder.name} pictures")
    yield "`evaluate`, 100 queries", [command("evaluate", folder, *here)]
    if not detector.exists():
        words = "detect", "build", folder, detector, "--label", "car", *here
        print(f"A detector of cars from {folder.name} pictures: {command(*words):.1f} s")
    yield "`detect run`, one class", [command("detect", "run", detector, *here)]

    yield "`Index()`", [seconds(partial(Index, path), 9)]
    index = Index(path)
    for _ in range(2):  # a process's first searches check the index, and load torch
        hits = [index.search(picture, box) for box in BOXES.values()][1]
    yield "`Index.search`", [seconds(partial(index.search, picture, b), 5) for b in BOXES.values()]
    yield "`Index.examine`", [seconds(partial(index.examine, picture, BOXES["large"]), 5)]
    yield "`Index.info`", [seconds(index.info, 5)]
    for name in ("hits.csv", "hits.html"):
        yield f"`Hits.save`, {name}", [seconds(partial(hits.save, out / name), 3)]
    copy = shutil.copytree(path, out / "copy.zarr", copy_function=os.link)  # it gains statistics
    yield "`background`", [command("background", "--index", copy)]


def shown(times):
    if max(times) < 0.3:
        return ", ".join(f"{1e3 * each:.{each < 0.01:d}f}" for each in times) + " ms"
    return ", ".join(f"{each:.{2 if each < 1 else 1}f}" for each in times) + " s"


def main(
    source: Path,
    work: Path,
    feature: str = "hog",
    more: Path | None = None,
    sizes: str = "100,1400,14000",
) -> None:
    warnings.simplefilter("ignore", lookalike.LookalikeWarning)
    pictures = sorted((source / "gallery").iterdir())
    picture = next(path for path in pictures if lookalike.read_picture(path).size == (500, 375))
    table = {}
    for size in sizes.split(","):
        make_set(source, more, int(size), work / size)
        with tempfile.TemporaryDirectory(dir=work) as out:
            detector = work / f"cars-{feature}.npz"
            for what, times in measure(work / size, feature, picture, detector, Path(out)):
                table.setdefault(what, []).append(shown(times))
    print(f"| `{feature}` |", sizes.replace(",", " | "), "|")
    for what, cells in table.items():
        print(f"| {what} |", " | ".join(cells), "|")
    for word in ("--help", "plugins"):
        print(f"lookalike {word}: {command(word, repeats=3):.2f} s")
    with tempfile.TemporaryDirectory() as out:
        fresh = os.environ | {"NUMBA_CACHE_DIR": out}
        for name in ("first", "second"):
            taken = command("demo", "--folder", Path(out, name), env=fresh)
            print(f"The {name} demo after installing: {taken:.1f} s")


if __name__ == "__main__":
    typer.run(main)
