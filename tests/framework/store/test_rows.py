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


@given(st.lists(st.none() | st.integers(0, 9), min_size=1, max_size=6), st.booleans())
def test_rows_survive_being_stored_and_split_again(counts, inverted):
    random = np.random.default_rng(len(counts))

    def columns(count):
        words = {"word": np.sort(random.integers(0, 5, count))} if inverted else {}
        return words | {
            "code": random.integers(0, 255, (count, 3), np.uint8),
            "x": random.random(count),
        }

    described = [columns(2), *(count if count is None else columns(count) for count in counts)]
    headers = [Header(Content((at, 0), 1, 0), 1, (64, 48)) for at in range(len(described))]
    with tempfile.TemporaryDirectory() as folder:
        bundle = RowBundle(Path(folder, RowBundle.write(Path(folder), headers, described)))
        rows, again = bundle.rows(), bundle.described(range(len(described)))
        expected = Rows.of([each or {} for each in described], rows.sizes)
        np.testing.assert_equal(vars(rows), vars(expected))
        np.testing.assert_equal(again, [each and each | {SHOWN: (64, 48)} for each in described])
        assert bundle.headers == headers
    if inverted:
        listed = rows.pictures[rows.starts[-2] :]
        last = max(each["word"].max(initial=0) for each in described if each)
        assert listed.tolist() == [
            n for n, e in enumerate(described) if e for w in e["word"] if w == last
        ]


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
