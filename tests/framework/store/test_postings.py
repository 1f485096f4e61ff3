"""An inverted file gives the lists that a plain filter would, however it was merged."""

import tempfile
from pathlib import Path

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from lookalike.store.postings import InvertedFile, Source, Visit

WORDS, PICTURES = 3, 4


def source_of(name, count, random):
    words = random.integers(0, WORDS, count, np.uint16)
    codes = random.integers(0, 2**64, count, np.uint64)
    pictures = np.sort(random.integers(0, PICTURES, count, np.uint32))
    labels = pictures << 16 | random.integers(0, 2**16, count, np.uint16)
    counts = np.bincount(pictures, minlength=PICTURES).astype(np.uint32)
    starts = np.arange(count + 1, dtype=np.uint32)
    return Source(words, starts, codes, labels, {name: PICTURES}, counts, counts)


@settings(max_examples=12)
@given(st.sampled_from([0, 5, 300, 3000]), st.integers(0, 6))
def test_lists_are_those_of_the_live_rows_in_a_fixed_order(count, bits):
    random = np.random.default_rng(count)
    first, gone, last = (source_of(name, count, random) for name in ("first", "gone", "last"))
    words, prefixes = np.divmod(np.arange((WORDS + 2) << bits), 1 << bits)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        older = InvertedFile(folder / InvertedFile.write(folder, [first, gone], {"first", "gone"}))
        merged = InvertedFile.write(folder, [older.source(), last], {"first", "last"})
        file = InvertedFile(folder / merged)
        lists = file.lists(Visit(words, prefixes, bits))
    assert (file.bundles, lists.picture_count) == ({"first": 4, "last": 4}, 8)
    own_words, codes = np.append(first.words, last.words), np.append(first.codes, last.codes)
    labels = np.append(first.labels, last.labels + (PICTURES << 16))
    order = np.argsort(codes >> 58, kind="stable")
    for word, prefix, start, stop in zip(words, prefixes, lists.starts, lists.stops, strict=True):
        at = order[((own_words == word) & (codes >> 58 >> (6 - bits) == prefix))[order]]
        np.testing.assert_array_equal(lists.codes[start:stop], codes[at])
        np.testing.assert_array_equal(lists.pictures[start:stop], labels[at] >> 16)
        np.testing.assert_array_equal(lists.tags[start:stop], labels[at] & 0xFFFF)
