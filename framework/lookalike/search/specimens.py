"""A query's examples as matchers see them: pixels, and rows if their pictures are indexed."""

import os
from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lookalike.core.arrays import Arrays, Flags, Floats, Shape, Table
from lookalike.core.boxes import Box, overlaps
from lookalike.core.errors import PictureError
from lookalike.core.queries import Example, Query
from lookalike.interfaces.matcher import Brief, Cutout, Specimen, Stored
from lookalike.interfaces.view import Patch, StoredCells
from lookalike.pictures.identity import Digest, content_of, digest_in, digest_of
from lookalike.pictures.listing import plain_cause
from lookalike.search.candidates import OVERLAP
from lookalike.search.originals import cutout_of
from lookalike.store.layer import Layer
from lookalike.store.rows import SHOWN
from lookalike.store.scope import Scope
from lookalike.store.segment import COLUMNS, ROWS
from lookalike.store.windows import warped_windows


class Spot(NamedTuple):
    """A box in an indexed picture."""

    segment: int
    picture: int
    box: Sequence[float]


def stored_at(layer: Layer, matcher: str, spot: Spot) -> Stored | None:
    """Return a matcher's rows for a spot's picture, if it has described that."""
    bundle = layer.snapshot.rows(matcher).get(spot.segment)
    columns: Arrays | None = bundle.described([spot.picture])[0] if bundle else None
    if bundle is None or columns is None:
        return None
    width, height = bundle.size_of(spot.picture)
    rows = {name: column for name, column in columns.items() if name != SHOWN}
    return Stored(rows, Box(*spot.box).scaled(1 / width, 1 / height))


def _cells_at(layer: Layer, spot: Spot) -> StoredCells | None:
    """Return the way to a spot's stored cells, if they are as fine as a template's."""
    segment = layer.segments.get(spot.segment)
    if segment is None or not segment.held[spot.picture]:
        return None
    width, height = segment.size_of(spot.picture)
    finest = segment.levels[segment.levels_of(spot.picture)[0]]
    share = spot.box[2] * spot.box[3] / (width * height)
    if share * finest[ROWS] * finest[COLUMNS] < layer.traits.template_cells:
        return None

    def cells(region: Box, shape: Shape) -> Floats:
        shares = np.array([region.scaled(1 / width, 1 / height)])
        windows = warped_windows(segment, np.array([spot.picture]), shares, shape)
        windows["segment"] = spot.segment
        return np.asarray(Scope(layer).cut(windows, shape)[0])

    return cells


def file_digest(source: str | os.PathLike[str] | bytes) -> Digest:
    """Return the digest of an example's file, which is read once for all its examples."""
    if isinstance(source, bytes):
        return digest_of(source)
    try:
        with Path(source).open("rb") as file:
            return digest_in(content_of(file))
    except OSError as error:
        raise PictureError(str(source), plain_cause(error)) from error


class Specimens:
    """Reads each example's pixels, and finds its picture in the index, at most once."""

    def __init__(self, query: Query, layer: Layer) -> None:
        self._query, self._layer = query, layer
        self._cutout: Callable[[Example], Cutout] = cache(cutout_of)
        self._spot = cache(self._find)

    def cutouts(self) -> list[Cutout]:
        """Return the first few positive examples."""
        return self.brief("").cutouts()

    def brief(self, matcher: str) -> Brief:
        """Return the query for a matcher."""

        def specimen(example: Example) -> Specimen:
            return Specimen(partial(self._cutout, example), partial(stored, example))

        def stored(example: Example) -> Stored | None:
            spot = self._spot(example)
            return spot and stored_at(self._layer, matcher, spot)

        query = self._query
        return Brief(
            [*map(specimen, query.positives)], [*map(specimen, query.negatives)], query.text
        )

    def patches(self, layer: Layer) -> tuple[list[Patch], list[Patch]]:
        """Return the positive and the negative examples for a feature."""

        def patch(example: Example) -> Patch:
            spot = self._spot(example) if layer.traits.finds_kinds else None
            return Patch.read(example, layer.traits, spot and _cells_at(layer, spot))

        return [*map(patch, self._query.positives)], [*map(patch, self._query.negatives)]

    def among(self, candidates: Table) -> Flags:
        """Return which candidates are the positive examples themselves."""
        own = np.zeros(len(candidates), np.bool_)
        for segment, picture, box in self._positive_spots:
            at = (candidates["segment"] == segment) & (candidates["picture"] == picture)
            own[at] |= overlaps(box, candidates["box"][at])[0] > OVERLAP
        return own

    @cached_property
    def _positive_spots(self) -> list[Spot]:
        return list(filter(None, map(self._spot, self._query.positives)))

    def _find(self, example: Example) -> Spot | None:
        if not isinstance(example.image, str | os.PathLike | bytes):
            return None
        digest = file_digest(example.image)
        if example.content and digest_in(example.content) != digest:
            return None  # the file has changed, and reading its pixels will say so
        for number, segment in self._layer.segments.items():
            pictures = segment.pictures
            for at in np.flatnonzero(pictures["digest"] == digest[0]).tolist():
                if pictures[at][["digest_end", "page"]].tolist() == (digest[1], example.page):
                    return Spot(number, at, example.box_within(*segment.size_of(at)))
        return None
