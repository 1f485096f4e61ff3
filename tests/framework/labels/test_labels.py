"""The labels store, from Python and the command line."""

import json
import shutil
import sqlite3
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from globox import Annotation
from PIL import Image
from pycocotools.coco import COCO
from typer.testing import CliRunner

from lookalike import Box, Hit, Index, Labels, LookalikeError
from lookalike.cli import app
from lookalike.core.marks import Mark
from lookalike.evaluation import read_set
from lookalike.labels import database
from lookalike.pictures.identity import content_of
from support import scene

pytestmark = pytest.mark.filterwarnings("ignore::lookalike.LookalikeWarning")
LEFT, RIGHT = Box(10, 20, 100, 120), Box(220, 100, 150, 90)


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    root = tmp_path_factory.mktemp("labels")
    (root / "pictures").mkdir()
    for number in range(6):
        scene(number).save(root / "pictures" / f"{number}.jpg")
    scene(6).save(root / "pictures" / "book.tif", save_all=True, append_images=[scene(7)])
    Index.build(root / "pictures", root / "index.zarr", feature="hog")
    return root


@pytest.fixture
def root(template, tmp_path):
    return shutil.copytree(template, tmp_path / "work")


@pytest.fixture
def labels(root):
    return Labels(root / "index.zarr")


@pytest.fixture
def hit(root):
    def make(name, box=LEFT, page=1, label="query"):
        path = root / "pictures" / (name if isinstance(name, str) else f"{name}.jpg")
        with path.open("rb") as file:
            return Hit(label, path.name, box, 1.0, path, (400, 300), page, content=content_of(file))

    return make


def held(labels):
    return sorted((hit.query, hit.image, hit.page, hit.box) for hit in labels.boxes())


def everything(labels):
    with labels.reading() as now:
        return set(now.transaction.rows("right", "wrong", "complete", "query"))


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_reading_makes_no_file_and_a_later_mark_replaces_the_earlier(labels, hit):
    assert (labels.tallies(), labels.path.exists()) == ({}, False)
    labels.mark("cat", [hit(0), hit(0, RIGHT), hit("book.tif", page=2)])
    labels.mark(" cat", wrong=[hit(0, LEFT._replace(x=15)), hit("book.tif")])
    assert held(labels) == [("cat", "0.jpg", 1, RIGHT), ("cat", "book.tif", 2, LEFT)]
    assert labels.tallies() == {"cat": (2, 2, 2)}


def test_labels_outlive_renames_a_rebuild_and_the_index(labels, hit, root):
    labels.mark("cat", [hit(0)])
    (root / "pictures/0.jpg").rename(root / "pictures/moved.jpg")
    (root / "pictures/1.jpg").rename(root / "pictures/0.jpg")
    Index.build(root / "pictures", root / "index.zarr", feature="hog", rebuild=True)
    assert held(labels) == [("cat", "moved.jpg", 1, LEFT)]
    shutil.rmtree(root / "index.zarr")
    assert held(Labels(root / "index.zarr")) == held(labels) == [("cat", "moved.jpg", 1, LEFT)]
    with pytest.raises(LookalikeError, match=r"other\.zarr"):
        Labels(root / "other.zarr")


def test_any_run_of_steps_is_undone_and_redone_exactly(labels, hit):
    random, states = np.random.default_rng(0), [everything(labels)]
    for _ in range(40):
        label, other = random.choice(["a", "b", "c"], 2).tolist()
        found = hit(int(random.integers(2)), LEFT._replace(x=int(random.integers(80))), label=label)
        with labels.step() as step:
            match int(random.integers(6)):
                case 0 if label in step.tallies():
                    step.rename(label, other)
                case 1:
                    step.complete(found, step.classes())
                case 2:
                    step.draw([Mark(found, True, RIGHT)])
                case _:
                    step.mark([Mark(found, random.random() < 0.7)])
        states += [now] if (now := everything(labels)) != states[-1] else []
    assert len(states) > 25
    for state in states[-2::-1]:
        assert labels.undo()
        assert everything(labels) == state
    assert not labels.undo()
    for state in states[1:]:
        with labels.step() as step:
            step.transaction.reverse("", undone=True)
        assert everything(labels) == state


def test_writers_lose_nothing_of_each_others_and_undo_their_own(labels, hit):
    def work(author):
        for x in range(0, 300, 30):
            with labels.step(author) as step:
                step.mark([Mark(hit(0, Box(x, 0, 20, 20), label=author), True)])

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, "abc"))
    with labels.step("b") as step:
        step.transaction.reverse("b", undone=False)
    assert [tally.boxes for tally in labels.tallies().values()] == [10, 9, 10]


