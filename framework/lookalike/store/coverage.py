"""Which of a matcher's inverted files answer for which pictures."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from lookalike.core.arrays import Flags, Ints
from lookalike.store.postings import InvertedFile
from lookalike.store.snapshot import Snapshot


class Covered(NamedTuple):
    """An inverted file, and the pictures that a search wants of it."""

    file: InvertedFile
    wanted: Flags
    segments: Ints
    """For each of its bundles of rows, the segment, or -1 if that has gone."""
    firsts: Ints
    """For each, its first picture in the file."""

    def keys(self, pictures: Ints) -> Ints:
        """Return the `picture_keys` of some of its pictures."""
        at = np.searchsorted(self.firsts, pictures, "right") - 1
        return np.asarray(self.segments[at] << 32 | pictures - self.firsts[at])


class Coverage:
    """Of a snapshot. Working it out opens no segment.

    pictures : by segment, those that are wanted; by default, all
    """

    def __init__(
        self, snapshot: Snapshot, matcher: str, pictures: Mapping[int, Ints] | None = None
    ) -> None:
        entries = snapshot.manifest.segments
        numbers = {e.bundles[matcher]: n for n, e in enumerate(entries) if matcher in e.bundles}
        self.files: list[Covered] = []
        self.postings = 0
        """Of all the pictures in the index, wanted or not."""
        for file in snapshot.inverted_files(matcher):
            segments = np.array([numbers.pop(name, -1) for name in file.bundles], np.int64)
            lengths = np.array(list(file.bundles.values()), np.int64)
            firsts = np.cumsum(lengths) - lengths
            live, chosen = np.repeat(segments >= 0, lengths), np.zeros(lengths.sum(), np.bool_)
            for number, first in zip(segments.tolist(), firsts.tolist(), strict=True):
                if number >= 0 and entries[number].dead:
                    live[first + np.array(entries[number].dead)] = False
                if pictures and number in pictures:
                    chosen[first + pictures[number]] = True
            self.postings += int(file.counts.sum(where=live))
            if (wanted := live if pictures is None else chosen).any():
                self.files.append(Covered(file, wanted, segments, firsts))
        self.others = [n for n in numbers.values() if pictures is None or n in pictures]
        """The wanted segments whose rows are in no file."""
