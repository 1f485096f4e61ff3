"""From files to encoded pictures: the work that indexing does in parallel."""

import threading
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lookalike.arrays import Floats
from lookalike.errors import LookalikeError, PictureError
from lookalike.feature import Feature
from lookalike.index.codec import Codec
from lookalike.index.packing import pack
from lookalike.index.segment import Content, Encoded, digest_of
from lookalike.pictures.listing import File, plain_cause
from lookalike.pictures.reading import Pages, open_pages

MAX_CELLS = 4_000_000
"""In a picture's finest level."""
_SAMPLE_CELLS = 100_000


class Job(NamedTuple):
    """One page to index. The first page's job finds out the rest."""

    file: File
    page: int = 1
    digest: tuple[int, int] | None = None


class Outcome(NamedTuple):
    """What became of a job. With no content and no problem, the file is one of our own outputs."""

    job: Job
    pages: int = 0
    content: Content | None = None
    encoded: Encoded | None = None
    """None if the index has this content already."""
    problem: str | None = None


class _Allowance:
    """Lets threads hold only so many pixels at once, though always one picture."""

    def __init__(self, pixels: int) -> None:
        self._whole = self._left = pixels
        self._changed = threading.Condition()

    @contextmanager
    def taking(self, pixels: int) -> Iterator[None]:
        pixels = min(pixels, self._whole)
        with self._changed:
            self._changed.wait_for(lambda: self._left >= pixels)
            self._left -= pixels
        try:
            yield
        finally:
            with self._changed:
                self._left += pixels
                self._changed.notify_all()


_MEMORY = _Allowance(200_000_000)


@dataclass(frozen=True)
class Encoder:
    """Encodes the files of one folder."""

    folder: Path
    feature: Feature
    min_size: int | None

    def encode(self, job: Job, codec: Codec, known: Container[Content]) -> Outcome:
        """Return a page's cells, unless they are `known`, or why it cannot be read."""
        path, pages = self.folder / job.file.name, 0
        try:
            with open_pages(path) as document:
                if document.ours:
                    return Outcome(job)
                pages = document.count
                job = job._replace(digest=job.digest or digest_of(path))
                assert job.digest
                content = Content(job.digest, job.page, self.min_size or 0)
                if content in known:
                    return Outcome(job, pages, content)
                size, grids = self._pyramid(document, job.page)
        except PictureError as error:
            return Outcome(job, pages, problem=error.cause)
        except OSError as error:
            return Outcome(job, pages, problem=plain_cause(error))
        shapes = [(grid.shape[0], grid.shape[1]) for grid in grids]
        return Outcome(
            job, pages, content, Encoded(content, pages, size, shapes, pack(codec, grids))
        )

    def sample(self, file: File, share: float) -> Floats:
        """Return a seeded share of the cells to fit a codec on, from a file's first page."""
        channels = self.feature.traits.channels
        try:
            with open_pages(self.folder / file.name) as document:
                grids = self._pyramid(document, 1)[1]
        except PictureError:
            return np.empty((0, channels), np.float32)
        cells = np.concatenate([grid.reshape(-1, channels) for grid in grids])
        order = np.random.default_rng(0).permutation(len(cells))
        return cells[order[: int(share * _SAMPLE_CELLS)]]

    def _pyramid(self, document: Pages, page: int) -> tuple[tuple[int, int], Sequence[Floats]]:
        traits, size = self.feature.traits, document.size(page)
        shapes = traits.shapes(*size, self.min_size)
        cells = shapes[0][0] * shapes[0][1]
        if cells > MAX_CELLS:
            cause = f"too detailed at --min-size {self.min_size} (the limit is {MAX_CELLS:,} cells)"
            raise PictureError(document.name, cause)
        with _MEMORY.taking(size[0] * size[1] + 4 * cells * traits.cell**2):
            picture = document.read(page, partial(traits.scale, min_size=self.min_size))
            grids = self.feature.pyramid(picture.pixels, shapes)
        for grid, shape in zip(grids, shapes, strict=True):
            if grid.shape != (*shape, traits.channels):
                raise LookalikeError(
                    f"The feature {self.feature.name!r} gave cells of shape {grid.shape},"
                    f" where its traits promise {(*shape, traits.channels)}."
                )
        return size, grids
