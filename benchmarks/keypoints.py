"""Time default indexing and search against OpenCV's SIFT, and on originals that are slow to read.

    python benchmarks/keypoints.py SET [--only index,search,originals]

SET holds gallery/ and queries.csv. It needs the `bench` extra. The peer's search is RootSIFT, the
ratio test and RANSAC on every picture, with the descriptors in memory, on the same threads.
"""

import argparse
import tempfile
import warnings
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

import lookalike
from lookalike.compute.threads import usable_cpus
from speed import LOOKALIKE, Bench, row, run
from timing import warm_seconds

RATIO = 0.8
COPIES = 24


def root_sift(image):
    keypoints, vectors = cv2.SIFT_create().detectAndCompute(np.asarray(image.convert("L")), None)
    if vectors is None:
        return np.empty((0, 2), np.float32), np.empty((0, 128), np.float32)
    places = np.array([each.pt for each in keypoints], np.float32)
    return places, np.sqrt(vectors / vectors.sum(axis=1, keepdims=True).clip(1))


def inliers(query, picture):
    if min(len(query[0]), len(picture[0])) < 4:
        return 0
    cosines, rows = query[1] @ picture[1].T, np.arange(len(query[0]))
    nearest = cosines.argmax(axis=1)
    distances = 1 - cosines[rows, nearest]
    cosines[rows, nearest] = 0
    distinct = distances < RATIO**2 * (1 - cosines.max(axis=1))
    targets, first = np.unique(nearest[distinct], return_index=True)
    if len(targets) < 4:
        return 0
    agreed = cv2.estimateAffine2D(query[0][distinct][first], picture[0][targets], maxIters=500)[1]
    return 0 if agreed is None else int(agreed.sum())


def crop_of(query):
    return Image.open(query.positives[0].image).crop(query.positives[0].box.corners)


class KeypointBench(Bench):
    def describe(self):
        self.described = self.each(lambda path: root_sift(Image.open(path)), self.files)

    def index(self):
        command = *LOOKALIKE, "index", self.gallery, "--threads", self.threads, "--rebuild"
        theirs, sizes = warm_seconds(self.describe, 1), []
        for what, path, words in (
            ("`--feature hog`", self.path.with_name("hog.zarr"), ["--feature", "hog"]),
            ("default", self.path, []),
        ):
            ours = warm_seconds(partial(run, *command, "--index", path, *words), 1)
            sizes.append(lookalike.Index(path).info().bytes / len(self.files) / 1e3)
            row(f"Indexing, {what}: {sizes[-1]:.0f} KB a picture", ours, "SIFT alone", theirs)

    def searching(self, index, queries, **options):
        return warm_seconds(lambda: [index.search(q, **options) for q in queries]) / len(queries)

    def search(self):
        if not hasattr(self, "described"):
            self.describe()

        def peer():
            for query in self.some:
                self.each(partial(inliers, root_sift(crop_of(query))), self.described)

        ours = self.searching(self.opened, self.some)
        row("A default search", ours, "SIFT and RANSAC", warm_seconds(peer, 1) / len(self.some))
        row("The same", ours, "`using='hog'`", self.searching(self.opened, self.some, using="hog"))

    def originals(self):
        """Every picture holds the thing, so that each hit is aligned."""
        query, times = self.queries[0], {}
        for name, size in {
            "small.jpg": (500, 375),
            "camera.jpg": (6000, 4000),
            "page.pdf": (2550, 3300),
        }.items():
            (folder := self.path.with_name(name)).mkdir()
            thing = crop_of(query).convert("RGBA").resize((size[0] // 4,) * 2)
            for number, path in enumerate(self.files[:COPIES]):
                turned = thing.rotate(15 * number, expand=True)
                host = Image.open(path).convert("RGB").resize(size)
                host.paste(turned, (size[0] // 3, size[1] // 3), turned)
                host.save(folder / f"{number}{name}", quality=90, resolution=300)
            index = lookalike.Index.build(folder, f"{folder}.zarr", threads=self.threads)
            same = sum(hit.verified for hit in index.search(query))
            times[name] = self.searching(index, [query])
            megabytes = index.info().bytes / COPIES / 1e6
            what = f"{COPIES} of {name}, {megabytes:.1f} MB each in the index, {same} verified"
            row(what, times[name], "small.jpg", times["small.jpg"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("set", type=Path)
    parser.add_argument("--threads", type=int, default=usable_cpus())
    parser.add_argument("--only", default="index,search,originals")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", lookalike.LookalikeWarning)
    cv2.setNumThreads(1)
    print("| What | lookalike | Peer | Peer's time | Ratio |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as work, threadpool_limits(1):
        bench = KeypointBench(arguments.set, arguments.threads, Path(work))
        for part in arguments.only.split(","):
            getattr(bench, part)()
