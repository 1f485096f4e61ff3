import os
import shutil
import stat
import threading
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lookalike import Index
from lookalike.core.locations import cache_folder
from lookalike.web.asking import read_ask
from lookalike.web.chores import do_chores
from lookalike.web.desk import Desk
from lookalike.web.recent import Recent
from web_support import until


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def kept():
    return list(cache_folder().glob("previews/*/*.jpg"))


def fill(desk):
    for entry in desk.previews.missing(desk.collection().entries):
        desk.previews.make(entry, "preview")


def test_previews_are_private_and_found_again(index):
    desk = Desk(index)
    entry = desk.collection().entries[0]
    made = desk.previews.make(entry, "thumbnail")
    assert Desk(index).previews.kept(entry, "thumbnail") == made
    if os.name == "posix":
        assert stat.S_IMODE((cache_folder() / "previews").stat().st_mode) == 0o700


def test_previews_stay_under_their_limit(index):
    desk = Desk(index, 200_000)
    fill(desk)
    assert 2 <= len(kept()) < len(index)
    for entry in desk.collection().entries:
        desk.previews.make(entry, "preview")
        assert sum(path.stat().st_size for path in kept()) <= 200_000
    assert desk.previews.kept(entry, "preview")


@pytest.mark.parametrize("limit", [0, 10**9])
def test_previews_are_served_where_none_can_be_kept(index, tmp_path, limit):
    if limit:
        (tmp_path / "cache").write_text("a file in the folder's place")
    desk = Desk(index, limit)
    fill(desk)
    assert desk.previews.make(desk.collection().entries[0], "preview").startswith(b"\xff\xd8")
    assert not kept()


def test_copies_share_a_preview_and_a_removed_picture_loses_its_own(planted, tmp_path):
    folder = tmp_path / "pictures"
    folder.mkdir()
    for source, name in (("face0", "scan 10"), ("face0", "Scan 9"), ("face1", "scan 100")):
        shutil.copy(planted.folder / f"{source}.jpg", folder / f"{name}.jpg")
    desk = Desk(Index.build(folder, tmp_path / "index.zarr"))
    entries = desk.collection().entries
    assert [entry.file.name for entry in entries] == ["Scan 9.jpg", "scan 10.jpg", "scan 100.jpg"]
    assert len({entry.id for entry in entries}) == 3
    fill(desk)
    assert len(kept()) == 4
    (folder / "scan 100.jpg").unlink()
    Index.build(folder, tmp_path / "index.zarr")
    fill(desk)
    assert len(kept()) == 2


def test_previews_are_filled_but_not_during_a_search(index, monkeypatch):
    monkeypatch.setattr("lookalike.web.desk._QUIET", 0)
    desk, stop, counts = Desk(index), threading.Event(), []
    chores = threading.Thread(target=do_chores, args=(desk, stop))

    def in_mid_search(*_):
        if not counts:
            chores.start()
            time.sleep(0.4)
        counts.append(len(kept()))

    try:
        desk.search(read_ask(f'{{"id": "{desk.collection().entries[0].id}"}}'), in_mid_search)
        assert set(counts) == {0}
        until(lambda: len(kept()) == 2 * len(index))
    finally:
        stop.set()
        chores.join()


@given(st.lists(st.tuples(st.sampled_from("abcde"), st.none() | st.integers(0, 12))))
def test_recent_keeps_what_a_list_would(steps):
    recent, naive = Recent(10), []
    for key, size in steps:
        old = [pair for pair in naive if pair[0] == key]
        naive = [pair for pair in naive if pair[0] != key]
        if size is None:
            assert recent.get(key) == (old[0][1] if old else None)
            naive += old
        else:
            recent.put(key, size, size)
            naive.append((key, size))
            while len(naive) > 1 and sum(size for _, size in naive) > 10:
                naive.pop(0)
