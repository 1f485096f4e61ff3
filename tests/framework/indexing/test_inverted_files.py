"""A stranger's matcher gets inverted files, whose answers do not depend on the index's history."""

import shutil
from contextlib import suppress

import numpy as np
import pytest

from index_support import ASKED, Patches, Shades, fill, patch_words, pattern, stop_after
from lookalike import Index, LookalikeError, Postings, Registry
from lookalike.core.errors import DamageError
from lookalike.indexing import inverter, writer
from lookalike.store.manifest import read_manifest


class Later(Shades):
    name = "later"


REGISTRY = Registry([Shades, Later, Patches])


def build(folder, name="index", **options):
    options |= {"feature": "shades", "add": "patches", "registry": REGISTRY}
    return Index.build(folder, folder.with_name(name), **options)


def found(index, seed=1, top=2, **options):
    hits = index.search(pattern(seed), top=top, using="patches", refine=False, **options)
    return [(hit.image, hit.score) for hit in hits]


def files(index):
    return read_manifest(index.path).component("patches").postings


def assert_best(index, seeds, seed=1, **options):
    """The hits score as the best of these pictures do, and few others were asked about."""
    ASKED.clear()
    hits, wanted = found(index, seed, **options), patch_words(np.asarray(pattern(seed)))
    votes = {f"{n}.ppm": np.sum(patch_words(np.asarray(pattern(n))) == wanted) for n in seeds}
    assert [votes[image] for image, _ in hits] == sorted(votes.values())[:-3:-1]
    assert len(ASKED) == 6
    return hits


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "SEGMENT_BYTES", 6000)
    monkeypatch.setattr(writer, "_MOST_DEAD", 0.3)
    monkeypatch.setattr(inverter, "BATCH", 2)
    return fill(tmp_path / "pictures", range(20))


def test_updates_add_small_files_and_end_as_a_clean_build_does(folder):
    before = files(build(folder))
    assert files(build(folder)) == before
    index = build(fill(folder, [20]))
    assert files(index).keys() > before.keys()
    assert assert_best(index, range(21), 20)[0][0] == "20.ppm"
    for seed in range(21, 27):
        assert len(files(build(fill(folder, [seed])))) <= 4
    (folder / "1.ppm").unlink()
    assert any(entry.dead for entry in read_manifest(build(folder).path).segments)
    assert_best(index, {*range(27)} - {1})
    for seed in range(4, 16):
        (folder / f"{seed}.ppm").unlink()
    build(folder)
    clean, left = build(folder, "clean"), [0, 2, 3, *range(16, 27)]
    for seed in (1, 5, 22):
        assert assert_best(index, left, seed) == found(clean, seed)
    assert {path.name for path in index.path.glob("postings-*")} == files(index).keys()


def test_filters_come_before_the_shortlist_and_files_have_a_limit(folder, monkeypatch):
    monkeypatch.setattr(inverter, "MOST_POSTINGS", 6 * 48)
    index = build(folder)
    assert len(files(index)) >= 4
    assert_best(index, [0, *range(2, 10)], exclude="1*")


def test_a_lookup_keeps_to_the_pictures_that_the_feature_in_use_has(folder):
    build(fill(folder / "drive", range(30, 36)).parent)
    (folder / "drive").rename(folder.with_name("away"))
    index = Index.build(folder, folder.with_name("index"), add="later", registry=REGISTRY)
    with pytest.warns(UserWarning, match="'later' did not search 6"):
        hits = index.search(pattern(33), top=1, using=["later", "patches"], refine=False)
    assert hits
    assert not any("drive" in hit.image for hit in hits)


def test_an_interrupted_build_is_searched_whole(folder):
    with suppress(KeyboardInterrupt):
        build(folder, progress=stop_after(17), threads=1)
    index = Index(folder.with_name("index"), registry=REGISTRY)
    snapshot = index.snapshots.open().snapshot
    names = [
        file.name for n in range(len(snapshot.manifest.segments)) for file, _ in snapshot.files(n)
    ]
    assert files(index)
    with pytest.warns(UserWarning, match="not finished"):
        assert [found(index, int(name[:-4]))[0][0] for name in names] == names
    assert_best(build(folder), range(20))


@pytest.mark.parametrize("part", ["postings/c.0.0", "directory/c.0.0", None])
def test_damage_is_named_and_repaired_without_describing_again(folder, part):
    index = build(folder)
    bundle = index.path / next(iter(files(index)))
    if part:
        data = bytearray((bundle / part).read_bytes())
        data[9] ^= 1
        (bundle / part).write_bytes(data)
    else:
        shutil.rmtree(bundle)
    with pytest.raises(DamageError, match=bundle.name):
        found(index)
    index = build(folder)
    assert (index.changes.repaired, index.changes.added, index.changes.completed) == (1, 0, 0)
    assert_best(index, range(20))


def test_postings_of_the_wrong_type_are_refused(folder, monkeypatch):
    monkeypatch.setattr(Patches, "post", lambda _, rows, __: Postings(*[rows.pictures] * 3))
    with pytest.raises(LookalikeError, match="must post a uint16 word"):
        build(folder)
