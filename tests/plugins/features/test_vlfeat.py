"""Both HOG features against their peers' stored output on seeded synthetic pictures.

vlfeat.npz : VLFeat 0.9.21's `vl_hog_extract` and `vl_hog_get_permutation`, for 9 orientations,
    8-pixel cells and pixels from 0 to 255. The picture has flat, black and nearly flat patches.
pyfhog.npz : pyfhog 0.1.5's `extract_fhog_features`, which leaves out the border cells.
"""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from lookalike import Index
from lookalike_plugins.features.hog import Hog
from lookalike_plugins.features.vlfeat import VlfeatHog
from support import FACE, QUERY, TESTS

VLFEAT, PYFHOG = (dict(np.load(TESTS / "data" / f"{peer}.npz")) for peer in ("vlfeat", "pyfhog"))
VARIANTS = ("uoctti", "dalaltriggs")


@pytest.mark.parametrize(
    ("feature", "stored", "tolerance"),
    [
        (VlfeatHog(), "uoctti", 1e-6),
        (VlfeatHog("dalaltriggs"), "dalaltriggs", 1e-6),
        (VlfeatHog(bilinear=True), "uoctti_bilinear", 1e-4),
        (VlfeatHog("dalaltriggs", bilinear=True), "dalaltriggs_bilinear", 1e-4),
        (Hog(soft=False, noise=0), "uoctti", 1e-6),
        (Hog(soft=True, noise=0), "uoctti_bilinear", 1e-4),
    ],
)
def test_matches_vlfeat_in_every_cell(feature, stored, tolerance):
    cells = feature.cells(VLFEAT["pixels"])
    assert cells.shape[2] == feature.traits.channels
    assert_allclose(cells, VLFEAT[stored], rtol=0, atol=tolerance)


def test_hog_matches_pyfhog_in_the_interior():
    ours = Hog(soft=False, noise=0).cells(PYFHOG["pixels"])[1:-1, 1:-1]
    theirs = PYFHOG["cells"].reshape(ours.shape)
    assert_allclose(ours[..., :27], theirs[..., :27], rtol=0, atol=1e-6)
    # Its four texture channels sum the 18 directions, and VLFeat's the 9 orientations.
    for cells, summed in ((theirs, ours[..., :18]), (ours, ours[..., 18:27])):
        assert_allclose(cells[..., 27:].sum(2), summed.sum(2) * 2 / np.sqrt(18), atol=1e-4)


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_mirror_order_is_vlfeats(variant):
    assert VlfeatHog(variant).traits.mirror == tuple(VLFEAT[f"{variant}_mirror"])


@given(st.sampled_from(VARIANTS), st.booleans(), st.integers(1, 4), st.integers(1, 35))
def test_the_mirror_order_mirrors_cells(variant, bilinear, rows, columns):
    grey = np.random.default_rng(columns).integers(0, 128, (8 * rows, 8 * columns)) * 2
    # No gradient is exactly vertical, which a whole vote would round the same way in both.
    grey += np.arange(8 * columns) // 2 % 2
    pixels, feature = np.dstack([grey] * 3).astype(np.uint8), VlfeatHog(variant, bilinear)
    mirrored = feature.cells(pixels[:, ::-1])[:, ::-1, feature.traits.mirror]
    assert np.abs(mirrored - feature.cells(pixels)).mean() < 1e-4


def test_dalaltriggs_finds_the_planted_objects(planted, tmp_path):
    index = Index.build(planted.folder, tmp_path, feature="vlfeat-hog:variant=dalaltriggs")
    hits = index.search(QUERY, FACE, top=4)
    assert planted.found(hits) == set(planted.truth)
    assert [hit.image for hit in hits if hit.mirrored] == ["face1.jpg"]
