"""What components fit once and then keep: a feature's codec, and a matcher's vocabulary."""

import dataclasses
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from lookalike.compute.runners import Runner
from lookalike.core.arrays import Arrays, Floats
from lookalike.core.errors import DamageError, LookalikeError, PictureError
from lookalike.core.progress import Progress
from lookalike.indexing.describers import pyramid_of
from lookalike.interfaces.components import Component
from lookalike.interfaces.feature import Feature
from lookalike.interfaces.matcher import Matcher
from lookalike.pictures.listing import File
from lookalike.pictures.reader import Picture, open_pages, read_picture
from lookalike.store.bundles import read_bundle, write_bundle
from lookalike.store.codec import Codec
from lookalike.store.manifest import Manifest
from lookalike.store.snapshot import whereabouts

SAMPLE_PAGES = 64
_CODEC_CELLS = 100_000
_SAMPLE_CELLS = 250_000  # in a sampled page's finest level, so that several fit in memory


@dataclasses.dataclass(eq=False)
class Vocabularies:
    """Keeps a manifest's vocabularies whole, and fit for the collection.

    may_refit : whether every picture is at hand, to be described again if a vocabulary is outgrown
    """

    root: Path
    manifest: Manifest
    files: Sequence[File]
    runner: Runner
    progress: Progress
    may_refit: bool
    repaired: int = 0

    def keep(self, plugin: Component) -> Arrays:
        """Return a plugin's vocabulary. A new one takes its cells or rows out of the manifest."""
        entry = self.manifest.component(plugin.name)
        if entry.vocabulary:
            try:
                vocabulary = read_bundle(self.root / entry.vocabulary)
                if not self._is_outgrown(entry.vocabulary_pages or SAMPLE_PAGES):
                    return vocabulary
            except DamageError:
                self.repaired += 1
        if isinstance(plugin, Feature):
            kind, (vocabulary, pages) = "codec", self._fit_codec(plugin)
        else:
            kind, (vocabulary, pages) = "vocabulary", self._fit_matcher(plugin)
        entry.vocabulary, entry.vocabulary_pages = write_bundle(self.root, kind, vocabulary), pages
        entry.background = entry.background_sample = None
        for segment in self.manifest.segments:
            segment.bundles.pop(plugin.name, None)
        return read_bundle(self.root / entry.vocabulary)

    def _is_outgrown(self, pages: int) -> bool:
        small = self.may_refit and pages < SAMPLE_PAGES
        return small and len(self._sample) >= min(2 * pages, SAMPLE_PAGES)

    def _fit_codec(self, feature: Feature) -> tuple[Arrays, int | None]:
        if feature.generic_statistics:
            from lookalike.statistics.stationary import load_generic

            return dataclasses.asdict(load_generic(feature.generic_statistics)[0]), None
        count = _CODEC_CELLS // max(len(self._sample), 1)
        work = partial(sample_cells, feature, self.manifest.min_size, count)
        cells = [
            c for c in self.runner.map(work, self._sample, self.progress, "Sampling") if len(c)
        ]
        if cells and not any(some.any() for some in cells) and _gives_zeros(feature):
            raise LookalikeError(
                f"The feature {feature.name!r} gives only zeros, so nothing could be found with it."
                " Check its `cells`."
            )
        # With nothing readable, the update goes on to name the causes, and then refuses.
        blank = np.zeros((1, feature.traits.channels), np.float32)
        codec = Codec.fit(np.concatenate(cells or [blank]), feature.traits)
        return dataclasses.asdict(codec), len(self._sample) if cells else 1

    def _fit_matcher(self, matcher: Matcher) -> tuple[Arrays, int | None]:
        pages = None

        def pictures() -> Iterator[Picture]:
            nonlocal pages
            pages, scale = 1, partial(matcher.scale, min_size=self.manifest.min_size)
            for done, (path, page) in enumerate(self._sample):
                self.progress("Sampling", done, pages := len(self._sample))
                with suppress(PictureError):
                    yield read_picture(path, page, scale).squared()

        return matcher.fit(pictures()), pages

    @cached_property
    def _sample(self) -> list[tuple[Path, int]]:
        """Up to `SAMPLE_PAGES` seeded pages, from as many different files as there are."""
        folders, random = whereabouts(self.root, self.manifest), np.random.default_rng(0)
        ranked, opened = list[tuple[int, str, int]](), 0
        for name, *_ in (self.files[at] for at in random.permutation(len(self.files))):
            with suppress(PictureError), open_pages(folders / name) as document:
                if not document.ours:
                    pages = (1 + random.permutation(document.count)[:SAMPLE_PAGES]).tolist()
                    document.size(pages[0])
                    ranked += [(rank, name, page) for rank, page in enumerate(pages)]
                    opened += 1
            if opened == SAMPLE_PAGES:
                break
        return [(folders / name, page) for _, name, page in sorted(ranked)[:SAMPLE_PAGES]]


def sample_cells(
    feature: Feature, min_size: int | None, count: int, source: tuple[Path, int]
) -> Floats:
    """Return a seeded sample of a page's cells, (n, channels). An unreadable page has none."""
    (path, page), traits = source, feature.traits
    try:
        with open_pages(path) as document:
            size = document.shown_size(page)
            least = traits.smallest_object * np.sqrt(size[0] * size[1] / _SAMPLE_CELLS)
            min_size = min_size and max(min_size, int(least))
            picture = document.read(page, lambda *_: traits.scale(*size, min_size))
    except PictureError:
        return np.empty((0, traits.channels), np.float32)
    grids = pyramid_of(feature, picture, size, min_size)
    cells = np.concatenate([grid.reshape(-1, traits.channels) for grid in grids])
    return cells[np.random.default_rng(0).permutation(len(cells))[:count]]


def _gives_zeros(feature: Feature) -> bool:
    """Whether it does so even for noise, so that blank pictures are not the cause."""
    side = 6 * feature.traits.cell
    return not feature.cells(np.random.default_rng(0).integers(0, 256, (side, side, 3), "u1")).any()
