"""Work that nobody waits for: a first search to load the kernels, and then the previews."""

import threading
from concurrent.futures import CancelledError
from contextlib import suppress

import numpy as np

from lookalike.core.errors import LookalikeError
from lookalike.web.service import SearchService
from lookalike.web.workers import lower_priority

_PAUSE = 0.25  # seconds between looks at whether the service is idle
_REST = 3.0  # seconds between looks at whether the index has changed


def warm_up(service: SearchService, stop: threading.Event) -> None:
    """Run until told to stop. Errors are left for the request that meets them to report."""
    with suppress(LookalikeError, CancelledError):
        _load_kernels(service, stop)
    lower_priority()
    filled = None
    while _await_idle(service, stop):
        with suppress(LookalikeError):
            collection = service.collection()
            if collection.version != filled:
                for entry in service.previews.missing(collection.entries):
                    if not _await_idle(service, stop):
                        return
                    if service.collection() is not collection:
                        break
                    with suppress(LookalikeError):
                        service.previews.make(entry, "preview")
                filled = collection.version
        stop.wait(_REST)


def _load_kernels(service: SearchService, stop: threading.Event) -> None:
    def progress(stage: str, done: int, total: int) -> None:
        if stop.is_set() or not service.is_idle:
            raise CancelledError

    service.collection()
    noise = np.random.default_rng(0).integers(0, 256, (512, 512, 3), np.uint8)
    service.index.search(noise, progress=progress)


def _await_idle(service: SearchService, stop: threading.Event) -> bool:
    """Return True when the service is idle, or False when it is time to stop."""
    while not service.is_idle and not stop.wait(_PAUSE):
        pass
    return not stop.is_set()
