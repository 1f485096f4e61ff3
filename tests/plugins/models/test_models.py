"""The papers' models: against plain algebra and scikit-learn, and on awkward collections."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from PIL import Image
from scipy.optimize import minimize
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.svm import SVC

from lookalike import Example, Gaussian, Index, LookalikeError, Query
from lookalike_plugins.models.closed_forms import balanced_weights, lda_weights
from lookalike_plugins.models.efm import efm_weights, jittered, middle_distance
from lookalike_plugins.models.esvm import Esvm
from lookalike_plugins.models.linear import flat
from plugin_support import faces, fits, varied
from support import FACE, QUERY, ROOT, plant, scene

LEARNERS = ("esvm", "balanced", "lda", "efm")
LITERAL = ("esvm:literal=yes", "balanced:literal=yes", "efm:literal=yes")
MODELS = (*LEARNERS, *LITERAL, "dot", "euclidean", "whitened-cosine", "whitened-euclidean")
SHAPE = (2, 3, 4)

seeds = st.integers(0, 1000)


class Sampled(Gaussian):
    """The exact statistics of some windows."""

    def __init__(self, windows):
        self.mean = windows.mean(axis=0)
        self._matrix = np.cov(flat(windows), rowvar=False, bias=True)

    def matrix(self):
        return self._matrix

    def dot(self, windows):
        raise NotImplementedError

    def solve(self, windows, ridge):
        regular = self._matrix + ridge * np.eye(self.mean.size)
        return np.linalg.solve(regular, flat(windows).T).T.reshape(windows.shape)


def draw(seed, *counts):
    """Sets of correlated windows, each round a mean of its own."""
    random, size = np.random.default_rng(seed), np.prod(SHAPE)
    mixing = np.eye(size) + random.normal(0, 0.2, (size, size))
    sets = [random.normal(size=(n, size)) @ mixing + random.normal(size=size) for n in counts]
    return [each.reshape(-1, *SHAPE).astype(np.float32) for each in sets]


def cosine(first, second):
    return np.vdot(first, second) / np.linalg.norm(first) / np.linalg.norm(second)


def scores_of(template, windows):
    if template.rescore:
        return template.rescore(windows)
    rows = flat(windows)
    return template.score(rows @ template.weights.ravel(), np.vecdot(rows, rows), 1)


@given(seeds, st.integers(1, 4), st.integers(0, 3))
def test_balanced_is_the_minimum_of_the_squared_hinge(seed, positive_count, marked_count):
    positives, marked, background = draw(seed, positive_count, marked_count, 200)
    ridge, half = 500, 0.5 if marked_count else 1
    terms = [(1, flat(positives)), (half, -flat(background)), (half, -flat(marked))]

    def objective(w):
        losses = [share * np.mean(np.maximum(1 - x @ w, 0) ** 2) for share, x in terms if len(x)]
        return ridge * w @ w + sum(losses)

    weights = balanced_weights(positives, marked, Sampled(background), ridge).ravel()
    assert all(np.all(np.abs(x @ weights) <= 1) for _, x in terms)
    assert_allclose(weights, minimize(objective, np.zeros(weights.size), tol=1e-9).x, atol=1e-6)


def test_balanced_is_equation_4_with_real_statistics(index):
    seen = index.examine(QUERY, FACE, model="balanced:literal=yes,ridge=0.1")
    q, gaussian = seen.view.positives().ravel(), seen.background.gaussian
    mean = gaussian.mean.ravel()
    matrix = 0.1 * np.eye(len(q)) + np.outer(q, q) + np.outer(mean, mean) + gaussian.matrix()
    assert cosine(seen.template.weights, np.linalg.solve(matrix, q - mean)) > 0.9999


def test_balanced_is_whitening_where_the_mean_is_zero():
    positive, none, background = draw(0, 1, 0, 200)
    gaussian = Sampled(background - background.mean(axis=0))
    weights = balanced_weights(positive, none, gaussian, 0.1)
    assert cosine(weights, gaussian.solve(positive, 0.1)) > 0.99999


@given(seeds, st.integers(2, 40), st.sampled_from([0, 1, 4]))
def test_lda_matches_scikit_learn(seed, positive_count, marked_count):
    positives, marked, background = draw(seed, positive_count, marked_count, 200)
    weights = lda_weights(positives, marked, Sampled(background), 1e-9)
    negatives = np.concatenate([background, marked.repeat(200 // max(marked_count, 1), axis=0)])
    windows = flat(np.concatenate([positives, negatives])).astype(np.float64)
    peer = LinearDiscriminantAnalysis(solver="lsqr", priors=[0.5, 0.5])
    peer.fit(windows, np.arange(len(windows)) < positive_count)
    assert cosine(weights, peer.coef_) > 0.9999


@pytest.mark.parametrize("model", ["lda", "balanced"])
def test_a_closed_form_of_one_example_is_whitening(index, model):
    closed, whitening = (index.examine(QUERY, FACE, model=name) for name in (model, "whitening"))
    assert cosine(closed.template.weights, whitening.template.weights) > 0.9999


@pytest.mark.parametrize(("positive_count", "marked_count"), [(1, 0), (3, 2)])
def test_mining_in_a_small_cache_reaches_the_whole_svm(positive_count, marked_count):
    positives, marked, pool = map(flat, draw(1, positive_count, marked_count, 3000))
    positives = pool.mean(axis=0) + (positives - pool.mean(axis=0)) / 2
    model = Esvm(cache=400, rounds=50, tolerance=0)
    found = model.mine(
        positives, marked, pool[:20], lambda now: pool[np.argsort(-pool @ now.weights)[:400]]
    )

    windows = np.concatenate([positives, marked, pool])
    signs = np.repeat([1, -1], [len(positives), len(marked) + len(pool)])
    weights = np.repeat([50, 1], [len(positives) + len(marked), len(pool)])
    peer = SVC(kernel="linear", C=0.01, tol=1e-6).fit(windows, signs, sample_weight=weights)

    def objective(w, bias):
        return w @ w / 2 + 0.01 * weights @ np.maximum(1 - signs * (windows @ w + bias), 0)

    least = objective(peer.coef_[0], peer.intercept_[0])
    assert objective(found.weights, found.bias) == pytest.approx(least, rel=1e-3)
    assert found.objective == pytest.approx(least, rel=1e-3)
    assert cosine(found.weights, peer.coef_) > 0.9999


def test_mining_pushes_down_the_collections_hardest_windows(index):
    def hardest(model):
        seen = index.examine(QUERY, FACE, model=model, negatives_exclude="face*")
        own = scores_of(seen.template, seen.view.positives())[0]
        return seen.background.best(seen.template, 20)[1].mean() / own

    assert hardest("esvm") < 0.9 * hardest("esvm:rounds=0")


@given(seeds, st.floats(0.5, 0.99))
def test_efm_is_pca_and_then_fishers_discriminant(seed, energy):
    positives, negatives = map(flat, draw(seed, 11, 110))
    windows = np.concatenate([positives, negatives]).astype(np.float64)
    pca = PCA(energy, svd_solver="full").fit(windows)
    peer = LinearDiscriminantAnalysis().fit(pca.transform(windows), np.arange(121) < 11)
    weights = efm_weights(positives, negatives, energy, 0)
    assert cosine(weights, peer.coef_ @ pca.components_) > 0.9999
    assert (positives.mean(axis=0) - negatives.mean(axis=0)) @ weights == pytest.approx(1, abs=1e-4)


@given(seeds)
def test_efm_under_a_metric_is_efm_of_whitened_windows(seed):
    positives, negatives, mixed = map(flat, draw(seed, 11, 110, 24))
    white = np.eye(24) + mixed / 10
    plain = efm_weights(positives @ white, negatives @ white, 0.9, 0.1)
    weights = efm_weights(positives, negatives, 0.9, 0.1, lambda rows: rows @ white @ white.T)
    assert cosine(weights, white @ plain) > 0.9999


def test_efm_drops_components_that_hold_only_noise():
    positives, negatives = map(flat, draw(0, 11, 110))
    for windows, offset in ((positives, 0.003), (negatives, 0)):
        windows[:, -4:] = windows[:, -4:] / 1000 + offset
    noisy, clean = (np.abs(efm_weights(positives, negatives, 1, least)) for least in (0, 0.01))
    assert noisy[-4:].max() > noisy[:-4].max()
    assert clean[-4:].max() < 0.01 * clean[:-4].max()


def test_efm_takes_the_papers_windows(index):
    distances = np.random.default_rng(0).permutation(125_000).astype(np.float64)[:, np.newaxis]
    drawn = middle_distance(distances, np.zeros(1), 110).ravel()
    assert (len(set(drawn)), drawn.min(), drawn.max()) == (110, 1000, 5000)

    seen = index.examine(QUERY, FACE, model="efm:literal=yes")
    positives = jittered(seen.view, 0.05)
    assert len(positives) == len(np.unique(flat(positives), axis=0)) == 11
    assert scores_of(seen.template, positives.mean(axis=0)[None])[0] == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize("count", [5, 40])
def test_similarities_match_their_definitions(index, count):
    seen = index.examine(QUERY, FACE)
    gaussian, windows = seen.background.gaussian, seen.background.sample(count)
    mean, cells = gaussian.mean.ravel(), np.prod(seen.view.shape)
    q, x = seen.view.positives().ravel() - mean, flat(windows) - mean
    matrix = gaussian.matrix() + seen.background.ridge * np.eye(len(q), dtype=np.float32)
    solved = np.linalg.solve(matrix, np.vstack([q, x]).T).T
    wanted = {
        "dot": x @ q / np.sqrt(q @ gaussian.matrix() @ q),
        "dot:centred=false": x @ (q + mean) / np.sqrt((q + mean) @ gaussian.matrix() @ (q + mean)),
        "euclidean": -np.vecdot(x - q, x - q) / cells,
        "whitened-euclidean": -np.vecdot(x - q, solved[1:] - solved[0]) / cells,
        "whitened-cosine": x
        @ solved[0]
        / np.sqrt(np.vecdot(x, solved[1:]) * (q @ solved[0]) / cells),
    }
    for model, scores in wanted.items():
        template = index.examine(QUERY, FACE, model=model).template
        assert_allclose(scores_of(template, windows), scores, rtol=1e-3, atol=1e-3, err_msg=model)


@pytest.mark.parametrize("model", MODELS)
def test_several_positives_find_the_objects_and_repeat(planted, index, model):
    second = Example(planted.folder / "face3.jpg", planted.truth["face3.jpg"])
    query = Query([Example(QUERY, FACE), second])
    hits = index.search(query, top=4, model=model, searcher="exact")
    assert planted.found(hits) == set(planted.truth)
    assert Index(index.path, threads=1).search(query, top=4, model=model, searcher="exact") == hits


@pytest.mark.parametrize("model", LEARNERS)
def test_a_marked_negative_loses_ground(index, model):
    query = Query([Example(QUERY, FACE)])
    wrong = Example(QUERY, (FACE.x + 8, FACE.y, FACE.width, FACE.height))

    def share(query):
        seen = index.examine(query, model=model)
        windows = np.stack([seen.view.window(wrong), seen.view.positives()[0]])
        responses = flat(windows - seen.background.gaussian.mean) @ seen.template.weights.ravel()
        return responses[0] / responses[1]

    assert share(query.with_feedback(wrong=[wrong])) < share(query) - 0.01


@pytest.fixture(scope="module")
def common(tmp_path_factory):
    """Different people's faces in half of a collection, in all the channels, as the papers have."""
    plain = "hog:compact=no,picture_cells=2930"
    return varied(tmp_path_factory.mktemp("common"), faces()[:30], (90, 180), 30, plain)


