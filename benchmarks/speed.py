"""Time lookalike against its peers, on the same pyramids with the same threads.

    python benchmarks/speed.py SET [--threads N]
        [--only hog,index,weights,search,cold,batch,agreement]

SET holds gallery/ and queries.csv. It needs the `bench` extra.
"""

import argparse
import itertools
import shutil
import subprocess
import sys
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import scipy.linalg
import torch
from PIL import Image
from threadpoolctl import threadpool_limits

import lookalike
from lookalike import simd
from lookalike.compute.resizing import resize
from lookalike.compute.threads import usable_cpus
from lookalike.statistics.stationary import Stationary, load_generic
from peers import PEERS
from stages import search_of
from timing import warm_seconds

LOOKALIKE = [sys.executable, "-m", "lookalike"]
PLAIN = "hog:compact=no,picture_cells=2930"
SAMPLE = 64


def run(*words):
    subprocess.run(list(map(str, words)), check=True, capture_output=True)


def row(what, ours, peer, theirs):
    ratio = f"{theirs / ours:.1f}× faster" if ours < theirs else f"{ours / theirs:.1f}× the time"
    print(
        f"| {what} | {1e3 * ours:,.1f} ms | {peer} | {1e3 * theirs:,.1f} ms | {ratio} |", flush=True
    )


def pairs_of(probes):
    """Each template with its mirror image, as the peers take them."""
    half = len(probes) // 2
    for plain, mirrored in zip(probes[:half], probes[half:], strict=True):
        both = np.stack([plain.template.weights, mirrored.template.weights])
        yield plain, np.ascontiguousarray(both.transpose(0, 3, 1, 2))


def best_score(peer, pyramid, pairs):
    best = -np.inf
    for probe, weights in pairs:
        for level in pyramid[: probe.levels]:
            if level.shape[1] >= weights.shape[2] and level.shape[2] >= weights.shape[3]:
                responses = peer(level, weights)
                best = max(best, float(probe.template.score(responses.max(), 0, responses[0].size)))
    return best


def shared(first, second, top):
    return len(set(first[:top]) & set(second[:top])) / top


