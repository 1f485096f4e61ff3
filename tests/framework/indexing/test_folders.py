"""Several folders in one index."""

import shutil
import tarfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from index_support import REGISTRY, cells, fill, pattern, put
from lookalike import Hits, Index, Labels, LookalikeError, formats, join_catalogue, repeat
from lookalike.core.folders import Folders
from lookalike.formats.originals import located
from lookalike.indexing.reconciler import Changes
from support import TESTS


class Drives:
    """Two drives whose folders and files have the same names."""

    def __init__(self, place):
        self.place, self.root = place, place / "index"
        self.a, self.b = (fill(place / drive / "scans", range(4)) for drive in "ab")
        for number in range(4):
            put(self.b / f"{number}.ppm", 10 + number)

    def build(self, *folders, **options):
        return Index.build(folders, self.root, feature="shades", registry=REGISTRY, **options)

    def names(self):
        return sorted(name for name, _ in cells(self.root))

    def best(self, seed, **options):
        index = Index(self.root, registry=REGISTRY)
        return index.search(pattern(seed), (8, 8, 40, 32), searcher="exact", **options)[0]


def names_in(*labels):
    return [f"{label}/{number}.ppm" for label in labels for number in range(4)]


@pytest.fixture
def drives(tmp_path):
    return Drives(tmp_path)


def test_two_drives_are_one_search(drives):
    index = drives.build(drives.a, drives.b, drives.a, drives.b / ".." / "scans")
    assert drives.names() == names_in("a-scans", "b-scans")
    hit = drives.best(11)
    assert (hit.image, hit.path, hit.folder) == ("b-scans/1.ppm", drives.b / "1.ppm", drives.b)
    assert drives.best(11, include="a-scans").path.parent == drives.a
    assert [(each.label, each.pictures) for each in index.info().folders] == [
        ("a-scans", 4),
        ("b-scans", 4),
    ]
    put(drives.b / "new.ppm", 20)
    assert drives.build(drives.a).changes == Changes(added=1, unchanged=8)
    assert drives.build().changes == Changes(unchanged=9)


def test_adding_and_dropping_open_no_indexed_file(drives):
    alone = drives.build(drives.a).info().fingerprint
    with pytest.raises(LookalikeError, match="name both"):
        drives.build(drives.b)
    away = drives.a.rename(drives.place / "away")
    changes = drives.build(drives.a, drives.b).changes
    assert (changes.kept, changes.away) == ({"a-scans": 4}, ["a-scans"])
    assert drives.names() == names_in("a-scans", "b-scans")
    assert drives.build(drop="b-scans").changes.removed == 4
    away.rename(drives.a)
    index = drives.build()
    assert (index.changes, index.info().fingerprint) == (Changes(unchanged=4), alone)
    assert drives.names() == [f"{number}.ppm" for number in range(4)]
    for wrong, message in ((drives.a, "its last"), ("scan", "Cannot drop")):
        with pytest.raises(LookalikeError, match=message):
            drives.build(drop=wrong)


def test_a_drive_that_is_away_keeps_its_pictures(drives):
    drives.build(drives.a, drives.b)
    drives.b.rename(drives.place / "away")
    assert drives.build(drives.a, drives.b, prune=True).changes.kept == {"b-scans": 4}
    drives.b.mkdir()  # an empty mount point
    assert not drives.build().info().folders[1].present
    assert drives.best(11).image == "b-scans/1.ppm"
    with pytest.raises(LookalikeError, match="`drop=`"):
        drives.build(drives.a, rebuild=True)
    fill(drives.b, range(30, 34))  # another drive
    assert drives.build(drives.a).changes.kept == {"b-scans": 4}
    with pytest.raises(LookalikeError, match="another drive"):
        drives.build(drives.a, drives.b)
    with pytest.raises(LookalikeError, match="There is no folder"):
        drives.build(drives.a, drives.place / "mistyped")
    assert drives.names() == names_in("a-scans", "b-scans")


def test_folders_keep_their_labels_as_they_move(drives):
    drives.build(drives.a, drives.b)
    moved = drives.b.rename(drives.place / "elsewhere")
    assert drives.build(moved).changes.unchanged == 8
    assert drives.best(11).path == moved / "1.ppm"
    # The two drives swap mount points.
    drives.a.rename(drives.b), moved.rename(drives.a), drives.b.rename(moved)
    assert drives.build().folders == Folders({"a-scans": moved, "b-scans": drives.a})
    assert drives.names() == names_in("a-scans", "b-scans")
    # Beside its original, a copy is one more folder.
    backup = shutil.copytree(moved, drives.place / "backup")
    assert drives.build(drives.a, backup).changes.reused == 4
    assert drives.names() == names_in("a-scans", "b-scans", "backup")


