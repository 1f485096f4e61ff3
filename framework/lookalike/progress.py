"""How long jobs report on themselves."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from lookalike.cpus import serial_blas as serial_blas
from lookalike.cpus import usable_cpus as usable_cpus

Item = TypeVar("Item")
Result = TypeVar("Result")

Progress = Callable[[str, int, int], None]
"""Called with a stage's name, the steps done, and the steps in all."""


def silent(stage: str, done: int, total: int) -> None:
    """Report nothing."""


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
