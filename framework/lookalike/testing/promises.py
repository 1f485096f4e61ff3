"""How a promise is stated and checked, and those that every kind of plugin makes."""

import pickle
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import cloudpickle  # type: ignore[import-untyped]
import numpy as np
from numpy.typing import ArrayLike, NDArray

from lookalike.compute.threads import parallel
from lookalike.interfaces.plugin import Plugin, shown
from lookalike.interfaces.registry import Registry

Value = TypeVar("Value")
Kind = TypeVar("Kind", bound=Plugin)

_THREADS = 3
_TOLERANCE = 1e-3  # of the largest value: sums in another order, or on a GPU, differ by less


class BrokenPromiseError(AssertionError):
    """A plugin does not do something that the framework relies on."""


class _UnmetError(Exception):
    """What was seen instead."""


@contextmanager
def promise(plugin: Plugin, words: str) -> Iterator[None]:
    """Report whatever goes wrong inside as a breach of this promise."""
    opening = f"The {plugin.kind} {plugin.spec!r} breaks the promise that {words}"
    try:
        yield
    except BrokenPromiseError:
        raise
    except _UnmetError as unmet:
        raise BrokenPromiseError(f"{opening}: {unmet}.") from None
    except Exception as error:
        raise BrokenPromiseError(f"{opening}: it raised {shown(error)}.") from error


def require(holds: object, seen: str) -> None:
    """Break the promise in hand unless something holds."""
    if not holds:
        raise _UnmetError(seen)


def require_same(first: ArrayLike, second: ArrayLike) -> None:
    """Require equal arrays, but for rounding."""
    a, b = np.asarray(first, np.float64), np.asarray(second, np.float64)
    require(a.shape == b.shape, f"got shape {a.shape}, and then {b.shape}")
    gap = np.abs(a - b).max(initial=0)
    require(gap <= _TOLERANCE * np.abs(a).max(initial=0), f"two results differ by {gap:.3g}")


def require_array(value: Any, dtype: Any) -> None:
    """Require a NumPy array of this type."""
    require(isinstance(value, np.ndarray), f"got a {type(value).__name__}")
    require(value.dtype == dtype, f"got {value.dtype}")


def require_finite(values: ArrayLike) -> None:
    """Require that no value is NaN or infinite."""
    require(np.isfinite(values).all(), "got NaN or infinity")


def shipped(value: Value) -> Value:
    """Return the copy that a cluster's worker would get."""
    copy: Value = pickle.loads(cloudpickle.dumps(value))
    return copy


def check_plugin(plugin: Plugin) -> None:
    """Check the promises about a plugin's name and options."""
    kind = type(plugin)
    with promise(plugin, "its name is its own, and with its options makes the same plugin again"):
        again = Registry([kind]).resolve(kind, plugin.spec)
        require(again == plugin, f"got {shown(again)}")


def check_steady(
    plugin: Kind, method: str, call: Callable[[Kind, int], NDArray[Any]], cases: int
) -> None:
    """Check that a method gives the same again, in several threads, and on another machine.

    call : runs a plugin's method on one of so many cases, and returns the result as an array
    """
    with promise(plugin, f"`{method}` gives the same result for the same input"):
        expected = [call(plugin, case).copy() for case in range(cases)]
        require_same(expected[0], call(plugin, 0))
    with promise(plugin, f"`{method}` can be called from several threads at once"):
        together = threading.Barrier(_THREADS)

        def work(first: int) -> Sequence[tuple[int, NDArray[Any]]]:
            together.wait()
            order = [(first + step) % cases for step in range(cases)]
            return [(case, call(plugin, case)) for case in order]

        for results in parallel(work, range(_THREADS), _THREADS):
            for case, result in results:
                require_same(expected[case], result)
    with promise(plugin, "it can be pickled after use, for a cluster"):
        require_same(expected[0], call(shipped(plugin), 0))
