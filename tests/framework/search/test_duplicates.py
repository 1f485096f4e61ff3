import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFont

from lookalike import Index
from lookalike.compute.differences import are_same
from lookalike.testing.pictures import FACE, QUERY, plant, scene


def portrait(seed):
    plant(picture := scene(seed), 60 + 20 * seed, 50, 170)
    return picture


def form(entry, ink=(30, 30, 30)):
    draw = ImageDraw.Draw(page := Image.new("RGB", (500, 640), (236, 226, 200)))
    for line in range(8):
        text = f"Entry {line} " + "in the register of loans "[3 * line :]
        draw.text((40, 30 + 40 * line), text, (30, 30, 30), ImageFont.load_default(22))
    draw.text((300, 560), entry, ink, ImageFont.load_default(22), stroke_width=0.3)
    plant(page, 60, 400, 170)
    return page


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    for quality in range(40, 96, 8):
        portrait(0).save(folder / f"a{quality}.jpg", quality=quality)
    portrait(0).resize((181, 136)).save(folder / "a-small.webp")
    portrait(0).resize((900, 675)).save(folder / "a-large.png")
    portrait(1).save(folder / "b.tif", append_images=[portrait(2), portrait(1).reduce(2)])
    form("1837").save(folder / "form.png")
    form("1837").resize((400, 512)).save(folder / "form-again.jpg", quality=60)
    form("1887").save(folder / "later.png")
    form("1837", (200, 20, 20)).save(folder / "red.png")
    return Index.build(folder, folder.with_suffix(".zarr"), feature="hog")


def files_of(hit):
    return {hit.image, *hit.duplicates}


def test_each_picture_gives_one_hit_that_names_its_other_files(saved):
    hits = saved.search(QUERY, FACE, fold_duplicates=True)
    found = sorted(sorted(name.split("#")[0] for name in files_of(hit)) for hit in hits)
    assert found == [
        ["a-large.png", "a-small.webp", *(f"a{quality}.jpg" for quality in range(40, 96, 8))],
        ["b.tif"],
        ["b.tif", "b.tif"],
        ["form-again.jpg", "form.png"],
        ["later.png"],
        ["red.png"],
    ]


@pytest.mark.parametrize("top", [1, 2, 4])
def test_top_counts_different_pictures_and_the_count_does_not_depend_on_it(saved, top):
    few, every = (saved.search(QUERY, FACE, top=n, fold_duplicates=True) for n in (top, 99))
    assert list(map(files_of, few)) == list(map(files_of, every[:top]))


def test_filters_apply_to_duplicates(saved):
    (hit,) = saved.search(QUERY, FACE, include="a4*", fold_duplicates=True)
    assert files_of(hit) == {"a40.jpg", "a48.jpg"}


def test_a_thumbnail_does_not_join_two_pages_and_unread_pictures_stay_apart(tmp_path):
    (folder := tmp_path / "pages").mkdir()
    form("1837").save(folder / "one.png")
    form("1887").save(folder / "other.png")
    form("1837").reduce(5).save(folder / "thumbnail.png")
    index = Index.build(folder, tmp_path / "index", feature="hog")
    hits = index.search(folder / "thumbnail.png", fold_duplicates=True)
    assert sorted(len(hit.duplicates) for hit in hits) == [0, 1]
    shutil.rmtree(folder)
    with pytest.warns(match="cannot be read"):
        assert len(Index(index.path).search(QUERY, FACE, fold_duplicates=True)) == 3


def test_blank_pages_differ_by_their_grain():
    one, other = (
        np.random.default_rng(0).integers(225, 236, (2, 200, 150, 1), np.uint8).repeat(3, 3)
    )
    assert are_same(one, one)
    assert not are_same(one, other)


@given(st.integers(0, 5), st.integers(10, 380), st.integers(10, 280))
def test_a_small_mark_anywhere_is_a_difference_and_noise_is_none(seed, x, y):
    pixels = np.asarray(scene(seed))
    noisy = (pixels + np.random.default_rng(x).normal(0, 4, pixels.shape)).clip(0, 255)
    marked = pixels.copy()
    marked[y : y + 8, x : x + 8] ^= 128
    assert are_same(pixels, noisy.astype(np.uint8))
    assert not are_same(marked, pixels)
