"""Searching, through the Python API."""

import shutil
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageEnhance
from threadpoolctl import threadpool_info

from lookalike import (
    Box,
    Example,
    Index,
    LookalikeError,
    LookalikeWarning,
    Query,
    overlaps,
    suppress,
)
from lookalike.compute.threads import serial_blas
from lookalike.indexing import writer
from lookalike.interfaces.view import Patch
from lookalike.store.manifest import read_manifest, write_manifest
from lookalike_plugins.features.hog import Hog
from support import FACE, QUERY, photo, plant, scene

pytestmark = pytest.mark.filterwarnings("error::lookalike.LookalikeWarning")


def build(tmp_path, pictures, **options):
    for name, picture in pictures.items():
        (tmp_path / "pictures" / name).parent.mkdir(parents=True, exist_ok=True)
        picture.save(tmp_path / "pictures" / name)
    return Index.build(tmp_path / "pictures", tmp_path / "index.zarr", **options)


@pytest.mark.parametrize("refine", [True, False])
def test_planted_objects_come_first_and_are_boxed_well(index, planted, refine):
    hits = index.search(QUERY, FACE, top=6, refine=refine)
    assert planted.found(hits[:4], overlap=0.75) == set(planted.truth)
    assert {hit.image for hit in hits[:4] if hit.mirrored} == {"face1.jpg"}
    assert hits[3].score > 2 * hits[4].score
    assert all(hit.path.is_file() and hit.size == (400, 300) for hit in hits)


def test_a_photograph_takes_at_most_128_kb(index):
    layer = index.snapshots.open().layer()
    cells = sum(rows * columns for rows, columns in layer.traits.shapes(500, 375))
    assert 4 * layer.codec.planes * cells + 1180 * (25 + 12) < 120_000


def test_an_index_keeps_the_layout_that_was_the_default_when_it_was_made(planted, tmp_path):
    path, full = tmp_path / "index.zarr", "hog:compact=False,picture_cells=2930"
    before = Index.build(planted.folder, path, feature=full).search(QUERY, FACE, top=4)
    assert planted.found(before, overlap=0.75) == set(planted.truth)
    manifest = read_manifest(path)
    manifest.components[0].spec = "hog"
    del manifest.components[0].options["picture_cells"]
    write_manifest(path, manifest)
    for feature in (None, "hog", Hog(), "hog:compact=no"):
        index = Index.build(planted.folder, path, feature=feature)
        assert (index.changes.added, index.info().background) == (0, "generic")
        assert any(full in note for note in index.changes.notes) == bool(feature)
        assert index.search(QUERY, FACE, top=4) == before
    for other in ("hog:picture_cells=4000", "hog:noise=2"):
        with pytest.raises(LookalikeError, match="was made with the feature"):
            Index.build(planted.folder, path, feature=other)
    assert Index.build(planted.folder, path, rebuild=True).info().features == ["hog"]


@pytest.mark.parametrize("blanks", [0, 12])
def test_lines_of_text_do_not_pass_for_a_stamp(tmp_path, blanks):
    random = np.random.default_rng(0)
    pages = {f"blank{n}.png": Image.new("L", (400, 560), 220 + n) for n in range(blanks)}
    for number in range(4):
        page = pages[f"{number}.png"] = Image.new("L", (400, 560), 235)
        draw = ImageDraw.Draw(page)
        for y in range(30, 530, 13):
            draw.text((30, y), "".join(random.choice(list("etaoin shrdlu"), 70)), 40)
        x = 60 + 50 * number
        draw.ellipse((x, 200, x + 100, 300), outline=60, width=3)
        draw.regular_polygon((x + 50, 250, 30), 3, outline=60, width=3)
    index = build(tmp_path, pages)
    query = tmp_path / "pictures" / "0.png", (60, 200, 100, 100)
    assert len(index.search(*query, per_image="all")) == 4
    assert len(index.search(*query, per_image="all", min_score=5)) == 4
    own, generic = (
        index.search(*query, per_image=3, background=kind) for kind in ("auto", "generic")
    )
    assert np.sort(generic.scores)[-5] > np.sort(own.scores)[-5] + 1


