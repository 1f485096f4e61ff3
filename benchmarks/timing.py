"""The stopwatch that the benchmarks share."""

import statistics
import time


def seconds(job, repeats=1):
    """The median time of a job."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        job()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def warm_seconds(job, repeats=3):
    """The same, after one run to warm up."""
    job()
    return seconds(job, repeats)
