"""Real `dask scheduler` and `dask worker` processes, on loopback, against local threads."""

import importlib.util
import os
import pickle
import platform
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cluster_support import Farm, FatalExact, FatalShades, GatedShades, farm, on, until
from index_support import Patches, Shades, build, cells, fill, layer_of, pattern, put, stop_after
from lookalike import Index, LookalikeError, Quota, Registry, join_catalogue, make_windows
from lookalike.compute.cluster import connect, connection, requirements, tasks
from lookalike.compute.cluster.placement import Slot, place
from lookalike.core.candidates import joined
from lookalike.core.errors import DamageError
from lookalike.indexing import staging, writer
from lookalike.interfaces.components import Components
from lookalike.search.pipeline import Search
from lookalike.search.settings import Settings
from lookalike.search.shortlists import merge_shortlists
from lookalike.store import bundles, mapped
from lookalike.store.manifest import WORKSPACE, read_manifest
from lookalike.store.scope import Scope
from support import FACE, QUERY, TESTS, run

__all__ = ["farm"]


@pytest.fixture(scope="module")
def shades(tmp_path_factory):
    """A local index in many segments, with a document, a copy and a broken file."""
    folder = fill(tmp_path_factory.mktemp("shades") / "pictures", range(60))
    put(folder / "book.tif", 70, 71, 72)
    shutil.copy(folder / "3.ppm", folder / "copy.ppm")
    (folder / "broken.jpg").write_bytes(b"no picture")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(writer, "SEGMENT_BYTES", 2000)
        return build(folder, feature=Shades())


def search(index, **options):
    return index.search(pattern(1), (8, 8, 40, 32), **options)


def test_indexing_equals_local(farm, shades, tmp_path):
    folder = shutil.copytree(shades.folder, tmp_path / "pictures")
    built = build(folder, feature="shades", scheduler=farm.address)
    assert (built.changes, cells(built.path)) == (shades.changes, cells(shades.path))
    (folder / "4.ppm").rename(folder / "moved.ppm")
    changes = build(folder, scheduler=farm.client).changes
    assert (changes.added, changes.reused) == (0, 1)


def test_workers_vote_in_the_inverted_files(farm, shades, tmp_path):
    local = build(shades.folder, tmp_path / "index", feature=Shades(), add=Patches())
    far = build(
        shades.folder, tmp_path / "far", feature=Shades(), add=Patches(), scheduler=farm.client
    )
    assert read_manifest(far.path).component("patches").postings
    options = {"top": 3, "using": "patches", "refine": False, "exclude": "2*"}
    assert far.search(pattern(1), **options) == local.search(pattern(1), **options)


def test_several_folders_and_a_catalogue(farm, tmp_path):
    folders = fill(tmp_path / "a", range(20)), fill(tmp_path / "b", range(20, 40))
    built = build(folders, tmp_path / "index", feature="shades", scheduler=farm.client)
    rows = "".join(f"{seed},{1800 + seed}\n" for seed in range(40))
    (tmp_path / "dates.csv").write_text(f"file,date\n{rows}")
    join_catalogue(built, tmp_path / "dates.csv")
    hits = search(built, where="date=1819..1820")
    assert {hit.image: hit.fields["date"] for hit in hits} == {
        "a/19.ppm": "1819",
        "b/20.ppm": "1820",
    }


def assert_as_local(index, shades):
    """The same cells, and no litter."""
    assert cells(index.path) == cells(shades.path)
    assert len(list(index.path.iterdir())) == len(read_manifest(index.path).bundles) + 2
    assert not list(index.path.glob("*/partial-*"))


