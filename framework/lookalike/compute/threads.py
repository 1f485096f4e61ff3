"""How this process uses its CPUs: our threads have them all, and BLAS has one."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, TypeVar

from lookalike.core.progress import Progress, silent

Item = TypeVar("Item")
Result = TypeVar("Result")

_ALLOWED = threading.local()


def usable_cpus() -> int:
    """Return how many CPUs this process may use, by its affinity and its container's quota."""
    import loky

    return int(loky.cpu_count())


@contextmanager
def _in_charge() -> Iterator[None]:
    """Let this thread set OpenBLAS's limit. threadpoolctl obeys only the first that asked."""
    from threadpoolctl import OpenBLASController

    OpenBLASController.clear_controlling_thread(force=True)
    yield
    OpenBLASController.clear_controlling_thread()


@lru_cache(1)
def _libraries(modules: int) -> Any:
    """Finding them is slow, so it is done again only after an import, which may bring another."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _SerialBlas:
    """A context in which BLAS uses one thread. Any number of threads may be inside at once.

    Our matrices are small, and BLAS's idle threads would spin on the CPUs that a scan needs.
    """

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                with _in_charge():
                    self._limit = _libraries(len(sys.modules)).limit(limits=1)
            self._users += 1

    def __exit__(self, *raised: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                with _in_charge():
                    self._limit.restore_original_limits()


serial_blas = _SerialBlas()


def parallel(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int,
    progress: Progress = silent,
    stage: str = "",
) -> Iterator[Result]:
    """Yield each item's result in order. An error, `progress`'s too, cancels the waiting items.

    Work that itself calls this has only its own share of the threads, and reports no progress.
    """
    items = list(items)
    if hasattr(_ALLOWED, "threads"):
        threads, progress = min(threads, _ALLOWED.threads), silent
    share = -(-threads // max(len(items), 1))
    pool = ThreadPoolExecutor(threads, initializer=setattr, initargs=(_ALLOWED, "threads", share))
    try:
        results = map(work, items) if min(threads, len(items)) <= 1 else pool.map(work, items)
        for done, result in enumerate(results, 1):
            progress(stage, done, len(items))
            yield result
    finally:
        pool.shutdown(cancel_futures=True)
