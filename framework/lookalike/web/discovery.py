"""Discovery as a job that outlasts its request, and the groups that it found."""

import threading
from concurrent.futures import CancelledError

from lookalike.core.errors import LookalikeError
from lookalike.core.groups import Groups
from lookalike.core.hits import Hits
from lookalike.output.names import printable
from lookalike.web import responses
from lookalike.web.requests import UrlParameters
from lookalike.web.responses import Json
from lookalike.web.service import SearchService

SAMPLES = 12
"""Hits that stand for a group in a listing."""


class DiscoveryService:
    """Runs `Index.discover` on a thread of its own. All tabs watch the one run."""

    def __init__(self, service: SearchService) -> None:
        self._service = service
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._progress: tuple[str, int, int] | None = None
        self._error: str | None = None
        self._kept: tuple[str, Groups | None] = "", None

    def start(self) -> None:
        """Begin, or resume, unless it is running."""
        with self._lock:
            self._stop.clear()
            if not self._progress:
                self._progress, self._error = ("Starting", 0, 0), None
                threading.Thread(target=self._run, daemon=True).start()

    def stop(self) -> None:
        """End the run soon. What it has done is kept."""
        self._stop.set()

    def listing(self, url: UrlParameters) -> Json:
        """Describe the run, and some of the groups of one kind if there are any yet."""
        progress = self._progress
        groups = None if progress else self._groups()
        state = {"progress": progress and responses.progress(progress), "error": self._error}
        if groups is None:
            return state | {"groups": None}
        kind = groups.duplicates if url.duplicates else groups.motifs
        return state | {
            "motifs": len(groups.motifs),
            "duplicates": len(groups.duplicates),
            "groups": [self._described(each, SAMPLES) for each in kind[url.start :][: url.count]],
            "notes": list(map(printable, groups.notes)),
        }

    def group(self, name: str) -> Json:
        """Describe a group with all its hits."""
        if group := self.found().by_query().get(name):
            return self._described(group, len(group))
        raise LookalikeError(f"There is no group {name[:40]!r}.")

    def found(self) -> Groups:
        """Return the groups of the index as it is now, or say that there are none."""
        if (groups := self._groups()) is None:
            raise LookalikeError("The collection has changed. Press Discover again.")
        return groups

    def _groups(self) -> Groups | None:
        version, (kept_for, groups) = self._service.collection().version, self._kept
        if groups is None or kept_for != version:
            groups = self._service.index.discovered(fold_duplicates=True)
            self._kept = version, groups
        return groups

    def _described(self, group: Hits, most: int) -> Json:
        collection = self._service.collection()
        shown = ((collection.entry_of(hit), hit) for hit in group[:most])
        return {
            "name": group.queries[0],
            "count": len(group),
            "pictures": len({(hit.image, hit.page) for hit in group}),
            "hits": [responses.hit(entry, hit) for entry, hit in shown if entry],
        }

    def _run(self) -> None:
        def report(stage: str, done: int, total: int) -> None:
            if self._stop.is_set():
                raise CancelledError
            self._progress = stage, done, total

        try:
            self._service.index.discover(fold_duplicates=True, progress=report)
        except CancelledError:
            pass
        except LookalikeError as error:
            self._error = printable(str(error))
        except Exception:
            self._error = responses.BUG
            raise
        finally:
            self._progress = None
