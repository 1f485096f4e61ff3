"""What the figures show, and where they may be written."""

import io
from dataclasses import dataclass, replace

import numpy as np
import pytest
from PIL import Image

from lookalike import Feature, Gaussian, Hits, Index, LookalikeError, Traits
from lookalike.cli.explain import _OF_A_QUERY
from lookalike.figures import Explanation, clouds, glyphs, mean_window, save_figure, uniqueness
from lookalike.figures.covariance import Spectrum, mahalanobis, whitened
from lookalike.figures.files import as_png
from lookalike.figures.separation import separability
from lookalike.pictures.reader import is_our_output
from lookalike.statistics.stationary import Toeplitz
from support import FACE, QUERY, photo, run


@dataclass(frozen=True)
class Colours(Feature):
    """A feature without directions."""

    name = "colours"

    @property
    def traits(self):
        return Traits(cell=16, channels=3, template_cells=20, picture_cells=400, ridge=0.001)

    def cells(self, pixels):
        rows, columns = pixels.shape[0] // 16, pixels.shape[1] // 16
        return pixels.reshape(rows, 16, columns, 16, 3).mean(axis=(1, 3), dtype=np.float32) / 255


@pytest.fixture(scope="module")
def explanation(index):
    return Explanation(index, QUERY, FACE)


@pytest.fixture(scope="module")
def colours(planted, tmp_path_factory):
    index = Index.build(planted.folder, tmp_path_factory.mktemp("colours"), feature=Colours())
    return Explanation(index, QUERY, FACE)


@pytest.mark.parametrize("degrees", [0, 40, 100, 140])
def test_a_glyph_runs_along_the_edges(explanation, degrees):
    feature, turn = explanation.examination.feature, np.radians(degrees)
    y, x = np.indices((64, 64))
    stripes = 128 + 100 * np.sin((x * np.cos(turn) + y * np.sin(turn)) / 2)
    cell = feature.cells(np.dstack([stripes] * 3).astype(np.uint8))[3:4, 3:4]
    picture = glyphs(cell, feature.traits.orientations) ** 4
    places = np.indices(picture.shape).reshape(2, -1)[::-1]
    narrowest = np.linalg.eigh(np.cov(places, aweights=picture.ravel()))[1][:, 0]
    assert abs(narrowest @ [np.cos(turn), np.sin(turn)]) > 0.99


def test_whitening_twice_gives_the_models_weights(colours):
    examination = colours.examination
    offset = examination.view.positives()[0] - examination.background.gaussian.mean
    gaussian, ridge = examination.background.gaussian, examination.background.ridge
    once, twice = whitened(gaussian, offset, ridge, (0.5, 1))
    assert np.corrcoef(twice.ravel(), examination.template.weights.ravel())[0, 1] > 0.99
    assert np.allclose(once, Spectrum.of(gaussian).whiten(offset, ridge), atol=1e-3)
    assert np.all(np.diff(colours.eigen.values) <= 0)
    assert colours.eigen.energy[-1] == pytest.approx(1, abs=1e-4)


def test_the_estimated_spectrum_is_near_the_exact_one(explanation):
    gaussian = explanation.examination.background.gaussian
    small = Toeplitz(gaussian.mean[0, 0], middle(gaussian._table, 17))
    exact, estimate = Spectrum.of(small), Spectrum.estimated(small)
    assert estimate.ranks is not None
    assert np.allclose(estimate.values[:20], exact.values[:20], rtol=1e-3)
    assert abs(np.sum(estimate.nearest(2) * exact.nearest(2))) > 0.999
    assert np.abs(estimate.energy - exact.energy).max() < 0.02
    assert np.allclose(estimate.values[:800], exact.values[:800], rtol=0.3)
    assert np.array_equal(small.corner(3), Gaussian.corner(small, 3))


