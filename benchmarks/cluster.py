"""Index and search on one and on two one-thread dask workers, on this computer's loopback.

python benchmarks/cluster.py SET
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from distributed import LocalCluster

import lookalike

LOOPBACK = "127.0.0.1"


def timed(job, *arguments, **options):
    """Return the result, the seconds, and this process's CPU seconds."""
    start, cpu = time.perf_counter(), time.process_time()
    return job(*arguments, **options), time.perf_counter() - start, time.process_time() - cpu


def measure(label, gallery, query, path, **where):
    """The first build warms the workers, which in a real cluster would long have been running."""
    lookalike.Index.build(gallery.with_name("queries"), path, rebuild=True, **where)
    index, seconds, cpu = timed(lookalike.Index.build, gallery, path, rebuild=True, **where)
    searches = [timed(index.search, query, refine=False) for _ in range(7)]
    print(
        f"{label}: {len(index) / seconds:.0f} pictures a second, with {1e3 * cpu / len(index):.2f}"
        f" ms of this process's CPU each; a search in"
        f" {1e3 * statistics.median(search[1] for search in searches):.0f} ms"
    )
    return seconds, searches[0][0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path)
    folder = parser.parse_args().set
    query = lookalike.read_queries(folder / "queries.csv").queries()[0]
    addresses = dict.fromkeys(("dashboard_address", "worker_dashboard_address"), f"{LOOPBACK}:0")
    with tempfile.TemporaryDirectory() as work:
        job = folder / "gallery", query, Path(work, "index")
        with LocalCluster(n_workers=1, threads_per_worker=1, host=LOOPBACK, **addresses) as cluster:
            one = measure("One worker", *job, scheduler=cluster.scheduler_address)
            cluster.scale(2)
            cluster.wait_for_workers(2)
            two = measure("Two workers", *job, scheduler=cluster.scheduler_address)
        local = measure("Two threads", *job, threads=2)
    print(f"Two workers index at {one[0] / two[0]:.2f}× the speed of one.")
    print(f"The hits are all the same: {one[1] == two[1] == local[1]}")
