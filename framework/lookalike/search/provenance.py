"""How some hits came about. It only refers to what a search has in hand, and so costs nothing."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from lookalike.core.hits import Hit
from lookalike.core.queries import Query
from lookalike.search.settings import Settings
from lookalike.store.manifest import Manifest


class Provenance(NamedTuple):
    """What a record of a search is made from."""

    root: Path
    manifest: Manifest
    catalogue: str | None
    """Its fingerprint."""
    queries: Sequence[Query]
    settings: Settings
    borrowed_negatives: bool
    time: float
    found: Sequence[Hit]
    """Before any were left out."""