def test_a_writer_that_dies_leaves_all_earlier_steps_and_none_of_its_own(labels, hit):
    labels.mark("cat", [hit(0)])
    script = (
        "import os, sys, pathlib; from lookalike.labels.database import *\n"
        "with transaction(pathlib.Path(sys.argv[1]), writing=True) as step:\n"
        "    step.remove(step.rows('right')); step.keep_file('a', 'b', bytes(10**7)); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script, labels.path], check=False).returncode == 9
    assert labels.path.stat().st_size > 10**6  # it had begun to write
    assert held(labels) == [("cat", "0.jpg", 1, LEFT)]


@pytest.mark.parametrize(
    ("change", "message"),
    [("user_version = 2", "format 2"), ("application_id = 7", "another program"), ("", "not a d")],
)
def test_a_file_that_is_not_understood_is_left_alone(labels, hit, change, message):
    labels.mark("cat", [hit(0)])
    if change:
        with closing(sqlite3.connect(labels.path)) as connection:
            connection.execute(f"PRAGMA {change}")
    else:
        labels.path.write_text("notes of mine " * 100)
    before = labels.path.read_bytes()
    with pytest.raises(LookalikeError, match=message):
        labels.mark("cat", [hit(1)])
    assert labels.path.read_bytes() == before


def test_a_round_learns_against_other_labels_but_for_shared_objects(labels, hit, root):
    labels.mark("cat", [hit(0), hit(1), hit(5, Box(0, 0, 3, 3))], [hit(2)])
    labels.mark("dog", [hit(0), hit(3)])
    labels.mark("unnamed 1", [hit(4)])
    query = labels.query("cat")
    assert [each.image.name for each in query.positives] == ["0.jpg", "1.jpg"]
    assert [each.image.name for each in query.negatives] == ["2.jpg", "3.jpg"]
    assert not labels.query("unnamed 1").negatives
    assert {(each.query, each.image) for each in labels.conflicts()} == {
        ("cat", "0.jpg"),
        ("dog", "0.jpg"),
    }
    assert "2 boxes are on objects" in run("labels", "list", "--index", root / "index.zarr").stderr
    assert Index(root / "index.zarr").search(query).queries == ("cat",)
    with pytest.raises(LookalikeError, match="Did you mean 'cat'"):
        labels.query("cats")


def test_a_query_from_elsewhere_is_kept_while_it_is_needed(labels, hit, monkeypatch):
    monkeypatch.setattr(database, "_STEPS_KEPT", 2)
    with labels.step() as step:
        step.set_query(replace(hit(0, label="cat"), content="other", image="mine.jpg"), b"bytes")
    for number in range(3):
        labels.mark("cat", [hit(number)])
    with labels.step() as step:
        step.delete("cat")
    labels.undo()
    assert labels.query("cat").positives[0].image == b"bytes"
    with labels.step() as step:
        step.delete("cat")
    for number in range(2):
        labels.mark("dog", [hit(number)])
    with labels.reading() as now:
        assert now.files() == []


@pytest.fixture
def labelled(labels, hit):
    labels.mark("cat", [hit(0), hit(1), hit(2), hit(3), hit("book.tif", page=2)], [hit(5)])
    labels.mark("=dog", [hit(0, RIGHT), hit(1, RIGHT), hit(2, RIGHT)])
    labels.complete([hit(0), hit(1), hit(2), hit(4), hit("book.tif", page=2)])
    return labels


def test_the_set_has_the_complete_pictures_for_each_reader(labelled, root):
    result = run("labels", "export", root / "set", "--index", root / "index.zarr")
    assert "Left out 1 of 5 pictures" in result.stderr
    assert "--incomplete" in result.stderr
    expected = {(f"{n}.jpg", *pair) for n in range(3) for pair in (("cat", LEFT), ("=dog", RIGHT))}
    expected.add(("book_page2.png", "cat", LEFT))
    ours, coco, yolo, images = set(), set(), set(), []
    for split in ("train", "val"):
        folder = root / "set/images" / split
        read = read_set(root / "set", split)
        ours |= {(each.image.rpartition("/")[2], each.label, each.box) for each in read.boxes}
        assert read.boxes
        peer = COCO(root / f"set/annotations/instances_{split}.json")
        names = {key: image["file_name"] for key, image in peer.imgs.items()}
        assert sorted(names.values()) == sorted(path.name for path in folder.iterdir())
        assert len(read.images) == len(names)
        images += names.values()
        for each in peer.anns.values():
            label = peer.cats[each["category_id"]]["name"]
            coco.add((names[each["image_id"]], label, Box(*each["bbox"])))
        classes = (root / "set/classes.txt").read_text().split()
        for path in folder.iterdir():
            text = root / "set/labels" / split / f"{path.stem}.txt"
            for each in Annotation.from_yolo_v5(text, image_size=Image.open(path).size).boxes:
                yolo.add((path.name, classes[int(each.label)], Box(*map(round, each.ltwh))))
    assert ours == coco == yolo == expected
    assert len(images) == len(set(images)) == 5  # one of them shows nothing


def test_a_picture_is_complete_only_for_the_labels_that_there_were(labelled, hit, root):
    labelled.rename("cat", "lynx")
    labelled.mark("bird", [hit(3, RIGHT)])
    with pytest.raises(LookalikeError, match="4 had been, before there was 'bird'"):
        labelled.save(root / "set")
    assert "Left out 1 of 5" in labelled.save(root / "set", ["lynx", "=dog"])[0]
    assert labelled.save(root / "set.zip", incomplete=True) == []
    with zipfile.ZipFile(root / "set.zip") as archive:
        parts = [json.loads(archive.read(n)) for n in archive.namelist() if "instances_" in n]
    assert sum(len(part["annotations"]) for part in parts) == 9


@pytest.mark.parametrize("name", ["all.csv", "set"])
def test_an_export_is_imported_whole(labelled, root, name):
    before, boxes = everything(labelled), held(labelled)
    labelled.save(root / name)
    labelled.path.unlink()
    for _ in range(2):
        run("labels", "import", root / name, "--index", root / "index.zarr")
    assert {row[:5] for row in everything(labelled)} == {row[:5] for row in before}
    assert held(labelled) == boxes
    listed = run("labels", "list", "--index", root / "index.zarr").stdout
    assert listed.split()[4:] == ["3", "3", "0", "=dog", "5", "5", "1", "cat"]
    run("labels", "undo", "--index", root / "index.zarr")
    assert not everything(labelled)


def test_an_export_is_imported_though_some_pictures_are_away(labelled, root):
    boxes = held(labelled)
    labelled.save(root / "all.csv")
    labelled.path.unlink()
    (root / "pictures/0.jpg").rename(root / "away.jpg")
    scene(50).save(root / "pictures/3.jpg")
    (note,) = labelled.load(root / "all.csv")
    assert "2 of 7 pictures are not in" in note
    assert held(labelled) == [box for box in boxes if box[1] not in ("0.jpg", "3.jpg")]
    (root / "away.jpg").rename(root / "pictures/0.jpg")
    labelled.load(root / "all.csv")
    assert held(labelled) == [box for box in boxes if box[1] != "3.jpg"]


def test_an_export_is_kept_while_every_picture_is_away(labelled, root):
    labelled.save(root / "set")
    before = sorted((root / "set").rglob("*"))
    (root / "pictures").rename(root / "away")
    with pytest.raises(LookalikeError, match="No labelled picture can be read"):
        labelled.save(root / "set")
    assert sorted((root / "set").rglob("*")) == before


def test_another_tools_set_is_imported_by_content_with_overlapping_boxes(labels, root):
    (root / "theirs").mkdir()
    shutil.copy(root / "pictures/3.jpg", root / "theirs/a.jpg")
    scene(50).save(root / "theirs/0.jpg")  # only a namesake
    boxes = [(1, LEFT), (1, LEFT._replace(x=20)), (2, LEFT)]
    content = {
        "images": [{"id": 1, "file_name": "a.jpg"}, {"id": 2, "file_name": "0.jpg"}],
        "categories": [{"id": 1, "name": "sheep"}],
        "annotations": [{"image_id": id, "category_id": 1, "bbox": box} for id, box in boxes],
    }
    (root / "theirs/boxes.json").write_text(json.dumps(content))
    (note,) = labels.load(root / "theirs")
    assert "1 of 2 pictures are not in" in note
    assert held(labels) == [("sheep", "3.jpg", 1, box) for _, box in boxes[:2]]
    with labels.reading() as now:
        assert list(now.checked().values()) == [{"sheep"}]