def test_a_blank_collection_matches_nothing(tmp_path):
    blanks = build(tmp_path, {f"{n}.png": Image.new("L", (300, 200), 99 + n) for n in range(6)})
    assert blanks.search(QUERY, FACE).scores.max() < 3


def test_an_index_is_unfinished_until_it_has_its_statistics(tmp_path):
    def stop(stage, done, total):
        if stage == "Averaging":
            raise KeyboardInterrupt

    stripes = {
        "0.png": Image.fromarray(
            np.uint8(np.indices((300, 400))[0] % 12 * 20 * (np.arange(400) % 64 < 40))
        )
    }
    with pytest.raises(KeyboardInterrupt):
        build(tmp_path, stripes, progress=stop)
    with pytest.warns(LookalikeWarning, match="not finished"):
        Index(tmp_path / "index.zarr").search(QUERY, FACE)
    assert not build(tmp_path, {}).search(QUERY, FACE).notes


def test_photographs_keep_the_generic_statistics(index):
    manifest = read_manifest(index.path)
    assert manifest.components[0].background is None
    assert manifest.components[0].background_sample is not None


def test_a_path_bytes_an_image_and_an_array_are_the_same_query(index):
    sources = (
        str(QUERY),
        QUERY.read_bytes(),
        photo("astronaut.png"),
        np.asarray(photo("astronaut.png")),
    )
    found = [
        [(hit.image, hit.box, hit.score) for hit in index.search(source, FACE)]
        for source in sources
    ]
    assert all(each == found[0] for each in found)


def test_without_a_box_a_picture_finds_itself_whole(index, planted):
    (hit,) = index.search(planted.folder / "plain3.jpg", top=1)
    assert hit.image == "plain3.jpg"
    assert overlaps(hit.box, Box(0, 0, 400, 300)) > 0.8


def test_queries_in_one_pass_give_what_each_gives_alone(index, planted):
    queries = [
        Query([Example(QUERY, FACE)], name="face"),
        Query([Example(planted.folder / "plain0.jpg", (20, 30, 250, 90))], name="wide"),
        Query([Example(planted.folder / "plain1.jpg", (100, 30, 130, 160))], name="tall"),
    ]
    together = index.search(queries).by_query()
    assert together == {query.name: index.search(query) for query in queries}


def test_queries_of_one_name_stay_apart(index):
    assert len(index.search([Query([Example(QUERY, FACE)])] * 2, top=3).by_query()) == 2


def test_results_do_not_depend_on_segments_or_threads(index, planted, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "SEGMENT_BYTES", 300_000)
    pieces = Index.build(planted.folder, tmp_path / "pieces.zarr", threads=3)
    assert pieces.info().segments > 3
    for options in ({}, {"searcher": "cascade:breadth=0.01", "top": 3}, {"per_image": 3}):
        assert pieces.search(QUERY, FACE, **options) == index.search(QUERY, FACE, **options)


def test_threads_can_share_an_index(index):
    with ThreadPoolExecutor(4) as pool:
        assert all(
            hits == index.search(QUERY, FACE)
            for hits in pool.map(index.search, [QUERY] * 8, [FACE] * 8)
        )


def test_an_error_in_progress_stops_a_search(index):
    def cancel(stage, done, total):
        if stage == "Searching":
            raise TimeoutError

    with pytest.raises(TimeoutError):
        index.search(QUERY, FACE, progress=cancel)


@pytest.mark.parametrize("shape", [(130, 160), (160, 50), (40, 160)])
def test_an_object_of_80_pixels_is_found_whatever_its_shape(tmp_path, shape):
    box = Box(FACE.x, FACE.y + 40, *shape)
    thing = photo("astronaut.png").crop(box.corners)
    thing.thumbnail((80, 80))
    host = scene(1, (500, 375))
    host.paste(thing, (203, 157))
    pictures = {"host.png": host, "large.jpg": host.resize((3000, 2250))}
    hits = build(
        tmp_path, pictures | {f"{n}.png": scene(n, (500, 375)) for n in range(2, 8)}
    ).search(QUERY, box, top=2)
    assert {hit.image for hit in hits} == set(pictures)
    for hit in hits:
        assert (
            overlaps(hit.box.scaled(500 / hit.size[0], 375 / hit.size[1]), (203, 157, *thing.size))
            > 0.6
        )


