"""Index and search 10,000 and then 100,000 pictures, made by transforming real ones.

    python benchmarks/scale.py WORK QUERIES.csv --sources FOLDER... [--only make,index,search,...]

The indexes hold `hog` alone; simulation.py measures keypoints. It needs Linux, and 12 GB in WORK,
which is left for you to delete.
"""

import argparse
import itertools
import os
import subprocess
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

import lookalike
from lookalike.store.scope import Scope
from timing import warm_seconds

FOLDER = 10_000
"""Pictures in each sub-folder. The first is the small collection."""
SIZE = 360, 270
SPARE_BYTES = 2_000_000_000


def own_megabytes(process):
    """Resident memory, less the mapped files that the system may take back at any time."""
    memory = process.memory_info()
    return (memory.rss - memory.shared) / 1e6


def watch(*words):
    """Run a command, and return its seconds, resource usage and most memory of its own."""
    start, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", "lookalike", *map(str, words)]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    process = psutil.Process(child.pid)
    while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
        peak = max(peak, own_megabytes(process))
        time.sleep(0.02)
    assert not ended[1]
    return time.perf_counter() - start, ended[2], peak


class Bench:
    def __init__(self, arguments):
        self.pictures, self.sources = arguments.work / "pictures", arguments.sources
        self.count = arguments.pictures
        self.work = arguments.work
        self.compared = arguments.compared
        self.queries = lookalike.read_queries(arguments.queries).queries()
        self.folders = {FOLDER: self.pictures / "0", self.count: self.pictures}

    def make(self):
        """Crop, stretch, turn and mirror. The queries' own pictures are left out."""
        own = {Path(query.positives[0].image).name for query in self.queries}
        files = sorted(p for at in self.sources for p in at.glob("*.jpg") if p.name not in own)
        for folder in range(-(-self.count // FOLDER)):
            (self.pictures / str(folder)).mkdir(parents=True, exist_ok=True)

        def vary(first):
            source = Image.open(files[first]).convert("RGB")
            size = SIZE if source.width > source.height else SIZE[::-1]
            for number in range(first, self.count, len(files)):
                random = np.random.default_rng(number)
                left, top, right, bottom = random.uniform(0, 0.2, 4) * [*source.size, *source.size]
                box = left, top, source.width - right, source.height - bottom
                picture = source.resize(size, Image.Resampling.BILINEAR, box)
                if (turn := random.integers(8)) < len(Image.Transpose):
                    picture = picture.transpose(Image.Transpose(turn))
                picture.save(self.pictures / f"{number // FOLDER}/{number}.jpg", quality=85)

        with ThreadPoolExecutor() as pool:
            list(pool.map(vary, range(len(files))))

    def path(self, count):
        return self.work / f"{count}.zarr"

    def index(self):
        for count, folder in self.folders.items():
            words = "--index", self.path(count), "--feature", "hog", "--rebuild"
            _, usage, memory = watch("index", folder, *words)
            cpu = usage.ru_utime + usage.ru_stime
            size = lookalike.Index(self.path(count)).info().bytes
            print(
                f"{count:,}: indexing takes {1e3 * cpu / count:.2f} ms of CPU a picture and"
                f" {memory:.0f} MB; the index has {size / count / 1e3:.0f} KB a picture"
            )

    def plan(self, count):
        Scope(lookalike.Index(self.path(count)).snapshots.open().layer()).pieces(800_000, 1)

    def search(self):
        """Four queries, twice each. The first only warms the scanned planes."""
        for count in self.folders:
            opening, taken, peak = warm_seconds(partial(self.plan, count), 9), [], 0
            index = lookalike.Index(self.path(count))
            for query in self.queries[:: len(self.queries) // 4][:4]:
                for _ in range(2):
                    start = time.perf_counter()
                    index.search(query, top=10)
                    taken.append(1e6 * (time.perf_counter() - start) / count)
                    peak = max(peak, own_megabytes(psutil.Process()))
            print(
                f"{count:,}: opening and planning take {1e3 * opening:.1f} ms; a search takes"
                f" {np.mean(taken[3::2]):.1f} µs a picture, or {np.mean(taken[2::2]):.1f} the"
                f" first time that it is asked, and {peak:.0f} MB"
            )

    def forget(self, count):
        """Have the system drop an index from memory."""
        for path in filter(Path.is_file, self.path(count).rglob("*")):
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def report(self, count, what):
        """Run one default search from the command line."""
        example, path = self.queries[0].positives[0], self.path(count)
        seconds, usage, memory = watch(
            "search", example.image, "--box", example.box, "--index", path
        )
        read, size = 512 * usage.ru_inblock, lookalike.Index(path).info().bytes
        print(
            f"{count:,}: {what} takes {seconds:.1f} s and {memory:.0f} MB, and reads"
            f" {read / 1e6:,.0f} MB, which is {read / size:.1%} of the index"
        )

    def cold(self):
        for count in self.folders:
            self.forget(count)
            self.report(count, "with nothing in memory, a search")
            self.report(count, "the next")

    def cramped(self):
        """Two searches while ballast leaves 2 GB of memory, far less than the scanned planes."""
        self.forget(self.count)
        ballast = np.ones(psutil.virtual_memory().available - SPARE_BYTES, np.uint8)
        for _ in range(2):
            self.report(self.count, f"with {ballast.nbytes / 1e9:.0f} GB taken, a search")

    def agreement(self):
        queries = self.queries[:: len(self.queries) // self.compared][: self.compared]
        for count, refine in itertools.product(self.folders, (False, True)):
            index = lookalike.Index(self.path(count))
            exact, quick = (
                {
                    (h.query, h.image)
                    for h in index.search(queries, top=10, searcher=s, refine=refine)
                }
                for s in ("exact", "cascade")
            )
            found = f"finds {len(exact & quick)} of `exact`'s {len(exact)} hits"
            print(f"{count:,}: `cascade` {found}, with refine={refine}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("work", type=Path)
    parser.add_argument("queries", type=Path)
    parser.add_argument("--sources", type=Path, nargs="+", default=[])
    parser.add_argument("--pictures", type=int, default=100_000)
    parser.add_argument("--compared", type=int, default=20, help="queries, for the agreement")
    parser.add_argument("--only", default="make,index,cold,cramped,search,agreement")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", lookalike.LookalikeWarning)
    bench = Bench(arguments)
    for part in arguments.only.split(","):
        getattr(bench, part)()
