"""What runs on a worker. Work and items travel as bytes, which dask passes on unopened."""

import ctypes
import os
import pickle
import platform
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import closing
from functools import cache
from typing import Any

from distributed import get_worker

from lookalike.compute.cluster.requirements import Need, refusal, unmet
from lookalike.compute.runners import Inline
from lookalike.compute.threads import serial_blas

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


class PickledWork:
    """Work, which is loaded once, and only by a worker that meets its needs.

    One that joined or restarted after the client's checks could otherwise give wrong results.
    """

    def __init__(self, needs: Sequence[Need], pickled: bytes) -> None:
        self._needs, self._pickled = needs, pickled
        self._lock = threading.Lock()
        self._work: Any = None

    def __reduce__(self) -> tuple[type, tuple[Sequence[Need], bytes]]:
        return PickledWork, (self._needs, self._pickled)

    def load(self) -> Any:
        """Return the work."""
        with self._lock:
            if self._work is None:
                if complaint := unmet(self._needs):
                    worker = get_worker()
                    raise refusal(complaint, [(worker.name, worker.address)])
                _reuse_freed_memory()
                self._work = pickle.loads(self._pickled)
        return self._work


@cache
def _reuse_freed_memory() -> None:
    """Undo dask's default for glibc, under which every array's pages come new from the system.

    That costs a quarter of indexing's speed. These are the limits that glibc reaches by itself.
    """
    if os.environ.get("MALLOC_TRIM_THRESHOLD_") == "65536" and platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 64 << 20)


def call(pickled: PickledWork, item: bytes) -> Any:
    """Return one item's result."""
    work = pickled.load()
    with serial_blas:
        return work(pickle.loads(item))


def reduce(pickled: PickledWork, items: bytes) -> Any:
    """Return the items' results, merged."""
    work, merge = pickled.load()
    with serial_blas:
        return merge(map(work, pickle.loads(items)))


def first_batch(pickled: PickledWork, items: bytes) -> tuple[Any, deque[Any]]:
    """Return the first batch that the items make, and those that are left."""
    work, waiting = pickled.load(), deque(pickle.loads(items))
    with closing(work(waiting, Inline(), lambda done, total: None)) as batches:
        return next(batches), waiting
