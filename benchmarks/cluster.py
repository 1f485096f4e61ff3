"""Index and search on one and on two one-thread dask workers, on this computer's loopback.

python benchmarks/cluster.py SET [--rounds N]

The indexes hold `hog` alone.
Two plain processes, each with an index of its own, show what the two cores allow.
"""

import argparse
import multiprocessing
import statistics
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from distributed import LocalCluster

import lookalike
from timing import warm_seconds

LOOPBACK = "127.0.0.1"


def build(folder, path, **where):
    """Return the pictures indexed a second, and this process's CPU seconds for each."""
    with tempfile.TemporaryDirectory(dir=path) as root:
        start, cpu = time.perf_counter(), time.process_time()
        count = len(lookalike.Index.build(folder, root, feature="hog", **where))
        return count / (time.perf_counter() - start), (time.process_time() - cpu) / count


def on_workers(stack, count):
    """Start a cluster, and return the options that use it."""
    addresses = dict.fromkeys(("dashboard_address", "worker_dashboard_address"), f"{LOOPBACK}:0")
    cluster = LocalCluster(n_workers=count, threads_per_worker=1, host=LOOPBACK, **addresses)
    return {"scheduler": stack.enter_context(cluster).scheduler_address}


def main(folder, rounds, work, stack):
    pool = stack.enter_context(ProcessPoolExecutor(2, multiprocessing.get_context("spawn")))

    def plain(pictures, count):
        builds = [pool.submit(build, pictures, work, threads=1) for _ in range(count)]
        return count * min(each.result()[0] for each in builds), 0

    plain(folder / "queries", 2)  # before dask changes the environment that they inherit
    places = {
        "One worker": on_workers(stack, 1),
        "Two workers": on_workers(stack, 2),
        "Two threads": {"threads": 2},
    }
    for where in places.values():  # real workers would long have been running
        build(folder / "queries", work, **where)
    runs, gallery = defaultdict(list), folder / "gallery"
    for _ in range(rounds):
        for label, where in places.items():
            runs[label].append(build(gallery, work, **where))
        runs["One process"].append(plain(gallery, 1))
        runs["Two processes"].append(plain(gallery, 2))
    for label, each in runs.items():
        speed, cpu = map(statistics.median, zip(*each, strict=True))
        print(f"{label}: {speed:.0f} pictures a second, with {1e3 * cpu:.2f} ms of our CPU each")
    for one, two in (("One worker", "Two workers"), ("One process", "Two processes")):
        ratios = (b[0] / a[0] for a, b in zip(runs[one], runs[two], strict=True))
        print(f"{two} against one:", *(f"{ratio:.2f}×" for ratio in ratios))

    query, found = lookalike.read_queries(folder / "queries.csv").queries()[0], []
    far = lookalike.Index.build(gallery, work / "far", feature="hog", **places["Two workers"])
    for label, where in places.items():
        index = lookalike.Index(far.path, **where)
        seconds = warm_seconds(lambda index=index: index.search(query, refine=False), 7)
        print(f"{label}: a search in {1e3 * seconds:.0f} ms")
        found.append(index.search(query))
    local = lookalike.Index.build(gallery, work / "local", feature="hog").search(query)
    print(f"The hits are all those of a local index: {all(hits == local for hits in found)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path)
    parser.add_argument("--rounds", type=int, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, ExitStack() as exits:
        main(arguments.set, arguments.rounds, Path(name), exits)
