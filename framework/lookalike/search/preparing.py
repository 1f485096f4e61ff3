"""Keep beside each segment what a searcher works out from its pictures' pixels."""

import hashlib
import threading
from functools import partial

import numpy as np

from lookalike.arrays import Floats
from lookalike.errors import LookalikeError
from lookalike.index.bundles import Arrays, keep_bundle
from lookalike.index.segment import digest_of
from lookalike.pictures.reading import read_picture
from lookalike.progress import parallel
from lookalike.search.scanner import Scanner

_LOCK = threading.Lock()


def prepare(scanner: Scanner) -> None:
    """See that every segment in scope has the searcher's data in `Segment.prepared`."""
    key, snapshot = scanner.searcher.prepares, scanner.scope.snapshot
    if key is None:
        return
    name = "prepared-" + hashlib.sha256(key.encode()).hexdigest()[:16]
    with _LOCK:
        for number, segment in enumerate(snapshot.segments):
            if key not in segment.prepared and len(scanner.scope.pictures[number]):
                arrays = keep_bundle(segment.path / name, partial(_compute, scanner, number))
                segment.prepared[key] = np.split(arrays["rows"], arrays["ends"][:-1])


def _compute(scanner: Scanner, number: int) -> Arrays:
    snapshot = scanner.scope.snapshot
    segment, catalogue = snapshot.segments[number], snapshot.catalogue(number)

    def one(picture: int) -> Floats | None:
        files = catalogue.files_of(picture)
        if not files:
            return None
        path, content = snapshot.folder / files[0].name, segment.contents[picture]
        pixels = read_picture(path, content.page, snapshot.feature.traits.scale).pixels
        if digest_of(path) != content.digest:
            raise LookalikeError(
                f"{path} has changed since it was indexed. Run `lookalike index` again."
            )
        return scanner.searcher.prepare(pixels)

    stage = f"Preparing segment {number + 1} of {len(snapshot.segments)}"
    results = list(
        parallel(one, range(len(segment.pictures)), scanner.threads, scanner.progress, stage)
    )
    return {
        "rows": np.concatenate([rows for rows in results if rows is not None]),
        "ends": np.cumsum([0 if rows is None else len(rows) for rows in results]),
    }
