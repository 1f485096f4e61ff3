"""An index keeps up with its folder."""

import errno
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from index_support import (
    REGISTRY,
    assert_clean,
    build,
    cells,
    contents,
    fill,
    layer_of,
    pattern,
    put,
    results,
    stop_after,
)
from lookalike import Index, LookalikeError, LookalikeWarning, overlaps
from lookalike.core import traits
from lookalike.indexing import encoder, writer
from lookalike.indexing.reconciler import Changes
from lookalike.store import skipped
from lookalike.store.manifest import read_manifest
from support import FACE, QUERY, plant, run, scene


@pytest.fixture
def folder(tmp_path):
    """Six pictures, indexed in the folder beside it."""
    build(fill(tmp_path / "pictures", range(6)))
    return tmp_path / "pictures"


@pytest.fixture
def opened(monkeypatch):
    """The names of the files that the indexer opens."""
    names, usual = [], encoder.open_pages
    monkeypatch.setattr(encoder, "open_pages", lambda path: names.append(path.name) or usual(path))
    return names


def test_nothing_changed_opens_and_writes_nothing(folder, opened):
    manifest = folder.with_name("index") / "zarr.json"
    before = manifest.stat().st_mtime_ns
    assert build(folder).changes == Changes(unchanged=6)
    assert (opened, manifest.stat().st_mtime_ns) == ([], before)


def test_only_new_and_changed_files_are_computed(folder):
    put(folder / "new.ppm", 10)
    put(folder / "0.ppm", 11)
    (folder / "1.ppm").rename(folder / "renamed.ppm")
    shutil.copy(folder / "2.ppm", folder / "copy.ppm")
    (folder / "3.ppm").unlink()
    os.utime(folder / "4.ppm", (0, 0))
    assert build(folder).changes == Changes(added=2, reused=2, unchanged=3, removed=1)
    assert_clean(folder)


def test_files_of_one_size_and_date_swap_names(folder):
    for path in folder.iterdir():
        os.utime(path, (0, 0))
    build(folder)
    for old, new in (("1", "spare"), ("2", "1"), ("spare", "2")):
        (folder / f"{old}.ppm").rename(folder / f"{new}.ppm")
    index = build(folder)
    assert index.changes == Changes(reused=2, unchanged=4)
    assert results(index, seed=1)[0][0] == "2.ppm"


def test_a_date_beyond_64_bits_of_nanoseconds(folder):
    os.utime(folder / "0.ppm", (2**33 + 2**30, 2**33 + 2**30))
    build(folder)
    assert build(folder).changes == Changes(unchanged=6)


def bytes_of_cells(index):
    return sum(path.stat().st_size for path in index.path.glob("cells-*/*/c.*"))


def test_the_background_follows_its_sample_unless_it_was_asked_for(folder):
    def background():
        return read_manifest(build(folder).path).components[0].background

    first = background()
    assert first is not None
    assert background() == first
    fill(folder, [50])
    assert background() != first
    assert_clean(folder)
    build(folder).fit_background(2)
    asked = background()
    fill(folder, [51])
    assert background() == asked
    fill(folder, range(60, 70))
    assert background() not in (asked, None)


def test_deleting_gives_the_space_back(folder):
    before = bytes_of_cells(build(folder))
    for seed in range(3):
        (folder / f"{seed}.ppm").unlink()
    assert bytes_of_cells(build(folder)) < 0.6 * before
    assert_clean(folder)


def test_one_deletion_does_not_copy_a_large_segment(tmp_path, monkeypatch):
    folder = fill(tmp_path / "pictures", range(20))
    index = build(folder)
    monkeypatch.setattr(writer, "SEGMENT_BYTES", bytes_of_cells(index))
    before = read_manifest(index.path).segments[0].bundles
    (folder / "1.ppm").unlink()
    build(folder)
    assert read_manifest(index.path).segments[0].bundles == before
    assert_clean(folder)


def test_many_small_updates_are_merged(folder):
    for seed in range(10, 19):
        index = build(fill(folder, [seed]))
    assert index.info().segments <= 2
    assert_clean(folder)


