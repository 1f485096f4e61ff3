"""How long jobs report on themselves, and how they use the CPUs."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

Progress = Callable[[str, int, int], None]
"""Called with a stage's name, the steps done, and the steps in all."""


def silent(stage: str, done: int, total: int) -> None:
    """Report nothing."""


def usable_cpus() -> int:
    """Return how many CPUs this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def parallel(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int,
    progress: Progress = silent,
    stage: str = "",
) -> Iterator[Result]:
    """Yield each item's result in order. An error, `progress`'s too, cancels the waiting items."""
    items = list(items)
    pool = ThreadPoolExecutor(threads)
    try:
        results = map(work, items) if min(threads, len(items)) <= 1 else pool.map(work, items)
        for done, result in enumerate(results, 1):
            progress(stage, done, len(items))
            yield result
    finally:
        pool.shutdown(cancel_futures=True)
