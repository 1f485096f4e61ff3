from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from skimage import data
from skimage.segmentation import felzenszwalb
from sklearn.metrics import adjusted_rand_score

from lookalike import LookalikeError, overlaps
from lookalike_plugins.searchers.objectness import cues, maps, train
from lookalike_plugins.searchers.objectness.bayes import Parameters, shipped
from lookalike_plugins.searchers.objectness.cues import CELLS, SIDE
from lookalike_plugins.searchers.objectness.proposals import OVERLAP, propose
from lookalike_plugins.searchers.objectness.superpixels import STEPS, superpixels

quick = settings(derandomize=True, deadline=None, max_examples=15, database=None)
seeds = st.integers(0, 2**32 - 1)


def some_windows(random, count=30):
    starts = random.integers(0, CELLS, (count, 2))
    drawn = np.hstack([starts, random.integers(starts + 1, CELLS + 1)])
    extremes = [[0, 0, CELLS, CELLS], [0, 0, 1, 1], [CELLS - 1, 0, CELLS, CELLS]]
    return np.vstack([drawn, extremes]).astype(np.uint8)


def mask(window, margin=0.0):
    corners = window.astype(int)
    growth = np.floor((corners[2:] - corners[:2]) * margin + 0.5)
    left, top = (corners[:2] - growth) * SIDE / CELLS
    right, bottom = (corners[2:] + growth) * SIDE / CELLS
    y, x = np.indices((SIDE, SIDE))
    return (left <= x) & (x < right) & (top <= y) & (y < bottom)


def patchwork(random, labels):
    return np.kron(random.integers(0, labels, (26, 19)), np.ones((5, 7), int))[:SIDE, :SIDE].copy()


