"""What `keypoints` finds, and what it keeps."""

import math
import os
import pickle
import platform
import string
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from scipy.spatial import KDTree
from skimage import data

from lookalike import Box, Cutout, Picture, Quota, Rows, poses_of
from lookalike.testing.matchers import votes_in
from lookalike_plugins.matchers.keypoints.budget import magnification
from lookalike_plugins.matchers.keypoints.extraction import extract, find_peaks
from lookalike_plugins.matchers.keypoints.matcher import Keypoints

MATCHER = Keypoints()
VOCABULARY = MATCHER.fit(iter(()))
THING = Image.fromarray(data.astronaut()[30:230, 120:360])
CORNERS = np.array([[0, 1, 1, 0], [0, 0, 1, 1], [1, 1, 1, 1]])


def cutout(image, box=None):
    return Cutout(np.asarray(image.convert("RGB")), box or Box(0, 0, *image.size))


def described(image, size=None, min_size=None):
    picture = Picture(np.asarray(image.convert("RGB")), size or image.size)
    return MATCHER.describe(picture, VOCABULARY, min_size)


def rows_of(*images):
    return Rows.of(list(map(described, images)), np.array([image.size for image in images]))


def search(query, rows, per_picture=3, total=100):
    plan = MATCHER.plan(query if isinstance(query, list) else [cutout(query)], VOCABULARY)
    found = MATCHER.propose(plan, rows, np.arange(len(rows.sizes)), Quota(per_picture, total))
    return found[np.argsort(-found["score"], kind="stable")]


def pose_of(middle, sides, degrees=0, mirrored=False):
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    linear = np.array([[cos, sin], [-sin, cos]]) * sides * [-1 if mirrored else 1, 1]
    return np.column_stack([linear, middle - linear.sum(axis=1) / 2])


def pasted(host, thing, pose):
    """Draw at twice the size, so that a shrunk copy is not aliased."""
    back = np.diag([*thing.size, 1]) @ np.linalg.inv(np.vstack([2 * pose, [0, 0, 1]]))
    size, terms = (2 * host.width, 2 * host.height), back[:2].ravel().tolist()
    layer = thing.convert("RGBA").transform(size, Image.AFFINE, terms, Image.BICUBIC).reduce(2)
    return Image.alpha_composite(host.convert("RGBA"), layer).convert("RGB")


def errors(found, pose):
    """How far each candidate's worst corner lies from the true one."""
    return np.linalg.norm((poses_of(found) - pose) @ CORNERS, axis=1).max(axis=1)


