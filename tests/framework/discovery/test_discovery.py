import csv
import io
import pickle
import random
import shutil

import distributed
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from index_support import build, fill, put
from lookalike import Box, Index, LookalikeError, LookalikeWarning, Query, overlaps
from lookalike.discovery import pipeline
from lookalike.discovery.collection import Collection
from lookalike.testing.pictures import plant, scene
from support import run

WORDS = "the of library and register books were lent to in that year with"


def stamp(word):
    draw = ImageDraw.Draw(mask := Image.new("L", (150, 150)))
    draw.ellipse((1, 1, 148, 148), outline=255, width=4)
    for y, line in ((48, "CITY"), (78, word), (106, word[::-1][:3])):
        draw.text((75, y), line, 255, ImageFont.load_default(28), "mm", stroke_width=1)
    return mask


def page(seed, word):
    """Return a ruled page of print with a dark edge, and its stamp's box."""
    chance, image = random.Random(seed), Image.new("RGB", (520, 640), (236, 226, 200))
    draw = ImageDraw.Draw(image)
    for y in range(40, 340, 20):
        line = " ".join(chance.choices(WORDS.split(), k=14))[:62]
        draw.text((40, y), line, (40, 35, 30), ImageFont.load_default(15))
    for y in range(380, 620, 40):
        draw.line((30, y, 490, y), (170, 170, 200))
    draw.rectangle((0, 0, 519, 639), outline=(30, 30, 30), width=10)
    corner = chance.randint(40, 330), chance.randint(370, 460)
    mask = stamp(word).rotate(chance.uniform(0, 360), Image.Resampling.BICUBIC)
    image.paste((90, 40, 130), corner, mask)
    return image, Box(*corner, 150, 150)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """An index on which nothing has been discovered, and each thing's boxes by file."""
    folder, things = tmp_path_factory.mktemp("archive") / "pictures", {}
    folder.mkdir()
    for seed, word in enumerate(["PARIS", "GHENT"] * 3):
        image, things.setdefault(word, {})[f"page{seed}.png"] = page(seed, word)
        image.save(folder / f"page{seed}.png")
    for seed, angle in enumerate((0, 30, 100, 200)):
        box = plant(image := scene(seed), 40 + 30 * seed, 40, 170 - 10 * seed, angle=angle)
        things.setdefault("face", {})[f"photo{seed}.jpg"] = box
        image.save(folder / f"photo{seed}.jpg", quality=90)
    Image.open(folder / "photo0.jpg").resize((300, 225)).save(folder / "smaller.webp")
    things["face"]["smaller.webp"] = things["face"]["photo0.jpg"].scaled(0.75, 0.75)
    shutil.copy(shutil.copy(folder / "page0.png", folder / "twin.png"), folder / "triplet.png")
    things["PARIS"] |= dict.fromkeys(["twin.png", "triplet.png"], things["PARIS"]["page0.png"])
    scene(4).save(folder / "alone.jpg")
    return Index.build(folder, folder.with_name("index")), things


def copied(archive, folder, **options):
    shutil.copytree(archive[0].path.parent, folder / "copy")
    return Index(folder / "copy/index", **options)


@pytest.fixture(scope="module")
def explored(archive, tmp_path_factory):
    (index := copied(archive, tmp_path_factory.mktemp("explored"), threads=2)).discover()
    return index


def rows(groups):
    return [(hit.query, hit.image, hit.box, hit.score) for hit in groups]


def test_each_thing_is_one_group_and_print_rules_and_edges_are_none(archive, explored):
    found = sorted(({hit.image: hit.box for hit in g} for g in explored.discover().motifs), key=min)
    wanted = sorted(archive[1].values(), key=min)
    assert list(map(set, found)) == list(map(set, wanted))
    for boxes, truth in zip(found, wanted, strict=True):
        assert min(overlaps(boxes[name], truth[name])[0, 0] for name in truth) > 0.6


def test_duplicates_are_listed_apart_and_folded_on_request(explored):
    listed = [[hit.image for hit in group] for group in explored.discover().duplicates]
    assert listed == [["page0.png", "triplet.png", "twin.png"], ["photo0.jpg", "smaller.webp"]]
    folded = [hit for group in explored.discover(fold_duplicates=True).motifs for hit in group]
    assert len(folded) == 10
    assert {hit.image: list(hit.duplicates) for hit in folded if hit.duplicates} == {
        files[0]: files[1:] for files in listed
    }


