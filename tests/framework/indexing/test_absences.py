"""Pictures that are away are kept, and those that were deleted are not."""

import shutil

import pytest

from index_support import REGISTRY, build, cells, fill, pattern, put, stop_after
from lookalike import Index, LookalikeError
from lookalike.indexing import writer
from support import run


@pytest.fixture
def folder(tmp_path):
    """Four pictures, and eight more on a drive that is mounted two folders down."""
    folder = fill(tmp_path / "pictures", range(4))
    fill(folder / "mnt/nas/a", range(10, 14))
    fill(folder / "mnt/nas/b", range(14, 18))
    fill(folder / "mnt", range(20, 23))
    build(folder, feature="shades")
    return folder


def unmount(folder):
    return (folder / "mnt/nas").rename(folder.with_name("away"))


@pytest.mark.parametrize("left", ["nothing", "an empty folder", "litter", "another drive"])
def test_a_drive_that_is_away_keeps_its_pictures_until_they_are_pruned(folder, left):
    before, away = cells(folder.with_name("index")), unmount(folder)
    if left != "nothing":
        (folder / "mnt/nas").mkdir()
    if left == "litter":
        (folder / "mnt/nas/.DS_Store").touch()
    others = 2 if left == "another drive" else 0
    fill(folder / "mnt/nas", range(30, 30 + others))
    (folder / "0.ppm").unlink()
    for removed in (1, 0):
        index = build(folder)
        assert (index.changes.kept, index.changes.removed) == ({"mnt/nas": 8}, removed)
    assert before.keys() - cells(index.path).keys() == {("0.ppm", 1)}
    with pytest.raises(LookalikeError, match=r"mnt.nas.* have gone.*prune=True"):
        build(folder, rebuild=True)

    saved = shutil.copytree(index.path, folder.with_name("saved"))
    pruned = build(folder, prune=True)
    assert (pruned.changes.removed, pruned.changes.kept, len(pruned)) == (8, {}, 6 + others)
    shutil.copytree(away, folder / "mnt/nas", dirs_exist_ok=True)
    assert build(folder, saved).changes.added == 0


def test_ordinary_deletions_and_moves_need_no_word(folder):
    (folder / "mnt/nas/a").rename(folder / "sorted")
    (folder / "sorted/10.ppm").unlink()
    for at, path in enumerate(sorted((folder / "mnt/nas/b").iterdir())):
        path.rename(folder / f"renamed{at}.ppm")
    (folder / "mnt/20.ppm").unlink()
    changes = build(folder).changes
    assert (changes.removed, changes.reused, changes.kept) == (2, 7, {})


def test_files_that_were_all_edited_are_the_same_collection(folder):
    for at, path in enumerate(sorted(folder.rglob("*.ppm"))):
        put(path, 100 + at)
    index = build(folder)
    assert (len(index), index.changes.added, index.changes.kept) == (15, 15, {})


@pytest.mark.parametrize("shared", [[], [0]])
@pytest.mark.parametrize("way", ["prune", "rebuild"])
def test_another_drive_at_the_same_path_is_refused(tmp_path, shared, way):
    folder = fill(tmp_path / "pictures", range(12))
    before = cells(build(folder, feature="shades").path)
    shutil.rmtree(folder)
    fill(folder, [*shared, 50, 51])
    with pytest.raises(LookalikeError, match=r"another drive.*prune=True"):
        build(folder)
    assert cells(folder.with_name("index")) == before
    assert len(build(folder, **{way: True})) == len(shared) + 2


@pytest.mark.parametrize("count", [3, 12])
def test_another_drive_with_the_same_names_is_refused(tmp_path, count):
    folder = fill(tmp_path / "pictures", range(12))
    build(folder, feature="shades")
    folder.rename(tmp_path / "away")
    for name in range(count):
        put(folder / f"{name}.ppm", 50 + name)
    with pytest.raises(LookalikeError, match="another drive"):
        build(folder)


def test_a_few_copies_elsewhere_do_not_mean_that_a_folder_was_moved(folder):
    for seed in (10, 11):
        shutil.copy(folder / f"mnt/nas/a/{seed}.ppm", folder)
    unmount(folder)
    assert build(folder).changes.kept == {"mnt/nas": 8}


def test_an_interrupted_fresh_start_is_not_resumed_while_a_drive_is_away(folder, monkeypatch):
    monkeypatch.setattr(writer, "SEGMENT_BYTES", 1)
    with pytest.raises(KeyboardInterrupt):
        build(folder, rebuild=True, progress=stop_after(2))
    unmount(folder)
    assert len(build(folder)) == 15


def test_links_to_a_drive_that_is_away_are_kept_until_pruned(folder):
    (folder / "link.ppm").symlink_to(fill(folder.with_name("drive"), [40]) / "40.ppm")
    build(folder)
    shutil.rmtree(folder.with_name("drive"))
    assert build(folder).changes.kept == {"link.ppm": 1}
    with pytest.raises(LookalikeError, match="prune=True"):
        build(folder, rebuild=True)
    assert build(folder, prune=True).changes.removed == 1


def test_a_collection_moves_while_its_drive_is_away(folder):
    unmount(folder)
    index = build(folder.rename(folder.with_name("moved")))
    assert (len(index), index.changes.kept) == (15, {"mnt/nas": 8})


def test_a_folder_with_only_a_stray_left_keeps_the_rest(tmp_path):
    folder = fill(tmp_path / "pictures", range(12))
    build(folder, feature="shades")
    for seed in range(1, 12):
        (folder / f"{seed}.ppm").unlink()
    index = build(folder)
    assert (len(index), index.changes.kept) == (12, {"": 11})


def test_the_command_says_what_it_kept_and_how_to_remove_it(tmp_path):
    folder = fill(tmp_path / "pictures", [0])
    fill(folder / "nas", range(1, 4))
    root = build(folder, feature="hog").path
    shutil.rmtree(folder / "nas")
    assert "Kept 3 pictures" in (said := run("index", folder, "--index", root).stderr)
    assert "--prune" in said
    assert "1 unchanged, 3 removed" in run("index", folder, "--index", root, "--prune").stderr


def test_a_copied_project_reads_its_own_pictures_and_a_copied_index_the_originals(tmp_path):
    build(fill(tmp_path / "first/pictures", range(3)), feature="shades")
    shutil.copytree(tmp_path / "first", tmp_path / "second")
    shutil.copytree(tmp_path / "first/index", tmp_path / "third/index")
    fill(tmp_path / "third/pictures", range(5, 8))  # a namesake of the folder
    for project, home in (("second", "second"), ("third", "first")):
        hit = Index(tmp_path / project / "index", registry=REGISTRY).search(pattern(1))[0]
        assert hit.path == tmp_path / home / "pictures/1.ppm"
