"""With no options, a search finds the same thing however it lies, and says that it is that."""

import shutil

import numpy as np
import pytest
import scipy.ndimage
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps

from lookalike import Box, Cutout, Example, Index, LookalikeWarning, Query, overlaps
from lookalike.indexing import writer
from lookalike_plugins.refiners.align import filters, registration
from lookalike_plugins.refiners.align.aligner import SAME, below_same
from lookalike_plugins.refiners.align.pattern import SIDES, Pattern, readonly
from support import FACE, QUERY, photo, plant, scene

PAPER, INK, PRINT = (238, 230, 208), (150, 30, 50), (30, 30, 30)
ASKED = Box(60, 330, 150, 150)


def stamp(words):
    mask = Image.new("L", (450, 450))
    draw = ImageDraw.Draw(mask)
    draw.ellipse((4, 4, 446, 446), outline=255, width=14)
    draw.regular_polygon((225, 110, 55), 3, fill=255)
    draw.multiline_text(
        (225, 280), words, 255, ImageFont.load_default(92), "mm", align="center", stroke_width=3
    )
    return mask.resize((150, 150), Image.Resampling.LANCZOS)


def page(seed, *stamps, size=(640, 520), ink=INK):
    """Print in the upper half, and stamps given as (mask, x, y, angle)."""
    random, image = np.random.default_rng(seed), Image.new("RGB", size, PAPER)
    for y in range(20, 270, 32):
        line = "".join(random.choice(list("abcdefghiklmnoprstu   "), 60))
        ImageDraw.Draw(image).text((15, y), line, PRINT, ImageFont.load_default(22))
    for mask, x, y, angle in stamps:
        image.paste(ink, (x, y), mask.rotate(angle, Image.Resampling.BICUBIC))
    return image.filter(ImageFilter.GaussianBlur(0.6))


OURS, THEIRS, TWIN = stamp("BODL\n1847"), stamp("KEW\n1902"), stamp("BODL\n1840")
SYMMETRIC = stamp("AHA\nTOT")
COPIES = {
    "clean.png": [(OURS, 300, 320, 0)],
    "turned.png": [(OURS, 420, 340, 45)],
    "on_print.png": [(OURS, 200, 60, 200)],
    "mirrored.png": [(ImageOps.mirror(OURS), 100, 330, 110)],
    "three.png": [
        (OURS, 20, 330, 300),
        (THEIRS, 170, 330, 0),
        (OURS, 320, 330, 10),
        (OURS, 470, 330, 150),
    ],
}


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("archive") / "pages").mkdir()
    others = {
        "relative.png": [(THEIRS, 300, 320, 0)],
        "twin.png": [(TWIN, 300, 320, 30)],
        "bare.png": [],
    }
    others["frame.png"] = [(stamp(""), 300, 320, 0)]
    others["symmetric.png"] = [
        (SYMMETRIC, 40, 330, 0),
        (SYMMETRIC, 250, 340, 0),
        (SYMMETRIC, 450, 330, 70),
    ]
    for seed, (name, stamps) in enumerate((COPIES | others).items()):
        page(seed, *stamps).save(folder / name)
    page(20, (OURS, 220, 80, 320), ink=PRINT).convert("L").save(folder / "black_on_black.png")
    page(21, (OURS, 900, 1300, 250), size=(1200, 1600)).save(folder / "large.jpg", quality=85)
    return Index.build(folder, folder.with_name("index"))


def ask(index, mask=OURS, **options):
    return index.search(page(99, (mask, *ASKED[:2], 0)), ASKED, **options)


def turn_between(first, second):
    return abs((first - second + 180) % 360 - 180)


def test_copies_come_first_verified_with_their_poses_and_relatives_follow(archive):
    hits = ask(archive)
    same = {hit.image: hit for hit in hits if hit.verified}
    assert set(same) == {*COPIES, "black_on_black.png", "large.jpg"}
    assert [hit.score > SAME for hit in hits] == [hit.verified for hit in hits]
    assert hits[7].image == "twin.png"  # one figure differs
    for name in COPIES.keys() - {"three.png"}:
        hit, (_, x, y, angle) = same[name], COPIES[name][0]
        assert overlaps(hit.box, (x, y, 150, 150))[0, 0] > 0.75
        assert (turn_between(hit.angle, angle) < 1, hit.mirrored) == (True, name == "mirrored.png")
    np.testing.assert_allclose(same["turned.png"].corners[0], (495 - 106, 415), atol=1.5)


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_a_query_under_print_finds_the_same_copies(archive, mode):
    query = page(98, (OURS, 240, 70, 0)).convert(mode)
    same = {hit.image for hit in archive.search(query, (240, 70, 150, 150)) if hit.verified}
    assert {"clean.png", "turned.png", "on_print.png"} <= same
    assert same <= {*COPIES, "black_on_black.png", "large.jpg"}


