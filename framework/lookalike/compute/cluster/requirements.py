"""What a worker must have, and what is said of one that lacks it."""

import importlib.metadata
import os
import pickle
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cloudpickle  # type: ignore[import-untyped]

from lookalike.compute.runners import Installed
from lookalike.core.errors import LookalikeError

_SHARE = "Every worker needs it at the same path, on a shared drive."
_MET: set["Need"] = set()


class Need(NamedTuple):
    """Something that a worker may lack: a path, a plugin, or else our version of lookalike."""

    complaint: str
    """It follows the worker's name."""
    path: Path | None = None
    access: int = os.R_OK
    plugin: bytes = b""
    identity: str | None = None
    """Of the plugin, or of lookalike."""

    def is_met(self) -> bool:
        """Return whether this process has it."""
        if self.path:
            return os.access(self.path, self.access)
        if not self.plugin:
            return version() == self.identity
        try:
            plugin = pickle.loads(self.plugin)
            return self.identity is None or plugin.identity == self.identity
        except Exception:  # a plugin's import may fail in any way
            return False


@cache
def version() -> str:
    """Return which lookalike this is."""
    return importlib.metadata.version("lookalike")


def needs_of(
    plugins: Sequence[Installed], index: Path | None, file: Path | None, writable: Path | None
) -> Iterator[Need]:
    """Yield the needs of `Runner.require`. No worker is blamed for a path that we lack too."""
    yield Need(f"has another version of lookalike. Install {version()} there.", identity=version())
    for plugin in plugins:
        yield Need(
            f"lacks the {plugin.kind} {plugin.name!r}, or has another version of it."
            " Install the same one there.",
            plugin=cloudpickle.dumps(plugin),
            identity=getattr(plugin, "identity", None),
        )
    paths = [
        index and Need(f"cannot see the index {index.parent}. {_SHARE}", index),
        file and Need(f"cannot see the collection's file {file}. {_SHARE}", file),
        writable and Need(f"cannot write to {writable.parent}. {_SHARE}", writable, os.W_OK),
    ]
    yield from (need for need in paths if need and need.is_met())


def unmet(needs: Iterable[Need]) -> str | None:
    """On a worker, return the first complaint that is true of it."""
    for need in needs:
        if need not in _MET and not need.is_met():
            return need.complaint
        _MET.add(need)
    return None


def refusal(complaint: str, workers: Sequence[tuple[object, str]]) -> LookalikeError:
    """Return the error that names workers, each given by its name and address."""
    first, *others = (at if name == at else f"{name} ({at})" for name, at in workers)
    more = f" The same goes for {', '.join(others)}." if others else ""
    return LookalikeError(f"The worker {first} {complaint}{more}")