class Bench:
    def __init__(self, folder, threads, work):
        self.gallery, self.threads, self.path = folder / "gallery", threads, work / "index.zarr"
        self.notes = []
        self.files = sorted(self.gallery.iterdir())
        self.queries = lookalike.read_queries(folder / "queries.csv").queries()
        self.some = self.queries[:: max(len(self.queries) // 10, 1)]

    @cached_property
    def opened(self):
        return lookalike.Index.build(self.gallery, self.path, threads=self.threads)

    @cached_property
    def fitter(self):
        return search_of(self.opened)

    @cached_property
    def scanner(self):
        return self.fitter.dense[0].scanner

    def each(self, job, items):
        with ThreadPoolExecutor(self.threads) as pool:
            return list(pool.map(job, items))

    def hog(self):
        feature = self.scanner.layer.feature
        pictures = [lookalike.read_picture(path) for path in self.files[:60]]
        shapes = [feature.traits.shapes(*picture.size) for picture in pictures]
        pyramids = [
            [
                resize(picture.pixels, 8 * rows, 8 * columns)
                for rows, columns in levels
                if min(rows, columns) > 1
            ]
            for picture, levels in zip(pictures, shapes, strict=True)
        ]

        def opencv(level):
            return cv2.HOGDescriptor(level.shape[1::-1], (16, 16), (8, 8), (8, 8), 9).compute(level)

        ours, theirs = (
            warm_seconds(
                lambda describe=describe: self.each(
                    lambda levels: list(map(describe, levels)), pyramids
                )
            )
            for describe in (feature.cells, opencv)
        )
        row(
            "HOG of one pyramid",
            ours / len(pictures),
            "OpenCV `HOGDescriptor`",
            theirs / len(pictures),
        )

    def index(self):
        command = [
            *LOOKALIKE,
            "index",
            self.gallery,
            "--index",
            self.path,
            "--threads",
            self.threads,
        ]
        ours = warm_seconds(lambda: run(*command, "--rebuild"), 1)
        theirs = warm_seconds(
            lambda: self.each(lambda path: Image.open(path).load() and None, self.files)
        )
        size = self.opened.info().bytes / len(self.files) / 1e3
        row(f"`lookalike index`, {size:.0f} KB a picture", ours, "Pillow, decoding only", theirs)

    def weights(self):
        statistics = load_generic(self.scanner.layer.feature.generic_statistics)[1]
        ridge = self.scanner.layer.feature.traits.ridge
        windows = [self.fitter.context(query).view.positives()[0] for query in self.some[:4]]

        def fresh(window):
            return Stationary(statistics.mean, statistics.offsets).gaussian(window.shape[:2])

        def cholesky(window):
            gaussian = fresh(window)
            matrix = gaussian.matrix()
            matrix[np.diag_indices_from(matrix)] += ridge
            factor = scipy.linalg.cho_factor(matrix.T, overwrite_a=True, check_finite=False)
            return scipy.linalg.cho_solve(
                factor, (window - gaussian.mean).ravel(), check_finite=False
            )

        ours = warm_seconds(lambda: [(g := fresh(w)).solve(w - g.mean, ridge) for w in windows])
        with threadpool_limits(self.threads):
            theirs = warm_seconds(lambda: list(map(cholesky, windows)), 1)
        row(
            "Weights for a new box shape",
            ours / len(windows),
            "Forming Σ, and Cholesky",
            theirs / len(windows),
        )

    def peers(self, index):
        """Return each library routine's rough time on an index's pyramids, and the best's time."""
        fitter = search_of(index)
        segment = fitter.dense[0].scanner.layer.segments[0]
        pyramids = [
            [
                np.ascontiguousarray(segment.grid(level, 1).transpose(2, 0, 1))
                for level in segment.levels_of(picture)
            ]
            for picture in range(min(SAMPLE, len(segment.pictures)))
        ]
        templates = [list(pairs_of(fitter.context(query).probes)) for query in self.some]

        def peer_time(peer, sample, repeats):
            def scan():
                for pairs in templates:
                    self.each(lambda pyramid, pairs=pairs: best_score(peer, pyramid, pairs), sample)

            return warm_seconds(scan, repeats) / len(templates) / len(sample) * len(self.files)

        rough = {name: peer_time(peer, pyramids[: self.threads], 1) for name, peer in PEERS.items()}
        fastest = min(rough, key=rough.get)
        return rough, fastest, peer_time(PEERS[fastest], pyramids, 3)

    def search(self):
        """The compact layout lightens the peer's work too, so it is also timed on plain HOG."""
        (sample := self.path.with_name("sample")).mkdir()
        for path in self.files[:SAMPLE]:
            shutil.copy(path, sample)
        rough, fastest, theirs = self.peers(self.opened)
        _, name, plain = self.peers(lookalike.Index.build(sample, f"{sample}.zarr", feature=PLAIN))
        for what, options in {
            "`exact`": {"searcher": "exact", "refine": False},
            "`cascade`": {"refine": False},
            "`cascade` and the second look: `using='hog'`": {"using": "hog"},
            "with keypoints and alignment: the default": {},
        }.items():
            ours = warm_seconds(
                lambda options=options: [
                    self.opened.search(query, **options) for query in self.some
                ]
            )
            row(f"One query, {what}", ours / len(self.some), fastest, theirs)
            row(
                "The same", ours / len(self.some), f"{name}, on all 31 channels at full size", plain
            )
        probes = [self.fitter.context(query).probes for query in self.some]
        scanner = self.scanner
        ours = warm_seconds(lambda: [scanner.best(each, scanner.quota(20), 1) for each in probes])
        row("`cascade` given its templates, as the peer is", ours / len(probes), fastest, theirs)
        self.notes.append(
            "Peers, roughly: " + ", ".join(f"{name} {s:.1f} s" for name, s in rough.items())
        )

    def cold(self):
        example = self.queries[0].positives[0]
        command = [
            *LOOKALIKE,
            "search",
            example.image,
            "--box",
            example.box,
            "--index",
            self.opened.path,
        ]
        ours = warm_seconds(lambda: run(*command, "--threads", self.threads), 5)
        theirs = warm_seconds(lambda: run(sys.executable, "-c", "import numpy, numba, zarr"), 5)
        row("`lookalike search` from cold", ours, "`import numpy, numba, zarr`", theirs)

    def batch(self):
        file = self.gallery.with_name("queries.csv")
        command = *LOOKALIKE, "search", "--queries", file, "--index", self.opened.path
        ours = warm_seconds(lambda: run(*command, "--threads", self.threads), 1)
        alone = warm_seconds(lambda: [self.opened.search(query) for query in self.queries], 1)
        count = len(self.queries)
        row(f"{count} queries in one command, a query", ours / count, "One, warm", alone / count)

    def ranking(self, queries, **options):
        found = self.opened.search(queries, **options).by_query()
        return [[hit.image for hit in hits] for hits in found.values()]

    def agreement(self):
        for refine, top in itertools.product((False, True), (10, 100)):
            exact, quick = (
                self.ranking(self.queries, top=top, searcher=name, refine=refine, using="hog")
                for name in ("exact", "cascade")
            )
            kept = np.mean([shared(*both, top) for both in zip(exact, quick, strict=True)])
            self.notes.append(
                f"`cascade` keeps {kept:.1%} of `exact`'s top {top} (refine={refine})."
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("set", type=Path)
    parser.add_argument("--threads", type=int, default=usable_cpus())
    parser.add_argument("--only", default="index,hog,weights,search,cold,batch,agreement")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", lookalike.LookalikeWarning)
    # The peers get the same threads as we do, one picture to each, which is their quickest way.
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    print(f"{arguments.threads} threads; byte products: {simd.byte_product_form()}\n")
    print("| What | lookalike | Peer | Peer's time | Ratio |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as work, threadpool_limits(1):
        bench = Bench(arguments.set, arguments.threads, Path(work))
        for part in arguments.only.split(","):
            getattr(bench, part)()
    print("", *bench.notes, sep="\n")