@pytest.mark.parametrize("model", ["esvm", "efm", "balanced"])
def test_a_common_class_is_found_about_as_well_as_by_whitening(common, model):
    index, truth = common

    def precision(spec):
        found = [index.search(face, top=10, model=spec, refine=False) for face in faces()[30:34]]
        return np.mean([fits(hits, truth) >= 0.5 for hits in found])

    assert (
        precision(model) >= precision("whitening:luck=0") - 0.1 > precision(f"{model}:literal=yes")
    )


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    face = scene(0)
    plant(face, 120, 60, 160)
    blanks = [Image.new("RGB", (200, 150), colour) for colour in ("white", "black")]
    thumbnail, indexes = scene(1, (24, 24)), {}
    for name, pictures in {"one": [face], "blank": blanks, "thumbnail": [thumbnail]}.items():
        folder = tmp_path_factory.mktemp(name)
        for number, picture in enumerate(pictures):
            picture.save(folder / f"{number}.png")
        indexes[name] = Index.build(folder, tmp_path_factory.mktemp("index"))
    return indexes


@pytest.mark.filterwarnings("ignore::lookalike.LookalikeWarning")
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("collection", ["one", "blank", "thumbnail"])
def test_tiny_and_singular_collections_give_finite_scores(awkward, collection, model):
    index = awkward[collection]
    hits = index.search(QUERY, FACE, model=model, searcher="exact", background="collection")
    assert len(hits) == len(index)
    assert np.isfinite(hits.scores).all()
    if collection == "one":
        assert_allclose(hits[0].box, (120, 60, 130, 160), atol=20)


def test_efm_has_no_direction_between_equal_classes():
    windows = np.ones((11, 6), np.float32)
    assert not efm_weights(windows, windows, 0.9, 0.1).any()


def test_every_match_needs_a_score_that_allows_for_chance(planted, index):
    with pytest.raises(LookalikeError, match="needs `min_score=`"):
        index.search(QUERY, FACE, model="lda", per_image="all")
    hits = index.search(QUERY, FACE, model="lda:luck=1", per_image="all")
    assert planted.found(hits) == set(planted.truth)


def test_the_example_chooses_a_lambda_that_works(planted, index, tmp_path):
    queries = tmp_path / "queries.csv"
    queries.write_text(f"query,image,x,y,width,height\nface,{QUERY},160,50,130,160\n")
    script = ROOT / "examples" / "choose_lambda.py"
    lines = subprocess.check_output([sys.executable, script, index.path, queries], text=True)
    *table, advice = (line.split() for line in lines.splitlines())
    assert advice[1].endswith("=" + max(table, key=lambda row: float(row[3]))[1])
    assert planted.found(index.search(QUERY, FACE, top=4, model=advice[1])) == set(planted.truth)
