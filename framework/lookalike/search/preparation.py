"""Keep beside each segment what a searcher works out from its pictures' pixels."""

import threading
from functools import partial

import numpy as np

from lookalike.core.arrays import Arrays, Floats
from lookalike.core.errors import LookalikeError, PictureError
from lookalike.core.traits import Traits
from lookalike.interfaces.searcher import Searcher
from lookalike.pictures.reader import read_picture
from lookalike.search.hits import Place, places_of
from lookalike.search.scanner import Scanner
from lookalike.store.bundles import keep_bundle
from lookalike.store.scope import Scope

_LOCK = threading.Lock()


def prepare(scanner: Scanner) -> None:
    """See that every segment in scope has the searcher's data in `Segment.prepared`."""
    if (key := scanner.searcher.prepares) is None:
        return
    with _LOCK:
        for number in scanner.scope.pictures:
            prepared = scanner.layer.segments[number].prepared
            if key not in prepared:
                prepared.take(
                    key, keep_bundle(prepared.bundle(key), partial(_compute, scanner, number))
                )


def _compute(scanner: Scanner, number: int) -> Arrays:
    layer, scope = scanner.layer, Scope(scanner.layer)
    pictures = range(len(layer.segments[number].pictures))
    places = [next(iter(places_of(scope, number, picture)), None) for picture in pictures]
    for folder in layer.snapshot.folders.paths.values():
        paths = (p.path for p in places if p and p.path.is_relative_to(folder))
        scanner.runner.require(file=next((path for path in paths if path.exists()), None))
    work = partial(_prepare_picture, scanner.searcher, layer.traits)
    stage = f"Preparing segment {number + 1} of {len(layer.snapshot.manifest.segments)}"
    results = list(scanner.runner.map(work, places, scanner.execution.progress, stage))
    return {
        "rows": np.concatenate([rows for rows in results if rows is not None]),
        "ends": np.cumsum([0 if rows is None else len(rows) for rows in results]),
    }


def _prepare_picture(searcher: Searcher, traits: Traits, place: Place | None) -> Floats | None:
    if place is None:
        return None
    try:
        picture = read_picture(place.path, place.page, traits.scale, content=place.content)
    except PictureError as error:
        raise LookalikeError(f"{error} Run `lookalike index` again.") from error
    return searcher.prepare(picture.pixels)
