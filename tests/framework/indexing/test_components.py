"""One index holds several features and matchers."""

import json
import shutil
import tarfile
import tracemalloc
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pytest
from PIL import Image

from index_support import Shades, cells, fill, pattern, put, stop_after
from lookalike import (
    Feature,
    Index,
    LookalikeError,
    LookalikeWarning,
    Matcher,
    Registry,
    Traits,
    make_candidates,
)
from lookalike.core.errors import DamageError
from lookalike.indexing import writer
from lookalike.indexing.reconciler import Changes
from lookalike.pictures.reader import Pages
from lookalike.store.manifest import read_manifest
from support import TESTS

CALLS = Counter()


@dataclass(frozen=True)
class Coarse(Shades):
    name = "coarse"

    @property
    def traits(self):
        return replace(super().traits, picture_cells=100)

    def pyramid(self, pixels, shapes):
        CALLS["coarse"] += 1
        return super().pyramid(pixels, shapes)


@dataclass(frozen=True)
class Corners(Matcher):
    """Proposes the whole of each picture whose corners have the query's shades of red."""

    name = "corners"

    def fit(self, pictures):
        return {"seen": np.array([sum(1 for _ in pictures)])}

    def describe(self, picture, vocabulary, min_size):
        CALLS["corners"] += 1
        words = picture.pixels[[0, 0, -1, -1], [0, -1, 0, -1], 0]
        return {"word": words, "corner": np.arange(4, dtype=np.uint8)}

    def plan(self, examples, vocabulary):
        return examples[0].pixels[[0, 0, -1, -1], [0, -1, 0, -1], 0].tolist()

    def propose(self, plan, rows, pictures, quota):
        alike = rows.columns["word"] == np.take(plan, rows.columns["corner"])
        votes = np.bincount(rows.pictures[alike], minlength=len(rows.sizes))
        found = pictures[votes[pictures] > 1]
        poses = np.eye(2, 3) * rows.sizes[found, :, np.newaxis]
        return make_candidates(found, poses, 100 * votes[found], votes[found])


REGISTRY = Registry([Shades, Coarse, Corners])


def build(folder, name="index", **options):
    return Index.build(folder, folder.with_name(name), registry=REGISTRY, **options)


def found(index, seed=1, **options):
    hits = index.search(pattern(seed), top=1000, **options)
    return [(hit.image, hit.page, hit.box, round(hit.score, 3)) for hit in hits]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "SEGMENT_BYTES", 6000)
    put(tmp_path / "pictures/book.tif", 20, 21)
    return fill(tmp_path / "pictures", range(6))


def test_each_page_is_decoded_once_for_all(tmp_path, monkeypatch):
    reads, usual = [], Pages.read
    monkeypatch.setattr(Pages, "read", lambda *given: reads.append(given[0].name) or usual(*given))
    info = build(fill(tmp_path / "pictures", range(3))).info()
    assert (info.features, info.matchers, len(reads)) == (["hog"], ["keypoints"], 3)


def test_a_named_feature_stands_alone_unless_more_is_added(folder):
    assert build(folder, feature="shades").info().matchers == []
    info = build(folder, "both", feature="shades", add=["corners", "coarse:offset=1"]).info()
    assert (info.features, info.matchers) == (["shades", "coarse:offset=1.0"], ["corners"])
    again = build(folder, "both", rebuild=True).info()
    assert (again.features, again.matchers) == (info.features, info.matchers)
    assert build(folder, "both", feature="shades", rebuild=True).info().features == ["shades"]


def test_adding_computes_only_that_and_ends_as_if_it_had_always_been_there(folder):
    root = build(folder, feature="shades", add="coarse").path
    before, alone = read_manifest(root).bundles, found(Index(root, registry=REGISTRY))
    CALLS.clear()
    index = build(folder, add="corners")
    assert (index.changes, CALLS) == (Changes(unchanged=8, completed=8), {"corners": 8})
    assert before < read_manifest(root).bundles
    together = build(folder, "together", feature="shades", add=["coarse", "corners"])
    for using in ("shades", "coarse", "corners", ["coarse", "corners"], "shades,coarse"):
        assert found(index, using=using) == found(together, using=using) != []
    assert found(index, using=["shades", "coarse"]) == alone
    assert found(index, 21, using="corners") == [("book.tif", 2, (0, 0, 64, 48), 400)]
    assert build(folder, add="corners").changes == Changes(unchanged=8)


