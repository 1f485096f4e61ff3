"""Where things are on this computer."""

from functools import cache
from importlib import metadata
from pathlib import Path


def bundled(distribution: str, name: str) -> Path:
    """Return a file that a library installs, in whichever folder its version keeps it."""
    return Path(_files(distribution)[name].locate())


@cache
def _files(distribution: str) -> dict[str, metadata.PackagePath]:
    return {file.name: file for file in metadata.files(distribution) or ()}


def cache_folder() -> Path:
    """Return the folder for what this user can lose without harm."""
    import platformdirs

    return platformdirs.user_cache_path("lookalike", appauthor=False)