def test_a_motif_is_a_query_for_its_copies(explored):
    for motif in explored.discover().motifs:
        hits = explored.search(Query(motif[:1]))
        assert {hit.image for hit in hits if hit.verified} == {hit.image for hit in motif}


def test_the_command_writes_the_fixed_columns(explored, tmp_path):
    done = run("discover", "--index", explored.path, "--format", "csv", "--top", 1)
    header, *lines = csv.reader(io.StringIO(done.stdout))
    assert header == ["group", "image", "x", "y", "width", "height", "score", "page"]
    assert {line[0] for line in lines} == {"motif-1", "duplicates-1"}
    assert done.stderr == "3 motifs, and 2 pictures saved more than once.\n"
    groups = explored.discover()
    assert groups.records()[0]["group"] == "motif-1"
    groups.save(tmp_path / "groups.html")
    assert "duplicates-2" in (tmp_path / "groups.html").read_text("utf-8")


def test_a_stopped_run_resumes_and_a_result_lasts_while_the_pictures_do(
    archive, explored, tmp_path, monkeypatch
):
    index, stages = copied(archive, tmp_path, threads=1), []

    def stop(stage, *_):
        if stage.endswith("round 2"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        index.discover(progress=stop)
    assert index.discovered() is None
    groups = index.discover(progress=lambda stage, *_: stages.append(stage))
    assert stages[0].endswith("round 2")
    assert rows(groups) == rows(explored.discover())
    assert len(list(index.path.glob("*/discovery-*"))) == 1

    monkeypatch.delattr(pipeline.Discovery, "run")
    (index.folder / "photo1.jpg").rename(index.folder / "renamed.jpg")
    Index.build(index.folder, index.path)
    assert "renamed.jpg" in {hit.image for hit in index.discover()}
    assert index.discovered(seed=1) is None
    (index.folder / "renamed.jpg").unlink()
    assert Index.build(index.folder, index.path).discovered() is None


def test_a_cluster_finds_the_same(archive, explored, tmp_path):
    where = {"processes": False, "dashboard_address": None, "host": "127.0.0.1"}
    with distributed.Client(n_workers=1, threads_per_worker=2, protocol="tcp", **where) as client:
        groups = copied(archive, tmp_path, scheduler=client).discover()
    assert rows(groups) == rows(explored.discover())
    collection = Collection(explored.snapshots.open(), 3)
    assert pickle.loads(pickle.dumps(collection)).keys == collection.keys


def test_a_run_without_the_files_is_made_again_when_they_return(archive, explored, tmp_path):
    index = copied(archive, tmp_path)
    (tmp_path / "away").mkdir()
    for path in [*index.folder.glob("photo*")]:
        path.rename(tmp_path / "away" / path.name)
    with pytest.warns(LookalikeWarning, match="4 of the pictures had changed or could not be read"):
        assert len(index.discover().motifs) == 2
    shutil.copytree(tmp_path / "away", index.folder, dirs_exist_ok=True)
    assert rows(index.discover()) == rows(explored.discover())


def test_a_run_while_a_file_was_replaced_is_made_again_when_it_is_restored(tmp_path):
    folder = fill(tmp_path / "pictures", range(3))
    put(folder / "again.png", 1)
    index = build(folder, feature="shades")
    put(folder / "again.png", 2, 3)
    with pytest.warns(LookalikeWarning):
        groups = index.discover()
    assert not groups
    assert groups.notes[-1].startswith("1 of the pictures had changed")
    put(folder / "again.png", 1)
    with pytest.warns(LookalikeWarning):
        assert {hit.image for hit in index.discover()} == {"1.ppm", "again.png"}


def test_an_index_without_keypoints_gives_duplicates_and_advice(archive, tmp_path):
    index = Index.build(archive[0].folder, tmp_path / "index", feature="hog")
    with pytest.warns(LookalikeWarning, match="--add keypoints"):
        groups = index.discover()
    assert (len(groups.motifs), len(groups.duplicates)) == (0, 2)
    with pytest.raises(LookalikeError, match="whole number from 0"):
        index.discover(seed=-1)


def test_one_blank_picture_has_no_groups(tmp_path):
    (tmp_path / "one").mkdir()
    Image.fromarray(np.zeros((40, 40), np.uint8)).save(tmp_path / "one/blank.png")
    assert len(Index.build(tmp_path / "one", tmp_path / "index").discover()) == 0
