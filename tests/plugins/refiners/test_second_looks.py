"""The second look's kernels, against plain NumPy."""

import itertools

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st

from lookalike import make_candidates, overlaps, pool
from lookalike_plugins.refiners import texture
from lookalike_plugins.refiners.outline import layouts

seeds = st.integers(0, 9999)


def random_grid(seed, rows, columns, channels=16):
    return np.random.default_rng(seed).normal(size=(rows, columns, channels)).astype(np.float32)


@given(
    before=st.tuples(st.integers(1, 9), st.integers(1, 9)),
    after=st.tuples(st.integers(1, 9), st.integers(1, 9)),
)
def test_pooling_averages_over_areas(before, after):
    grid = random_grid(0, *before)
    fine = np.repeat(np.repeat(grid, after[0], 0), after[1], 1)
    expected = fine.reshape(after[0], before[0], after[1], before[1], -1).mean(axis=(1, 3))
    np.testing.assert_allclose(pool(grid, after), expected, atol=1e-5)


@given(seed=seeds, rows=st.integers(1, 6), columns=st.integers(1, 6))
def test_the_best_rectangle_beats_every_other(seed, rows, columns):
    gains = random_grid(seed, rows, columns)[..., 0].copy()
    left, top, right, bottom = layouts.best_rectangle(gains).astype(int)
    spans = (itertools.combinations(range(side + 1), 2) for side in gains.shape)
    best = max(gains[a:b, c:d].sum() for (a, b), (c, d) in itertools.product(*spans))
    assert gains[top:bottom, left:right].sum() == pytest.approx(best, abs=1e-5)


def test_a_cover_stays_with_the_object_near_its_box():
    responses = np.zeros((10, 20), np.float32)
    responses[2:8, 3:7], responses[2:8, 9:14] = 1, 1.2
    box = np.array([3.4, 3, 6, 7])
    assert layouts.cover(responses, box, 0.4, 0.0, 0.3).tolist() == [3, 2, 7, 8]
    assert layouts.cover(responses, box, 9.0, 0.0, 0.3).tolist() == [3, 2, 14, 8]


@given(seeds)
def test_the_foreground_is_a_weighted_sum_within_a_box(seed):
    grid = random_grid(seed, 8, 9)
    responses = np.abs(grid[..., 0])
    weights = np.maximum(responses[2:7, 1:5] - responses[2:7, 1:5].max() / 3, 0)
    found = layouts.foreground(grid, responses, np.array([0.8, 2.2, 5.1, 6.7]))
    np.testing.assert_allclose(found, np.tensordot(weights, grid[2:7, 1:5]), atol=1e-4)


def test_a_layout_is_the_mean_of_each_part():
    grid = random_grid(0, 12, 16, 32)
    layout = layouts.describe(layouts.integrate(grid), np.array([2.0, 3, 14, 9]))
    np.testing.assert_allclose(layout[1:-1, 1:-1], pool(grid[3:9, 2:14], (4, 4)), atol=1e-5)
    np.testing.assert_allclose(layout[0, 0], grid[2:3, 0:2].mean(axis=(0, 1)), atol=1e-5)


@given(seed=seeds, ring=st.booleans(), share=st.sampled_from([0, 0.3, 1]))
def test_likeness_is_a_weighted_correlation(seed, ring, share):
    first, second = (1 + random_grid(seed + n, 6, 6, 32) for n in (0, 1))
    weights = random_grid(seed, 1, 1, 32)[0, 0]

    def direction(layout):
        parts = weights * (layout if ring else layout[1:-1, 1:-1])
        parts = (parts - (1 - share) * parts.mean(axis=(0, 1))).ravel()
        return parts / np.linalg.norm(parts)

    pattern = layouts.pattern_of(second, weights, ring=ring, mean_share=share)
    expected = direction(first) @ direction(second)
    assert layouts.likeness(3 * first, pattern) == pytest.approx(expected, abs=1e-4)


@given(seeds)
def test_climbing_finds_an_object_of_another_shape(seed):
    thing = random_grid(seed, 3, 3) + 2 * random_grid(seed + 1, 1, 1)

    def picture(box):
        grid = 0.2 * random_grid(box[0], 20, 24)
        grid[box[1] : box[3], box[0] : box[2]] += pool(thing, (box[3] - box[1], box[2] - box[0]))
        return layouts.integrate(grid)

    layout = layouts.describe(picture((4, 4, 13, 13)), np.array([4.0, 4, 13, 13]))
    pattern = layouts.pattern_of(layout, np.ones(16, np.float32), ring=True, mean_share=0.3)
    start = np.array([[8.0, 4, 18, 15]])
    found, _ = layouts.climb(picture((6, 5, 20, 14)), start, pattern, 1.0, 0.02)
    assert overlaps([*found[:2], *(found[2:] - found[:2])], (6, 5, 14, 9)) > 0.8


def test_neighbours_pool_their_boxes_and_scores_within_a_picture():
    candidates = make_candidates([0, 0, 1, 0], np.eye(2, 3), [5, 5, 4, 3])
    boxes = np.array([[0.0, 0, 10, 10], [2, 0, 10, 10], [0, 0, 10, 10], [50, 0, 10, 10]])
    candidates["box"] = boxes
    pooled, scores = texture.Texture().pool(candidates)
    np.testing.assert_allclose(scores, [5 + np.log(2), -np.inf, 4, 3])
    np.testing.assert_allclose(pooled[[0, 2, 3]], [[1, 0, 10, 10], boxes[2], boxes[3]])


def test_the_texture_distance_is_steins():
    first, second = (np.cov(random_grid(seed, 1, 40, 6)[0].T) for seed in (0, 1))
    ratios = scipy.linalg.eigvalsh(first, second)
    distance = texture.texture_distance(first[np.newaxis], np.linalg.slogdet(first)[1], second)
    assert distance**2 == pytest.approx(np.sum(np.log((1 + ratios) / 2 / np.sqrt(ratios))))
