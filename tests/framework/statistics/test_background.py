"""Stationary statistics, and whitening with them, against dense linear algebra."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lookalike import Index
from lookalike.compute.execution import Execution
from lookalike.interfaces.components import Components
from lookalike.statistics import estimation, sample
from lookalike.statistics.stationary import load_generic
from lookalike.store.scope import Scope
from lookalike_plugins.features.hog import Hog
from support import FACE, QUERY


def plain_products(grids, reach):
    sums = np.zeros((reach + 1, 2 * reach + 1, grids[0].shape[2], grids[0].shape[2]))
    for grid in grids:
        padded = np.pad(grid.astype(float), [(0, reach), (reach, reach), (0, 0)])
        for dy, dx in np.ndindex(sums.shape[:2]):
            sums[dy, dx] += np.tensordot(
                grid, padded[dy:, dx:][: grid.shape[0], : grid.shape[1]], [(0, 1), (0, 1)]
            )
    return sums


@given(
    shapes=st.lists(st.tuples(st.integers(1, 20), st.integers(1, 20)), min_size=1, max_size=4),
    reach=st.integers(3, 6),
)
def test_products_by_fft_match_a_plain_loop(shapes, reach):
    grids = [
        np.random.default_rng(0).normal(size=(*shape, 3)).astype(np.float32) for shape in shapes
    ]
    np.testing.assert_allclose(
        estimation.offset_products(iter(grids), 3, reach), plain_products(grids, reach), atol=1e-3
    )


def test_the_estimate_over_uneven_chunks_matches_numpy_in_memory(index, monkeypatch):
    monkeypatch.setattr(estimation, "_CHUNK_CELLS", 70_000)
    layer = index.snapshots.read(Components.layer)
    statistics = estimation.estimate(scope := Scope(layer), scope.table, Execution(2))
    grids = [
        segment.grid(level)
        for segment in layer.segments.values()
        for level in range(len(segment.levels))
    ]
    cells = np.concatenate([grid.reshape(-1, grid.shape[2]) for grid in grids], dtype=float)
    np.testing.assert_allclose(statistics.mean, cells.mean(axis=0), atol=1e-5)
    expected = plain_products([grid - statistics.mean for grid in grids], 2) / len(cells)
    reach = len(statistics.offsets) - 1
    np.testing.assert_allclose(statistics.offsets[:3, reach - 2 : reach + 3], expected, atol=1e-5)
    assert np.linalg.eigvalsh(statistics.gaussian((4, 6)).matrix().astype(float)).min() > -1e-5


@given(
    shape=st.tuples(st.integers(1, 5), st.integers(1, 7)),
    ridge=st.sampled_from([0.003, 0.03, 1]),
    tikhonov=st.booleans(),
)
def test_products_and_solves_match_the_dense_matrix(shape, ridge, tikhonov):
    gaussian = load_generic(Hog().generic_statistics)[1].gaussian(shape)
    matrix, identity = gaussian.matrix().astype(float), np.eye(gaussian.mean.size)
    flat = np.random.default_rng(0).normal(size=(2, len(matrix))) @ matrix
    windows = flat.reshape(2, *gaussian.mean.shape).astype(np.float32)
    np.testing.assert_allclose(gaussian.dot(windows).reshape(2, -1), flat @ matrix, atol=1e-4)
    if tikhonov:
        expected = np.linalg.solve(matrix @ matrix + ridge**2 * identity, matrix @ flat.T).T
    else:
        expected = np.linalg.solve(matrix + ridge * identity, flat.T).T
    errors = gaussian.solve(windows, ridge, tikhonov=tikhonov).reshape(2, -1) - expected
    assert np.linalg.norm(errors) < 0.01 * np.linalg.norm(expected)


def test_a_rough_solve_is_within_a_tenth(index):
    examined = index.examine(QUERY, FACE)
    gaussian = examined.background.gaussian
    offset = examined.view.positives() - gaussian.mean
    close, rough = gaussian.solve(offset, 0.03), gaussian.solve_roughly(offset, 0.03)
    assert np.linalg.norm(rough - close) < 0.1 * np.linalg.norm(close)


def test_the_matrix_puts_each_offset_in_its_place():
    statistics = load_generic(Hog().generic_statistics)[1]
    reach = len(statistics.offsets) - 1
    blocks = statistics.gaussian((3, 4)).matrix().reshape(3, 4, 16, 3, 4, 16)
    np.testing.assert_array_equal(blocks[0, 3, :, 2, 1], statistics.offsets[2, reach - 2])
    np.testing.assert_array_equal(blocks[2, 1, :, 0, 3], statistics.offsets[2, reach - 2].T)


@pytest.mark.parametrize("form", ["ridge", "tikhonov"])
def test_whitening_is_the_papers_formula_in_standard_deviations(index, form):
    examined = index.examine(QUERY, (170, 60, 200, 30), model=f"whitening:form={form},ridge=0.05")
    gaussian, weights = examined.background.gaussian, examined.template.weights.ravel()
    values, vectors = np.linalg.eigh(gaussian.matrix())
    gains = 1 / (values + 0.05) if form == "ridge" else values / (values**2 + 0.05**2)
    expected = vectors @ (
        gains * (vectors.T @ (examined.view.positives()[0] - gaussian.mean).ravel())
    )
    expected /= np.sqrt(expected @ gaussian.matrix() @ expected)
    assert np.linalg.norm(weights - expected) < 0.01 * np.linalg.norm(expected)

    responses = (
        examined.background.sample(2000).reshape(2000, -1) @ weights + examined.template.bias
    )
    assert abs(responses.mean()) < 0.3
    assert 0.7 < responses.std() < 1.4


def test_a_collections_own_statistics_are_used_once_fitted(planted, tmp_path):
    index = Index.build(planted.folder, tmp_path / "index.zarr")
    generic = index.search(QUERY, FACE)
    index.fit_background(export=tmp_path / "own.npz")
    own = index.search(QUERY, FACE)
    assert index.info().background == "collection"
    assert own != generic
    assert planted.found(own[:4]) == set(planted.truth)
    assert index.search(QUERY, FACE, background="generic") == generic
    assert load_generic(tmp_path / "own.npz")[1].mean.shape == (16,)


def test_detailed_pictures_each_give_a_share_of_the_sample(index, monkeypatch):
    monkeypatch.setattr(sample, "_CELLS", 16_000)
    monkeypatch.setattr(sample, "_FEWEST_PICTURES", 8)
    monkeypatch.setattr(sample, "_TILE_SIDES", 1)
    scope = Scope(index.snapshots.read(Components.layer))
    tiles = list(sample.tiles_of(scope, sample.representatives(scope)))
    owners = [tile.segment.levels[tile.level, 3] for tile in tiles]
    cells = np.bincount(owners, [np.prod(tile.shape) for tile in tiles])
    assert [2000 <= count < 2400 for count in cells[cells > 0]] == [True] * 8
    segment, level, y, x, (rows, columns) = tiles[-1]
    np.testing.assert_array_equal(
        tiles[-1].cells(), segment.grid(level)[y : y + rows, x : x + columns]
    )
