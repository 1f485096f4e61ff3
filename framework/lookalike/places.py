"""Where things are on this computer."""

import importlib.util
import os
from pathlib import Path


def bundled(package: str, path: str) -> Path:
    """Return a file inside a package, without the cost of importing that."""
    spec = importlib.util.find_spec(package)
    assert spec
    assert spec.origin
    return Path(spec.origin).parent / path


def cache_folder() -> Path:
    """Return the folder for what this user can lose without harm."""
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "lookalike"
