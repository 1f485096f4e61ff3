"""Detectors, built from and run on pictures with planted faces and drawn targets."""

import csv
import io
import json
import os
import shutil
from dataclasses import dataclass, replace

import numpy as np
import pytest
from PIL import ImageDraw

from lookalike import Box, Index, LookalikeError, Registry, overlaps
from lookalike.detection import Detector, records, render, storage, sweep
from lookalike.evaluation import LabelledBox, read_set
from lookalike_plugins.features.hog import Hog
from support import plant, run, scene

TARGET = "=target"  # a spreadsheet would take it for a formula


def make_set(folder, seeds):
    """A COCO set with a face in each picture, and a target in every eighth."""
    (folder / "images").mkdir(parents=True)
    images, annotations = [], []
    for seed in seeds:
        picture, random = scene(seed), np.random.default_rng(seed)
        x, y, height = map(int, random.integers((5, 5, 110), (70, 100, 190)))
        boxes = [plant(picture, x, y, height, mirrored=seed % 2)]
        if seed % 8 == 0:
            for ring in range(4):
                corners = (240 + 16 * ring, y + 11 * ring, 390 - 16 * ring, y + 100 - 11 * ring)
                ImageDraw.Draw(picture).ellipse(corners, "black" if ring % 2 else "white")
            boxes.append(Box(240, y, 150, 100))
        picture.save(folder / "images" / f"{seed}.jpg", quality=90)
        images.append({"id": seed, "file_name": f"{seed}.jpg"})
        annotations += [
            {"image_id": seed, "category_id": kind, "bbox": box} for kind, box in enumerate(boxes)
        ]
    categories = [{"id": 0, "name": "face"}, {"id": 1, "name": TARGET}]
    content = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "all.json").write_text(json.dumps(content))
    labelled = read_set(folder)
    return labelled, Index.build(labelled.folder, folder.with_suffix(".zarr"))


@pytest.fixture(scope="module")
def known(tmp_path_factory):
    return make_set(tmp_path_factory.mktemp("detection") / "known", range(32))


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    return make_set(tmp_path_factory.mktemp("detection") / "new", range(100, 116))


@pytest.fixture(scope="module")
def detector(known):
    return Detector.build(*known, clusters=3)


@pytest.fixture(scope="module")
def found(detector, new):
    return detector.detect(new[1])


def test_it_finds_every_object_and_little_else(detector, new, found):
    labelled, index = new
    for truth in labelled.boxes:
        same = [each.box for each in found if (each.image, each.label) == truth[:3:2]]
        assert overlaps(same, truth.box).max() > 0.7
    assert len(found) <= len(labelled.boxes) + 2
    assert detector.score(labelled, index) == ({TARGET: 1, "face": 1}, (), 0)


def test_context_is_learnt_only_from_examples_enough(detector):
    target, face = detector.summary()
    assert (face["exemplars"], face["context"]) == (32, True)
    assert (target["exemplars"], target["context"], target["threshold"]) == (4, False, 0.5)
    assert face["templates"] < 10


@pytest.mark.parametrize("clusters", [1, None])
def test_an_exemplar_is_named_for_itself(known, clusters):
    labelled, index = known
    detector = Detector.build(labelled, index, labels=TARGET, clusters=clusters)
    best = detector.detect(index)[:4]
    assert [each.exemplar.image for each in best] == [each.image for each in best]
    assert all(each.exemplar in labelled.boxes and not each.mirrored for each in best)
    assert detector.score(labelled, index).seen == 32


def test_it_tells_which_way_a_match_faces(new, found):
    faces = [each for each in found if each.label == "face" and each.box.x < 80]
    assert len(faces) == len(new[0].images)
    for each in faces:
        sides = (int(name.removesuffix(".jpg")) % 2 for name in (each.image, each.exemplar.image))
        assert each.mirrored == (len(set(sides)) == 2)


def test_one_box_in_one_picture_is_enough(known, new):
    labelled, index = known
    lone = replace(labelled, images=labelled.images[:1], boxes=labelled.boxes[:1])
    assert Detector.build(lone, index).score(*new).by_label == {"face": 1}


