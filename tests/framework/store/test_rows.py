"""Rows and previews come back as they were stored."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lookalike import Box, Picture, Rows
from lookalike.store import previews
from lookalike.store.mapped import Content, Header
from lookalike.store.rows import SHOWN, RowBundle
from support import scene


def bundle_of(folder, described):
    headers = [Header(Content((at, 0), 1, 0), 1, (64, 48)) for at in range(len(described))]
    bundle = RowBundle(Path(folder, RowBundle.write(Path(folder), headers, described)))
    assert bundle.headers == headers
    return bundle


def assert_same_rows(rows, described):
    expected = Rows.of([each or {} for each in described], [(64, 48)] * len(described))
    np.testing.assert_equal((rows.starts, rows.sizes), (expected.starts, expected.sizes))
    if expected.columns:
        np.testing.assert_equal(dict(rows.columns), expected.columns)


@given(st.lists(st.none() | st.integers(0, 9), min_size=1, max_size=6))
def test_rows_survive_being_stored_split_and_gathered(counts):
    random = np.random.default_rng(len(counts))

    def columns(count):
        return {"x": random.random(count), "code": random.integers(0, 255, (count, 3), np.uint8)}

    described = [columns(2), *(count if count is None else columns(count) for count in counts)]
    some = random.permutation(len(described))[:3]
    with tempfile.TemporaryDirectory() as folder:
        bundle, blank = bundle_of(folder, described), bundle_of(folder, [{}])
        assert_same_rows(bundle.rows(), described)
        again = bundle.described(range(len(described)))
        np.testing.assert_equal(again, [each and each | {SHOWN: (64, 48)} for each in described])
        first = np.array([0])
        gathered = RowBundle.gather([(blank, first), (bundle, some), (bundle, first)])
        assert_same_rows(gathered, [{}, *(described[at] for at in some), described[0]])


@pytest.fixture(scope="module")
def stored():
    image = scene(0, (1210, 905))
    return image, previews.make_preview(Picture(np.asarray(image), (2420, 1810)), 1210 * 905)


@given(st.floats(0, 2420), st.floats(0, 1810), st.floats(0, 900), st.sampled_from([1, 0.1, 0.01]))
def test_a_preview_gives_any_region_at_the_resolution_asked(stored, x, y, side, share):
    (image, rows), region = stored, Box(x, y, side, side).clipped(2420, 1810)
    picture = previews.read_preview(rows, (2420, 1810), region, share)
    height, width, _ = picture.pixels.shape
    assert width / picture.part.width == pytest.approx(
        {1: 1 / 2, 0.1: 1 / 6, 0.01: 1 / 18}[share], 0.02
    )
    assert picture.in_pixels(region).clipped(width, height) == pytest.approx(
        picture.in_pixels(region), abs=1e-6
    )
    covered = picture.part.scaled(0.5, 0.5).clipped(*image.size).corners
    expected = np.asarray(image.resize((width, height), box=covered), float)
    assert np.abs(picture.pixels - expected).mean() < 12
