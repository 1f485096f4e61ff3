import os
import shutil
import stat
import threading
import time

import pytest

from lookalike import Index
from lookalike.core.locations import cache_folder
from lookalike.web.requests import SearchRequest
from lookalike.web.service import SearchService
from lookalike.web.warmup import warm_up
from web_support import until


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def kept():
    return list(cache_folder().glob("previews/*/*.jpg"))


def fill(service):
    for entry in service.previews.missing(service.collection().entries):
        service.previews.make(entry, "preview")


def test_previews_are_private_and_found_again(index):
    service = SearchService(index)
    entry = service.collection().entries[0]
    made = service.previews.make(entry, "thumbnail")
    assert SearchService(index).previews.kept(entry, "thumbnail") == made
    if os.name == "posix":
        assert stat.S_IMODE((cache_folder() / "previews").stat().st_mode) == 0o700


def test_previews_stay_under_their_limit(index):
    service = SearchService(index, 200_000)
    fill(service)
    assert 2 <= len(kept()) < len(index)
    for entry in service.collection().entries:
        service.previews.make(entry, "preview")
        assert sum(path.stat().st_size for path in kept()) <= 200_000
    assert service.previews.kept(entry, "preview")


@pytest.mark.parametrize("limit", [0, 10**9])
def test_previews_are_served_where_none_can_be_kept(index, tmp_path, limit):
    if limit:
        (tmp_path / "cache").write_text("a file in the folder's place")
    service = SearchService(index, limit)
    fill(service)
    assert service.previews.make(service.collection().entries[0], "preview").startswith(b"\xff\xd8")
    assert not kept()


def test_copies_share_a_preview_and_a_removed_picture_loses_its_own(planted, tmp_path):
    folder = tmp_path / "pictures"
    folder.mkdir()
    for source, name in (("face0", "scan 10"), ("face0", "Scan 9"), ("face1", "scan 100")):
        shutil.copy(planted.folder / f"{source}.jpg", folder / f"{name}.jpg")
    service = SearchService(Index.build(folder, tmp_path / "index.zarr"))
    entries = service.collection().entries
    assert [entry.file.name for entry in entries] == ["Scan 9.jpg", "scan 10.jpg", "scan 100.jpg"]
    assert len({entry.id for entry in entries}) == 3
    fill(service)
    assert len(kept()) == 4
    (folder / "scan 100.jpg").unlink()
    Index.build(folder, tmp_path / "index.zarr")
    fill(service)
    assert len(kept()) == 2


def test_previews_are_filled_but_not_during_a_search(index, monkeypatch):
    monkeypatch.setattr("lookalike.web.service._QUIET", 0)
    service, stop, counts = SearchService(index), threading.Event(), []
    warmup = threading.Thread(target=warm_up, args=(service, stop))

    def in_mid_search(*_):
        if not counts:
            warmup.start()
            time.sleep(0.4)
        counts.append(len(kept()))

    try:
        service.search(SearchRequest(service.collection().entries[0].id), in_mid_search)
        assert set(counts) == {0}
        until(lambda: len(kept()) == 2 * len(index))
    finally:
        stop.set()
        warmup.join()
