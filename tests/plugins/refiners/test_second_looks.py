"""The second look's kernels, against plain NumPy."""

import itertools

import numpy as np
import pytest
import scipy.linalg
import scipy.ndimage
from hypothesis import given
from hypothesis import strategies as st

from lookalike import make_candidates, overlaps, pool
from lookalike_plugins.refiners import texture
from lookalike_plugins.refiners.outline import evidence, head, layouts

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


@given(seed=seeds, rows=st.integers(1, 6), columns=st.integers(1, 6))
def test_evidence_is_made_of_cosines(seed, rows, columns):
    cells, directions = random_grid(seed, rows, columns), random_grid(seed + 1, 1, 5)[0]
    unit = cells / np.linalg.norm(cells, axis=2, keepdims=True)
    expected = np.zeros((rows, columns, evidence.MAPS))
    expected[..., 0], expected[..., 1:6], expected[..., 6] = cells[..., 0], unit @ directions.T, 1
    expected[:, 1:, 7] = 1 - np.sum(unit[:, 1:] * unit[:, :-1], axis=2)
    expected[1:, :, 8] = 1 - np.sum(unit[1:] * unit[:-1], axis=2)
    maps = evidence.maps_of(cells, cells[..., 0].copy(), directions)
    np.testing.assert_allclose(maps, expected, atol=1e-5)


@given(seed=seeds, left=st.floats(0, 6), top=st.floats(0, 4), side=st.floats(0.5, 7))
def test_evidence_is_sampled_as_scipy_would(seed, left, top, side):
    maps, shares = random_grid(seed, 5, 7, evidence.MAPS), (np.arange(12) - 1.5) / 8
    y, x = np.meshgrid(top + shares * side, left + shares * 2 * side, indexing="ij")
    samples = evidence.sample(maps, np.array([left, top, left + 2 * side, top + side]))
    for number, (up, back) in {0: (0.5, 0.5), 7: (0.5, 0), 8: (0, 0.5)}.items():
        expected = scipy.ndimage.map_coordinates(
            maps[..., number], [y - up, x - back], order=1, mode="grid-constant"
        )
        np.testing.assert_allclose(samples[..., number], expected, atol=1e-5)


def blobs(*boxes):
    """The evidence for things of the query's kind, each in a box, on a plain ground."""
    cells = np.tile(np.eye(16, dtype=np.float32)[0], (20, 24, 1)) + 0.1 * random_grid(0, 20, 24)
    for left, top, right, bottom in boxes:
        cells[top:bottom, left:right, :2] += [-1, 1]
    directions = np.eye(16, dtype=np.float32)[[1, 1, 0, 2, 3]]
    return evidence.maps_of(cells, cells[..., 1].clip(0, 1), 0.8 * directions)


def test_the_head_moves_a_box_to_its_thing_and_doubts_one_round_two():
    def fit(corners):
        return overlaps([*corners[:2], *(corners[2:] - corners[:2])], (6, 5, 10, 10))[0, 0]

    one = head.Case(blobs((6, 5, 16, 15)), np.array([8.0, 6, 18, 14]), 1.0)
    two = head.Case(blobs((2, 5, 9, 15), (14, 5, 21, 15)), np.array([2.0, 5, 21, 15]), 0.7)
    (corners, whole), (_, pair) = head.corrected([one, two])
    assert fit(corners) > fit(one.corners) + 0.1
    assert whole > 0.9
    assert pair < 0.7


def test_the_head_runs_what_is_trained_and_training_fits_the_boxes():
    torch = pytest.importorskip("torch")
    from lookalike_plugins.refiners.outline import train

    case = head.Case(blobs((6, 5, 16, 15)), np.array([8.0, 6, 18, 14]), 1.0)
    lessons = [train.Lesson(case, np.array([[6.0, 5, 16, 15]]))]
    weights = train.train(lessons, np.random.default_rng(0), steps=20)
    inputs = [each[np.newaxis] for each in case.inputs()]
    network = train.Network(torch.zeros(2, 1, 1, evidence.MAPS))
    network.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})
    ours = head.forward({name: each.astype("f4") for name, each in weights.items()}, *inputs)
    np.testing.assert_allclose(ours, network(*map(torch.tensor, inputs)).detach(), atol=1e-4)
    assert np.sign(ours[0, :4]).tolist() == [-1, -1, -1, 1]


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
