import os
import subprocess
import sys
from pathlib import Path

import pytest

from lookalike.core.errors import LookalikeError
from lookalike.output.writer import write_folder
from lookalike.pictures.listing import Listing, list_files

needs_links = pytest.mark.skipif(os.name == "nt", reason="links need privileges")


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(b"abc")


def names(listing):
    return [file.name for file in listing.files]


def test_pictures_are_listed_by_name_with_size_and_time(tmp_path):
    wanted = [".hidden.png", "A.JPG", "b/c/d.Tiff", "b/e.pdf", "f.NEF", "x.jpg/in.heic", "東.jp2"]
    make(tmp_path, *wanted)
    os.utime(tmp_path / "A.JPG", ns=(0, 4 * 10**17))
    listing = list_files(tmp_path)
    assert names(listing) == wanted
    assert listing.files[1] == ("A.JPG", 3, 4 * 10**17)
    assert not listing.skipped


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse the name")
def test_a_name_that_is_not_utf8(tmp_path):
    make(tmp_path, "caf\udce9.jpg")
    assert names(list_files(tmp_path)) == ["caf\udce9.jpg"]


def test_litter_sidecars_and_our_outputs_are_left_out_silently(tmp_path):
    make(tmp_path, "._a.jpg", ".DS_Store", "Thumbs.db", "@eaDir/a.jpg/b.jpg", "__MACOSX/._a.jpg")
    make(tmp_path, "$RECYCLE.BIN/desktop.ini", "a.XMP", "hits.csv", "hits.html", "new.zarr/a/lock")
    make(tmp_path, "index/zarr.json", "index/0", "index/cells/zarr.json", "index/cells/c/0")
    write_folder(tmp_path / "crops", [("q/a.png", b"abc"), ("hits.csv", b"")])
    assert list_files(tmp_path) == Listing([], {}, [])
    assert names(list_files(tmp_path / "crops")) == ["q/a.png"]


def test_a_users_pictures_among_results_or_in_an_index_are_listed(tmp_path):
    write_folder(tmp_path / "out", [("q/ours.png", b"abc"), ("q/retouched.png", b"abd")])
    write_folder(tmp_path / "out/inner", [("ours.png", b"abc")])
    theirs = [
        "a.zarr/b.jpg",
        "index/b.jpg",
        "index/trip/c.jpg",
        "out/q/b.png",
        "out/q/retouched.png",
    ]
    make(tmp_path, "index/zarr.json", *theirs, "~$ prices/a.jpg")
    assert names(list_files(tmp_path)) == [*theirs, "~$ prices/a.jpg"]


def test_a_bin_or_backup_that_holds_a_picture_is_named(tmp_path):
    folders = ["$RECYCLE.BIN", ".Trash-1000", ".picasaoriginals", "Recycler"]
    make(tmp_path, *(f"{folder}/files/a.jpg" for folder in folders))
    assert list_files(tmp_path) == Listing(
        [], dict.fromkeys(folders, "a bin, backup or system folder"), []
    )


def test_anything_else_is_named(tmp_path):
    make(tmp_path, "film.mov", "scan", ".private/a.jpg")
    listing = list_files(tmp_path)
    assert list(listing.skipped) == [".private", "film.mov", "scan"]
    assert not listing.files + listing.unreachable


@needs_links
def test_links_are_followed_once_and_never_in_circles(tmp_path):
    root = tmp_path / "root"
    make(tmp_path, "root/z/a.jpg", "elsewhere/b.jpg", "outside.jpg")
    links = {"again": "z", "z/up": "..", "top": "..", "far": "../elsewhere", "far2": "far"}
    links |= {"far/back": "../root", "gone": "unmounted", "self.jpg": "self.jpg"}
    for name, target in (links | {"c.jpg": "z/a.jpg"}).items():
        (root / name).symlink_to(target)
    listing = list_files(root)
    assert names(listing) == ["c.jpg", "far/b.jpg", "z/a.jpg"]
    assert listing.skipped.keys() == links.keys() - {"far"}
    assert listing.unreachable == ["gone", "self.jpg"]
    assert listing.skipped["gone"] == listing.skipped["self.jpg"] == "broken link"


def test_an_unreadable_folder_is_unreachable(tmp_path, monkeypatch):
    make(tmp_path, "locked/a.jpg", "open/b.jpg")
    scandir = os.scandir

    def guarded(path):
        if Path(path).name == "locked":
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", guarded)
    listing = list_files(tmp_path)
    assert names(listing) == ["open/b.jpg"]
    assert (listing.skipped, listing.unreachable) == ({"locked": "permission denied"}, ["locked"])


def test_a_missing_folder_is_not_an_empty_one(tmp_path):
    with pytest.raises(LookalikeError, match="drive is connected"):
        list_files(tmp_path / "gone")


@pytest.mark.parametrize("module", ["pictures.listing", "formats"])
def test_loads_no_heavy_library(module):
    script = f"import sys, lookalike.{module}; print(*{{'numpy', 'PIL'}} & set(sys.modules))"
    assert not subprocess.check_output([sys.executable, "-c", script]).strip()
