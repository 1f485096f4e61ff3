"""The built-in features, models and searchers. They arrive as anyone else's do."""

from lookalike import Plugin, hookimpl
from lookalike_plugins.features.hog import Hog
from lookalike_plugins.models.whitening import Whitening
from lookalike_plugins.searchers.dense import Cascade, Exact
from lookalike_plugins.searchers.reference import Reference


@hookimpl
def lookalike_plugins() -> list[type[Plugin]]:
    """Return the built-in plugins."""
    return [Hog, Whitening, Cascade, Exact, Reference]