def test_it_finds_every_one_of_a_crowd(detector, tmp_path):
    picture = scene(1, (1200, 800))
    faces = [plant(picture, 20 + 145 * x, 20 + 190 * y, 150) for x in range(8) for y in range(4)]
    (tmp_path / "crowd").mkdir()
    picture.save(tmp_path / "crowd" / "crowd.png")
    index = Index.build(tmp_path / "crowd", tmp_path / "crowd.zarr", min_size=100)
    boxes = [each.box for each in detector.detect(index) if each.label == "face"]
    assert overlaps(faces, boxes).max(axis=1).min() > 0.5


def test_threads_and_filters_change_no_detection(detector, new, found):
    assert detector.detect(Index(new[1].path, threads=1)) == found
    some = detector.detect(new[1], include="104.jpg")
    same = [each for each in found if each.image == "104.jpg"]
    assert [(each.box, each.exemplar) for each in some] == [(e.box, e.exemplar) for e in same]
    assert [each.score for each in some] == pytest.approx([each.score for each in same])


@dataclass(frozen=True)
class Fitted(Hog):
    """Like a network: each index fits its own channels, and keeps only some."""

    name = "fitted"
    generic_statistics = None

    @property
    def traits(self):
        return replace(super().traits, kept_channels=16, precise_channels=16)

    def cells(self, pixels):
        return super().cells(pixels) + np.float32(5)


def test_it_runs_on_an_index_with_other_channels(known, new, tmp_path):
    options = {"feature": "fitted", "registry": Registry([Fitted])}
    first, second = (
        Index.build(labelled.folder, tmp_path / labelled.path.name, **options)
        for labelled, _ in (known, new)
    )
    assert not np.allclose(
        *(index.snapshots.open().layer().codec.basis for index in (first, second))
    )
    detector = Detector.build(known[0], first, labels=TARGET)
    found = detector.detect(second)
    assert {each.image for each in found[:2]} == {"104.jpg", "112.jpg"}
    assert len(found) <= 4
    with pytest.raises(LookalikeError, match=r"needs the feature 'fitted'.*with 'hog'"):
        detector.detect(new[1])


def test_one_that_was_stored_with_another_layout_runs_on_both(known, new, tmp_path):
    full = Index.build(known[0].folder, tmp_path / "full", feature=Hog(compact=False))
    Detector.build(known[0], full, labels=TARGET).save(path := tmp_path / "faces.npz")
    storage.write(path, replace(storage.read(path), feature="hog"))
    detector = Detector.load(path)
    assert detector.detect(full)
    assert {each.image for each in detector.detect(new[1])[:2]} == {"104.jpg", "112.jpg"}


def test_it_knows_its_own_pictures_under_other_names(detector, known, tmp_path):
    (tmp_path / "pictures").mkdir()
    shutil.copy(known[0].folder / "0.jpg", tmp_path / "pictures/new.jpg")
    boxes = (LabelledBox("new.jpg", Box(5, 5, 90, 90), "face"),)
    renamed = replace(known[0], folder=tmp_path / "pictures", images=("new.jpg",), boxes=boxes)
    assert detector.score(renamed, Index.build(renamed.folder, tmp_path / "i")).seen == 1


def interrupt(job, *arguments, **options):
    """Stop a job while it takes in its fourth scanned part."""

    def stop(stage, done, total):
        if done == 4 and stage.startswith(("Detecting", "Scanning")):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        job(*arguments, **options, progress=stop)


@pytest.fixture
def scans(monkeypatch):
    """The number of pictures in each part that has been scanned."""
    counts, scan = [], sweep.Sweep.scan

    def counting(self, part):
        counts.append(len(part.pictures))
        return scan(self, part)

    monkeypatch.setattr(sweep.Sweep, "scan", counting)
    return counts


def test_an_interrupted_run_scans_only_what_is_left(detector, new, found, tmp_path, scans):
    interrupt(detector.detect, new[1], resume=tmp_path)
    cut, garbled, _ = tmp_path.iterdir()
    cut.write_bytes(cut.read_bytes()[:200])
    content = bytearray(garbled.read_bytes())
    content[-100] ^= 1
    garbled.write_bytes(content)
    (tmp_path / "mine.npz").touch()
    scans.clear()
    assert detector.detect(Index(new[1].path, threads=1), resume=tmp_path) == found
    assert sum(scans) == 15
    assert [path.name for path in tmp_path.iterdir()] == ["mine.npz"]


