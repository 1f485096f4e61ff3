import errno
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zarr
from PIL import Image

from index_support import REGISTRY, build, fill, layer_of, pattern, results
from lookalike import Index, LookalikeError
from lookalike.compute.execution import Execution
from lookalike.indexing import writer
from lookalike.statistics import covariance, full
from lookalike.statistics.selection import choose_statistics
from lookalike.store.scope import Scope
from support import run

SHAPE = (3, 5)


@pytest.fixture
def folder(tmp_path):
    return fill(tmp_path / "pictures", range(8))


@pytest.fixture
def root(folder):
    return build(folder, feature="shades").path


@pytest.fixture
def fits(monkeypatch):
    """The shape and number of windows of each fit."""
    made, usual = [], covariance.moments
    monkeypatch.setattr(full, "WINDOWS", 2000)
    monkeypatch.setattr(covariance, "moments", lambda *a: made.append(a[1:3]) or usual(*a))
    return made


def statistics(root):
    return choose_statistics(layer_of(root), "full", Execution(2))


@pytest.mark.parametrize("offset", [0, 1000])
@pytest.mark.parametrize("count", [1, 7, 5003])
def test_it_equals_numpy_in_uneven_chunks_and_far_from_zero(folder, monkeypatch, offset, count):
    monkeypatch.setattr(writer, "SEGMENT_BYTES", 4000)
    monkeypatch.setattr(covariance, "CHUNK", 300)
    monkeypatch.setattr(covariance, "ROUND", 2000)
    index = build(folder, feature=f"shades:offset={offset}")
    scope = Scope(layer_of(index.path))
    windows = np.concatenate(list(covariance.draw(scope, SHAPE, count)))
    rows = scope.cut(windows, SHAPE).reshape(count, -1).astype(np.float64)
    mean, matrix = covariance.moments(scope, SHAPE, count, Execution(2))
    np.testing.assert_allclose(mean, rows.mean(axis=0), rtol=0, atol=1e-6)
    np.testing.assert_allclose(matrix, np.cov(rows, rowvar=False, bias=True), rtol=0, atol=1e-6)
    np.testing.assert_array_equal(matrix, covariance.moments(scope, SHAPE, count, Execution(1))[1])


def test_rounds_differ_and_share_the_windows_among_the_pictures(root, monkeypatch):
    monkeypatch.setattr(covariance, "ROUND", 400)
    first, second = covariance.draw(Scope(layer_of(root)), SHAPE, 800)
    assert set(np.bincount(first["picture"])) == {50}
    assert not np.array_equal(np.sort(first), np.sort(second))


@pytest.mark.parametrize("tikhonov", [False, True])
def test_products_and_solutions_match_the_matrix(root, fits, tikhonov):
    gaussian = statistics(root).gaussian(SHAPE)
    windows = np.random.default_rng(0).normal(size=(2, 3, *SHAPE, 4)).astype(np.float32)
    flat, matrix, eye = windows.reshape(6, -1).T, gaussian.matrix().astype(float), np.eye(60)
    wanted = (
        np.linalg.solve(matrix @ matrix + 0.03**2 * eye, matrix @ flat)
        if tikhonov
        else np.linalg.solve(matrix + 0.03 * eye, flat)
    )
    solved = gaussian.solve(windows, 0.03, tikhonov=tikhonov)
    assert solved.dtype == np.float32
    np.testing.assert_allclose(solved, wanted.T.reshape(windows.shape), atol=5e-3)
    np.testing.assert_allclose(gaussian.dot(windows).reshape(6, -1).T, matrix @ flat, atol=1e-5)


def test_a_shape_is_fitted_once_and_survives_updates(folder, root, fits):
    own = statistics(root)
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(own.gaussian, [SHAPE] * 4))) == 1
    (folder / "0.ppm").unlink()
    build(fill(folder, [10]))
    again = statistics(root).gaussian(SHAPE)
    assert fits == [(SHAPE, 2000)]
    stored = zarr.open(next(root.glob("codec-*/full-3x5")), mode="r")
    vectors, values = stored["vectors"][...], stored["values"][...]
    np.testing.assert_allclose(vectors.T * values @ vectors, again.matrix(), atol=1e-5)


