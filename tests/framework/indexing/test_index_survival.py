"""An index survives crashes, damage and full disks, and leaves other people's folders alone."""

import errno
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import zarr

from index_support import (
    REGISTRY,
    Shades,
    assert_clean,
    build,
    cells,
    contents,
    fill,
    layer_of,
    pattern,
    put,
    results,
)
from lookalike import Index, LookalikeError, overlaps
from lookalike.core.errors import DamageError
from lookalike.indexing import writer
from lookalike.indexing.reconciler import Changes
from lookalike.store import bundles
from lookalike.store.manifest import read_manifest, write_manifest
from support import TESTS, run


@pytest.fixture
def folder(tmp_path):
    return fill(tmp_path / "pictures", range(4))


@pytest.fixture
def root(folder):
    """An index with a bundle of every kind."""
    (folder / "empty.jpg").touch()
    return build(folder, feature="shades").path


def everything(root):
    index = Index(root, registry=REGISTRY)
    return results(index), index.info().skipped


def alter(path):
    status, data = path.stat(), bytearray(path.read_bytes())
    if path.name != "zarr.json":
        data[40 % len(data)] ^= 1
    elif b'"lookalike"' in data:
        data = data.replace(b'"pages": 4', b'"pages": 5')
    else:
        data = data.replace(b'"<', b'">').replace(b"|u1", b"|i1")
    path.write_bytes(data)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


