"""Snapping in a search and in the labels store, with a segmenter that needs no network."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from PIL import Image, ImageDraw
from pycocotools.coco import COCO

from lookalike import Box, Hit, Index, Labels, LookalikeError, Registry, Segmenter, snap
from lookalike.core.marks import Mark
from lookalike.pictures.identity import content_of
from lookalike.search.snapping import without_repeats
from lookalike.testing import check_refiner
from support import FACE, QUERY

pytestmark = pytest.mark.filterwarnings("ignore::lookalike.LookalikeWarning")
RING, LOOSE, BARE = Box(100, 80, 120, 120), Box(90, 95, 150, 100), Box(300, 200, 90, 90)


@dataclass(frozen=True)
class Dark(Segmenter):
    """The object is all that is dark."""

    name = "dark"

    def encode(self, pixels):
        return 128 - pixels.mean(axis=2)

    def segment(self, encoding, box, exact):
        return encoding


@pytest.fixture
def labels(tmp_path):
    (tmp_path / "pictures").mkdir()
    for number in range(3):
        image = Image.new("L", (400, 300), 250 + number)
        ImageDraw.Draw(image).ellipse((100, 80, 219, 199), outline=0, width=25)
        image.save(tmp_path / f"pictures/{number}.png")
    built = Index.build(tmp_path / "pictures", tmp_path / "i.zarr", feature="hog")
    return Labels(Index(built.path, registry=Registry([Dark]), threads=1))


@pytest.fixture
def hits(labels, tmp_path):
    def hit(path):
        with path.open("rb") as file:
            return Hit("ring", path.name, LOOSE, 1.0, path, (400, 300), content=content_of(file))

    return [hit(path) for path in sorted((tmp_path / "pictures").iterdir())]


def state(labels):
    return sorted((hit.image, hit.box, bool(hit.mask)) for hit in labels.boxes())


def test_a_box_closes_round_its_object_unless_it_is_a_copy_or_holds_none(hits):
    given = [hits[0], replace(hits[0], verified=True), replace(hits[0], box=BARE)]
    found, copy, nothing = snap(given, Dark())
    assert (found.box, found.corners[2]) != (LOOSE, hits[0].corners[2])
    assert (found.box, found.corners[2]) == (RING, (220, 200))
    assert found.mask.area == pytest.approx(np.pi * (60**2 - 35**2), rel=0.02)
    assert (copy.box, copy.corners, bool(copy.mask)) == (LOOSE, hits[0].corners, True)
    assert nothing == given[2]


def test_a_view_is_encoded_once(hits):
    class Counting(Dark):
        def encode(self, pixels):
            encoded.append(pixels.shape)
            return super().encode(pixels)

    encoded = []
    for box in (LOOSE, RING):
        assert snap([replace(hits[0], box=box)], Counting())[0].mask
    assert len(encoded) == 1


def test_a_file_that_is_away_is_noted(hits):
    hits[0].path.unlink()
    snapped = snap([replace(hits[0], content=""), hits[1]], Dark())
    assert [bool(hit.mask) for hit in snapped] == [False, True]
    assert "0.png" in snapped.notes[0]
    with pytest.raises(LookalikeError, match="gives no masks"):
        snap(hits, "align")


def test_naming_a_segmenter_keeps_the_usual_refiners(index):
    @dataclass(frozen=True)
    class Middle(Dark):
        def segment(self, encoding, box, exact):
            y, x = (np.indices((64, 64)) + 0.5) / 64
            return 0.4 - np.hypot((x - box.x) / box.width - 0.5, (y - box.y) / box.height - 0.5)

    assert index.refiners(refiners=Middle()) == ["texture", "align", "dark"]
    assert index.refiners(refiners=[Middle(), "texture"]) == ["texture", "dark"]
    usual, snapped = (index.search(QUERY, FACE, top=6, refiners=r) for r in (None, Middle()))
    assert [hit.verified for hit in usual].count(True) == 4
    for before, after in zip(usual, snapped, strict=True):
        assert (after.image, after.score, bool(after.mask)) == (before.image, before.score, True)
        assert (after.box == before.box) == before.verified
    assert snapped.provenance.settings.refiners == [Middle()]
    check_refiner(Middle())


def test_labels_snap_in_one_step_and_spare_boxes_placed_by_hand(labels, hits):
    labels.mark("ring", hits[:2])
    with labels.step() as step:
        step.draw([Mark(hits[2], True)])
    before = state(labels)
    hits[0].path.rename(hits[0].path.with_name("00.png"))
    assert len(labels.snap("ring", "dark")) == 3
    assert state(labels) == [("00.png", RING, True), ("1.png", RING, True), ("2.png", LOOSE, True)]
    assert not labels.snap(refiner="dark")
    labels.undo()
    assert [row[1:] for row in state(labels)] == [row[1:] for row in before]
    labels.snap(refiner="dark", move="all")
    assert {hit.box for hit in labels.boxes()} == {RING}


def test_accepting_or_importing_a_box_again_keeps_its_later_form(labels, hits, tmp_path):
    labels.mark("ring", hits[:1])
    with labels.step() as step:
        step.draw([Mark(hits[1], True)])
    labels.save(tmp_path / "before.csv")
    labels.snap(refiner="dark")
    snapped = labels.boxes()
    labels.mark("ring", hits[:2])
    labels.load(tmp_path / "before.csv")
    assert labels.boxes() == snapped
    labels.mark("ring", wrong=hits[:2])
    assert not labels.boxes()


def test_two_boxes_do_not_snap_to_one_object(labels, hits):
    pair = [hits[0], replace(hits[0], box=Box(110, 70, 100, 150))]
    assert len(without_repeats(snap(pair, Dark()))) == 1
    with labels.step() as step:
        step.add(Mark(hit, True) for hit in pair)
    assert len(labels.snap(refiner="dark")) == 1
    assert len(labels.boxes()) == 2


def test_an_interrupted_snap_keeps_its_masks(labels, hits):
    def stop(stage, done, total):
        if done == 2:
            raise KeyboardInterrupt

    labels.mark("ring", hits)
    with pytest.raises(KeyboardInterrupt):
        labels.snap(refiner="dark", progress=stop)
    assert [masked for *_, masked in state(labels)] == [True, False, False]


def test_an_amended_mark_is_undone_and_redone_with_its_step(labels, hits):
    labels.mark("ring", hits[:1])
    (snapped,), mark = snap(hits[:1], Dark()), Mark(hits[0], True)
    with labels.step() as step:
        assert step.amend(mark, snapped)
        assert not step.amend(mark, snapped)
        assert step.marks()[0].origin == LOOSE
    labels.undo()
    assert not state(labels)
    with labels.step() as step:
        step.transaction.reverse(None, undone=True)
    assert labels.boxes()[0].mask == snapped.mask


def test_an_export_carries_masks_to_coco_and_back(labels, hits, tmp_path):
    labels.mark("ring", hits[:1])
    labels.snap(refiner="dark")
    with labels.step() as step:
        step.draw(Mark(hit, True) for hit in hits[1:])
    notes, saved = labels.save(tmp_path / "set", incomplete=True), labels.boxes()
    assert "2 of the 3 boxes have no mask" in notes[0]
    sets = [COCO(tmp_path / f"set/annotations/instances_{s}.json") for s in ("train", "val")]
    areas = sorted(coco.annToMask(each).sum() for coco in sets for each in coco.anns.values())
    assert areas == pytest.approx([saved[0].mask.area, 15_000, 15_000], rel=0.01)
    labels.path.unlink()
    labels.load(tmp_path / "set")
    assert labels.boxes() == saved
    with labels.reading() as now:
        assert [mark.by_hand for mark in now.marks()] == [False, True, True]
