"""Keep a matcher's inverted files in step with the segments, by tiered merging.

A file is made from whole bundles of rows, and never changes. New segments get a small file, which
swallows the others that are not much larger. So a posting is rewritten only a few times, and a
lookup reads only a few files.
"""

import shutil
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from lookalike.core.errors import DamageError
from lookalike.indexing.describers import RowDescriber
from lookalike.store.manifest import ComponentEntry
from lookalike.store.postings import MOST_PICTURES, InvertedFile, Source, from_any
from lookalike.store.rows import RowBundle

MOST_POSTINGS = 1 << 26
"""In a file, which is merged in memory, at 12 bytes each."""
BATCH = 8
"""Segments that are posted at once. Until then, a lookup reads all their rows."""
_RATIO = 2
_MOST_DEAD = 1 / 8


class _Size(NamedTuple):
    postings: int
    pictures: int


class Inverter:
    """One matcher's files, which its entry in the manifest names.

    thorough : whether to check them all, and not only those whose stamp has changed
    """

    def __init__(
        self, root: Path, entry: ComponentEntry, describer: RowDescriber, *, thorough: bool = False
    ) -> None:
        self.name, self.repaired = entry.name, 0
        self._root, self._entry, self._describer = root, entry, describer
        self._files: list[InvertedFile] = []
        for name, stamp in entry.postings.items():
            file = InvertedFile(root / name, stay_mapped=False)
            try:
                if file.bundles and (thorough or file.stamp() != stamp):
                    file.check()
                self._files.append(file)
            except DamageError:
                self.repaired += 1

    def keep_up(self, bundles: Sequence[RowBundle], pages: int, *, finish: bool) -> None:
        """Write the files that these live bundles of rows need, for the next commit to name.

        finish : whether to leave no bundle for later
        """
        live = {each.path.name: each for each in bundles}
        if pages <= self._describer.matcher.shortlist:  # a lookup would take them all
            live.clear()
        self._files = [file for file in self._files if not live.keys().isdisjoint(file.bundles)]
        posted = {name for file in self._files for name in file.bundles}
        waiting = [each for name, each in live.items() if name not in posted]
        if finish or len(waiting) >= BATCH:
            for sources in self._batches(waiting):
                self._merge(sources, live)
        while finish and (stale := [file for file in self._files if _is_stale(file, live)]):
            self._files.remove(stale[0])
            self._merge([stale[0].source()], live)
        self._entry.postings = {file.path.name: file.stamp() for file in self._files}

    def _batches(self, bundles: Sequence[RowBundle]) -> Iterator[list[Source]]:
        batch: list[Source] = []
        for bundle in bundles:
            if len(bundle.pictures) > MOST_PICTURES:
                continue
            if (postings := self._describer.post(rows := bundle.rows())) is None:
                return
            ties = bundle.pictures["digest"] + bundle.pictures["page"]
            source = Source.of(bundle.path.name, rows, postings, ties)
            sizes = [_size(each, each.bundles) for each in (*batch, source)]
            if batch and (len(batch) == BATCH or not _fit(sizes)):
                yield batch
                batch = []
            batch.append(source)
        if batch:
            yield batch

    def _merge(self, sources: list[Source], live: Collection[str]) -> None:
        """Write one file of these, and of the smallest files that there are."""
        sizes = [_size(source, live) for source in sources]
        merged: list[InvertedFile] = []
        for file in sorted(self._files, key=lambda file: _size(file, live)):
            size = _size(file, live)
            if size.postings > _RATIO * sum(s.postings for s in sizes) or not _fit([size, *sizes]):
                break
            merged, sizes = [file, *merged], [size, *sizes]
        name = InvertedFile.write(self._root, [*(file.source() for file in merged), *sources], live)
        for file in merged:
            self._files.remove(file)
            if file.path.name not in self._entry.postings:  # no manifest has named it
                shutil.rmtree(file.path, ignore_errors=True)
        self._files.append(InvertedFile(self._root / name, stay_mapped=False))


def _size(part: InvertedFile | Source, live: Collection[str]) -> _Size:
    counts = part.counts[from_any(part.bundles, live)]
    return _Size(int(counts.sum()), len(counts))


def _fit(sizes: Sequence[_Size]) -> bool:
    postings, pictures = map(sum, zip(*sizes, strict=True))
    return bool(postings <= MOST_POSTINGS and pictures <= MOST_PICTURES)


def _is_stale(file: InvertedFile, live: Collection[str]) -> bool:
    return bool(_size(file, live).postings < (1 - _MOST_DEAD) * file.counts.sum())