def page(seed, size=(900, 700)):
    random, image = np.random.default_rng(seed), Image.new("RGB", size, (240, 235, 220))
    for y in range(10, size[1], 36):
        line = "".join(random.choice(list(string.ascii_lowercase + " " * 5), size[0] // 11))
        ImageDraw.Draw(image).text((10, y), line, (30, 30, 30), ImageFont.load_default(26))
    return image


def stamp(ink):
    image = Image.new("RGBA", (320, 240))
    draw = ImageDraw.Draw(image)
    draw.rounded_rectangle((4, 4, 315, 235), 30, outline=ink, width=6)
    words, font = (
        "CITY ARCHIVE\nBOX 27 - 1908\nSHELF Q.W.M\nNOT FOR LOAN",
        ImageFont.load_default(40),
    )
    draw.text((160, 120), words, ink, font, "mm", stroke_width=1)
    return image


def on_paper(thing):
    return Image.alpha_composite(Image.new("RGBA", thing.size, (240, 235, 220)), thing)


@pytest.fixture(scope="module")
def host():
    return Image.fromarray(data.coffee())


@pytest.fixture(scope="module")
def others():
    loaders = data.chelsea, data.rocket, data.coffee, data.camera, data.coins, data.page
    return [Image.fromarray(load()) for load in loaders]


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize(
    ("sides", "degrees"),
    [((240, 200), 0), ((96, 80), 37), ((150, 125), 90), ((180, 110), 200), ((420, 350), 310)],
)
def test_any_size_angle_and_mirroring(host, sides, degrees, mirrored):
    pose = pose_of((310, 190), sides, degrees, mirrored)
    found = search(THING, rows_of(pasted(host, THING, pose)))
    assert errors(found, pose)[0] < 0.03 * max(sides)
    assert found["mirrored"][0] == mirrored
    assert found["score"][0] > 6
    assert found["support"][0] > 10
    assert (found["score"][1:] < 5).all()


def test_chance_scores_little(others):
    rows = rows_of(*others, page(0))
    for query in (THING, on_paper(stamp("navy")), Image.fromarray(data.brick()[:200, :200])):
        assert search(query, rows)["score"].max(initial=0) < 4


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("degrees", [20, 130, 265])
def test_text_does_not_starve_a_stamp(mode, degrees):
    pose = pose_of((430, 330), (160, 120), degrees)
    stamped = pasted(page(degrees), stamp((90, 40, 130, 190)), pose)
    scans = [
        each.filter(ImageFilter.GaussianBlur(0.7)).convert(mode) for each in (stamped, page(1))
    ]
    found = search(on_paper(stamp((90, 40, 130))).convert(mode), rows_of(*scans))
    assert found["picture"][0] == 0
    assert errors(found, pose)[0] < 8
    assert found["score"][0] > (5 if mode == "RGB" else 3)


def test_colour_alone_shows_a_thing():
    shades = np.asarray(THING.convert("L")) / 255 - 0.5
    level = Image.fromarray(np.uint8(128.5 + shades[..., None] * [150, -76, 0]))
    assert np.ptp(np.asarray(level.convert("L"))) <= 2
    pose = pose_of((200, 180), (200, 166), 70)
    found = search(level, rows_of(pasted(Image.new("RGB", (400, 360), "grey"), level, pose)))
    assert errors(found, pose)[0] < 6


def test_every_copy_among_text():
    image, thing = page(2, (1500, 2000)), THING.resize((144, 120))
    corners = [(x, y) for x in range(10, 1400, 148) for y in range(10, 1300, 130)]
    for corner in corners:
        image.paste(thing, corner)
    rows = rows_of(image)
    found = search(THING, rows, per_picture=1000)[: len(corners)]
    for x, y in corners:
        assert errors(found, pose_of((x + 72, y + 60), (144, 120))).min() < 15
    assert [search(THING, rows, most)["score"].min() > 5 for most in (1, 5)] == [True, True]


@pytest.mark.parametrize(("size", "sides"), [((400, 5000), (96, 80)), ((5000, 300), (96, 80))])
def test_long_pictures_keep_their_detail(size, sides):
    pose = pose_of(np.subtract(size, 100), sides)
    assert errors(search(THING, rows_of(pasted(page(3, size), THING, pose))), pose)[0] < 5


def test_a_thin_strip_on_a_large_page():
    strip, image = Image.new("L", (770, 60), 255), Image.new("L", (5000, 3500), 255)
    ImageDraw.Draw(strip).text(
        (10, 0), "PAID IN FULL 30 JUNE - No 418", 0, ImageFont.load_default(50)
    )
    image.paste(strip, (4003, 3063))
    assert errors(search(strip, rows_of(image)), pose_of((4388, 3093), (770, 60)))[0] < 10


def test_a_page_finds_itself_among_pages():
    found = search(page(4), rows_of(page(5), page(4).rotate(180), page(6)))
    assert found["picture"][0] == 1
    assert errors(found, pose_of((450, 350), (900, 700), 180))[0] < 5
    assert found["score"][1:].max(initial=0) < found["score"][0] / 3


def test_a_symmetric_thing_has_several_poses_and_upright_is_first(host):
    half = np.asarray(THING)[:, :120]
    thing = Image.fromarray(np.hstack([half, half[:, ::-1]]))
    found = search(thing, rows_of(pasted(host, thing, pose_of((300, 200), (180, 150)))))
    assert errors(found, pose_of((300, 200), (180, 150)))[0] < 4
    assert errors(found, pose_of((300, 200), (180, 150), mirrored=True)).min() < 4


def test_poses_are_in_the_original_s_pixels(host):
    pose = pose_of((300, 200), (200, 166), 15)
    image = pasted(host, THING, pose).resize((900, 400))
    found = search(THING, Rows.of([described(image, (1200, 800))], np.array([[1200, 800]])))
    assert errors(found, 2 * pose)[0] < 8


def test_min_size_asks_for_more_detail():
    image = Image.new("RGB", (6000, 4000), "grey")
    image.paste(THING.resize((48, 40)), (3000, 2000))
    assert MATCHER.scale(*image.size) == pytest.approx(0.5)
    assert MATCHER.scale(*image.size, 48) == 1
    rows = Rows.of([described(image, min_size=48)], np.array([image.size]))
    assert errors(search(THING, rows), pose_of((3024, 2020), (48, 40)))[0] < 3


@pytest.mark.parametrize("size", [(48, 40), (2400, 2000)])
def test_small_and_huge_queries(host, size):
    pose = pose_of((300, 200), (144, 120), 50)
    assert errors(search(THING.resize(size), rows_of(pasted(host, THING, pose))), pose)[0] < 8


def test_only_the_box_is_looked_up_and_the_example_is_named(host):
    whole, blank = Image.fromarray(data.astronaut()), Image.new("L", (50, 50))
    examples = [cutout(blank), cutout(whole, Box(120, 30, 240, 200))]
    found = search(examples, rows_of(whole.crop((0, 260, 512, 512)), whole))
    assert (found["picture"][0], found["example"][0]) == (1, 1)
    assert errors(found, pose_of((240, 130), (240, 200)))[0] < 1
    assert found["score"][1:].max(initial=0) < 5


def test_proposals_depend_on_no_other_picture(host, others):
    copies = [pasted(host, THING, pose_of((300, 200), (144, 120), turn)) for turn in (0, 100)]
    images = [*copies, *others, copies[0], Image.new("L", (30, 30))]
    rows, plan = (
        rows_of(*images),
        pickle.loads(pickle.dumps(MATCHER.plan([cutout(THING)], VOCABULARY))),
    )
    together = MATCHER.propose(plan, rows, np.arange(len(images)), Quota(3, 100))
    for number, image in enumerate(images):
        own = together[together["picture"] == number]
        for alone in (
            MATCHER.propose(plan, rows_of(image), np.arange(1), Quota(3, 100)),
            MATCHER.propose(plan, rows, np.array([number]), Quota(3, 100)),
        ):
            np.testing.assert_array_equal(alone["score"], own["score"])
            np.testing.assert_array_equal(poses_of(alone), poses_of(own))
    assert sorted(search(THING, rows, per_picture=1, total=3)["picture"]) == [0, 1, len(images) - 2]


@given(st.integers(1, 60), st.integers(1, 60), st.booleans())
def test_any_small_picture_is_a_picture_and_a_query(rows, columns, noisy):
    random = np.random.default_rng(rows)
    image = Image.fromarray(random.integers(0, 256 if noisy else 1, (rows, columns, 3), np.uint8))
    plan = MATCHER.plan([cutout(image)], VOCABULARY)
    assert noisy or (plan is None and len(described(image)["word"]) == 0)
    if plan is not None:
        found = MATCHER.propose(plan, rows_of(image), np.arange(1), Quota(10**9, 10**9))
        assert np.isfinite(poses_of(found)).all()


@pytest.mark.parametrize("pictures", [1000, 30_000, 1_000_000])
def test_a_copy_gets_most_votes_from_a_bounded_number_of_postings(pictures):
    host, other, postings = *map(Image.fromarray, (data.coffee(), data.chelsea())), 1180 * pictures
    copy = pasted(host, THING, pose_of((250, 180), (150, 125), 130, mirrored=True))
    plan = MATCHER.plan([cutout(THING)], VOCABULARY)
    votes = votes_in(MATCHER, plan, rows_of(host, copy, other), VOCABULARY, postings)
    assert votes[1] > 2 * max(votes[0], votes[2], 1)
    visit = MATCHER.visit(plan, postings)
    read = len(visit.words) * postings / (16_384 << visit.bits)
    assert read <= 3030 * sum(len(lookup.words) for lookup in plan)


def test_a_photograph_takes_at_most_32_kilobytes():
    rows = rows_of(Image.fromarray(data.grass()).resize((500, 375)))
    assert 29_000 < sum(each.nbytes for each in rows.columns.values()) <= 32_000


@given(st.integers(1, 200_000), st.integers(1, 200_000), st.none() | st.integers(1, 500))
def test_the_pixels_examined_are_bounded(width, height, min_size):
    assert 0 < magnification(width, height, min_size) ** 2 * width * height < 32.1e6


def test_keypoints_match_as_often_as_opencv_s():
    cv2 = pytest.importorskip("cv2")

    def ours(image):
        size = 3 * image.height // 2, 3 * image.width // 2
        features = extract(find_peaks(np.asarray(image.convert("RGB")), *size), 400)
        return features.frames[:, :2] / 1.5, features.descriptors

    def theirs(image):
        points, vectors = cv2.SIFT_create(400).detectAndCompute(np.asarray(image), None)
        return cv2.KeyPoint_convert(points) + 0.25, np.sqrt(vectors / vectors.sum(1, keepdims=True))

    right = {ours: 0, theirs: 0}
    for pixels, degrees in ((data.camera(), 30), (data.coins(), 115), (data.chelsea(), 250)):
        image = Image.fromarray(pixels).convert("L")
        pose = pose_of((300, 300), np.multiply(image.size, (0.8, 0.7)), degrees)
        warped = pasted(Image.new("L", (600, 600), 128), image, pose).convert("L")
        for method in right:
            (places, vectors), (other_places, other_vectors) = method(image), method(warped)
            moved = places / image.size @ pose[:, :2].T + pose[:, 2]
            misses = moved - other_places[KDTree(other_vectors).query(vectors)[1]]
            right[method] += np.sum(np.hypot(*misses.T) < 3)
    assert right[ours] >= right[theirs] > 200


def test_the_plugin_loads_no_kernels():
    code = f"import sys, {Keypoints.__module__}; sys.exit('{extract.__module__}' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(("cpu", "features"), [("haswell", "+avx2,+fma"), ("generic", "")])
def test_other_instruction_sets(cpu, features):
    if features and not np._core._multiarray_umath.__cpu_features__.get("AVX2"):
        pytest.skip(f"{platform.machine()} cannot run AVX2")
    tests = Path(__file__).with_name("test_keypoint_kernels.py")
    target = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", tests]
    subprocess.run(command, env=os.environ | target, check=True)
