"""An index that keeps up and survives: kills, idle updates, large JPEGs and small stamps.

The indexes hold `hog` alone.
"""

import csv
import io
import multiprocessing
import shutil
import tempfile
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import typer
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from lookalike import Box, Index, LookalikeError, overlaps
from lookalike.compute.threads import usable_cpus
from lookalike.indexing import writer
from lookalike.store.manifest import read_manifest
from measuring import lookalike

app = typer.Typer(help=__doc__)
HOG = "--feature", "hog"
build = partial(Index.build, feature="hog")


@contextmanager
def scratch() -> Iterator[tuple[Path, Path]]:
    """Give an empty folder for pictures, and a place for their index."""
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name).resolve() / "pictures").mkdir()
        yield folder, folder.with_name("index")


def photographs(images: Path, count: int) -> list[Image.Image]:
    return [Image.open(path).convert("RGB") for path in sorted(images.glob("*.jpg"))[:count]]


@app.command()
def kills(images: Path, count: int = 100) -> None:
    """Kill first builds, updates and rebuilds at random, then search, resume and compare."""
    warnings.simplefilter("ignore")
    writer.SEGMENT_BYTES = 150_000
    random = np.random.default_rng(0)
    sources = [p.resize((96, 72)) for p in photographs(images, 60)]
    fork = multiprocessing.get_context("fork")  # the time goes on indexing, and none on imports

    def write(path: Path) -> None:
        first, *others = (sources[at] for at in random.integers(60, size=random.choice([1, 1, 3])))
        first.save(path, save_all=True, append_images=others)

    def results(root: Path) -> list[tuple[object, ...]]:
        hits = Index(root).search(sources[0], (10, 10, 60, 50), top=1000)
        return [(hit.image, hit.page, hit.box, hit.score) for hit in hits]

    with scratch() as (folder, root):
        for number in range(8):
            write(folder / f"{number}.tif")
        clean, killed, empty, seconds = root.with_name("clean"), 0, 0, {}
        results(build(folder, root).path)
        while killed < count:
            kind = str(random.choice(["first", "update", "update", "rebuild"]))
            paths = list(random.permutation(np.array(sorted(folder.iterdir()))))
            paths[0].unlink()
            paths[1].replace(paths[0])
            write(paths[1])
            write(paths[2])
            shutil.copy(paths[3], paths[4])
            if kind == "first":
                shutil.rmtree(root)

            options, start = {"rebuild": kind == "rebuild"}, time.perf_counter()
            child = fork.Process(target=build, args=(folder, root), kwargs=options)
            child.start()
            child.join(random.uniform(0, seconds[kind]) if kind in seconds else None)
            child.kill()
            child.join()
            seconds.setdefault(kind, time.perf_counter() - start)
            assert child.exitcode in (0, -9)
            killed += child.exitcode == -9
            try:
                assert results(root)
            except LookalikeError as error:
                if kind != "first" or not ("no index" in str(error) or "is empty" in str(error)):
                    raise
                empty += 1

            assert not build(folder, root).changes.repaired
            assert results(root) == results(build(folder, clean, rebuild=True).path)
            assert len(list(root.iterdir())) == len(read_manifest(root).bundles) + 2
    print(f"{killed} kills all ended as a clean build. {empty} came before the first segment.")


@app.command()
def idle(folder: Path) -> None:
    """Time the first run of the command on a folder, and a run with nothing changed."""
    with scratch() as (_, root):
        first, *again = (lookalike("index", folder, *HOG, "--index", root) for _ in range(4))
    seconds = float(np.median([run.seconds for run in again]))
    print(first.output.splitlines()[-1])
    print(f"first {first.seconds:.1f} s, again {seconds:.2f} s: {seconds / first.seconds:.1%}")