def test_a_feature_ranks_in_a_shared_index_as_in_its_own(folder):
    shared = build(folder, feature="shades", add=["coarse", "corners"])
    assert found(shared, using="coarse") == found(build(folder, "own", feature="coarse"))


def test_an_interrupted_addition_is_hidden_and_resumes(folder):
    index = build(folder, feature="shades")
    before = found(index)
    with pytest.raises(KeyboardInterrupt):
        build(folder, add="corners", progress=stop_after(5), threads=1)
    assert (found(index), index.info().matchers) == (before, [])
    assert 0 < build(folder, add="corners").changes.completed < 8
    assert [hit[0] for seed in range(6) for hit in found(index, seed, using="corners")] == [
        f"{seed}.ppm" for seed in range(6)
    ]


def test_an_addition_that_was_given_up_holds_nothing_up(folder):
    build(folder, feature="shades")
    with pytest.raises(KeyboardInterrupt):
        build(folder, add="corners", progress=stop_after(5), threads=1)
    index = build(folder)
    assert (index.changes, index.info().matchers) == (Changes(unchanged=8), [])


@pytest.mark.parametrize("added", ["corners", "coarse"])
def test_pictures_that_are_away_are_described_when_they_return(folder, added):
    fill(folder / "drive", range(10, 13))
    before = found(build(folder, feature="shades"), 11)
    (folder / "drive").rename(folder.with_name("away"))
    index = build(folder, add=added)
    assert (index.changes.completed, index.changes.kept) == (8, {"drive": 3})
    assert found(index, 11, using="shades") == before
    with pytest.warns(LookalikeWarning, match=f"{added!r} did not search 3 of the pictures"):
        assert not any("drive" in hit[0] for hit in found(index, 11, using=added))
    (folder / "0.ppm").unlink()  # so that segments with gaps are copied
    build(folder)
    folder.with_name("away").rename(folder / "drive")
    assert build(folder).changes.completed == 3
    assert "drive/11.ppm" in [hit[0] for hit in found(index, 11, using=added)]


def test_rows_follow_renames_deletions_and_filters(folder):
    index = build(folder, feature="shades", add="corners")
    (folder / "1.ppm").rename(folder / "one.ppm")
    for seed in (0, 2):
        (folder / f"{seed}.ppm").unlink()
    shutil.copy(folder / "3.ppm", folder / "three.ppm")
    CALLS.clear()
    build(folder)
    named = [[hit[0] for hit in found(index, seed, using="corners")] for seed in range(4)]
    assert (named, CALLS) == ([[], ["one.ppm"], [], ["3.ppm", "three.ppm"]], {})
    assert found(index, using="corners", exclude="one*") == []
    assert not index.search(folder / "one.ppm", using="corners", exclude_own=True)


@pytest.mark.parametrize("part", ["rows-*/rows/c.*", "rows-*/starts/c.*", "vocabulary-*/seen/c.*"])
def test_damaged_rows_are_detected_and_only_they_are_computed_again(folder, part):
    root = build(folder, feature="shades", add=["coarse", "corners"]).path
    before = [found(Index(root, registry=REGISTRY), seed, using="corners") for seed in range(6)]
    path = next(root.glob(part))
    path.write_bytes(bytes(byte ^ 1 for byte in path.read_bytes()))
    with pytest.raises(DamageError):
        found(Index(root, registry=REGISTRY), using="corners")
    CALLS.clear()
    index = build(folder)
    assert (index.changes.repaired, index.changes.added, set(CALLS)) == (1, 0, {"corners"})
    assert [found(index, seed, using="corners") for seed in range(6)] == before


def test_a_vocabulary_is_fitted_again_only_while_its_sample_doubles(folder):
    def seen():
        return build(folder).snapshots.open().snapshot.vocabulary("corners")["seen"][0]

    build(folder, feature="shades", add="corners")
    fill(folder, [30])
    assert seen() == 8
    fill(folder, range(40, 47))
    assert seen() == 16


def test_repairing_a_codec_keeps_the_background_that_was_asked_for(tmp_path):
    index = build(fill(tmp_path / "pictures", range(4)), feature="hog")
    index.fit_background()
    before = found(index)
    next(index.path.glob("codec-*/step/c.*")).unlink()
    assert build(index.folder).changes.notes == []
    assert (index.info().background, found(index)) == ("collection", before)
    assert "statistics that you fitted" in build(index.folder, rebuild=True).changes.notes[0]