def test_an_interrupted_build_scans_only_what_is_left(detector, known, tmp_path, scans):
    interrupt(Detector.build, *known, clusters=3, resume=tmp_path)
    scans.clear()
    assert Detector.build(*known, clusters=3, resume=tmp_path).summary() == detector.summary()
    assert sum(scans) == 29
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("change", ["templates", "threshold", "statistics"])
def test_no_other_run_resumes_from_this_one(detector, known, new, tmp_path, scans, change):
    folder = shutil.copytree(new[1].path, tmp_path / "index")
    index, resume = Index(folder), tmp_path / "unfinished"
    first = Detector.build(*known, labels=TARGET, clusters=1) if change == "templates" else detector
    interrupt(first.detect, index, min_score=0.99 if change == "threshold" else None, resume=resume)
    if change == "statistics":
        index.fit_background(2)
    scans.clear()
    detector.detect(index, resume=resume)
    assert sum(scans) == 16


def test_a_saved_detector_is_the_same(detector, new, found, tmp_path):
    path = tmp_path / "faces.npz"
    for _ in range(2):
        detector.save(path)
    loaded = Detector.load(path)
    assert loaded.detect(new[1]) == found
    families = (each._contents.ensemble.families for each in (detector, loaded))
    assert all(np.array_equal(a.codes, b.codes) for a, b in zip(*families, strict=True))
    with np.load(path, allow_pickle=False) as arrays:
        assert all(array.dtype != object for array in arrays.values())
    whole = path.read_bytes()
    middle = len(whole) // 2
    for content in (
        b"",
        b"notes",
        whole[:middle],
        whole[:middle] + b"0" * 64 + whole[middle + 64 :],
    ):
        path.write_bytes(content)
        with pytest.raises(LookalikeError, match="not a detector, or is damaged"):
            Detector.load(path)


def test_saving_replaces_nothing_but_a_detector(detector, known):
    for path in (known[0].path / "all.json", known[0].folder / "0.jpg"):
        before = path.read_bytes()
        with pytest.raises(LookalikeError, match=r"not made by lookalike|is a picture"):
            detector.save(path)
        assert path.read_bytes() == before


def test_mistakes_are_named(detector, known, new):
    labelled, index = known
    specks = replace(labelled, boxes=(LabelledBox("0.jpg", Box(900, 0, 50, 50), "face"),))
    for message, attempt in {
        "no usable box of 'dog'": lambda: Detector.build(*known, labels=["dog"]),
        "no box to learn from": lambda: Detector.build(specks, index),
        "no box of the detector's": lambda: detector.score(replace(labelled, boxes=()), index),
        "lacks 32 of the set's pictures": lambda: Detector.build(labelled, new[1]),
        "clusters=": lambda: Detector.build(*known, clusters=0),
        "min_score=": lambda: detector.detect(index, min_score=4),
    }.items():
        with pytest.raises(LookalikeError, match=message):
            attempt()


def test_each_text_format_names_the_exemplar(detector, found):
    labels = ["absent", *detector.labels]
    text = {name: render(found, name, labels).decode() for name in ("table", "csv", "json", "coco")}
    assert json.loads(text["json"]) == records(found)
    lines = text["table"].splitlines()[1:]
    for each, line, row in zip(found, lines, csv.DictReader(io.StringIO(text["csv"])), strict=True):
        assert f"  {each.image}  " in line
        assert f"  {each.exemplar.image}@{each.exemplar.box}" in line
        assert row["label"] == each.label.replace("=", "'=")
        assert (row["exemplar"], float(row["exemplar_y"])) == (
            each.exemplar.image,
            each.exemplar.box.y,
        )
    coco = json.loads(text["coco"])
    assert [each["name"] for each in coco["categories"]] == labels
    assert {(*each["bbox"], each["exemplar"]["file_name"]) for each in coco["annotations"]} == {
        (*each.box, each.exemplar.image) for each in found
    }


def test_the_commands(known, new, found, tmp_path):
    path, env = tmp_path / "faces.npz", os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    built = run("detect", "build", known[0].path, path, "--clusters", 3, env=env)
    assert "learnt   face" in built.stdout, built.stderr
    ran = run("detect", "run", path, "--index", new[1].path, "--format", "json", env=env)
    assert [row["exemplar"] for row in json.loads(ran.stdout)] == [e.exemplar.image for e in found]
    scored = run("detect", "score", path, new[0].path, "--index", new[1].path, env=env)
    assert scored.stdout.endswith("100.0  face\n100.0  mean\n")
    assert "is being read" in run("detect", "run", path, "--format", "csv", "--output", path).stderr