def middle(table, side):
    y, x = ((length - side) // 2 for length in table.shape[:2])
    return table[y : y + side, x : x + side]


def test_a_comparison_shows_each_pixel_of_a_hit(explanation):
    figure = explanation.comparison()
    saved = np.asarray(Image.open(io.BytesIO(as_png(figure))))[::-1]
    for image in figure.images:
        rows, columns, _ = image.get_array().shape
        drawn = saved[image.oy : image.oy + rows, image.ox : image.ox + columns, :3]
        assert np.array_equal(drawn[::-1], image.get_array())
    chosen = explanation.hits[2]
    assert chosen.image in explanation.comparison(chosen.path).texts[2].get_text()
    assert chosen.image in explanation.comparison(f"{chosen.image}#1").texts[2].get_text()
    with pytest.raises(LookalikeError, match="no match in"):
        explanation.comparison(f"{chosen.image}#2")
    with pytest.raises(LookalikeError, match="cannot be laid"):
        explanation.comparison(explanation.hits[-1].image)


def test_a_comparison_passes_over_a_copy_that_is_away(explanation, monkeypatch, tmp_path):
    best = next(hit for hit in explanation.hits if hit.verified)
    away = replace(best, image="away.jpg", path=tmp_path / "away.jpg", content="0" * 32 + "-1")
    monkeypatch.setattr(explanation, "hits", Hits([away, best]))
    monkeypatch.setattr("lookalike.figures.explanation.side_by_side", lambda _, hit: hit)
    assert explanation.comparison() == best


def test_mahalanobis_is_scipys(colours):
    from scipy.spatial import distance

    gaussian = colours.examination.background.gaussian
    cells = np.random.default_rng(0).random((5, 7, 3), np.float32)
    blocks = gaussian.matrix().reshape(2 * gaussian.mean.shape)[:2, :2, :, :2, :2]
    inverse = np.linalg.inv(blocks.reshape(12, 12) + 0.01 * np.eye(12))
    theirs = distance.mahalanobis(cells[1:3, 4:6].ravel(), gaussian.mean[:2, :2].ravel(), inverse)
    assert mahalanobis([cells], gaussian, 0.01, 2)[0][1, 4] == pytest.approx(theirs, 1e-3)


def test_the_odd_thing_out_is_the_most_unique(explanation):
    picture = photo("grass.png").crop((0, 0, 400, 300))
    picture.paste(photo("astronaut.png").crop((350, 0, 470, 120)), (250, 40))
    distances = uniqueness(np.asarray(picture), explanation.examination)
    y, x = np.unravel_index(distances.argmax(), distances.shape)
    assert distances.shape == (300, 400)
    assert 250 <= x <= 370
    assert 40 <= y <= 160


def test_the_mean_faces_the_way_of_the_query(explanation):
    (hit,) = (each for each in explanation.hits[:4] if each.mirrored)
    face = np.asarray(photo("astronaut.png").crop(FACE.corners).resize((13, 16))).ravel()
    mean = mean_window([hit, hit], (13, 16))
    likeness = [np.corrcoef(each.ravel(), face)[0, 1] for each in (mean, mean[:, ::-1])]
    assert likeness[0] > max(likeness[1], 0.8)


def test_a_query_that_is_not_a_file_has_its_hits_drawn(index):
    explanation = Explanation(index, np.asarray(photo("astronaut.png")), FACE)
    assert explanation.mean().get_suptitle().endswith(f"{len(explanation.hits)} windows")
    with pytest.raises(LookalikeError, match="no hits"):
        explanation.contributions([])


@pytest.mark.parametrize("dimensions", [2, 3, 5])
def test_separable_points_are_the_corners_of_the_convex_hull(dimensions):
    from scipy.spatial import ConvexHull

    points = np.random.default_rng(0).normal(size=(120, dimensions))
    separable, by_normal = separability(points)
    assert separable == len(ConvexHull(points).vertices) / 120
    assert 0 < by_normal <= separable


def test_separability_grows_with_dimensions(index):
    measured = clouds(index)
    assert measured[0].separable < measured[-1].separable == 1
    assert measured[0].distances.mean() < measured[-1].distances.mean()


@pytest.mark.filterwarnings("ignore::lookalike.LookalikeWarning")
@pytest.mark.parametrize("name", sorted({*_OF_A_QUERY} - {"comparison"}))
def test_a_feature_without_directions_has_every_figure(colours, name):
    figure = getattr(colours, name)()
    assert all(axes.images or axes.lines or axes.collections for axes in figure.axes)


def test_weights_are_split_by_sign(explanation):
    examination = explanation.examination
    weights = examination.template.weights @ examination.codec.basis.T
    for axes, sign in zip(explanation.weights().axes[1:], (1, -1), strict=True):
        expected = glyphs(sign * weights, examination.feature.traits.orientations)
        assert np.array_equal(axes.images[0].get_array(), expected)


def test_only_our_own_pictures_are_replaced(explanation, tmp_path):
    figure, theirs = explanation.features(), tmp_path / "theirs.png"
    Image.new("RGB", (20, 20)).save(theirs)
    with pytest.raises(LookalikeError, match="did not make"):
        save_figure(figure, theirs)
    assert Image.open(theirs).size == (20, 20)
    (tmp_path / "ours.png").write_bytes(as_png(figure))
    save_figure(figure, tmp_path / "ours.png")
    assert is_our_output(tmp_path / "ours.png")


def test_the_command(index, tmp_path):
    names = ["comparison", "contributions", "periphery", "weights"]
    wanted = [word for name in names for word in ("--figure", name)]
    done = run("explain", QUERY, "--box", FACE, "--index", index.path, *wanted, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert sorted(path.stem for path in (tmp_path / "explanation").glob("*.png")) == names


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "Give a picture"),
        ([QUERY, "--figure", "weight"], "Did you mean 'weights'"),
        ([QUERY, "--output", "all.png"], "one --figure"),
        ([QUERY, "--output", "."], "did not make"),
    ],
)
def test_mistakes(tmp_path, words, message):
    (tmp_path / "notes.txt").touch()
    done = run("explain", *words, cwd=tmp_path)
    assert done.returncode == 1
    assert message in done.stderr