def test_every_match_in_a_crowded_picture(tmp_path):
    sheet = Image.new("RGB", (1200, 1000), "white")
    truth = [plant(sheet, 20 + 117 * x, 15 + 140 * y, 110) for x in range(10) for y in range(7)]
    index = build(tmp_path, {"sheet.png": sheet, "other.png": scene(0)}, min_size=100)
    every = index.search(QUERY, FACE, per_image="all")
    assert {hit.image for hit in every} == {"sheet.png"}
    assert (overlaps(truth, every.boxes).max(axis=1) > 0.7).all()
    assert len(every) <= len(truth) + 3
    assert [hit.image for hit in index.search(QUERY, FACE, per_image=5, top=1)] == ["sheet.png"] * 5


def test_min_score_gives_an_honest_no_match(index, planted):
    assert {hit.image for hit in index.search(QUERY, FACE, min_score=6)} == set(planted.truth)
    nothing = index.search(photo("text.png"), min_score=6)
    assert (len(nothing), nothing.queries, nothing.boxes.shape) == (0, ("query",), (0, 4))


def test_mirroring_can_be_turned_off(index):
    hits = index.search(QUERY, FACE, mirror=False)
    assert not any(hit.mirrored for hit in hits)
    assert "face1.jpg" not in [hit.image for hit in hits[:3]]


@pytest.mark.parametrize(
    ("angle", "mirrored"), [(90, False), (270, True), (180, False), (30, False), (330, True)]
)
def test_turned_objects_are_found_on_request(tmp_path, angle, mirrored):
    host = scene(2)
    truth = plant(host, 60, 40, 150, angle=angle, mirrored=mirrored)
    index = build(tmp_path, {"host.png": host, "other.png": scene(3)}, feature="hog")
    hit = index.search(QUERY, FACE, angles=[0, 30, 90, 180, 270, 330])[0]
    assert (hit.image, hit.angle, hit.mirrored) == ("host.png", angle, mirrored)
    assert overlaps(hit.box, truth) > 0.7
    assert hit.score > index.search(QUERY, FACE)[0].score + 2

    # As an example, the hit is turned back to face like the query.
    assert index.examine(QUERY, FACE).contributions(hit).sum() > 15


def test_several_positives_find_each_and_negatives_push_down(index, planted):
    cup = Example(planted.folder / "plain2.jpg", (120, 20, 130, 160))
    face = Example(QUERY, FACE)

    def scores(query):
        return {hit.image: hit.score for hit in index.search(query, refine=False)}

    alone, both = scores(Query([face])), scores(Query([face, cup]))
    assert both["plain2.jpg"] > alone["plain2.jpg"] + 5
    assert min(both[name] for name in planted.truth) > 5
    runner_up = index.search(QUERY, FACE, refine=False)[4]
    taught = Query([face]).with_feedback(wrong=[runner_up])
    before, after = (
        index.examine(q).contributions(runner_up).sum() for q in (Query([face]), taught)
    )
    assert after < before / 2
    assert min(scores(taught)[name] for name in planted.truth) > 8


@pytest.fixture(scope="module")
def family(tmp_path_factory, planted):
    """Folders, awkward names, and three copies of one picture."""
    root = tmp_path_factory.mktemp("family")
    names = {
        "2019/Trip/a.jpg": 0,
        "2019/b [1].jpg": 1,
        "2020/copy.jpg": 0,
        "again.JPG": 0,
        "c.jpg": 2,
    }
    for name, number in names.items():
        (root / "pictures" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(planted.folder / f"face{number}.jpg", root / "pictures" / name)
    return Index.build(root / "pictures", root / "index.zarr")


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"include": "2019"}, {"2019/Trip/a.jpg", "2019/b [1].jpg"}),
        ({"include": ["trip/", "c.jpg"]}, {"2019/Trip/a.jpg", "c.jpg"}),
        ({"include": "b [1].jpg"}, {"2019/b [1].jpg"}),
        ({"include": ".\\2019\\*.jpg", "exclude": "Trip"}, {"2019/b [1].jpg"}),
        ({"exclude": "20*"}, {"again.JPG", "c.jpg"}),
    ],
)
def test_path_filters(family, options, names):
    assert {hit.image for hit in family.search(QUERY, FACE, **options)} == names