def test_an_index_moves_with_its_folders(tmp_path):
    drives = Drives(tmp_path / "one")
    drives.build(drives.a, drives.b)
    drives.root = shutil.copytree(drives.place, tmp_path / "two") / "index"
    assert drives.best(11).path == tmp_path / "two/b/scans/1.ppm"
    index = drives.build()
    assert (index.changes.unchanged, index.folder) == (8, tmp_path / "two/a/scans")


def test_no_picture_is_listed_twice(drives):
    put(drives.a / "box/4.ppm", 4)
    (drives.a / "link").symlink_to(drives.b)
    index = drives.build(drives.a / "box", drives.a, drives.b)
    assert len(index) == 9
    assert index.changes.skipped == {"a-scans/link": "link to another of the index's folders"}
    assert drives.build(drives.b.parent).changes.unchanged == 9
    assert drives.names()[-1] == "b/scans/3.ppm"


def test_files_and_their_labels_move_between_drives(drives):
    fill(drives.a / "box", range(20, 24))
    labels = Labels(drives.build(drives.a))
    labels.mark("seal", [drives.best(1), drives.best(21)])
    drives.build(drives.a, drives.b)
    found = Hits([drives.best(21)])
    (drives.a / "box").rename(drives.b / "box")
    assert located(found)[0].image == "b-scans/box/21.ppm"
    assert drives.build().changes == Changes(reused=4, unchanged=8)
    assert {hit.image for hit in labels.boxes()} == {"a-scans/1.ppm", "b-scans/box/21.ppm"}


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.text("aé .-", min_size=1).filter(lambda text: text.strip(".")), min_size=2))
def test_a_name_and_its_path_give_each_other(parts):
    inside = "/".join(parts)
    for folders, name in (
        (Folders(Path("/x")), inside),
        (Folders({"z": Path("/x"), parts[0]: Path("/y")}), inside),
    ):
        assert folders.name_of(folders / name) == name
        assert Folders.decode(folders.encode()) == folders


def test_a_filter_names_one_drive_by_its_label_or_its_path(drives):
    put(drives.a / "b-scans" / "inner.ppm", 20)
    index = drives.build(drives.a, drives.b)

    def searched(**options):
        hits = index.search(pattern(1), (8, 8, 40, 32), searcher="exact", **options)
        assert str(drives.place) not in formats.render(hits, "record").decode()
        return sorted(hit.image for hit in hits)

    for named in ("B-Scans/", str(drives.b)):
        assert searched(include=named) == names_in("b-scans")
        assert searched(exclude=named) == [*names_in("a-scans"), "a-scans/b-scans/inner.ppm"]
    assert searched(include=str(drives.a / "1.ppm")) == ["a-scans/1.ppm"]
    with pytest.raises(LookalikeError, match="start with a-scans or b-scans"):
        searched(include="b/scans")


def test_annotations_without_pictures_go_to_the_right_drive(drives):
    labels, path = Labels(drives.build(drives.a, drives.b)), drives.place / "set" / "boxes.json"
    path.parent.mkdir()
    Hits([drives.best(11)]).save(path, "coco")
    assert labels.load(path) == []
    assert [hit.path for hit in labels.boxes()] == [drives.b / "1.ppm"]
    path.write_text(path.read_text().replace("b-scans/", ""))
    with pytest.raises(LookalikeError, match="could be a-scans/1"):
        labels.load(path)


def test_an_index_of_format_1_is_cited_and_gains_a_catalogue_and_a_folder(drives):
    with tarfile.open(TESTS / "data/index_format_1.tar.xz") as archive:
        archive.extractall(drives.place, filter="data")
    index, record = Index(drives.root, registry=REGISTRY), drives.place / "report.html"
    index.search(pattern(1), (8, 8, 40, 32), searcher="exact").save(record)
    (drives.place / "held.csv").write_text("file,shelfmark\n1.ppm,MS 1\n")
    join_catalogue(index, drives.place / "held.csv")
    again = repeat(record, index)
    assert (again.same_collection, again.same_hits) == (True, True)
    drives.build(drives.place / "pictures", drives.b)
    assert (drives.best(1).image, drives.best(1).fields) == (
        "pictures/1.ppm",
        {"shelfmark": "MS 1"},
    )
    assert drives.best(11).fields == {"shelfmark": ""}
