"""What a worker must have, and what is said of one that lacks it."""

import importlib.metadata
import os
import pickle
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cloudpickle  # type: ignore[import-untyped]

from lookalike.feature import Feature
from lookalike.plugin import Plugin

_SHARE = "Every worker needs it at the same path, on a shared drive."


class Need(NamedTuple):
    """Something that a worker may lack."""

    complaint: str
    """It follows the worker's name."""
    path: Path | None = None
    plugin: bytes = b""
    identity: str | None = None


def needs_of(plugins: Sequence[Plugin], index: Path | None, file: Path | None) -> Iterator[Need]:
    """Yield the needs of `Runner.require`."""
    for plugin in plugins:
        yield Need(
            f"lacks the {plugin.kind} {plugin.name!r}, or has another version of it."
            " Install the same one there.",
            plugin=cloudpickle.dumps(plugin),
            identity=plugin.identity if isinstance(plugin, Feature) else None,
        )
    if index:
        yield Need(f"cannot see the index {index.parent}. {_SHARE}", index)
    if file:
        yield Need(f"cannot see the collection's file {file}. {_SHARE}", file)


def version() -> str:
    """Return which lookalike this is."""
    return importlib.metadata.version("lookalike")


def unmet(wanted_version: str, needs: Sequence[Need]) -> str | None:
    """On a worker, return the first complaint that is true of it."""
    if version() != wanted_version:
        return f"has lookalike {version()}. Install {wanted_version} there."
    return next((need.complaint for need in needs if not _is_met(need)), None)


def _is_met(need: Need) -> bool:
    if need.path:
        return os.access(need.path, os.R_OK)
    try:
        plugin = pickle.loads(need.plugin)
        return need.identity is None or plugin.identity == need.identity
    except Exception:  # a plugin's import may fail in any way
        return False
