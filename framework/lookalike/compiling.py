"""The one way that hot loops are compiled."""

import contextlib
import functools
import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Everything that fastmath allows, except assuming that there are no infinities or NaNs.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}


def kernel(function: Function) -> Function:
    """Compile with numba on first use: serial, without the GIL, and cached on disk.

    Such a function is safe under thread pools, servers and dask workers.
    """
    compiled = numba.njit(nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function)
    with contextlib.suppress(RuntimeError):  # no folder is writable, so each process compiles
        compiled.enable_caching()
    return cast(Function, compiled)


@functools.cache
def _announce() -> None:
    logging.getLogger("lookalike").info("Compiling for this CPU. It takes a few seconds, once.")


class _Announcer(event.Listener):  # type: ignore[misc]
    def on_start(self, started: Any) -> None:
        _announce()

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
