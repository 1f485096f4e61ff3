"""Objectness: its recall on annotated pictures, and its time against decoding them."""

import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import typer
from numpy.typing import NDArray
from PIL import Image

from lookalike import Bytes, overlaps, read_picture, suppress
from lookalike.evaluation import read_set
from lookalike_plugins.searchers.objectness.bayes import shipped
from lookalike_plugins.searchers.objectness.cues import as_boxes
from lookalike_plugins.searchers.objectness.proposals import OVERLAP, propose

COUNTS = (10, 25, 100, 1000)

app = typer.Typer(help=__doc__)


def sample(images: Path, pictures: int) -> list[Path]:
    paths = sorted(images.glob("*.jpg"))
    return [paths[row] for row in np.random.default_rng(0).permutation(len(paths))[:pictures]]


@app.command()
def recall(images: Path, devkit: Path, pictures: int = 2000) -> None:
    """Print the share of objects that one of the best windows overlaps by 0.5 or more."""
    learnt = shipped()
    fixed = as_boxes(learnt.windows)
    fixed = fixed[suppress(fixed, learnt.prior, OVERLAP, max(COUNTS))]
    found: dict[str, list[NDArray[np.bool_]]] = defaultdict(list)
    difficult: list[bool] = []
    labelled = read_set(devkit, "test", images).boxes
    for path in sample(images, pictures):
        picture = read_picture(path)
        objects = [each for each in labelled if each.image == path.name]
        truth = np.array([each.box for each in objects]) / np.tile(picture.size, 2)
        difficult += [each.difficult for each in objects]
        proposed, _ = propose(picture.pixels, max(COUNTS))
        for name, boxes in (("objectness", proposed), ("fixed boxes", fixed)):
            hits = overlaps(truth, boxes) >= 0.5
            found[name].extend(np.column_stack([hits[:, :count].any(axis=1) for count in COUNTS]))
    easy = ~np.array(difficult)
    for title, counted in (("all objects", np.ones_like(easy)), ("not difficult", easy)):
        print(f"{f'{title} ({counted.sum()})':24}", *(f"{count:6}" for count in COUNTS))
        for name, rows in found.items():
            print(f"  {name:22}", *(f"{share:6.3f}" for share in np.array(rows)[counted].mean(0)))


def decoded(path: Path) -> Bytes:
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB"))


@app.command()
def speed(images: Path, pictures: int = 300) -> None:
    """Print the mean time to propose 25 windows, beside Pillow's to decode the same JPEGs."""
    paths = sample(images, pictures)
    arrays = [decoded(path) for path in paths]
    propose(arrays[0])

    def decode() -> None:
        for path in paths:
            with Image.open(path) as image:
                image.load()

    with ThreadPoolExecutor(2) as pool:
        jobs: dict[str, Callable[[], object]] = {
            "decode": decode,
            "propose": lambda: list(map(propose, arrays)),
            "propose, two threads": lambda: list(pool.map(propose, arrays)),
        }
        best = dict.fromkeys(jobs, np.inf)
        for _ in range(3):
            for name, job in jobs.items():
                start = time.perf_counter()
                job()
                best[name] = min(best[name], (time.perf_counter() - start) / len(paths))
    for name, seconds in best.items():
        print(f"{name:22} {seconds * 1000:6.2f} ms {seconds / best['decode']:5.1f}×")


if __name__ == "__main__":
    app()
