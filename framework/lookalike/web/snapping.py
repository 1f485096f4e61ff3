"""Snapping in the background: of matches before they are marked, and of marks once saved."""

import threading
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

from cachetools import LRUCache

from lookalike.core.errors import LookalikeError
from lookalike.core.hits import Hit
from lookalike.core.marks import Mark, picture_of
from lookalike.search.snapping import can_snap, snap
from lookalike.web.service import SearchService
from lookalike.web.workers import lower_priority

_KEPT = 2000


class SnapQueue:
    """One thread, which gives way to searches."""

    def __init__(self, service: SearchService) -> None:
        self._service, self.is_available = service, can_snap(service.index.registry)
        self._pool = ThreadPoolExecutor(1, initializer=lower_priority)
        self._made, self._lock = LRUCache[object, Hit](_KEPT), threading.Lock()
        self._waiting = set[Future[None]]()

    def __len__(self) -> int:
        """Return how many saved marks are still to be snapped."""
        return len(self._waiting)

    def known(self, mark: Mark) -> Hit | None:
        """Return a mark's hit with a mask, if that has been worked out."""
        with self._lock:
            snapped = self._made.get(_key(mark))
        return snapped if snapped and snapped.mask else None

    def now(self, mark: Mark) -> Hit:
        """Return a mark's hit, snapped on this thread. A box that was placed by hand stays."""
        with self._lock:
            snapped = self._made.get(_key(mark))
        if snapped is None:
            index = self._service.index
            hit = replace(mark.hit, path=self._service.path_of(mark.hit), mask=None)
            (snapped,) = snap(
                [hit], keep_boxes=mark.by_hand, registry=index.registry, threads=index.threads
            )
            with self._lock:
                self._made[_key(mark)] = snapped
        return snapped

    def ahead(self, hit: Hit) -> Future[Hit]:
        """Work out what a match will be if it is marked right."""
        return self._pool.submit(self._in_turn, Mark(hit, True))

    def later(self, marks: Iterable[Mark]) -> None:
        """Snap saved marks, unless they have changed by then."""
        for mark in marks:
            self._waiting.add(job := self._pool.submit(self._amend, mark))
            job.add_done_callback(self._waiting.discard)

    def close(self) -> None:
        """Drop the work that has not begun."""
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _in_turn(self, mark: Mark) -> Hit:
        self._service.await_searches()
        return self.now(mark)

    def _amend(self, mark: Mark) -> None:
        with suppress(LookalikeError):  # `ahead` meets the same error, and the page reports that
            if (snapped := self._in_turn(mark)).mask:
                with self._service.labels.step() as step:
                    # Not by label, which may have been renamed.
                    for saved in step.marks(picture=picture_of(mark.hit)):
                        if _key(saved) == _key(mark):
                            step.amend(saved, snapped)


def _key(mark: Mark) -> object:
    return picture_of(mark.hit), mark.hit.box, mark.by_hand or mark.hit.verified