def test_commits_grow_rarer_as_segments_grow_many(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "SEGMENT_BYTES", 1)
    monkeypatch.setattr(writer, "_MOST_LOST", 1 / 4)
    folder, seen = fill(tmp_path / "pictures", range(12)), []
    build(folder, progress=lambda *_: seen.append(len(Index(folder.with_name("index")))))
    assert seen[:12] == [1, 2, 3, 3, 5, 5, 7, 7, 7, 10, 10, 10]
    assert_clean(folder)


NAMES = st.sampled_from(["a.tif", "b.tif", "c.tif", "in/a.tif", "in/é.tif"])
STEPS = st.one_of(
    st.tuples(st.just("write"), NAMES, st.lists(st.integers(0, 5), min_size=1, max_size=3)),
    st.tuples(st.sampled_from(["rename", "copy"]), NAMES, NAMES),
    st.tuples(st.sampled_from(["delete", "spoil"]), NAMES, st.none()),
    st.tuples(st.just("index"), st.none(), st.sampled_from([1, 2, 99])),
)


@settings(max_examples=15)
@given(st.lists(STEPS, min_size=5, max_size=12))
def test_any_history_ends_as_a_clean_build(steps):
    with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
        patch.setattr(writer, "SEGMENT_BYTES", 60_000)
        folder = fill(Path(scratch).resolve() / "pictures", [1])
        put(folder / "a.tif", 2, 3)
        put(folder / "in/a.tif", 4)
        build(folder)
        for step, name, other in steps:
            if step == "write":
                put(folder / name, *other)
            elif step == "spoil":
                (folder / name).write_bytes(b"no picture")
            elif step == "index":
                try:
                    build(folder, progress=stop_after(other))
                except KeyboardInterrupt:
                    assert results(Index(folder.with_name("index")))
            elif step == "delete":
                (folder / name).unlink(missing_ok=True)
            elif (folder / name).exists() and name != other:
                (os.replace if step == "rename" else shutil.copy2)(folder / name, folder / other)
        build(folder)
        assert_clean(folder)


def test_a_file_that_changes_while_it_is_read_is_left_for_the_next_run(folder, monkeypatch):
    put(folder / "0.ppm", 10)
    usual = encoder.digest_of
    with monkeypatch.context() as patch:
        patch.setattr(encoder, "digest_of", lambda path: (usual(path), put(path, 11))[0])
        index = build(folder)
    assert index.changes == Changes(
        unchanged=5, skipped={"0.ppm": "changed while it was being read"}
    )
    assert len(index) == 6
    put(folder / "0.ppm", 10)  # had its digest been stored with the other pixels, they would return
    build(folder)
    assert_clean(folder)


