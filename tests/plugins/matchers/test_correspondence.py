import itertools

import numpy as np
import pytest

from lookalike import Rows, read_picture
from lookalike.testing.pictures import plant, scene
from lookalike_plugins.matchers.keypoints import correspondence as own
from lookalike_plugins.matchers.keypoints.matcher import Keypoints
from lookalike_plugins.matchers.keypoints.vocabulary import INNER, OUTER


def unpacked(codes):
    return np.unpackbits(codes.view(np.uint8)).reshape(len(codes), 64).astype(int)


def naive_join(columns):
    """Rows are sorted by word and picture."""
    signs, pictures = unpacked(columns["signs"]), columns["picture"]
    vectors = (2 * signs - 1) * np.where(unpacked(columns["large"]), OUTER, INNER)
    vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    alike = (vectors @ vectors.T > own.COSINE) & np.equal.outer(columns["word"], columns["word"])
    twins = (alike & np.equal.outer(pictures, pictures)).sum(axis=1) - 1
    alike &= (signs[:, np.newaxis] != signs).sum(axis=2) <= own.MOST_BITS
    for row, others in enumerate(alike & np.less.outer(pictures, pictures)):
        chosen = np.flatnonzero(others)[: own.PARTNERS]
        if twins[[row, *chosen]].max() < own.TWINS:
            yield from ((row, other, 1 / (1 + twins[[row, other]].max())) for other in chosen)


@pytest.mark.parametrize("seed", range(3))
def test_the_join_is_the_naive_one(seed):
    random = np.random.default_rng(seed)
    kinds = random.integers(2, size=(2, 6, 64))[:, random.integers(6, size=400)]
    flipped = kinds ^ (random.random(kinds.shape) < 0.1)
    signs, large = np.packbits(flipped, axis=2).view(np.uint64)[..., 0]
    words, pictures = np.divmod(np.sort(random.integers(3 * 14, size=400)), 14)
    columns = {"word": words, "picture": pictures, "signs": signs, "large": large}
    pairs, weights = own.join(own.sorted_into_buckets(columns)[1])
    expected = np.array(list(naive_join(columns)))
    assert len(expected) > 100
    assert np.column_stack([pairs, weights]) == pytest.approx(expected)


def test_a_long_word_is_split_into_bounded_buckets():
    signs = np.random.default_rng(0).integers(1 << 63, size=9 * own.BUCKET, dtype=np.uint64)
    zeros = np.zeros(len(signs), np.int64)
    columns = {"word": zeros, "picture": zeros, "signs": signs, "large": signs}
    ends = np.unique(own.sorted_into_buckets(columns)[1].ends)
    assert len(ends) == 16
    assert np.diff(ends, prepend=0).max() < own.BUCKET


def test_correspondences_join_copies_whatever_the_parts_and_segments():
    matcher, images = Keypoints(), [scene(seed) for seed in range(3)]
    for image, x in zip(images, (20, 220, 120), strict=True):
        plant(image, x, 60, 160)
    vocabulary, sizes = matcher.fit(iter(())), np.tile((400, 300), (3, 1))
    described = [matcher.describe(read_picture(image), vocabulary, None) for image in images]
    numbers = np.array([7, 2, -1])
    whole = matcher.correspond([(Rows.of(described, sizes), numbers)], 0, 1)
    apart = [(Rows.of(described[n : n + 1], sizes[:1]), numbers[n : n + 1]) for n in range(3)]
    parts = itertools.chain(*(matcher.correspond(apart, part, 3) for part in range(3)))
    assert np.array_equal(whole, list(parts))
    assert (whole["pictures"] == (2, 7)).all()
    shifts = (whole["frames"][:, 0, :2] - whole["frames"][:, 1, :2]) * (400, 300)
    assert np.sum(np.abs(shifts - (200, 0)).max(axis=1) < 2) > max(len(whole) / 2, 30)