@pytest.mark.parametrize("event", ["doubling", "rebuild", "min_size", "damage"])
def test_it_is_fitted_again_when_it_no_longer_holds(folder, fits, event):
    index = build(folder)
    index.fit_background(shape=SHAPE, windows=500)
    if event == "damage":
        os.truncate(next(index.path.glob("codec-*/full-*/vectors/c.*")), 10)
    else:
        fill(folder, range(16 if event == "doubling" else 8))
        build(folder, rebuild=event == "rebuild", min_size=20 * (event == "min_size"))
    for _ in range(2):
        statistics(index.path).gaussian(SHAPE)
    assert fits[1:] == [(SHAPE, 2000 if event in ("rebuild", "damage") else 500)]


def test_a_fit_ahead_of_time_reaches_an_open_index_without_the_lock(root, fits):
    own = statistics(root)
    with writer.writing(root):
        before = own.gaussian(SHAPE)
        Index(root, registry=REGISTRY).fit_background(shape=SHAPE, windows=300)
    assert own.gaussian(SHAPE) is not before
    assert fits == [(SHAPE, 2000), (SHAPE, 300)]


def test_a_read_only_index_keeps_it_in_memory(root, fits, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.EROFS, "Read-only file system")

    index = Index(root, registry=REGISTRY)
    monkeypatch.setattr(os, "mkdir", refuse)
    first = results(index, background="full")
    assert (results(index, background="full"), first[0][0]) == (first, "1.ppm")
    assert len(fits) == len(set(fits))
    with pytest.raises(LookalikeError, match=r"Cannot write the index.*Read-only"):
        index.fit_background(shape=SHAPE)


def test_memory_holds_only_the_last_shapes(root, fits, monkeypatch):
    monkeypatch.setattr(full, "_CACHE_BYTES", 0)
    own = statistics(root)
    for side in (3, 4, 3, 5):
        own.gaussian((side, side))
    assert list(full._GAUSSIANS[own.layer]) == [(3, 3), (5, 5)]


@pytest.mark.parametrize("picture", [Image.new("RGB", (64, 48)), pattern(1).resize((16, 16))])
def test_one_blank_or_tiny_picture_gives_a_result(tmp_path, fits, picture):
    (tmp_path / "pictures").mkdir()
    picture.save(tmp_path / "pictures/only.png")
    index = build(tmp_path / "pictures", feature="shades")
    ((name, _, _, score),) = results(index, background="full")
    assert (name, np.isfinite(score)) == ("only.png", True)
    gaussian = statistics(index.path).gaussian(SHAPE)
    assert np.isfinite(gaussian.solve(np.ones_like(gaussian.mean), 0)).all()


def test_a_shape_that_no_picture_holds_gets_stationary_statistics(tmp_path):
    (tmp_path / "pictures").mkdir()
    pattern(1).resize((16, 16)).save(tmp_path / "pictures/only.png")
    assert statistics(build(tmp_path / "pictures").path).gaussian((3, 20)).mean.shape[:2] == (3, 20)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shape": (0, 4)}, "1 to 6 cells a side; got 0x4"),
        ({"shape": SHAPE, "windows": 0}, "`windows=` is at least 1"),
        ({"shape": SHAPE, "pictures": 3}, "`shape=` takes `windows=`"),
        ({"windows": 10}, "`windows=` needs `shape=`"),
        ({"shape": (6, 6)}, "at most 100"),
    ],
)
def test_mistakes_are_named(root, monkeypatch, options, message):
    monkeypatch.setattr(full, "MOST_DIMENSIONS", 100)
    with pytest.raises(LookalikeError, match=message):
        Index(root, registry=REGISTRY).fit_background(**options)


def test_the_command_fits_a_shape(folder):
    root = build(folder).path
    assert run("background", "--index", root, "--shape", "3x5", "--windows", 900).returncode == 0
    assert zarr.open(next(root.glob("codec-*/full-3x5")), mode="r")["sample"][0] == 900
    assert "such as 8x12" in run("background", "--index", root, "--shape", "big").stderr