def test_cells_are_written_and_compacted_by_workers_alone(farm, tmp_path, monkeypatch):
    folder = fill(tmp_path / "pictures", range(64))
    results = []
    usual, write = connection.Connection.result, bundles.write_bundle

    def anything_but_cells(folder, kind, *arguments, **options):
        assert kind != "cells"
        return write(folder, kind, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(bundles, "write_bundle", anything_but_cells)
        patch.setattr(mapped.Mapped, "words", None)
        patch.setattr(writer, "SEGMENT_BYTES", 16_000)
        patch.setattr(
            connection.Connection, "result", lambda *a: results.append(usual(*a)) or results[-1]
        )
        root = build(folder, feature="shades", scheduler=farm.client).path
        before = {entry.bundles["shades"] for entry in read_manifest(root).segments}
        for seed in range(0, 64, 2):
            (folder / f"{seed}.ppm").unlink()
        build(folder, scheduler=farm.client)
    assert len(before) > 3
    assert (
        len(before & {entry.bundles["shades"] for entry in read_manifest(root).segments})
        < len(before) / 2
    )
    assert len(cells(root)) == 32
    travelled = pickle.dumps(results)
    assert not any(words[:32] in travelled for words in cells(root).values())


def test_a_picture_that_two_workers_stored_is_one_picture(farm, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "SEGMENT_BYTES", 40_000)
    monkeypatch.setattr(writer, "_MOST_DEAD", 1)
    folder = fill(tmp_path / "pictures", range(40))
    for name in ("z.ppm", "zz.ppm"):
        shutil.copy(folder / "0.ppm", folder / name)
        index = build(folder, feature="shades", scheduler=farm.client)
        assert index.changes.reused == 1
        assert sum(len(each.headers) for each in layer_of(index.path).segments.values()) == 41
        assert len(Scope(layer_of(index.path)).table) == 40


def test_tasks_that_run_twice_leave_nothing_behind(farm, shades, tmp_path, monkeypatch):
    def twice(work, items, usual=tasks.first_batch):
        first = usual(work, items)
        usual(work, items)
        return first

    monkeypatch.setattr(tasks, "first_batch", twice)
    built = build(shades.folder, tmp_path / "i", feature="shades", scheduler=farm.client)
    assert built.changes == shades.changes
    assert_as_local(built, shades)


CLIENT = """
import sys
from lookalike.indexing import writer
from cluster_support import GatedShades
from index_support import build

writer.SEGMENT_BYTES = 4000
folder, root, gate, address = sys.argv[1:]
build(folder, root, feature=GatedShades(gate=gate), scheduler=address)
"""


def test_a_killed_client_resumes_and_its_straggler_does_no_harm(farm, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "SEGMENT_BYTES", 4000)
    folder, root = fill(tmp_path / "pictures", range(40)), tmp_path / "index"
    (gate := tmp_path / "gate").touch()
    feature = GatedShades(gate=str(gate))
    with pytest.raises(KeyboardInterrupt):  # the codec is fitted, which would reach the gate too
        build(folder, feature=feature, progress=stop_after(5))
    begun = len(Index(root))
    command = [sys.executable, "-c", CLIENT, folder, root, gate, farm.address]
    with subprocess.Popen(command, cwd=TESTS) as client:
        try:
            until(lambda: Path(f"{gate}.reached").exists() and len(Index(root)) > begun)
        finally:
            client.kill()
    kept = len(Index(root))
    assert list((root / WORKSPACE).glob("partial-*"))
    changes = build(folder, feature=feature).changes
    assert (changes.added, changes.unchanged) == (40 - kept, kept)
    before = sorted(root.rglob("*"))
    gate.unlink()
    until(lambda: not any(farm.client.run(lambda dask_worker: dask_worker.active_keys).values()))
    assert sorted(root.rglob("*")) == before
    assert cells(root) == cells(build(folder, tmp_path / "clean", feature=feature).path)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"searcher": "reference", "per_image": 3},
        {"model": "esvm"},
        {"model": "whitened-cosine", "include": "1*"},
        {"background": "full", "searcher": "exact"},
    ],
    ids=str,
)
def test_a_search_equals_local(farm, shades, options):
    assert search(on(farm.client, shades), **options) == search(shades, **options)


def test_work_on_parts_can_take_its_scanner_along(farm, shades):
    def described(index):
        snapshots = index.snapshots
        scanner = Search(snapshots.open(), Settings(), snapshots.execution()).dense[0].scanner

        def describe(part):
            mean = scanner.statistics.gaussian((1, 1)).mean.tolist()
            return scanner.scope.files(part.number, part.pictures[0]), mean

        return list(scanner.each(describe, list(scanner.scope.parts(10**6))[:4], ""))

    assert described(on(farm.client, shades)) == described(shades)


def test_a_search_is_planned_without_reading_any_segment(shades, monkeypatch):
    layer = on(None, shades).snapshots.read(Components.layer)
    assert layer.segments
    with monkeypatch.context() as patch:
        patch.setattr(bundles, "_read_array", None)
        pieces = Scope(layer).pieces(300, 1)
    found = [(p.number, picture) for p in pieces for picture in p.part().pictures.tolist()]
    assert found == Scope(layer).table[["segment", "picture"]].tolist()


