import errno
import os
import shutil
import zipfile
from pathlib import Path

import pytest
from PIL import Image

from lookalike import Box, Hit, Hits, LookalikeError
from lookalike.formats import format_for, render, save
from lookalike.output import writer
from lookalike.pictures.listing import Listing, list_files

needs_links = pytest.mark.skipif(os.name == "nt", reason="needs links, modes and named pipes")
SINGLE_FILES = {"a.csv": None, "a.json": None, "a.txt": None, "a.html": None, "a.png": None}
SINGLE_FILES |= {"a.jpg": None, "coco.json": "coco", "a.zip": "voc"}


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder))
    return folder


@pytest.fixture(autouse=True)
def originals(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("originals"))
    for name in "ab":
        Image.new("RGB", (20, 20)).save(f"{name}.jpg")


def hits_in(*names):
    return Hits(Hit("q", name, Box(1, 2, 3, 4), 1, Path(name), (20, 20)) for name in names)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.mark.parametrize(
    ("name", "given", "format"),
    [
        (None, None, "table"),
        (None, "crops", "crops"),
        ("new/a.CSV", None, "csv"),
        ("a.json", None, "json"),
        ("a.json", "COCO", "coco"),
        ("a.jpg", None, "sheet"),
        ("a.out", "json", "json"),
        ("run.2", "yolo", "yolo"),
    ],
)
def test_the_format_follows_the_name(name, given, format, tmp_path):
    assert format_for(name and tmp_path / name, given) == format
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "format", "cause"),
    [
        ("a.csv", "cvs", "No format named 'cvs'"),
        ("a.xlsx", None, "does not say which format"),
        ("a.json", "csv", r"End the name in \.csv"),
        ("a.tif", "csv", "does not suit"),
        ("a", "sheet", r"End the name in \.png"),
        ("a.csv", "crops", "Name a folder"),
        ("mine", "csv", "it is a folder"),
        ("mine", "crops", "holds files that lookalike did not make"),
        ("mine/photo.png", None, "a picture that lookalike did not make"),
        ("mine/photo", "json", "a picture that lookalike did not make"),
        ("mine/photo", "voc", "is not a folder"),
        ("mine/photo.png/a.csv", None, "is not a folder"),
    ],
)
def test_bad_destinations_are_refused_up_front(name, format, cause, tmp_path):
    (tmp_path / "mine").mkdir()
    for photo in ("photo.png", "photo"):
        Image.new("RGB", (20, 20)).save(tmp_path / "mine" / photo, "PNG")
    with pytest.raises(LookalikeError, match=cause):
        format_for(tmp_path / name, format)


def test_our_own_sheet_is_replaced(tmp_path):
    save(Hits(), tmp_path / "a.png")
    save(hits_in("a.jpg"), tmp_path / "a.png")
    assert contents(tmp_path) == {"a.png": render(hits_in("a.jpg"), "sheet")}


def test_a_rerun_removes_our_stale_files_and_nobody_elses(tmp_path):
    save(hits_in("old/a.jpg", "b.jpg"), tmp_path / "out", "voc")
    (tmp_path / "out/notes.txt").write_text("mine")
    save(hits_in("b.jpg"), tmp_path / "out", "yolo")
    save(hits_in("b.jpg"), tmp_path / "clean", "yolo")
    assert contents(tmp_path / "out") == contents(tmp_path / "clean") | {"notes.txt": b"mine"}
    assert not (tmp_path / "out/Annotations").exists()
    assert list_files(tmp_path) == Listing([], {}, [])


@pytest.mark.parametrize(("name", "cause"), [("a", "has been edited"), ("b", "was not made by")])
def test_a_users_labels_are_never_lost(name, cause, tmp_path):
    save(hits_in("a.jpg"), tmp_path, "voc")
    (tmp_path / f"Annotations/{name}.xml").write_text("corrected")
    before = contents(tmp_path)
    with pytest.raises(LookalikeError, match=cause):
        save(hits_in("b.jpg"), tmp_path, "voc")
    assert contents(tmp_path) == before
    save(hits_in("b.jpg"), tmp_path, "voc", force=True)
    assert b"<bndbox>" in (tmp_path / "Annotations/b.xml").read_bytes()
    assert name == "b" or (tmp_path / "Annotations/a.xml").read_text() == "corrected"