@pytest.mark.parametrize("trait", ["picture_cells", "levels_per_octave", "kept_channels"])
def test_a_changed_geometry_is_noticed(folder, monkeypatch, trait):
    root, traits = build(folder, feature="shades").path, Shades().traits
    monkeypatch.setattr(Shades, "traits", replace(traits, **{trait: 3}))
    for use in (lambda: build(folder), lambda: found(Index(root, registry=REGISTRY))):
        with pytest.raises(LookalikeError, match=f"'shades' has changed.*its {trait}.*rebuild"):
            use()


def test_mistakes_are_named(folder):
    class Zeros(Feature):
        name, traits = "zeros", Traits(4, 2)

        def cells(self, pixels):
            return np.zeros((len(pixels) // 4, pixels.shape[1] // 4, 2), np.float32)

    class Ragged(Corners):
        name = "ragged"

        def describe(self, picture, vocabulary, min_size):
            return {"a": np.zeros(2), "b": np.zeros(3)}

    index = build(folder, feature="shades")
    for message, attempt in {
        "No feature or matcher named 'corner'. Did you": lambda: build(folder, add="corner"),
        "not 'shades:offset=2.0'": lambda: build(folder, add="shades:offset=2"),
        "only one plugin named": lambda: build(folder, add=["coarse", "coarse:offset=1"]),
        "To hold both, give `add='coarse'`": lambda: build(folder, feature="coarse"),
        "holds shades, and no 'dinov2'.*add='dinov2'": lambda: found(index, using="dinov2"),
        "'zeros' gives only zeros": lambda: build(folder, "other", feature=Zeros()),
        "'ragged' must give": lambda: build(folder, add=Ragged()),
    }.items():
        with pytest.raises(LookalikeError, match=message):
            attempt()
    assert index.info().features == ["shades"]


@pytest.fixture
def old(tmp_path):
    """The pictures of a frozen index of format 1, which lies beside them."""
    with tarfile.open(TESTS / "data/index_format_1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "pictures"


@pytest.mark.parametrize("steps", [1, 3, 99])
def test_format_1_gains_a_matcher_wherever_it_is_interrupted(old, steps):
    index = Index(old.with_name("index"), registry=REGISTRY)
    before, stored = found(index), cells(index.path)
    assert index.info().format == 1
    with suppress(KeyboardInterrupt):
        build(old, add="corners", progress=stop_after(steps))
    assert [hit[:3] for hit in found(index, using="shades")] == [hit[:3] for hit in before]
    build(old, add="corners")
    assert (index.info().format, cells(index.path)) == (2, stored)
    assert found(index, 2, using="corners")[0][0] == "2.ppm"


def test_format_1_has_pictures_computed_again_if_their_pyramids_would_differ(old, monkeypatch):
    monkeypatch.setattr(Shades, "traits", replace(Shades().traits, picture_cells=100))
    assert build(old).changes.added == 5
    assert build(old).changes.added == 0
    manifest = json.loads((old.with_name("index") / "zarr.json").read_text())
    assert manifest["attributes"]["lookalike"]["components"][0]["geometry"]["picture_cells"] == 100


def test_format_1_is_checked_again_for_pictures_that_were_away(old, monkeypatch):
    monkeypatch.setattr(Shades, "traits", replace(Shades().traits, picture_cells=100))
    away = (old / "book.tif").rename(old.with_name("book.tif"))
    (old / "book.tif").symlink_to(old.with_name("unmounted"))
    assert build(old).changes.kept == {"book.tif": 2}
    away.replace(old / "book.tif")
    build(old)
    assert len({len(words) for words in cells(old.with_name("index")).values()}) == 1


def test_a_long_picture_is_resolved_like_a_short_one_of_its_width():
    traits = Traits(8, 31)
    assert traits.scale(1080, 6000) == pytest.approx(traits.scale(1080, 2160))
    assert np.prod(traits.shapes(20, 2_000_000)[0]) < 25 * traits.picture_cells


def test_a_long_strip_does_not_swell_the_fit_of_the_background(tmp_path):
    (folder := tmp_path / "pictures").mkdir()
    noise = np.random.default_rng(0).integers(0, 256, (16, 60_000), np.uint8)
    Image.fromarray(noise).save(folder / "strip.png")
    index = build(folder, feature="hog")
    tracemalloc.start()
    index.fit_background()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 600e6
