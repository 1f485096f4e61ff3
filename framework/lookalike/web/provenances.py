"""How the newest searches came about, kept so that a download of their hits can say."""

import secrets
import threading
from dataclasses import replace

from cachetools import LRUCache

from lookalike.search.provenance import Provenance
from lookalike.web.uploads import MOST_BYTES

_EACH = 2_000_000  # bytes that a search counts for, beside an uploaded query


def _size(made: Provenance) -> int:
    images = (example.image for query in made.queries for example in query.positives)
    return _EACH + sum(len(image) for image in images if isinstance(image, bytes))


class ProvenanceStore:
    """A record must be of the search that the user saw, even if the index has changed since."""

    def __init__(self) -> None:
        self._kept, self._lock = LRUCache[str, Provenance](2 * MOST_BYTES, _size), threading.Lock()

    def add(self, made: Provenance) -> str:
        """Keep one, and return its token."""
        with self._lock:
            self._kept[token := secrets.token_hex(8)] = made
        return token

    def named(self, token: str, name: str) -> Provenance | None:
        """Return one whose query has been given a name, unless it has been let go."""
        with self._lock:
            made = self._kept.get(token)
        return made and made._replace(
            queries=[replace(query, name=name) for query in made.queries],
            found=[replace(hit, query=name) for hit in made.found],
        )