@pytest.mark.parametrize("format", ["csv", "voc"])
def test_a_full_disk_leaves_the_old_results(format, tmp_path, monkeypatch):
    save(hits_in("a.jpg"), tmp_path / "out", format)
    before = contents(tmp_path)

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(LookalikeError, match="no space left"):
        save(hits_in("b.jpg"), tmp_path / "out", format)
    assert contents(tmp_path) == before


def test_a_zip_unpacks_to_the_folder(tmp_path):
    for name in ("out", "out.zip"):
        save(hits_in("a/b.jpg"), tmp_path / name, "voc")
    with zipfile.ZipFile(tmp_path / "out.zip") as archive:
        archive.extractall(tmp_path / "unpacked")
    assert contents(tmp_path / "unpacked") == contents(tmp_path / "out")


@needs_links
def test_links_permissions_and_pipes_survive(tmp_path):
    (tmp_path / "real.csv").touch(0o600)
    (tmp_path / "link.csv").symlink_to("real.csv")
    save(Hits(), tmp_path / "link.csv")
    assert (tmp_path / "real.csv").read_bytes() == render(Hits(), "csv")
    assert (tmp_path / "real.csv").stat().st_mode & 0o777 == 0o600
    os.mkfifo(tmp_path / "pipe")
    with os.fdopen(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        save(Hits(), tmp_path / "pipe")
        assert pipe.read() == b"no match\n"


@pytest.mark.parametrize(("name", "format"), SINGLE_FILES.items())
def test_our_file_is_replaced_until_it_is_edited(name, format, tmp_path):
    path = tmp_path / name
    save(hits_in("a.jpg"), path, format)
    first = path.read_bytes()
    save(hits_in("b.jpg"), path, format)
    assert contents(tmp_path).keys() == {name}
    assert path.read_bytes() != first
    with path.open("ab") as file:
        file.write(b"right")
    with pytest.raises(LookalikeError, match=r"has been edited.*`force=True`"):
        hits_in("a.jpg").save(path, format)
    assert path.read_bytes().endswith(b"right")
    save(hits_in("a.jpg"), path, format, force=True)
    assert not path.read_bytes().endswith(b"right")


def test_a_copy_without_attributes_is_known_by_the_cache(tmp_path, cache):
    save(hits_in("a.jpg"), tmp_path / "a.csv")
    shutil.copyfile(tmp_path / "a.csv", tmp_path / "b.csv")
    writer.check_file(tmp_path / "b.csv")
    shutil.rmtree(cache)
    with pytest.raises(LookalikeError, match="not made by lookalike"):
        writer.check_file(tmp_path / "b.csv")


def test_a_rerun_needs_no_cache_where_files_have_attributes(tmp_path, monkeypatch):
    try:
        os.setxattr(tmp_path, "user.trial", b"")
    except (AttributeError, OSError):
        pytest.skip("no extended attributes here")
    monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)
    for name in ("a.jpg", "b.jpg"):
        save(hits_in(name), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_bytes() == render(hits_in("b.jpg"), "csv")


def test_a_zip_from_elsewhere_is_ours_until_something_is_added(tmp_path):
    path = tmp_path / "a.zip"
    path.write_bytes(render(hits_in("a.jpg"), "voc"))
    writer.check_file(path)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("notes.txt", "mine")
    with pytest.raises(LookalikeError, match="edited"):
        writer.check_file(path)


@pytest.mark.parametrize("name", ["photo.npz", "cut short.jpg", "drawing.svg", "link.csv"])
def test_force_spares_a_picture(name, tmp_path):
    Image.new("RGB", (20, 20)).save(tmp_path / "photo.npz", "PNG")
    (tmp_path / "cut short.jpg").write_bytes(b"\0")
    (tmp_path / "drawing.svg").write_text("<svg/>")
    os.link(tmp_path / "photo.npz", tmp_path / "link.csv")
    before = contents(tmp_path)
    with pytest.raises(LookalikeError, match="is a picture"):
        writer.write_file(tmp_path / name, b"results", force=True)
    with pytest.raises(LookalikeError, match="is a picture"):
        writer.write_folder(tmp_path, [(name, b"results")], force=True)
    assert contents(tmp_path) == before


def test_force_spares_a_photograph_that_took_the_name_of_a_result(tmp_path):
    writer.write_folder(tmp_path, [("q/1.png", b"a crop")])
    Image.new("RGB", (20, 20)).save(tmp_path / "q/1.png")
    with pytest.raises(LookalikeError, match=r"q/1\.png in it is a picture"):
        writer.write_folder(tmp_path, [], force=True)


def test_force_spares_what_is_being_read(tmp_path):
    writer.write_folder(tmp_path / "out", [("hits.csv", b"ours")])
    os.link(tmp_path / "out/hits.csv", tmp_path / "twin.csv")
    (tmp_path / "truth.csv").write_text("mine")
    before = contents(tmp_path)
    for write, name, content, read in [
        (writer.write_file, "twin.csv", b"", "out/hits.csv"),
        (writer.write_file, "truth.csv", b"", "."),
        (writer.write_folder, "out", [], "twin.csv"),
        (writer.write_folder, "out", [], "out"),
    ]:
        with pytest.raises(LookalikeError, match=r"read by this command|this command reads"):
            write(tmp_path / name, content, force=True, reading=[tmp_path / read])
    assert contents(tmp_path) == before
    writer.write_folder(tmp_path / "out", [], reading=[tmp_path])  # results beside a set


@needs_links
@pytest.mark.parametrize("name", ["zarr.json", "new.csv", "new/folder"])
def test_nothing_is_written_inside_an_index(name, index, tmp_path):
    (tmp_path / "link").symlink_to(index.path)
    for root in (index.path, tmp_path / "link"):
        with pytest.raises(LookalikeError, match="inside the index"):
            writer.check_file(root / name, force=True)
        with pytest.raises(LookalikeError, match="inside the index"):
            writer.check_folder(root, force=True)


@needs_links
def test_nothing_is_written_through_a_linked_folder(tmp_path):
    (tmp_path / "photos").mkdir()
    writer.write_folder(tmp_path / "out", [("labels/a.txt", b"")])
    (tmp_path / "out/images").symlink_to(tmp_path / "photos")
    with pytest.raises(LookalikeError, match="images in it is a link"):
        format_for(tmp_path / "out", "yolo", force=True)
    with pytest.raises(LookalikeError, match="is a link"):
        writer.write_folder(tmp_path / "out", [("images/train/a.jpg", b"")], force=True)
    assert not list((tmp_path / "photos").iterdir())


def test_a_file_that_is_edited_during_the_write_is_kept(tmp_path):
    writer.write_file(tmp_path / "a.csv", b"ours")
    with pytest.raises(LookalikeError, match="edited"):
        writer.write_file(tmp_path / "a.csv", lambda _: (tmp_path / "a.csv").write_text("mine"))
    assert contents(tmp_path) == {"a.csv": b"mine"}

    def files():
        (tmp_path / "out/a.csv").write_text("mine")
        yield "a.csv", b"ours"

    with pytest.raises(LookalikeError, match="did not make"):
        writer.write_folder(tmp_path / "out", files())
    assert contents(tmp_path / "out") == {"a.csv": b"mine"}


@needs_links
def test_a_file_that_the_shell_opened_is_added_to(tmp_path):
    (tmp_path / "log").write_text("earlier\n")
    with (tmp_path / "log").open("a") as log:
        save(Hits(), f"/dev/fd/{log.fileno()}")
    assert contents(tmp_path) == {"log": b"earlier\nno match\n"}


def test_a_damaged_ledger_vouches_for_nothing(tmp_path):
    writer.write_folder(tmp_path, [("a.txt", b"old")])
    (tmp_path / ".lookalike-output").write_text("[[")
    with pytest.raises(LookalikeError, match="did not make"):
        writer.check_folder(tmp_path)
    writer.write_folder(tmp_path, [("a.txt", b"new")], force=True)
    assert writer.check_folder(tmp_path)


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_a_sheet_is_ours_on_any_computer_until_it_is_retouched(name, tmp_path, cache):
    save(hits_in("a.jpg"), tmp_path / name)
    path = shutil.copyfile(tmp_path / name, tmp_path / f"copy of {name}")
    shutil.rmtree(cache)
    writer.check_file(path)
    with Image.open(path) as sheet:
        sheet.rotate(1).save(path, exif=sheet.getexif())
    with pytest.raises(LookalikeError, match="has been edited"):
        writer.check_file(path)
