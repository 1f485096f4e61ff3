"""The one way that hot loops are compiled."""

import contextlib
import functools
import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from lookalike.compute.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Everything that fastmath allows, except assuming that there are no infinities or NaNs.
_FAST_MATH = ("nsz", "arcp", "contract", "afn", "reassoc")


def kernel(function: Function) -> Function:
    """Compile with numba on first use: serial, without the GIL, and cached on disk.

    Such a function is safe under thread pools, servers and dask workers.
    """
    return _compile(function, counts_references=True)


def inner_kernel(function: Function) -> Function:
    """Like `kernel`, for one that makes no arrays and is called very often.

    It does not count references to its arguments, which would cost an atomic step for each.
    """
    return _compile(function, counts_references=False)


def _compile(function: Function, *, counts_references: bool) -> Function:
    # numba has no public name for `_nrt` or `_cache`.
    options = {"nogil": True, "error_model": "numpy", "_nrt": counts_references}
    compiled = numba.njit(fastmath=set(_FAST_MATH), **options)(function)
    with contextlib.suppress(RuntimeError):  # no folder is writable, so each process compiles
        compiled._cache = KernelCache(function, (_FAST_MATH, options))
    return cast(Function, compiled)


@functools.cache
def _announce() -> None:
    message = "Compiling for this CPU, once for each kind of work. It may take half a minute."
    logging.getLogger("lookalike").info(message)


class _Announcer(event.Listener):  # type: ignore[misc]
    def on_start(self, started: Any) -> None:
        _announce()

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
