import errno
import os
import zipfile
from pathlib import Path

import pytest
from PIL import Image

from lookalike import Box, Hit, Hits, LookalikeError
from lookalike.formats import format_for, render, save
from lookalike.pictures.listing import Listing, list_files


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
    save(hits_in("a.jpg"), tmp_path, "yolo")
    (tmp_path / f"labels/{name}.txt").write_text("corrected")
    before = contents(tmp_path)
    with pytest.raises(LookalikeError, match=cause):
        save(hits_in("b.jpg"), tmp_path, "yolo")
    assert contents(tmp_path) == before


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


@pytest.mark.skipif(os.name == "nt", reason="needs links, modes and named pipes")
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