def test_segments_beyond_the_limit_of_open_files_are_searched_too(shades, monkeypatch):
    expected = search(shades)
    monkeypatch.setattr(mapped, "_MOST_MAPPED", 0)
    assert search(on(None, shades)) == expected


def test_statistics_equal_local(farm, shades, tmp_path):
    fitted = []
    for name, scheduler in (("local", None), ("far", farm.client)):
        root = shutil.copytree(shades.path, tmp_path / name)
        index = Index(root, registry=shades.registry, scheduler=scheduler)
        index.fit_background(40)
        index.fit_background(shape=(3, 4), windows=500)
        (folder,) = root.glob("*/full-3x4")
        fitted.append((bundles.read_bundle(folder), search(index)))
    (near, near_hits), (far, far_hits) = fitted
    # BLAS rounds differently with another number of threads.
    for key in ("mean", "covariance", "values"):
        np.testing.assert_allclose(far[key], near[key], atol=1e-6)
    assert [hit.image for hit in far_hits] == [hit.image for hit in near_hits]
    np.testing.assert_allclose(far_hits.scores, near_hits.scores, atol=1e-3)


def test_the_command_line(farm, planted, index, tmp_path):
    far = "--index", tmp_path / "far", "--scheduler", farm.address
    assert run("index", planted.folder, *far).returncode == 0
    asked = "search", QUERY, "--box", FACE, "--format", "csv"
    assert run(*asked, *far).stdout == run(*asked, "--index", index.path).stdout != ""
    assert run("background", "--pictures", 2, *far).returncode == 0


def test_workers_get_what_a_searcher_prepared(farm, planted, tmp_path):
    (tmp_path / "few").mkdir()
    for name in ("face0.jpg", "face2.jpg"):
        shutil.copy(planted.folder / name, tmp_path / "few")
    indexes = [Index.build(tmp_path / "few", tmp_path / name) for name in "ab"]
    far, near = (
        index.search(QUERY, FACE, searcher="objectness")
        for index in (on(farm.client, indexes[0]), indexes[1])
    )
    assert far == near


def test_segments_stay_where_they_are_warm_and_little_travels(farm, shades, monkeypatch):
    def warm():
        names = farm.client.run(lambda: list(map(str, mapped._Warm.opened))).values()
        return [{name for name in each if name.startswith(str(shades.path))} for each in names]

    sent, submit = [], farm.client.submit
    farm.client.run(lambda: mapped._Warm.opened.clear())
    monkeypatch.setattr(farm.client, "submit", lambda *a, **k: sent.append(a) or submit(*a, **k))
    search(on(farm.client, shades))
    first, second = warm()
    assert not first & second
    assert len(first | second) == shades.info().segments > 20
    offsets = bundles.read_bundle(shades.path / layer_of(shades.path).entry.background)["offsets"]
    assert offsets.tobytes()[:64] not in pickle.dumps(sent)
    search(on(farm.address, shades), searcher="exact", top=3)
    assert warm() == [first, second]


def test_a_worker_that_dies_during_indexing_changes_nothing(farm, shades, tmp_path):
    def die_after_writing():
        usual = staging.Staging.write
        staging.Staging.write = lambda *arguments: (usual(*arguments), os._exit(1))

    with farm.worker("doomed") as doomed, farm.worker("late") as late:
        farm.client.run(die_after_writing, workers=[farm.names()["late"]])
        built = build(shades.folder, tmp_path / "i", feature=FatalShades(), scheduler=farm.client)
        assert doomed.wait(10) == late.wait(10) == 1
    assert built.changes == shades.changes
    assert_as_local(built, shades)


def test_a_worker_that_dies_during_a_search_changes_nothing(farm, shades):
    with farm.worker("doomed") as doomed:
        found = search(on(farm.client, shades), searcher=FatalExact())
        assert doomed.wait(10) == 1
    assert found == search(shades, searcher="exact")