def planted(seed):
    """Return a 200 × 300 picture with one red and black object, and its box in fractions."""
    random = np.random.default_rng(seed)
    pixels = random.normal((90, 130, 170), 4, (200, 300, 3)).astype(np.uint8)
    x, y, width, height = random.integers((10, 10, 60, 50), (180, 100, 110, 90))
    pixels[y : y + height, x : x + width] = (220, 60, 30)
    pixels[y : y + height // 3, x : x + width] = (40, 20, 10)
    return pixels, np.array([x, y, width, height]) / (300, 200, 300, 200)


@quick
@given(seeds, st.sampled_from(cues.SALIENCY_SIDES))
def test_saliency_matches_its_definition(seed, side):
    random = np.random.default_rng(seed)
    salience, windows = random.random((side, side), np.float32), some_windows(random)
    nearest = ((np.arange(SIDE) * CELLS // SIDE + 0.5) * side / CELLS).astype(int)
    insides = [salience[np.ix_(nearest, nearest)][mask(window)] for window in windows]
    expected = [v[v >= 0.25].sum() / v.size * np.mean(v >= 0.25) for v in insides]
    np.testing.assert_allclose(cues.saliency(salience, windows, 0.25), expected, atol=1e-5)


@quick
@given(seeds, st.sampled_from([1, 31, 32, 33, 256]))
def test_colour_contrast_matches_its_definition(seed, labels):
    random = np.random.default_rng(seed)
    bins, windows = patchwork(random, labels), some_windows(random)

    def naive(window):
        inside, ring = bins[mask(window)], bins[mask(window, 0.25) & ~mask(window)]
        if not ring.size:
            return 0
        p, q = (np.bincount(part, minlength=labels) / part.size for part in (inside, ring))
        return sum((a - b) ** 2 / (a + b) for a, b in zip(p, q, strict=True) if a + b) / 2

    found = cues.colour_contrast(bins, windows, 0.25)
    np.testing.assert_allclose(found, [naive(window) for window in windows], atol=1e-5)


@quick
@given(seeds)
def test_edge_density_matches_its_definition(seed):
    random = np.random.default_rng(seed)
    edges, windows = (random.random((SIDE, SIDE)) < 0.1).astype(np.float32), some_windows(random)

    def naive(window):
        inside = mask(window)
        perimeter = 2 * (inside.any(axis=0).sum() + inside.any(axis=1).sum())
        return edges[inside & ~mask(window, -0.2)].sum() / perimeter

    found = cues.edge_density(edges, windows, 0.2)
    np.testing.assert_allclose(found, [naive(window) for window in windows], atol=1e-5)


@quick
@given(seeds, st.sampled_from([1, 2, 32, 33, 300]))
def test_straddling_matches_its_definition(seed, labels):
    random = np.random.default_rng(seed)
    regions, windows = patchwork(random, labels), some_windows(random)

    def naive(inside):
        parts = [np.bincount(regions[side], minlength=labels) for side in (inside, ~inside)]
        return 1 - np.minimum(*parts).sum() / inside.sum()

    expected = [naive(mask(window)) for window in windows]
    np.testing.assert_allclose(cues.straddling(regions, windows), expected, atol=1e-5)


def naive_superpixels(colours, scale, smallest):
    rows, columns = colours.shape[:2]
    links = [
        (round(STEPS * np.linalg.norm(colours[y, x] - colours[other].astype(float))), (y, x), other)
        for y, x in np.ndindex(rows, columns)
        for other in ((y, x + 1), (y + 1, x))
        if other[0] < rows and other[1] < columns
    ]
    links.sort(key=lambda link: link[0])
    labels = np.arange(rows * columns).reshape(rows, columns)
    spread = np.zeros(rows * columns)
    for weight, *ends in links:
        a, b = pair = [labels[end] for end in ends]
        if a != b and all(weight <= spread[r] + scale * STEPS / np.sum(labels == r) for r in pair):
            labels[labels == b], spread[a] = a, weight
    for _, *ends in links:
        a, b = pair = [labels[end] for end in ends]
        if min(np.sum(labels == region) for region in pair) < smallest:
            labels[labels == b] = a
    return labels


@quick
@given(seeds, st.integers(1, 20), st.integers(1, 20), st.integers(1, 6))
def test_superpixels_match_a_naive_segmentation(seed, rows, columns, smallest):
    colours = np.random.default_rng(seed).integers(0, 256, (rows, columns, 3), np.uint8)
    found, expected = superpixels(colours, 150, smallest), naive_superpixels(colours, 150, smallest)
    assert adjusted_rand_score(found.ravel(), expected.ravel()) == 1
    assert len(np.unique(found)) == found.max() + 1


def test_superpixels_agree_with_scikit_image_on_clear_regions():
    random = np.random.default_rng(0)
    patches = random.integers(0, 250, (6, 5, 3), np.uint8).repeat(9, axis=0).repeat(13, axis=1)
    pixels = patches + random.integers(0, 2, patches.shape, np.uint8)
    expected = felzenszwalb(pixels, 300, sigma=0, min_size=10)
    assert expected.max() == 29
    assert adjusted_rand_score(superpixels(pixels, 300, 10).ravel(), expected.ravel()) == 1


def test_saliency_peaks_at_the_odd_one_out():
    pixels = np.random.default_rng(0).integers(100, 110, (64, 64, 3), np.uint8)
    pixels[40:44, 10:14] = 255
    peak = np.unravel_index(maps.saliency(pixels).argmax(), (64, 64))
    np.testing.assert_allclose(peak, (41.5, 11.5), atol=2)


def test_colour_bins_part_colours_but_not_noisy_greys():
    colours = [(80, 80, 80), (79, 80, 81), (81, 79, 80), (200, 0, 0), (0, 0, 200), (250, 250, 250)]
    bins = maps.colour_bins(np.array([colours], np.uint8))[0]
    assert bins[0] == bins[1] == bins[2]
    assert sorted(bins[2:]) == [0, 1, 2, 3]


def test_log_odds_add_each_cues_evidence_to_the_prior():
    learnt, pixels = shipped(), data.astronaut()
    values, found = cues.measure(pixels, learnt.windows), learnt.log_odds(pixels)
    for row in range(0, len(found), 97):
        limits, evidence = (t[:, learnt.groups[row]] for t in (learnt.limits, learnt.evidence))
        added = [evidence[c, np.searchsorted(limits[c], values[c, row])] for c in range(4)]
        assert found[row] == pytest.approx(learnt.prior[row] + sum(added), abs=1e-4)


def test_planted_objects_are_among_the_first_few_windows():
    scenes = map(planted, range(20))
    assert sum(overlaps(box, propose(pixels, 5)[0]).max() >= 0.5 for pixels, box in scenes) >= 18


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (1, 20_000), (20_000, 2), (3000, 4000)])
@pytest.mark.parametrize("values", [(0, 1), (255, 256), (0, 256)], ids=["black", "white", "noise"])
@pytest.mark.filterwarnings("error")
def test_any_picture_gets_ranked_boxes_inside_it(shape, values):
    boxes, scores = propose(np.random.default_rng(0).integers(*values, (*shape, 3), np.uint8))
    assert boxes.shape == (25, 4)
    assert (boxes[:, :2] >= 0).all()
    assert (boxes[:, 2:] > 0).all()
    assert (boxes[:, :2] + boxes[:, 2:] <= 1).all()
    assert (np.diff([1, *scores, 0]) <= 0).all()
    assert np.triu(overlaps(boxes, boxes), 1).max() <= OVERLAP


def test_threads_views_and_longer_lists_give_the_same_windows():
    views = [planted(seed)[0][::-1, ::2] for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(propose, views))
    for view, (boxes, scores) in zip(views, together, strict=True):
        more_boxes, more_scores = propose(view.copy(), 10**6)
        np.testing.assert_array_equal(boxes, more_boxes[:25])
        np.testing.assert_array_equal(scores, more_scores[:25])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"pixels": np.zeros((4, 4), np.uint8)}, "pixels"),
        ({"pixels": np.zeros((0, 4, 3), np.uint8)}, "pixels"),
        ({"pixels": np.zeros((4, 4, 3))}, "float64"),
        ({"count": 0}, "count"),
        ({"overlap": 1}, "overlap"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(LookalikeError, match=message):
        propose(**{"pixels": np.zeros((4, 4, 3), np.uint8), **mistake})


def write_example(folder, seed):
    pixels, box = planted(seed)
    x, y, width, height = box * (300, 200, 300, 200)
    Image.fromarray(pixels).save(folder / f"{seed}.jpg")
    (folder / f"{seed}.xml").write_text(
        "<annotation><size><width>300</width><height>200</height></size>"
        "<object><name>thing</name><bndbox>"
        f"<xmin>{x + 1}</xmin><ymin>{y + 1}</ymin><xmax>{x + width}</xmax><ymax>{y + height}</ymax>"
        "</bndbox></object></annotation>"
    )


def test_training_is_repeatable_and_learns_to_find_objects(tmp_path):
    for seed in range(40):
        write_example(tmp_path, seed)
    for name in ("first.npz", "second.npz"):
        train.main(tmp_path, tmp_path / name)
    learnt = Parameters.load(tmp_path / "first.npz")
    np.testing.assert_equal(tuple(learnt), tuple(Parameters.load(tmp_path / "second.npz")))

    def found(parameters):
        scenes = map(planted, range(100, 120))
        best = [overlaps(box, propose(p, 3, parameters=parameters)[0]).max() for p, box in scenes]
        return sum(overlap >= 0.5 for overlap in best)

    assert found(learnt) >= 16
    assert found(learnt._replace(evidence=0 * learnt.evidence)) <= 10


def test_training_names_what_is_missing_or_broken(tmp_path):
    with pytest.raises(SystemExit, match="not a labelled set"):
        train.main(tmp_path, tmp_path / "out.npz")
    write_example(tmp_path, 0)
    with pytest.raises(SystemExit, match=r"\.npz file"):
        train.main(tmp_path, tmp_path / "0.jpg")
    (tmp_path / "0.xml").write_text("<annotation>")
    with pytest.raises(SystemExit, match=r"0\.xml"):
        train.main(tmp_path, tmp_path / "out.npz")
