"""Each kernel of `keypoints` against plain NumPy and SciPy."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage import data

from lookalike import Box, Cutout, Lists, Picture, Rows
from lookalike_plugins.matchers.keypoints import matching, screening, vocabulary
from lookalike_plugins.matchers.keypoints.descriptors import MIRROR, POOLING, SPACING, describe
from lookalike_plugins.matchers.keypoints.detection import detect
from lookalike_plugins.matchers.keypoints.extraction import best, extract, find_peaks
from lookalike_plugins.matchers.keypoints.matcher import Keypoints
from lookalike_plugins.matchers.keypoints.scale_space import GREY_LEVEL, SIGMA, STEPS, octaves

VOCABULARY = Keypoints().fit(iter(()))
TREE = vocabulary.Tree.of(VOCABULARY)
PIXELS = np.ascontiguousarray(data.astronaut()[20:221, 130:363])


def first_octave(pixels=PIXELS):
    return next(octaves(pixels, *pixels.shape[:2])).layers


def in_colour(grey):
    return np.repeat(np.rint(grey).astype(np.uint8)[..., None], 3, axis=2)


def centres():
    """(1 + branches, branches, dimensions), unpacked."""
    return (
        VOCABULARY["centres"].swapaxes(1, 2).copy().view(np.uint8).astype(int) - vocabulary.OFFSET
    )


def bits_of(numbers):
    return np.unpackbits(numbers.view(np.uint8), bitorder="little").reshape(-1, 64).astype(bool)


def decoded(signs, large, steps):
    levels = np.where(bits_of(large), vocabulary.OUTER, vocabulary.INNER)
    return np.where(bits_of(signs), levels, -levels) * (steps[:, None] * vocabulary.STEP_UNIT)


@pytest.fixture(scope="module")
def descriptors():
    return extract(find_peaks(PIXELS, 201, 233), 300).descriptors


@given(st.integers(10, 70), st.integers(10, 70))
def test_each_layer_is_a_blur_of_the_last(rows, columns):
    pixels = np.random.default_rng(rows).integers(0, 256, (rows, columns, 3), np.uint8)
    layers = first_octave(pixels) / GREY_LEVEL
    assert layers[0].mean() == pytest.approx((pixels @ [0.3, 0.585, 0.115]).mean(), abs=2)
    for layer in range(STEPS + 1):
        sigma = SIGMA * math.sqrt(4 ** ((layer + 1) / STEPS) - 4 ** (layer / STEPS))
        expected = ndimage.gaussian_filter(layers[layer], sigma, mode="nearest", truncate=3)
        np.testing.assert_allclose(layers[layer + 1], expected, atol=0.01)


def test_peaks_are_the_local_maxima_of_the_response():
    layers = first_octave()
    values = layers / GREY_LEVEL
    xx, yy = (ndimage.correlate1d(values, [1, -2, 1], axis) for axis in (2, 1))
    xy = np.gradient(np.gradient(values, axis=1), axis=2)
    sigmas = SIGMA * 2 ** (np.arange(STEPS + 2) / STEPS)
    responses = np.abs(xx * yy - xy**2) * sigmas[:, None, None] ** 4
    tops = (responses == ndimage.maximum_filter(responses, 3)) & (responses > 4)
    expected = np.argwhere(tops[1:-1, 2:-2, 2:-2]) + np.array([1, 2, 2])
    peaks = detect(layers, 2.0)
    nearest = np.rint(peaks[:, 2::-1]).astype(int)
    assert len(expected) > 200
    assert sorted(nearest.tolist()) == expected.tolist()
    np.testing.assert_allclose(peaks[:, 3] ** 2, responses[*nearest.T], rtol=1e-3)


@given(st.floats(40, 60), st.floats(40, 60), st.floats(2, 9))
def test_a_blob_is_found_at_its_place_and_size(x, y, sigma):
    rows, columns = np.mgrid[:100, :110] + 0.5
    blob = 220 - 160 * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / (2 * sigma**2))
    frames = extract(find_peaks(in_colour(blob), 100, 110), 1).frames
    np.testing.assert_allclose(frames[0, :2], (x, y), atol=0.1 * sigma)
    assert frames[0, 2] == pytest.approx(sigma, rel=0.15)


@given(st.floats(0, math.tau))
def test_the_direction_is_the_gradient_s(angle):
    rows, columns = np.mgrid[-20:21, -20:21]
    layers = first_octave(in_colour(128 + 4 * (columns * math.cos(angle) + rows * math.sin(angle))))
    _, angles, _ = describe(layers, np.float32([[20, 20, 1, 0]]), 3)
    assert len(angles) == 1
    assert math.cos(angles[0] - angle) > math.cos(math.pi / 32)


def test_descriptors_are_pooled_gradients():
    layers = first_octave()
    peaks = detect(layers, 5.0)[::5].copy()
    for owner, angle, descriptor in zip(*describe(layers, peaks, 2), strict=True):
        x, y, layer, _ = peaks[owner]
        down, across = (np.mgrid[:16, :16] - 7.5) * SPACING * SIGMA * 2 ** (layer / STEPS)
        places = x + 1j * y + (across + 1j * down) * np.exp(1j * angle)
        plane = layers[int(layer)].astype(float)
        patch = ndimage.map_coordinates(plane, [places.imag, places.real], order=1, mode="nearest")
        dx, dy = np.diff(patch[1:] + patch[:-1]), np.diff(patch[:, 1:] + patch[:, :-1], axis=0)
        off = np.angle((dx + 1j * dy)[..., None] * np.exp(-1j * np.arange(8) * math.tau / 8))
        votes = np.hypot(dx, dy)[..., None] * np.maximum(1 - np.abs(off) * 8 / math.tau, 0)
        cells = np.einsum("ay,bx,yxd->abd", POOLING[:, :15], POOLING[:, :15], votes).ravel()
        np.testing.assert_allclose(descriptor, np.sqrt(cells / cells.sum()), atol=0.01)


def test_mirroring_permutes_a_descriptor():
    layers, flipped = first_octave(), first_octave(PIXELS[:, ::-1])
    peaks = detect(layers, 5.0)
    _, angles, own = describe(layers, peaks, 1)
    peaks[:, 0] = PIXELS.shape[1] - 1 - peaks[:, 0]
    _, other_angles, other = describe(flipped, peaks, 1)
    assert np.mean(np.cos(math.pi - angles - other_angles) > 0.9999) > 0.98
    assert np.mean(np.abs(own[:, MIRROR] - other).max(axis=1) < 0.01) > 0.98


def test_merit_is_strength_over_rank_in_a_square():
    (_, found, merits), *_ = find_peaks(PIXELS, 201, 233)
    squares = found[:, 0] // 32 + 1j * (np.rint(found[:, 1]) // 32)
    ranks = ((squares == squares[:, None]) & (found[:, 3] > found[:, 3:])).sum(axis=1)
    np.testing.assert_allclose(merits, found[:, 3] / (2 + ranks), rtol=1e-5)


@given(st.lists(st.integers(0, 5), max_size=20), st.integers(1, 22))
def test_best_is_a_stable_choice(merits, most):
    expected = sorted(np.argsort(np.negative(merits), kind="stable")[:most])
    assert np.flatnonzero(best(np.float32(merits), most)).tolist() == expected


def test_projection(descriptors):
    expected = (descriptors - VOCABULARY["mean"]) @ VOCABULARY["projection"]
    expected *= (vocabulary.RADIUS - 1) / np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(vocabulary.project(descriptors, VOCABULARY), expected, atol=0.51)


@pytest.mark.parametrize("beam", [1, 5])
def test_words_are_the_nearest_in_the_nearest_branches(descriptors, beam):
    vectors, nodes = vocabulary.project(descriptors[::6], VOCABULARY), centres()
    words, distances = vocabulary.nearest_words(vectors, TREE, beam, 7)
    for vector, own_words, own_distances in zip(vectors, words, distances, strict=True):
        root, leaves = np.split(np.square(nodes - vector).sum(axis=-1), [1])
        leaves[np.argsort(root[0], kind="stable")[beam:]] = 10**9
        expected = np.argsort(leaves.ravel(), kind="stable")[:7]
        assert own_words.tolist() == expected.tolist()
        assert own_distances.tolist() == leaves.ravel()[expected].tolist()
    left = vectors[:, None] - nodes[1:].reshape(-1, 64)[words]
    np.testing.assert_array_equal(vocabulary.residuals(vectors, words, TREE), left)


def test_two_bits_lose_what_theory_says():
    left = np.rint(np.random.default_rng(0).normal(0, 10, (500, 64))).astype(np.int8)
    lost = np.square(decoded(*vocabulary.encode(left)) - left).sum() / np.square(left / 1).sum()
    assert lost == pytest.approx(0.1175, abs=0.01)


@pytest.mark.parametrize("length", [5, 10_000])
def test_matches_are_those_of_an_exhaustive_search(length):
    columns = Keypoints().describe(Picture(PIXELS, (233, 201)), VOCABULARY, None)
    rows = Rows.of(
        [{name: each[:length] for name, each in columns.items()}], np.array([[233, 201]])
    )
    lookup = Keypoints().plan([Cutout(PIXELS, Box(0, 0, 233, 201))], VOCABULARY)[0]
    found = matching.match(lookup, matching.InvertedFile.of(rows, np.arange(1)), 1, 1000)

    keypoints, probes, at = np.nonzero(lookup.words[..., None] == rows.columns["word"])
    signs, large, steps = (rows.columns[name][at] for name in ("signs", "large", "step"))
    own, other = lookup.residuals[keypoints, probes] / 1, decoded(signs, large, steps)
    distances = (own**2 + (other**2 - 2 * own * other) / matching.KEPT_VARIANCE).sum(axis=1)
    near = distances < matching.FARTHEST * lookup.references[keypoints]
    near &= ((own > 0) != bits_of(signs)).sum(axis=1) <= matching.MOST_BITS
    assert near.any()
    assert sorted(zip(found.keypoints, found.rows, strict=True)) == sorted(
        zip(keypoints[near], at[near], strict=True)
    )
    assert np.bincount(found.keypoints, found.shares).max() < 1


def test_postings_match_as_their_signs_say():
    random, lookups = (
        np.random.default_rng(0),
        Keypoints().plan([Cutout(PIXELS, Box(0, 0, 233, 201))], VOCABULARY),
    )
    reading = screening.visit_of(lookups, 1).notes[0][1]
    owners = np.sort(random.integers(0, len(reading.signs), 40_000))
    codes = reading.signs[owners] ^ np.bitwise_and(*random.integers(0, 2**64, (2, 40_000), "u8"))
    codes, edges = (
        np.append(codes, codes[:8]),
        np.searchsorted(owners, range(len(reading.signs) + 1)),
    )
    labels = np.arange(40_000, dtype=np.uint16).repeat(2)
    codes.flags.writeable = labels.flags.writeable = False
    lists = Lists(edges[:-1], edges[1:], codes[:-8], labels[::2], labels[1::2], 40_000)
    found, likelihoods = screening._scan(reading, lists)

    differing = np.bitwise_count(codes[:-8] ^ reading.signs[owners])
    near = np.flatnonzero(differing <= reading.limits[owners])
    shares = reading.squares[owners] - reading.products[owners] * np.cos(differing / 64 * np.pi)
    assert shares[near].max() < 1.0001
    np.testing.assert_array_equal(found.T, [near, reading.keypoints[owners[near]], near])
    np.testing.assert_allclose(likelihoods, shares[near].clip(0.25) ** -6, 1e-4)