@app.command()
def jpegs(images: Path, count: int = 60) -> None:
    """Time indexing 12-megapixel mosaics of photographs, beside Pillow's decoding of them."""
    threads, tiles = usable_cpus(), [p.resize((500, 375)) for p in photographs(images, 64)]

    def decode(path: Path) -> None:
        with Image.open(path) as image:
            image.load()

    with scratch() as (folder, root), ThreadPoolExecutor(threads) as pool:
        for number in range(count):
            mosaic = Image.new("RGB", (4000, 3000))
            for place, at in enumerate(np.random.default_rng(number).permutation(64)):
                mosaic.paste(tiles[at], (place % 8 * 500, place // 8 * 375))
            mosaic.save(folder / f"{number}.jpg", quality=92)
        megabytes = np.mean([path.stat().st_size for path in folder.iterdir()]) / 1e6
        ours, theirs = [], []
        for _ in range(3):
            start = time.perf_counter()
            build(folder, root, rebuild=True)
            middle = time.perf_counter()
            list(pool.map(decode, folder.iterdir()))
            ours.append((middle - start) / count)
            theirs.append((time.perf_counter() - middle) / count)
    print(f"{count} files of {megabytes:.1f} MB, {threads} threads")
    print(f"index {min(ours) * 1000:.1f} ms each, Pillow {min(theirs) * 1000:.1f} ms each")


def stamp(kind: int) -> Image.Image:
    """Return the 100-pixel mask of one of several round stamps."""
    mask = Image.new("L", (400, 400))
    pen = ImageDraw.Draw(mask)
    pen.ellipse((4, 4, 396, 396), outline=255, width=16)
    pen.regular_polygon((200, 200, 170), 3 + kind, outline=255, width=12)
    pen.text((200, 200), "RKM"[kind], 255, ImageFont.load_default(170), "mm", stroke_width=4)
    return mask.resize((100, 100), Image.Resampling.LANCZOS)


def scan(seed: int, kind: int) -> tuple[Image.Image, Box]:
    """Return a page of type with a stamp anywhere on it, unevenly inked, and the stamp's box."""
    random, page = np.random.default_rng(seed), Image.new("L", (3600, 5000), 235)
    pen, font = ImageDraw.Draw(page), ImageFont.load_default(56)
    for y in range(300, 4700, 110):
        words = random.choice(list("abcdefghiklmnoprstuOQ    "), random.integers(40, 110))
        pen.text((300, y), "".join(words), 40, font)
    x, y = random.integers(50, (3450, 4850)).tolist()
    ink = np.asarray(stamp(kind).rotate(random.uniform(-4, 4))) * random.uniform(0.4, 1, (100, 100))
    page.paste(60, (x, y), Image.fromarray(ink.astype(np.uint8)))
    grain = random.integers(0, 12, (5000, 3600), np.uint8)
    blurred = np.asarray(page.filter(ImageFilter.BoxBlur(1)))
    return Image.fromarray(blurred + grain), Box(x, y, 100, 100)


@app.command()
def stamps(count: int = 12) -> None:
    """Find a 100-pixel stamp on 5,000-pixel pages, two thirds of which have other stamps."""
    with scratch() as (folder, root):
        truth = {}
        for seed in range(count):
            page, box = scan(seed, seed % 3)
            page.save(folder / f"{seed}.jpg", quality=85)
            truth |= {f"{seed}.jpg": box} if seed % 3 == 0 else {}
        page, box = scan(count, 0)
        page.save(query := root.with_name("query.jpg"), quality=85)
        table, drawn = root.with_name("hits.csv"), ",".join(map(str, box))
        for size in (0, 100):
            run = lookalike("index", folder, *HOG, "--index", root, "--min-size", size)
            search = lookalike("search", query, "--box", drawn, "--index", root, "--output", table)
            rows = list(csv.DictReader(io.StringIO(table.read_text("utf-8-sig"))))[: len(truth)]
            boxes = [[float(row[key]) for key in ("x", "y", "width", "height")] for row in rows]
            found = sum(
                row["image"] in truth and overlaps(box, truth[row["image"]])[0, 0] >= 0.5
                for row, box in zip(rows, boxes, strict=True)
            )
            print(
                f"--min-size {size}: {found} of the first {len(truth)} right; indexing"
                f" {run.seconds:.1f} s and {run.megabytes:,.0f} MB at its peak;"
                f" {Index(root).info().bytes / count / 1e6:.1f} MB a page;"
                f" search {search.megabytes:,.0f} MB\n{search.output}"
            )


if __name__ == "__main__":
    app()