def test_a_worker_that_lacks_something_is_named_before_work(farm, shades, tmp_path):
    def forbid(folder, forbidden):
        usual = os.access
        os.access = lambda path, mode: (
            not (mode == forbidden and Path(path).is_relative_to(folder)) and usual(path, mode)
        )

    def refused(complaint, job, *arguments, **options):
        stages = []
        with pytest.raises(LookalikeError, match=rf"^The worker bare \(tcp.*\) {complaint}"):
            job(*arguments, **options, progress=lambda *step: stages.append(step))
        assert not stages

    checked = connect(farm.client)
    checked.require([Shades()])
    with farm.worker("bare", sees_tests=False):
        refused("lacks the feature", lambda progress: list(checked.map(abs, range(9))))
        fresh, bare = (shades.folder, tmp_path / "i"), [farm.names()["bare"]]
        refused(
            "lacks the feature 'shades'", build, *fresh, feature="shades", scheduler=farm.client
        )
        refused(
            "lacks the searcher 'exact'", search, on(farm.client, shades), searcher=FatalExact()
        )
        farm.client.run(forbid, tmp_path, os.W_OK, workers=bare)
        refused("cannot write to", build, *fresh, feature="hog", scheduler=farm.client)
        farm.client.run(forbid, shades.folder.parent, os.R_OK, workers=bare)
        farm.client.run(lambda: requirements._MET.clear())
        refused("cannot see the index", search, on(farm.client, shades))
        refused("cannot see the collection", build, *fresh, feature="hog", scheduler=farm.client)


def test_no_worker_is_blamed_for_a_damaged_index(farm, shades, tmp_path):
    root = shutil.copytree(shades.path, tmp_path / "i")
    shutil.rmtree(root / read_manifest(root).components[0].vocabulary)
    with pytest.raises(DamageError):
        search(Index(root, registry=shades.registry, scheduler=farm.client))


def test_a_cluster_without_workers_or_scheduler_is_not_waited_for(shades, tmp_path, monkeypatch):
    monkeypatch.setattr("lookalike.compute.cluster.connection.PATIENCE_SECONDS", 0.2)
    with ExitStack() as stack:
        lone = Farm(stack, tmp_path)
        index = on(lone.address, shades)
        with lone.worker("doomed"), pytest.raises(LookalikeError, match="has no workers"):
            search(index, searcher=FatalExact())
        lone.client.close()
        with pytest.raises(LookalikeError, match="Client is closed"):
            on(lone.client, shades)
        lone.scheduler.kill()
        with pytest.raises(LookalikeError, match="Lost the connection"):
            search(index)


@pytest.mark.parametrize("listens", [False, True])
def test_an_unreachable_scheduler_is_one_line(index, listens):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        if listens:
            closed.listen()
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        result = run("search", QUERY, "--index", index.path, "--scheduler", address, timeout=60)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1
    assert line.startswith(f"Error: Cannot reach a dask scheduler at {address!r}.")


FAULTS = """
import resource, numpy
from lookalike.compute.cluster.tasks import _reuse_freed_memory

for prepare in (tuple, _reuse_freed_memory):
    prepare()
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(50):
        numpy.ones(250_000)
    print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="dask's setting is for glibc")
def test_a_worker_reuses_freed_memory():
    from dask import config

    theirs = config.get("distributed.nanny.pre-spawn-environ")
    environment = os.environ | {name: str(value) for name, value in theirs.items()}
    output = subprocess.check_output([sys.executable, "-c", FAULTS], env=environment)
    before, after = map(int, output.split())
    assert after < before / 10


def test_a_missing_extra_is_named(index, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(LookalikeError, match="the extra `cluster`"):
        Index(index.path, registry=Registry(), scheduler="tcp://127.0.0.1:1")


def test_segments_spread_evenly_and_only_a_lost_workers_move():
    slots, names = [Slot(f"at{n}", f"w{n}", 0) for n in range(5)], list(map(str, range(5000)))
    before, after = place(names, slots), place(names, slots[1:])
    assert all(850 < before.count(slot) < 1150 for slot in slots)
    assert all(old in (new, slots[0]) for old, new in zip(before, after, strict=True))


@given(seed=st.integers(0, 999), total=st.integers(1, 80), split=st.integers(0, 12))
def test_merging_in_stages_keeps_the_best(seed, total, split):
    random, owners, lists = np.random.default_rng(seed), np.array([0, 1, 0]), []
    for number in range(12):
        lists.append(make_windows(random.integers(3, size=9), 0, 0, 0, random.integers(40, size=9)))
        lists[-1]["segment"] = number

    def merge(tables):
        return merge_shortlists(owners, Quota(9, total), np.full(2, -np.inf, np.float32), tables)

    found, every = merge([merge(lists[:split]), merge(lists[split:])]), joined(lists)
    for query in (0, 1):
        ours, wanted = (np.sort(t["score"][owners[t["probe"]] == query]) for t in (found, every))
        np.testing.assert_array_equal(ours, wanted[wanted >= wanted[-total:][0]])