def test_duplicates_are_listed_or_folded(family):
    assert len(family.search(QUERY, FACE)) == 5
    assert len(family.search(QUERY, FACE, top=4)) == 4
    folded = family.search(QUERY, FACE, top=3, fold_duplicates=True)
    assert sorted(hit.duplicates for hit in folded) == [(), (), ("2020/copy.jpg", "again.JPG")]


def test_the_querys_own_picture_can_be_left_out(family, planted):
    own = planted.folder / "face0.jpg", planted.truth["face0.jpg"]
    assert family.search(*own, top=1)[0].image == "2019/Trip/a.jpg"
    assert {hit.image for hit in family.search(*own, top=2, exclude_own=True)} == {
        "2019/b [1].jpg",
        "c.jpg",
    }
    with Image.open(own[0]) as opened:
        assert len(family.search(opened, own[1], exclude_own=True)) == 2
    with pytest.raises(LookalikeError, match="only by its file"):
        family.search(np.asarray(photo("astronaut.png")), FACE, exclude_own=True)


@pytest.mark.parametrize(
    ("box", "options", "cause"),
    [
        ((600, 10, 50, 50), {}, "covers no whole pixel of its 512×512"),
        ((10, 10, 4, 4), {}, "too small"),
        ((10, 10, -5, 40), {}, "positive size"),
        ((10, 10, float("nan"), 40), {}, "finite"),
        ("1,2,3", {}, "four numbers"),
        (FACE, {"top": 0}, "at least 1"),
        (FACE, {"per_image": 0}, "'all' or 1 to"),
        (FACE, {"model": "whitenning"}, "Did you mean 'whitening'"),
        (FACE, {"model": "whitening:rigde=1"}, "Did you mean 'ridge'"),
        (FACE, {"model": "whitening:ridge=-1"}, "from 0.0001"),
        (FACE, {"background": "own"}, "one of auto"),
        (FACE, {"include": "nowhere"}, "No indexed picture passes"),
        (FACE, {"angles": []}, "angles"),
        (FACE, {"angles": 90}, "list of"),
        (FACE, {"top": "3"}, "whole number"),
        (FACE, {"per_image": 2.0}, "'all' or 1 to"),
    ],
)
def test_bad_input_gets_one_clear_line(index, box, options, cause):
    with pytest.raises(LookalikeError, match=cause) as raised:
        index.search(QUERY, box, **options)
    assert "\n" not in str(raised.value)


def test_a_blank_box_is_refused_and_a_faint_one_works(index):
    with pytest.raises(LookalikeError, match="flat colour"):
        index.search(np.full((200, 300, 3), 180, np.uint8), (20, 20, 100, 100))
    sky = np.linspace(150, 160, 300).astype(np.uint8) + np.zeros((300, 1), np.uint8)
    assert np.isfinite(index.search(sky, (20, 20, 200, 200)).scores).all()


@given(
    x=st.floats(-50, 480),
    y=st.floats(-50, 480),
    width=st.floats(51, 600),
    height=st.floats(1, 600),
    turn=st.booleans(),
)
def test_any_box_gives_finite_scores_and_boxes_inside_pictures(index, x, y, width, height, turn):
    box = (y, x, height, width) if turn else (x, y, width, height)
    try:
        with warnings.catch_warnings(action="ignore", category=LookalikeWarning):
            hits = index.search(QUERY, box, top=5)
    except LookalikeError:
        inside = Box(*box).clipped(512, 512)
        assert min(inside[2:]) < 1 or max(inside[2:]) < 40
        return
    assert len(hits) == 5
    assert np.isfinite(hits.scores).all()
    assert all(hit.box == hit.box.clipped(*hit.size) and min(hit.box[2:]) >= 1 for hit in hits)


def test_a_box_finer_than_the_index_comes_with_the_command_that_fixes_it(index):
    with pytest.warns(LookalikeWarning, match=r"lookalike index .* --min-size 24"):
        assert index.search(QUERY, (200, 90, 40, 30), using="hog").notes
    assert not index.search(QUERY, (200, 90, 40, 30)).notes  # keypoints find its copies


