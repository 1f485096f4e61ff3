"""Hits that were marked right, as a result that can be exported and cited like a search's."""

from collections.abc import Iterable, Sequence
from typing import Unpack

from lookalike.api import Index
from lookalike.core.hits import Hit, Hits
from lookalike.core.queries import Query
from lookalike.search.provenance import Provenance
from lookalike.search.settings import Options, Settings
from lookalike.store.conditions import Order, required


def cited_marks(
    index: Index, queries: Sequence[Query], right: Iterable[Hit], **options: Unpack[Options]
) -> Hits:
    """Return the hits with their catalogue data, in any order that `sort` asks for."""
    snapshot, settings = index.snapshots.read(lambda now: now.snapshot), Settings(**options)
    hits = Hits(right, [query.name for query in queries])
    if snapshot.catalogue:
        hits = snapshot.catalogue.described(hits)
    if settings.sort:
        order = Order(required(snapshot.catalogue), settings.sort)
        hits = hits.with_hits(hit for own in hits.by_query().values() for hit in order.sorted(own))
    hits.provenance = Provenance.of(snapshot, queries, settings, hits)._replace(marked=True)
    return hits
