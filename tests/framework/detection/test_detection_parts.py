"""Clustering, pooling and thresholds, against plain versions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import precision_recall_curve

from lookalike import overlaps
from lookalike.detection.clustering import cluster
from lookalike.detection.context import _pool
from lookalike.detection.rescoring import best_threshold

seeds = st.integers(0, 10_000)


def with_mirrors(vectors):
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.stack([units, units[:, ::-1]]).astype(np.float32)


def test_clusters_are_kinds_that_face_one_way():
    random = np.random.default_rng(0)
    kinds, facing = np.arange(60) % 2, random.choice([-1, 1], 60)
    vectors = random.normal(size=(2, 500))[kinds] + 2 * random.normal(size=(60, 500))
    sides = with_mirrors(np.where(facing[:, np.newaxis] > 0, vectors, vectors[:, ::-1]))
    for members in cluster(sides, sides, 2):
        inside = members != 0
        assert len(set(kinds[inside])) == 1
        assert abs(members @ facing) == inside.sum() == 30


@given(seeds, st.integers(1, 20), st.integers(1, 25), st.integers(1, 2))
def test_every_exemplar_is_in_one_cluster(seed, exemplars, count, sides):
    random = np.random.default_rng(seed)
    vectors = with_mirrors(random.normal(size=(5, 8))[random.integers(5, size=exemplars)])[:sides]
    members = cluster(vectors, vectors, count)
    assert len(members) <= count
    assert members.any(axis=1).all()
    assert (np.abs(members).sum(axis=0) == 1).all()
    assert sides == 2 or members.min() >= 0


@given(seeds, st.integers(1, 30))
def test_pooling_is_the_plain_formula(seed, count):
    random = np.random.default_rng(seed)
    boxes = random.uniform((0, 0, 20, 20), (30, 30, 60, 60), (count, 4))
    excess, voices = random.uniform(0.1, 5, count), random.integers(3, size=count)
    pictures, rows = np.sort(random.integers(2, size=count)), np.arange(count)
    spans = np.searchsorted(pictures, pictures), np.searchsorted(pictures, pictures, "right")
    voted, pooled, _ = _pool(boxes, excess, voices, 3, rows, *spans)
    shared = overlaps(boxes, boxes) * (pictures == pictures[:, np.newaxis])
    votes = (shared > 0.5) * np.expm1(excess)
    assert voted == pytest.approx(votes @ boxes / votes.sum(axis=1, keepdims=True))
    for voice in range(3):
        assert pooled[:, voice] == pytest.approx((shared * excess * (voices == voice)).max(axis=1))


@given(seeds)
def test_the_threshold_has_the_best_f1(seed):
    random = np.random.default_rng(seed)
    chances = np.sort(random.random(50))[::-1]
    right = random.random(50) < chances
    precision, recall, cuts = precision_recall_curve(right, chances)
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-12)
    chosen = best_threshold(chances, np.where(right, np.arange(50), -1), right.sum())
    assert f1[np.searchsorted(cuts, chosen)] == pytest.approx(f1.max())