def test_corners_mistaken_for_a_size_are_noticed(index):
    with pytest.warns(LookalikeWarning, match="not two corners"):
        index.search(QUERY, (300, 300, 480, 480))


def test_one_bad_query_spoils_only_itself(index):
    queries = [Query([Example("missing.jpg")]), Query([Example(QUERY, FACE)], name="face")]
    blamed = []
    hits = index.search(queries, on_error=lambda query, error: blamed.append(query.name))
    assert (blamed, hits.queries) == (["missing.jpg"], ("face",))
    with pytest.raises(LookalikeError, match=r"missing\.jpg"):
        index.search(queries)


@pytest.mark.parametrize("size", [(16, 16), (2000, 16), (40, 900)])
def test_a_collection_of_one_odd_picture(tmp_path, size):
    hits = build(tmp_path, {"odd.png": scene(0, size)}).search(QUERY, FACE, per_image=2)
    assert np.isfinite(hits.scores).all()
    assert all(hit.box == hit.box.clipped(*size) for hit in hits)


@given(
    seed=st.integers(0, 999),
    overlap=st.sampled_from([0, 0.3, 0.7]),
    limit=st.sampled_from([None, 1, 4]),
)
def test_suppression_matches_a_plain_loop(seed, overlap, limit):
    random = np.random.default_rng(seed)
    boxes = random.uniform(1, 30, (60, 4))
    scores = random.integers(0, 20, 60)
    groups = random.integers(0, 3, 60)
    kept = []
    for row in np.argsort(-scores, kind="stable"):
        rivals = [other for other in kept if groups[other] == groups[row]]
        if len(rivals) != limit and not (overlaps(boxes[row], boxes[rivals]) > overlap).any():
            kept.append(row)
    assert suppress(boxes, scores, overlap, limit, groups).tolist() == kept


def test_near_copies_of_an_unrelated_picture_do_not_vouch_for_each_other(tmp_path):
    burst = {
        f"burst{n}.jpg": ImageEnhance.Brightness(scene(2)).enhance(1 + n / 50) for n in range(6)
    }
    index = build(tmp_path, burst)
    assert index.search(QUERY, FACE).scores.max() < 3
    assert not index.search(QUERY, FACE, per_image="all")


@pytest.mark.parametrize("height", [240, 150, 100])
def test_a_panorama_finds_itself_whole(tmp_path, height):
    index = build(tmp_path, {f"{n}.png": scene(n, (1200, height)) for n in range(3)})
    hit = index.search(tmp_path / "pictures/2.png")[0]
    assert (hit.image, hit.score > 5) == ("2.png", True)
    assert overlaps(hit.box, (0, 0, 1200, height)) > 0.6


def test_a_query_keeps_only_the_pixels_round_its_box():
    large = np.asarray(photo("astronaut.png").resize((3000, 3000)))
    patch = Patch.read(Example(large, (1200, 600, 150, 100)), Hog().traits)
    assert patch.picture.pixels.size < large.size / 20
    np.testing.assert_array_equal(patch.render(patch.box, 150, 100), large[600:700, 1200:1350])


@pytest.mark.parametrize("feature", ["hog", "hog:noise=2"])
def test_a_collection_of_flat_colours(tmp_path, feature):
    flat = {f"{n}.png": Image.new("RGB", (200, 150), (60 * n, 9, 9)) for n in range(3)}
    hits = build(tmp_path, flat, feature=feature).search(QUERY, FACE, background="collection")
    assert len(hits) == 3
    assert np.isfinite(hits.scores).all()


def test_a_match_scores_the_same_however_many_are_asked_for(index):
    best = [index.search(QUERY, FACE, top=4, per_image=count)[:4].scores for count in (1, 2, "all")]
    np.testing.assert_allclose(best[1:], [best[0]] * 2, atol=0.05)


def test_blas_is_held_to_one_thread_from_any_thread_and_then_restored():
    def limits():
        return {each["num_threads"] for each in threadpool_info() if "numpy" in each["filepath"]}

    def inside():
        with serial_blas:
            return limits()

    before = limits()
    with ThreadPoolExecutor(1) as pool:
        assert inside() == pool.submit(inside).result() == inside() == {1 for _ in before}
    assert limits() == before
