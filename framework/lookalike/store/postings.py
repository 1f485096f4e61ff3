"""A matcher's inverted file: postings for the rows of many segments, sorted by word."""

from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lookalike.core.arrays import Arrays, Flags, Ints, Words
from lookalike.store.mapped import Checked
from lookalike.store.rows import PREFIX_BITS, Rows

MOST_PICTURES = 1 << 16
"""In one file, whose postings name them in 16 bits."""
_POSTINGS_A_START = 16  # so the directory takes a fiftieth of the file


class Postings(NamedTuple):
    """What an inverted file keeps of each row: enough for a rough vote."""

    words: NDArray[np.uint16]
    codes: NDArray[np.uint64]
    """Their six highest bits split a word's postings into lists that can be read alone."""
    tags: NDArray[np.uint16]


class Visit(NamedTuple):
    """The posting lists that a query reads: each is those of a word whose codes start alike."""

    words: Ints
    prefixes: Ints
    bits: int = 0
    """In each prefix, from 0 to 6."""
    notes: Any = None
    """Whatever else `Matcher.vote` needs."""


class Lists(NamedTuple):
    """One inverted file's part of a visit. List i has the postings starts[i] to stops[i]."""

    starts: Ints
    stops: Ints
    codes: NDArray[np.uint64]
    """A vector's load may run past their end."""
    tags: NDArray[np.uint16]
    pictures: NDArray[np.uint16]
    picture_count: int


class Source(NamedTuple):
    """Postings on their way into a file, in groups that each have one word."""

    words: NDArray[np.uint16]
    starts: Words
    codes: NDArray[np.uint64]
    labels: Words
    """A picture in the high half, and a tag in the low."""
    bundles: dict[str, int]
    """The bundles of rows that they are from, in order, with how many pictures each has."""
    counts: Words
    """By picture, its postings."""
    ties: Words
    """By picture, some bits of its content, which decide between equal votes."""

    @classmethod
    def of(cls, bundle: str, rows: Rows, postings: Postings, ties: Ints) -> "Source":
        """Return the postings of a bundle's rows."""
        words, codes, tags = postings
        return cls(
            words,
            np.arange(len(words) + 1, dtype=np.uint32),
            codes,
            (rows.pictures.astype(np.uint32) << 16 | tags).astype(np.uint32),
            {bundle: len(ties)},
            np.diff(rows.starts).astype(np.uint32),
            ties.astype(np.uint32),
        )


class InvertedFile(Checked):
    """All the codes, and then all the labels. A directory has the start of each word's, and as the
    file grows, of longer and longer prefixes.
    """

    kind = "postings"

    @cached_property
    def bundles(self) -> dict[str, int]:
        """As in `Source`."""
        names = self._array("bundles").tobytes().decode().split()
        return dict(zip(names, self._array("lengths").tolist(), strict=True))

    @property
    def counts(self) -> Words:
        """As in `Source`."""
        return np.asarray(self._array("counts"))

    @property
    def ties(self) -> Words:
        """As in `Source`."""
        return np.asarray(self._array("ties"))

    def lists(self, visit: Visit) -> Lists:
        """Return the postings that a query reads, checked."""
        from lookalike.store import inversion

        directory = self._array("directory")
        words, prefixes = (np.asarray(each, np.int64) for each in visit[:2])
        keys = words << PREFIX_BITS | prefixes << (PREFIX_BITS - visit.bits)
        width, shift = 1 << (PREFIX_BITS - visit.bits), PREFIX_BITS - self._bits
        starts, stops = inversion.look_up(directory.ravel(), shift, keys, width)
        codes, labels = self._columns(starts, stops)
        if visit.bits > self._bits:
            inversion.narrow(codes, starts, stops, keys, width)
        halves = labels.view(np.uint16)
        return Lists(starts, stops, codes, halves[::2], halves[1::2], len(self.counts))

    @property
    def _bits(self) -> int:
        return int(self._array("directory").shape[1]).bit_length() - 1

    def _columns(
        self, starts: Ints, stops: Ints, planes: int | None = None
    ) -> tuple[NDArray[np.uint64], Words]:
        count = int(self._array("directory")[-1, -1])
        firsts, lasts = (np.concatenate([2 * at, 2 * count + at]) for at in (starts, stops))
        words = self.words(firsts, lasts, planes)[0]
        return words[: 2 * count].view(np.uint64), words[2 * count : 3 * count]

    def source(self) -> Source:
        """Return all its postings, to be merged with others."""
        starts = np.ascontiguousarray(self._array("directory")[:, 0])
        codes, labels = self._columns(np.array([0]), starts[-1:].astype(np.int64), 1)
        words = np.arange(len(starts) - 1).astype(np.uint16)
        return Source(words, starts, codes, labels, self.bundles, self.counts, self.ties)

    @classmethod
    def write(cls, folder: Path, sources: Sequence[Source], live: Collection[str]) -> str:
        """Merge the postings that are from live bundles of rows, and return the file's name."""
        from lookalike.store import inversion

        kept = np.concatenate([from_any(source.bundles, live) for source in sources])
        counts = np.concatenate([source.counts for source in sources])[kept]
        ends = np.cumsum([len(source.counts) for source in sources])
        numbers = np.split(np.where(kept, np.cumsum(kept) - 1, -1), ends[:-1])
        count, known = int(counts.sum()), 1 + max(int(s.words.max(initial=0)) for s in sources)
        # A last word, which has no postings, holds where the others end.
        places = np.zeros(1 + ((known + 1) << PREFIX_BITS), np.uint32)
        words = cls._blank(1, 3 * count)
        out = words[0, : 2 * count].view(np.uint64), words[0, 2 * count : 3 * count]

        def distribute(places: Words, write: bool) -> None:
            for source, own in zip(sources, numbers, strict=True):
                groups, starts, codes, labels = map(_read_only, source[:4])
                inversion.distribute(groups, starts, codes, labels, own, places, *out, write)

        distribute(places[1:], False)
        np.cumsum(places, out=places)
        bits = min(max(count // (known * _POSTINGS_A_START), 1).bit_length() - 1, PREFIX_BITS)
        directory = places[: -1 : 1 << (PREFIX_BITS - bits)].reshape(known + 1, -1).copy()
        distribute(places, True)
        bundles = {k: v for source in sources for k, v in source.bundles.items() if k in live}
        arrays: Arrays = {
            "directory": directory,
            "bundles": np.frombuffer(" ".join(bundles).encode(), np.uint8),
            "lengths": np.array(list(bundles.values()), np.int64),
            "counts": counts,
            "ties": np.concatenate([source.ties for source in sources])[kept],
        }
        return cls._seal(folder, words, arrays)


def from_any(bundles: dict[str, int], wanted: Collection[str]) -> Flags:
    """Return, for each picture of some bundles of rows, whether its bundle is wanted."""
    return np.repeat([name in wanted for name in bundles], list(bundles.values()))


def _read_only(array: Any) -> NDArray[Any]:
    """Like a mapped file, so that the kernels compile once."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