@pytest.mark.parametrize("number", [errno.EACCES, errno.EIO])
def test_a_briefly_unreadable_file_keeps_its_pictures(folder, monkeypatch, number):
    put(folder / "0.ppm", 10)
    usual = Path.open

    def failing(path, *arguments, **options):
        if path.name == "0.ppm":
            raise OSError(number, os.strerror(number))
        return usual(path, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", failing)
        index = build(folder)
    assert (len(index), index.info().skipped) == (6, {"0.ppm": os.strerror(number).lower()})
    assert build(folder).changes == Changes(added=1, unchanged=5)


def test_a_bad_file_is_named_every_time_and_tried_only_when_something_changes(
    folder, opened, monkeypatch
):
    (folder / "0.ppm").write_bytes(b"")
    assert build(folder).changes == Changes(0, 0, 5, 1, skipped={"0.ppm": "empty file"})
    assert build(folder).changes.skipped == {"0.ppm": "empty file"}
    assert opened == ["0.ppm"]
    monkeypatch.setattr(skipped, "_READERS", ("lookalike", "numpy"))  # as if one were installed
    build(folder)
    assert opened == ["0.ppm"] * 2
    assert build(fill(folder, [0])).info().skipped == {}


def test_a_bad_page_spoils_only_itself(folder, opened):
    pages = [pattern(10), pattern(0).resize((4, 4)), pattern(11)]
    pages[1].save(folder / "book.tif", save_all=True, append_images=pages)
    changes = build(folder).changes
    assert changes.skipped["book.tif"].startswith("page 1: too small")
    assert changes.skipped["book.tif"].endswith("(2 pages in all)")
    opened.clear()
    index = build(folder)
    assert (index.changes, opened) == (Changes(unchanged=8, skipped=changes.skipped), [])
    assert results(index, seed=11)[0][:2] == ("book.tif", 4)


def test_a_long_file_is_cut_across_segments_and_resumed(folder, opened, monkeypatch):
    monkeypatch.setattr(writer, "SEGMENT_BYTES", 1)
    put(folder / "book.tif", *range(10, 18))
    with pytest.raises(KeyboardInterrupt):
        build(folder, progress=stop_after(3), threads=1)
    assert opened == ["book.tif"]
    assert read_manifest(folder.with_name("index")).unfinished
    assert build(folder).changes == Changes(added=5, unchanged=9)
    assert not read_manifest(folder.with_name("index")).unfinished
    put(folder / "book.tif", 10, 11)
    assert len(build(folder)) == 8
    assert_clean(folder)


@pytest.mark.parametrize("change", [{"rebuild": True}, {"min_size": 20}, {"feature": "shades"}])
@pytest.mark.parametrize("repeated", [False, True])
def test_a_fresh_start_is_hidden_until_whole_and_resumes(folder, monkeypatch, change, repeated):
    monkeypatch.setattr(writer, "SEGMENT_BYTES", 1)
    index = Index(folder.with_name("index"), registry=REGISTRY)
    before, options = results(index), {"rebuild": "feature" in change} | change
    with pytest.raises(KeyboardInterrupt):
        build(folder, progress=stop_after(4), **options)
    assert results(index) == before
    assert build(folder, **(options if repeated else {})).changes == Changes(added=2, unchanged=4)
    assert_clean(folder, **{key: change[key] for key in change.keys() - {"rebuild"}})


def test_an_interrupted_change_of_size_can_be_taken_back(folder, monkeypatch):
    monkeypatch.setattr(writer, "SEGMENT_BYTES", 1)
    with pytest.raises(KeyboardInterrupt):
        build(folder, min_size=16, progress=stop_after(4))
    assert build(folder, min_size=0).changes == Changes(unchanged=6)
    assert_clean(folder)


def test_the_feature_and_size_are_remembered(folder):
    build(folder, feature="shades:offset=1", min_size=16, rebuild=True)
    for rebuild in (False, True):
        info = build(folder, rebuild=rebuild).info()
        assert (info.feature, info.options, info.min_size) == ("shades", {"offset": 1}, 16)
    assert build(folder, min_size=0).info().min_size is None


def test_a_size_that_a_picture_does_not_allow_gives_it_all_the_detail_that_fits(
    folder, monkeypatch
):
    monkeypatch.setattr(traits, "MAX_CELLS", 800)
    index = build(folder, min_size=16)
    assert (len(index), index.changes.skipped) == (6, {})
    assert "6 of the pictures are too large for `min_size=16`" in index.changes.notes[0]
    assert 700 < layer_of(index.path).segments[0].levels[0, 1:3].prod() < 900


@pytest.mark.parametrize("zoom", [1, 3])  # the query may be a finer scan than the collection
def test_a_small_object_is_found_by_the_command_that_the_note_gives(tmp_path, zoom):
    (folder := tmp_path / "pages").mkdir()
    for seed in range(3):
        page = scene(seed, (1600, 1200))
        box = plant(page, 700, 500, 80) if seed == 2 else None
        page.save(folder / f"{seed}.jpg", quality=90)
    query = Image.new("RGB", (1600, 1200))
    query.paste(Image.open(QUERY).resize((256, 256)))
    query, asked = (
        query.resize((round(1600 * zoom), round(1200 * zoom))),
        FACE.scaled(zoom / 2, zoom / 2),
    )
    with pytest.warns(LookalikeWarning, match=r"add='keypoints'.*--min-size 7\d$") as notes:
        build(folder, feature="hog").search(query, asked)
    index = build(folder, min_size=int(str(notes[0].message).split()[-1]))
    hits = index.search(query, asked)
    assert (hits[0].image, list(hits.notes)) == ("2.jpg", [])
    assert overlaps(hits[0].box, box)[0, 0] > 0.5


def test_a_codec_from_a_tiny_folder_is_fitted_again_as_it_grows(tmp_path):
    folder = fill(tmp_path / "pictures", range(3))
    build(folder, feature="shades")
    assert build(fill(folder, [3])).changes == Changes(added=1, unchanged=3)
    put(folder / "book.tif", *range(10, 80))
    index = build(folder)
    assert index.changes == Changes(added=74)
    assert_clean(folder, feature="shades")
    background = read_manifest(index.path).components[0].background
    put(folder / "sequel.tif", *range(100, 180))
    assert build(folder).changes == Changes(added=80, unchanged=74)
    assert read_manifest(index.path).components[0].background != background
    assert not (index.path / background).exists()


def test_a_run_with_nothing_readable_leaves_no_codec_behind(tmp_path):
    (folder := tmp_path / "pictures").mkdir()
    for seed in range(70):
        (folder / f"{seed}.ppm").write_bytes(b"P6 64 48 255 cut short")
    with pytest.raises(LookalikeError, match="no readable pictures"):
        build(folder, feature="shades")
    build(fill(folder, range(70)))
    assert_clean(folder, feature="shades")


@pytest.mark.parametrize("left", ["nothing", "an empty folder", "a bad file"])
@pytest.mark.parametrize("rebuild", [False, True])
def test_an_unmounted_drive_never_empties_the_index(folder, left, rebuild):
    before = cells(folder.with_name("index"))
    shutil.rmtree(folder)
    if left != "nothing":
        folder.mkdir()
    if left == "a bad file":
        (folder / "x.jpg").touch()
    with pytest.raises(LookalikeError, match="mounted"):
        build(folder, rebuild=rebuild)
    assert cells(folder.with_name("index")) == before


def test_a_drive_that_goes_during_a_rebuild_leaves_the_old_index(folder):
    index = build(fill(folder, range(100)), feature="shades", rebuild=True)

    def unmount(stage, done, total):
        if (stage, done) == ("Indexing", 1):
            folder.rename(folder.with_name("away"))

    with pytest.raises(LookalikeError, match="mounted"):
        build(folder, rebuild=True, progress=unmount, threads=1)
    assert len(index) == 100


def test_the_folder_and_the_index_move_apart(folder, tmp_path):
    root = folder.with_name("index").rename(tmp_path / "moved index")
    assert Index(root).info().folder == folder
    moved = shutil.copytree(folder, tmp_path / "drive/pictures", copy_function=shutil.copy)
    shutil.rmtree(folder)
    assert results(Index(root))
    index = build(moved, root)
    assert (index.changes, index.info().folder) == (Changes(unchanged=6), moved)


@pytest.mark.parametrize("place", ["index", "pictures/index"])
def test_the_folder_and_the_index_move_together(tmp_path, place):
    build(fill(tmp_path / "old/pictures", range(3)), tmp_path / "old" / place)
    new = (tmp_path / "old").rename(tmp_path / "new")
    assert Index(new / place).search(pattern(1))[0].path == new / "pictures/1.ppm"
    assert build(new / "pictures", new / place).changes == Changes(unchanged=3)


def test_another_collection_with_the_same_names_and_sizes_is_refused(folder, tmp_path):
    for seed in range(6):
        put(tmp_path / f"other/{seed}.ppm", 10 + seed)
    shutil.rmtree(folder)
    with pytest.raises(LookalikeError, match=r"is the index of .*pictures.*rebuild=True"):
        build(tmp_path / "other")
    assert build(tmp_path / "other", rebuild=True).changes == Changes(added=6)


def test_the_folder_is_only_read(folder):
    def state():
        return contents(folder), [path.stat().st_ctime_ns for path in (folder, *folder.iterdir())]

    before = state()
    build(folder, rebuild=True)
    assert state() == before


def test_the_command_sums_up_and_names_what_it_skips(folder):
    (folder / "0.ppm").write_bytes(b"")
    done = run("index", fill(folder, [10]), "--index", folder.with_name("index"))
    assert (done.returncode, done.stdout) == (0, "")
    assert "Skipped 0.ppm: empty file" in done.stderr
    assert "6 pictures: 1 new, 5 unchanged, 1 removed, 1 skipped" in done.stderr
    assert "0.ppm: empty file" in run("info", "--index", folder.with_name("index")).stdout
