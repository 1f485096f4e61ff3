"""How some hits came about. It only refers to what a search has in hand, and so costs nothing."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from lookalike.core.hits import Hit
from lookalike.core.queries import Query
from lookalike.search.settings import Settings
from lookalike.store.manifest import Manifest
from lookalike.store.snapshot import Snapshot


class Provenance(NamedTuple):
    """What a record of a search is made from."""

    root: Path
    manifest: Manifest
    catalogue: str | None
    """Its fingerprint."""
    queries: Sequence[Query]
    settings: Settings
    time: float
    found: Sequence[Hit]
    """Before any were left out."""
    borrowed_negatives: bool = False
    marked: bool = False
    """Whether a user marked the hits right, and no one search found them."""

    @classmethod
    def of(
        cls, snapshot: Snapshot, queries: Sequence[Query], settings: Settings, found: Sequence[Hit]
    ) -> "Provenance":
        """Return that of hits that have just been found."""
        catalogue = snapshot.catalogue.fingerprint if snapshot.catalogue else None
        index = snapshot.root, snapshot.manifest, catalogue
        return cls(*index, queries, settings, time.time(), list(found))