def test_every_copy_in_a_picture_is_found(archive):
    hits = [hit for hit in ask(archive, per_image="all", include="three.png") if hit.verified]
    assert sorted(round(hit.angle, -1) for hit in hits) == [10, 150, 300]
    assert ask(archive, include="three.png")[0].box in [hit.box for hit in hits]


def test_without_the_thing_nothing_is_called_the_same(archive):
    assert not any(hit.verified for hit in ask(archive, stamp("YORK\n1511"), per_image="all"))
    assert not any(hit.verified for hit in archive.search(QUERY, FACE))


def test_a_symmetric_stamp_is_not_called_mirrored(archive):
    hits = [hit for hit in ask(archive, SYMMETRIC, per_image="all") if hit.verified]
    assert sorted((round(hit.angle, -1) % 360, hit.mirrored) for hit in hits) == [
        (0, False),
        (0, False),
        (70, False),
    ]


def test_no_mirror_leaves_mirrored_copies_unverified(archive):
    assert not any(hit.mirrored for hit in ask(archive, mirror=False))


def test_a_turned_hit_serves_as_the_next_query(archive):
    for name in ("turned.png", "mirrored.png"):
        hits = archive.search(Query([ask(archive, include=name)[0]]), include="clean.png")
        assert (hits[0].verified, hits[0].mirrored) == (True, False)
        assert turn_between(hits[0].angle, 0) < 2


def test_a_turned_mark_does_not_shift_the_boxes(archive):
    before = {hit.image: hit for hit in ask(archive)}
    query = Query([Example(page(99, (OURS, *ASKED[:2], 0)), ASKED), before["turned.png"]])
    after = {hit.image: hit for hit in archive.search(query)}
    for name in ("clean.png", "turned.png", "mirrored.png"):
        assert np.allclose(after[name].corners, before[name].corners, atol=3)


def test_a_stamp_is_not_the_same_as_its_empty_frame(archive):
    verified = {hit.image for hit in ask(archive, stamp("")) if hit.verified}
    # Under print of their own colour, a stamp's words cannot be told from that print.
    assert verified - {"black_on_black.png"} == {"frame.png"}


def test_print_round_a_query_does_not_let_a_relative_stand_in(archive):
    among_print = page(98)
    among_print.paste(page(99, (OURS, *ASKED[:2], 0)).crop(ASKED.corners), (200, 60))
    verified = {
        hit.image for hit in archive.search(among_print, (200, 60, 150, 150)) if hit.verified
    }
    assert "clean.png" in verified
    assert verified.isdisjoint({"frame.png", "twin.png", "relative.png"})


def test_a_cut_at_the_same_thing_keeps_copies_that_only_the_scan_finds(tmp_path):
    (folder := tmp_path / "pages").mkdir()
    copies = [(OURS, x, 330, 0) for x in (30, 240, 450)]
    ImageOps.invert(page(0, *copies)).save(folder / "negative.png")
    index = Index.build(folder, tmp_path / "index")
    assert len(ask(index, per_image="all", min_score=SAME)) == len(copies)


@pytest.mark.parametrize("side", [24, 64])
def test_many_copies_of_a_plain_icon_are_found(side, tmp_path):
    icon, sheet = Image.new("L", (256, 256), 255), Image.new("L", (900, 520), 255)
    ImageDraw.Draw(icon).ellipse((12, 12, 244, 244), outline=40, width=18)
    ImageDraw.Draw(icon).polygon((95, 70, 95, 186, 190, 128), 40)
    icon = icon.resize((side, side), Image.Resampling.LANCZOS)
    for row, column in np.ndindex(5, 10):
        sheet.paste(icon, (20 + (side + 23) * column, 20 + (side + 27) * row))
    (folder := tmp_path / "pages").mkdir()
    sheet.save(folder / "icons.png")
    hits = Index.build(folder, tmp_path / "index").search(
        sheet, (20, 20, side, side), per_image="all"
    )
    assert 40 <= sum(hit.verified for hit in hits) <= 50


def test_each_example_finds_its_own_copies(archive):
    examples = [Example(page(99, (mask, *ASKED[:2], 0)), ASKED) for mask in (OURS, THEIRS)]
    same = {hit.image for hit in archive.search(Query(examples)) if hit.verified}
    assert {"turned.png", "relative.png"} <= same - {"twin.png"} == same


def test_with_the_originals_offline_a_search_works_and_says_what_it_skipped(archive, tmp_path):
    shutil.copytree(archive.path.parent, tmp_path / "copy")
    index = Index.build(tmp_path / "copy/pages", tmp_path / "copy/index")
    (index.folder / "turned.png").rename(index.folder / "renamed.png")
    assert ask(index, include="turned.png")[0].verified
    shutil.rmtree(index.folder)
    with pytest.warns(LookalikeWarning, match="were not checked against their pixels"):
        hits = ask(index)
    assert [hit.image for hit in hits if hit.verified] == ["large.jpg"]  # it has a preview
    turned = next(hit for hit in hits if hit.image == "turned.png")
    assert turn_between(turned.angle, 45) < 3


