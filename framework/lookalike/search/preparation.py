"""Keep beside each segment what a searcher works out from its pictures' pixels."""

import threading
from functools import partial
from pathlib import Path

import numpy as np

from lookalike.core.arrays import Arrays, Floats
from lookalike.core.errors import LookalikeError
from lookalike.core.traits import Traits
from lookalike.interfaces.searcher import Searcher
from lookalike.pictures.identity import digest_of
from lookalike.pictures.reader import read_picture
from lookalike.search.scanner import Scanner
from lookalike.store.bundles import keep_bundle
from lookalike.store.segment import Content

_LOCK = threading.Lock()


def prepare(scanner: Scanner) -> None:
    """See that every segment in scope has the searcher's data in `Segment.prepared`."""
    key, snapshot = scanner.searcher.prepares, scanner.scope.snapshot
    if key is None:
        return
    with _LOCK:
        for number, segment in enumerate(snapshot.segments):
            if key not in segment.prepared and len(scanner.scope.pictures[number]):
                arrays = keep_bundle(
                    segment.prepared.bundle(key), partial(_compute, scanner, number)
                )
                segment.prepared.take(key, arrays)


def _compute(scanner: Scanner, number: int) -> Arrays:
    snapshot = scanner.scope.snapshot
    segment, catalogue = snapshot.segments[number], snapshot.catalogue(number)
    sources = [
        (snapshot.folder / files[0].name, content)
        if (files := catalogue.files_of(picture))
        else None
        for picture, content in enumerate(segment.contents)
    ]
    scanner.runner.require(file=next((s[0] for s in sources if s and s[0].exists()), None))
    work = partial(_prepare_picture, scanner.searcher, snapshot.feature.traits)
    stage = f"Preparing segment {number + 1} of {len(snapshot.segments)}"
    results = list(scanner.runner.map(work, sources, scanner.progress, stage))
    return {
        "rows": np.concatenate([rows for rows in results if rows is not None]),
        "ends": np.cumsum([0 if rows is None else len(rows) for rows in results]),
    }


def _prepare_picture(
    searcher: Searcher, traits: Traits, source: tuple[Path, Content] | None
) -> Floats | None:
    if source is None:
        return None
    path, content = source
    pixels = read_picture(path, content.page, traits.scale).pixels
    if digest_of(path) != content.digest:
        raise LookalikeError(
            f"{path} has changed since it was indexed. Run `lookalike index` again."
        )
    return searcher.prepare(pixels)
