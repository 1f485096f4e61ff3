"""A way to the stages of a search, for timing each by itself."""

from lookalike.search.pipeline import Search
from lookalike.search.settings import Settings


def search_of(index, **options):
    """Return a search of the index as it is now, with nothing loaded yet."""
    return Search(index.snapshots.open(), Settings(**options), index.snapshots.execution())