def test_results_do_not_depend_on_segments_or_threads(archive, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "SEGMENT_BYTES", 1)
    split = Index.build(archive.folder, tmp_path / "index", threads=1)
    assert split.info().segments > 1
    assert ask(split, per_image=2) == ask(archive, per_image=2)


def test_a_small_copy_in_a_large_photograph_and_one_in_a_fax(tmp_path):
    (folder := tmp_path / "pictures").mkdir()
    large = scene(0, (2000, 1500))
    box = plant(large, 1500, 300, 130, angle=30, light=0.8)
    large.save(folder / "large.jpg", quality=88)
    fax = page(0, (OURS, 300, 320, 90), ink=PRINT).convert("L")
    fax.resize((640, 260)).save(folder / "fax.tif", dpi=(200, 100))
    index = Index.build(folder, tmp_path / "index")
    for hit, truth in ((index.search(QUERY, FACE)[0], box), (ask(index)[0], (300, 160, 150, 75))):
        assert hit.verified
        assert overlaps(hit.box, truth)[0, 0] > 0.75


def test_a_query_without_keypoints_loses_nothing(index):
    ramp = np.tile(np.linspace(0, 255, 120).astype(np.uint8), (120, 1))
    assert index.search(ramp) == index.search(ramp, using="hog")


@given(st.floats(-8, 8), st.floats(0.92, 1.08), st.floats(-0.06, 0.06))
def test_a_rough_pose_is_fitted_to_a_fraction_of_a_pixel(angle, scale, shift):
    pixels = readonly(np.asarray(photo("astronaut.png")))
    pattern = Pattern(Cutout(pixels, FACE))
    true = np.array([[FACE.width, 0, FACE.x], [0, FACE.height, FACE.y], [0, 0, 1]])
    cosine, sine = scale * np.cos(np.radians(angle)), scale * np.sin(np.radians(angle))
    error = np.array([[cosine, sine, shift], [-sine, cosine, -shift], [0, 0, 1]])
    error[:2, 2] += 0.5 - error[:2, :2].sum(axis=1) / 2
    fitted = pattern.refined(pixels, pattern.registered(pixels, true @ error, SIDES[0]))
    np.testing.assert_allclose(fitted, true, atol=0.5)


@given(st.integers(0, 99))
def test_the_filters_agree_with_scipy(seed):
    random = np.random.default_rng(seed)
    plane, inner = random.random((23, 31), np.float32), np.s_[4:-4, 4:-4]
    binomial = np.outer([1, 2, 1], [1, 2, 1]) / 16
    for ours, theirs in (
        (filters.smoothed, scipy.ndimage.correlate(plane, binomial)),
        (filters.local_mean, scipy.ndimage.uniform_filter(plane, 9)),
        (filters.local_maximum, scipy.ndimage.maximum_filter(plane, 9)),
    ):
        np.testing.assert_allclose(ours(plane)[inner], theirs[inner], atol=1e-5)
    pixels, pose = (
        readonly(random.integers(0, 256, (20, 17, 3), np.uint8)),
        random.uniform(-1, 1, (2, 3)),
    )
    y, x = np.indices((9, 11)) + 0.5
    across, down = np.tensordot(pose := pose + np.array([0, 0, 8]), [x, y, 1 + 0 * x], 1) - 0.5
    expected = scipy.ndimage.map_coordinates(
        pixels[..., 1] / 1, [down, across], order=1, mode="nearest"
    )
    np.testing.assert_allclose(filters.sample(pixels, pose, 9, 11)[1], expected, atol=1e-2)


def test_the_canonical_colours_cancel_print_of_another_colour():
    thing, print_ = np.random.default_rng(0).normal(0, 30, (2, 40, 40)).astype(np.float32)
    own = np.multiply.outer(np.float32([1, 0.5, 0]), thing)
    other = own + np.multiply.outer(np.float32([2, 0, 0]), print_)
    colours = registration.canonical_colours(own, other, np.ones((40, 40), np.float32))
    mixtures = [filters.mixed(*pair).ravel() for pair in zip((own, other), colours, strict=True)]
    assert (
        np.corrcoef(own[0].ravel(), other[0].ravel())[0, 1]
        < 0.5
        < 0.99
        < np.corrcoef(mixtures)[0, 1]
    )


def test_scores_keep_their_order_and_stay_under_a_copys():
    scores = np.linspace(-5, 50, 200)
    bent = below_same(scores)
    assert (np.diff(bent) > 0).all()
    assert bent.max() < SAME
    np.testing.assert_array_equal(bent[scores < 10], scores[scores < 10])
