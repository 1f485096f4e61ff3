"""HOG, resizing and packing, against plain NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lookalike import Codec, Traits, unpack
from lookalike.compute.resizing import resize
from lookalike.store import packing
from lookalike_plugins.features.hog import MIRROR, Hog
from support import photo


def plain_hog(pixels, soft, floor):
    """Section 6 of Felzenszwalb et al. (2010), with the border's energies repeated outwards."""
    image = pixels.astype(float)
    rows, columns = image.shape[0] // 8, image.shape[1] // 8
    dx, dy = image[1:-1, 2:] - image[1:-1, :-2], image[2:, 1:-1] - image[:-2, 1:-1]
    strongest = np.argmax(dx**2 + dy**2, axis=2)[..., None]
    dx, dy = (np.take_along_axis(d, strongest, 2)[..., 0] for d in (dx, dy))
    apart = np.abs(
        (np.degrees(np.arctan2(dy, dx))[..., None] / 20 - np.arange(18) + 9 - 1e-6) % 18 - 9
    )
    votes = np.hypot(dx, dy)[..., None] * (np.maximum(1 - apart, 0) if soft else apart < 0.5)

    def shares(cells):
        centres = (np.arange(1, 8 * cells - 1) + 0.5) / 8 - 0.5
        return np.maximum(1 - np.abs(centres - np.arange(cells)[:, None]), 0)

    signed = np.einsum("ry,cx,yxo->rco", shares(rows), shares(columns), votes, optimize=True)
    unsigned = signed[..., :9] + signed[..., 9:]
    energy = np.pad(np.sum(unsigned**2, axis=2), 1, "edge")
    blocks = energy[:-1, :-1] + energy[:-1, 1:] + energy[1:, :-1] + energy[1:, 1:]
    scales = [
        (blocks[y : y + rows, x : x + columns, None] + floor) ** -0.5
        for y in (0, 1)
        for x in (0, 1)
    ]
    clipped = np.array([np.minimum(np.dstack([signed, unsigned]) * scale, 0.2) for scale in scales])
    textures = np.moveaxis(clipped[..., 18:].sum(axis=3), 0, 2) / np.sqrt(18)
    return np.dstack([clipped.sum(axis=0) / 2, textures])


def crop(rows, columns):
    return np.asarray(photo("astronaut.png"))[100 : 100 + rows, 90 : 90 + columns]


@given(
    rows=st.integers(1, 12),
    columns=st.integers(1, 40),
    soft=st.booleans(),
    noise=st.sampled_from([0, 2]),
)
def test_hog_matches_plain_numpy(rows, columns, soft, noise):
    pixels = crop(8 * rows, 8 * columns)
    expected = plain_hog(pixels, soft, 4 * (64 * noise) ** 2 + 1e-4)
    errors = np.abs(Hog(soft=soft, noise=noise).cells(pixels) - expected)
    # A whole vote can cross to the next direction when it lies within 0.002 degrees of halfway.
    assert errors.max() < (1e-4 if soft else 0.05)
    assert errors.mean() < 1e-4


def test_a_mirrored_picture_has_the_same_cells_in_another_order():
    pixels = crop(64, 96).copy()
    pixels[20:30] = 0  # level edges lie exactly between two directions
    mirrored = Hog().cells(pixels[:, ::-1])
    np.testing.assert_allclose(mirrored, Hog().cells(pixels)[:, ::-1, MIRROR], atol=1e-4)


def test_a_flat_picture_has_empty_cells():
    assert not Hog(noise=0).cells(np.full((24, 40, 3), 200, np.uint8)).any()


@given(before=st.tuples(st.integers(3, 60), st.integers(3, 60)), share=st.floats(0.5, 1))
def test_shrinking_averages_over_areas(before, share):
    pixels, after = crop(*before), [int(np.ceil(side * share)) for side in before]
    fine = np.repeat(
        np.repeat(pixels.astype(np.float32), after[0], 0).reshape(after[0], *before, 3).mean(1),
        after[1],
        1,
    )
    expected = fine.reshape(*after, before[1], 3).mean(2)
    assert np.abs(resize(pixels, *after) - expected).max() <= 0.501


@pytest.mark.parametrize(
    ("before", "after"), [((300, 400), (16, 24)), ((20, 30), (80, 96)), ((1, 400), (8, 64))]
)
def test_resizing_far_keeps_the_picture(before, after):
    pixels = crop(*before)
    resized = resize(pixels, *after)
    assert resized.shape == (*after, 3)
    np.testing.assert_allclose(resized.mean(axis=(0, 1)), pixels.mean(axis=(0, 1)), atol=1)


@pytest.mark.parametrize("size", [(500, 375), (6000, 4500), (375, 500)])
def test_any_photograph_resolves_the_same_share_in_the_same_space(size):
    traits = Hog().traits
    shapes = traits.shapes(*size)
    assert max(shapes[0]) * 80 / 500 >= traits.smallest_object - 0.1
    assert sum(rows * columns for rows, columns in shapes) * 20 < 250_000


@given(channels=st.integers(1, 40), precise=st.sampled_from([4, 8, 64]), kept=st.integers(1, 40))
def test_packing_and_unpacking_quantise_as_numpy_does(channels, precise, kept):
    random = np.random.default_rng(channels)
    grid = (random.normal(size=(9, 23, channels)) * random.uniform(0.1, 2, channels) + 1).astype(
        np.float32
    )
    codec = Codec.fit(
        grid.reshape(-1, channels),
        Traits(1, channels, kept_channels=kept, precise_channels=precise),
    )
    words = np.pad(packing.pack(codec, [grid]), [(0, 0), (0, packing.LANES)])
    out = np.zeros(len(codec.groups) * 11 * 26 + packing.LANES, np.uint32)
    unpack(words, codec.groups, np.array([0, 9, 23]), -2, -1, 11, 26, out)
    codes = out[: -packing.LANES].view(np.uint8).reshape(-1, 11, 26, 4)

    expected = np.tile(codec.blank.astype(float), (11, 26, 1))
    expected[2:, 1:24] = np.clip((grid @ codec.basis - codec.low) / codec.step, 0, codec.codes - 1)
    assert np.abs(codes - codec.grouped(expected)).max() <= 0.501


@given(place=st.integers(0, 2 * packing.BLOCK - 1), bit=st.integers(0, 31))
def test_a_checksum_notices_any_bit(place, bit):
    words = np.random.default_rng(0).integers(0, 2**32, (1, 2 * packing.BLOCK), np.uint32)
    before = packing.checksums(words)
    words[0, place] ^= np.uint32(1 << bit)
    assert (packing.checksums(words) != before).tolist() == [
        [place < packing.BLOCK, place >= packing.BLOCK]
    ]