HARMS = {
    "missing": Path.unlink,
    "cut": lambda path: os.truncate(path, path.stat().st_size // 2),
    "altered": alter,
}


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize(
    "part",
    [
        "zarr.json",
        "cells-*/zarr.json",
        "cells-*/cells/c.*",
        "cells-*/checksums/c.*",
        "files-*/names/c.*",
        "codec-*/step/c.*",
        "background-*/offsets/c.*",
        "skipped-*/json/c.*",
    ],
)
def test_damage_is_detected_and_then_repaired(folder, root, part, harm):
    before = everything(root)
    HARMS[harm](next(root.glob(part)))
    with pytest.raises(DamageError, match=r"is damaged.*lookalike index"):
        everything(root)
    changes = build(folder).changes
    assert (changes.repaired, everything(root)) == (1, before)
    assert changes.added == (4 if part.startswith(("cells", "codec")) else 0)
    assert build(folder).changes.repaired == 0


def decay(root):
    """Alter the cells as a failing disk does, leaving no trace in the file's times."""
    manifest = read_manifest(root)
    bundle = root / manifest.segments[0].bundles[name := manifest.components[0].name]
    alter(bundle / "cells/c.0.0")
    os.utime(bundle / "zarr.json", (0, 0))
    manifest.segments[0].stamps[name] = bundles.stamp(bundle, "cells", 2)
    write_manifest(root, manifest)


def test_silent_decay_that_a_search_finds_is_repaired(folder, root):
    before = everything(root)
    decay(root)
    with pytest.raises(DamageError):
        everything(root)
    assert (build(folder).changes.repaired, everything(root)) == (1, before)


def test_silent_decay_that_an_update_meets_is_repaired_in_that_run(folder):
    decay(build(folder).path)
    (folder / "3.ppm").unlink()
    assert build(folder).changes.repaired == 1
    assert_clean(folder)


def test_damage_under_an_open_index_is_detected(root):
    results(index := Index(root, registry=REGISTRY))
    HARMS["cut"](next(root.glob("cells-*/cells/c.*")))
    with pytest.raises(DamageError):
        results(index)


def test_without_the_manifest_or_its_spare_the_index_starts_again(folder, root):
    for name in ("zarr.json", "lookalike-writer/spare.json"):
        (root / name).write_bytes(b"")
    assert build(folder).changes.repaired == 1
    assert_clean(folder)


def test_a_disk_that_fills_at_any_step_leaves_a_whole_index(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "SEGMENT_BYTES", 60_000)
    root = build(folder).path
    old, saved = cells(root), shutil.copytree(root, tmp_path / "saved")
    (folder / "0.ppm").unlink()
    new = cells(build(fill(folder, [10, 11])).path)
    for room in itertools.count(0, 7):
        shutil.rmtree(root)
        shutil.copytree(saved, root)
        steps = itertools.count()

        def sync(path, room=room, steps=steps):
            if next(steps) >= room:
                raise OSError(errno.ENOSPC, "No space left on device")

        with monkeypatch.context() as patch:
            patch.setattr(bundles, "sync", sync)
            try:
                build(folder)
                break
            except LookalikeError as error:
                message = str(error)
        assert f"Cannot write the index {root}: No space left" in message
        assert (old.items() & new.items()) <= cells(root).items() <= (old | new).items()
        assert cells(build(folder).path) == new
    assert room > 20


def test_a_read_only_index_is_searched_and_an_update_says_why_it_cannot(folder, root, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.EROFS, "Read-only file system")

    before = contents(root)
    monkeypatch.setattr(os, "mkdir", refuse)
    assert results(Index(root, registry=REGISTRY))
    with pytest.raises(LookalikeError, match=r"Cannot write the index.*Read-only"):
        build(fill(folder, [10]))
    assert contents(root) == before


STALLING = """
import sys, time
from lookalike.cli import main
from lookalike.indexing import encoder
from lookalike.indexing import writer

def stall(path, usual=encoder.digest_of):
    if path.name == "3.ppm":
        print(flush=True)
        time.sleep(60)
    return usual(path)

writer.SEGMENT_BYTES, encoder.digest_of = 1, stall
main()
"""


@pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_a_second_writer_is_refused_and_a_stopped_one_resumes(folder, name):
    root = build(fill(folder.with_name("first"), [0])).path
    with subprocess.Popen(
        [sys.executable, "-c", STALLING, "index", folder, "--index", root, "--threads", "1"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as first:
        try:
            first.stdout.readline()
            while len(Index(root)) < 3:
                assert first.poll() is None
            for write in (lambda: build(folder), Index(root).fit_background):
                with pytest.raises(LookalikeError, match="Another process is writing"):
                    write()
            first.send_signal(getattr(signal, name))
            errors = first.communicate(timeout=30)[1]
        finally:
            first.kill()
    if name == "SIGINT":
        assert (first.returncode, errors.splitlines()[-1][:8]) == (130, "Stopped.")
        assert "Traceback" not in errors
    assert build(folder).changes == Changes(added=1, unchanged=3)
    assert_clean(folder)


@pytest.mark.filterwarnings("ignore:.*is not finished")
def test_searches_during_updates_see_a_whole_index(folder, monkeypatch):
    monkeypatch.setattr(writer, "SEGMENT_BYTES", 60_000)
    index = build(folder)
    alone = {"background": "generic", "refine": False}  # so no score depends on other pictures
    expected = results(index, **alone)

    def churn():
        for seed in range(10, 14):
            put(folder / "extra.ppm", seed)
            build(folder, rebuild=seed % 2)

    with ThreadPoolExecutor(1) as pool:
        churning = pool.submit(churn)
        while not churning.done():
            assert [hit for hit in results(index, **alone) if hit[0] != "extra.ppm"] == expected
            assert len(results(index)) >= len(expected)
        churning.result()
    assert len(index) == 5


def test_plain_zarr_reads_every_array(root):
    results(Index(root, registry=REGISTRY), background="full")
    with warnings.catch_warnings(action="error"):
        group = zarr.open(root, mode="r")
        members = dict(group.members(max_depth=None))
        arrays = {key: node[...] for key, node in members.items() if isinstance(node, zarr.Array)}
    assert group.attrs["lookalike"]["format"] == 2
    assert any(key.endswith("/covariance") for key in arrays)
    for name in read_manifest(root).bundles:
        for key, array in bundles.read_bundle(root / name).items():
            np.testing.assert_array_equal(arrays[f"{name}/{key}"], array)


@pytest.mark.parametrize("rebuild", [False, True])
def test_a_newer_format_is_refused_by_name(folder, root, rebuild):
    group = json.loads((root / "zarr.json").read_text())
    group["attributes"]["lookalike"]["format"] = 3
    (root / "zarr.json").write_text(json.dumps(group))
    before = contents(root)
    for use in (lambda: Index(root), lambda: build(folder, rebuild=rebuild)):
        with pytest.raises(LookalikeError, match=r"has format 3.*Upgrade"):
            use()
    assert contents(root) == before


def test_another_feature_is_refused_by_name(folder, root, monkeypatch):
    before = contents(root)
    with pytest.raises(LookalikeError, match="feature 'shades', not 'hog'"):
        build(folder, feature="hog")
    with pytest.raises(LookalikeError, match=r"'shades:offset=0\.0', not 'shades:offset=1\.0'"):
        build(folder, feature="shades:offset=1")
    with pytest.raises(LookalikeError, match="needs the feature 'shades'"):
        results(Index(root))
    with pytest.raises(LookalikeError, match=r"No feature named 'shades'.*feature="):
        Index.build(folder, root, rebuild=True)
    monkeypatch.setattr(Shades, "identity", "2")
    with pytest.raises(LookalikeError, match="'shades' has changed"):
        build(folder)
    assert contents(root) == before


@pytest.mark.parametrize("rebuild", [False, True])
@pytest.mark.parametrize("kind", ["documents", "zarr", "a file", "the pictures"])
def test_a_strangers_folder_is_never_touched(folder, tmp_path, kind, rebuild):
    place = folder if kind == "the pictures" else tmp_path / "theirs"
    if kind == "documents":
        fill(place / "cells-0123456789abcdef", [0])
    elif kind == "zarr":
        zarr.create_group(place)
    elif kind == "a file":
        place.touch()
    before = contents(tmp_path), set(tmp_path.rglob("*"))
    with pytest.raises(LookalikeError, match="path="):
        build(folder, place, rebuild=rebuild)
    assert (contents(tmp_path), set(tmp_path.rglob("*"))) == before


def test_litter_is_swept_and_a_users_own_files_are_not(folder, root):
    litter = [root / "cells-0123456789abcdef", next(root.glob("codec-*")) / f"partial-{0:016}"]
    for path in (*litter, root / "notes-0123456789abcdef"):
        path.mkdir()
    build(folder)
    assert not any(path.exists() for path in litter)
    assert (root / "notes-0123456789abcdef").exists()


def test_a_missing_index_is_one_line_from_the_command(tmp_path):
    done = run("background", "--index", tmp_path / "none")
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert not (tmp_path / "none").exists()


def test_an_update_waits_for_files_that_are_briefly_in_use(folder, monkeypatch):
    replace, tries = Path.replace, itertools.count()

    def as_on_windows(source, target):
        if source.name.startswith(("partial.json", "cells-")) and next(tries) % 2 == 0:
            raise PermissionError(errno.EACCES, "in use")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    assert build(folder).changes.added == 4
    assert next(tries) > 4


def test_an_index_of_format_1_is_searched_and_updated(tmp_path):
    """The archive is frozen: `shades` on patterns 0 to 2, a copy of 0, a TIFF and an empty file."""
    with tarfile.open(TESTS / "data/index_format_1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    index = Index(tmp_path / "index", registry=REGISTRY)
    assert (len(index), index.info().skipped) == (6, {"empty.jpg": "empty file"})
    assert {hit[0] for hit in results(index, seed=0)[:2]} == {"0.ppm", "in/café.ppm"}
    name, page, box, _ = results(index, seed=4)[0]
    assert (name, page) == ("book.tif", 2)
    assert overlaps(box, (8, 8, 40, 32))[0, 0] > 0.6

    layer = layer_of(index.path)
    decoded = layer.segments[0].grid(0) @ layer.codec.basis.T
    np.testing.assert_allclose(decoded, Shades().cells(np.asarray(pattern(0))), atol=0.02)
    changes = build(fill(tmp_path / "pictures", [5])).changes
    assert (changes.added, changes.unchanged, changes.repaired) == (1, 6, 0)
