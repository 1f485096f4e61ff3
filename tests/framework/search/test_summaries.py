"""Features that tell kinds apart: their shortlist of pictures, and examples from stored cells."""

import shutil
from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from lookalike import Box, Example, Feature, Index, Query, Registry, Traits, overlaps
from lookalike.search.scanner import Scanner
from lookalike.store import summaries
from lookalike.store.summaries import best_cosines, summarise

pytestmark = pytest.mark.filterwarnings("ignore::lookalike.LookalikeWarning")

THING = Box(32, 24, 40, 40)
NARROW = "cascade:breadth=0.04"
DESCRIBED = []


@dataclass(frozen=True)
class Tints(Feature):
    """A cell's mean colour, and its square."""

    name = "tints"
    identity = "1"
    traits = Traits(8, 6, template_cells=16, smallest_object=3, picture_cells=192, detail=2)
    traits = replace(traits, mirror=tuple(range(6)), finds_kinds=True, smaller_template=False)

    def cells(self, pixels):
        DESCRIBED.append(pixels.shape)
        rows, columns = (side // 8 for side in pixels.shape[:2])
        means = pixels.reshape(rows, 8, columns, 8, 3).mean(axis=(1, 3), dtype=np.float32) / 255
        return np.dstack([means, means**2])


@pytest.fixture(scope="module")
def tinted(tmp_path_factory):
    """Every tenth of some dull pictures has a thing of red and orange."""
    folder, random = tmp_path_factory.mktemp("tinted"), np.random.default_rng(0)
    (folder / "pictures").mkdir()
    for number in range(60):
        picture = Image.fromarray(random.integers(60, 180, (3, 4, 3), np.uint8)).resize((128, 96))
        if number % 10 == 0:
            picture.paste((250, 10, 10), THING.corners)
            picture.paste((250, 90, 10), THING._replace(width=16).corners)
        picture.save(folder / f"pictures/{number:02}.png")
    return Index.build(folder / "pictures", folder / "index", feature=Tints())


@given(seed=st.integers(0, 999), counts=st.lists(st.integers(0, 4), min_size=1, max_size=5))
def test_best_cosines_are_numpys(seed, counts):
    random, starts = np.random.default_rng(seed), np.cumsum([0, *counts])
    centres = random.integers(-127, 128, (starts[-1], 21), np.int8)
    wanted = random.normal(size=(2, 21)).astype(np.float32)
    parts = np.split(centres @ wanted.T / 250, starts[1:-1])
    found = best_cosines(centres, starts, np.arange(len(counts)), wanted)
    np.testing.assert_allclose(found, [part.max(initial=-np.inf) for part in parts], atol=1e-4)


def test_a_small_thing_keeps_a_centre_of_its_own():
    points = np.eye(32)[[0] * 50 + [1] * 49 + [2]] + np.random.default_rng(0).normal(
        0, 0.1, (100, 32)
    )
    points = (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.float32)
    centres = summarise(points, 8).astype(np.float32)
    assert (centres @ points[-1] / np.linalg.norm(centres, axis=1)).max() > 0.9


def test_a_shortlist_scans_few_pictures_and_finds_what_a_whole_scan_does(tinted, monkeypatch):
    query, scanned, best = Query([Example(tinted.folder / "00.png", THING)]), [], Scanner.best
    monkeypatch.setattr(Scanner, "best", lambda s, *a: scanned.append(len(s.scope)) or best(s, *a))
    whole = tinted.search(query, top=6, searcher="exact")
    alone = tinted.search(query, top=6, searcher=NARROW)
    assert scanned == [60, 6]
    assert {hit.image for hit in alone} == {f"{n}0.png" for n in range(6)}
    assert [hit.image for hit in alone] == [hit.image for hit in whole]
    others = tinted.search(query, top=4, searcher=NARROW, exclude_own=True, exclude="10.png")
    assert {hit.image for hit in others} == {f"{n}0.png" for n in range(2, 6)}


def test_an_update_makes_the_summaries_and_a_search_mends_them(tinted):
    query = Query([Example(tinted.folder / "00.png", THING)])
    before = tinted.search(query, top=6, searcher=NARROW)
    (kept,) = tinted.path.glob("cells-*/summaries")
    shutil.rmtree(kept / "centres")
    again = Index.build(tinted.folder, tinted.path, feature=Tints())
    assert (kept / "centres").exists()
    assert again.search(query, top=6, searcher=NARROW) == before


@pytest.mark.parametrize("mirrored", [False, True])
def test_an_indexed_example_needs_no_describing_and_gives_the_same_template(tinted, mirrored):
    path = tinted.folder / "00.png"
    DESCRIBED.clear()
    stored = tinted.examine(Query([Example(path, THING, mirrored=mirrored)])).view.positives()
    hits = tinted.search(path, THING, top=6)
    assert not DESCRIBED
    assert overlaps(THING, [hit.box for hit in hits]).min() > 0.5
    pixels = np.asarray(Image.open(path))
    fresh = tinted.examine(Query([Example(pixels, THING, mirrored=mirrored)])).view.positives()
    assert DESCRIBED
    stored, fresh = stored[0, 1:-1, 1:-1], fresh[0, 1:-1, 1:-1]  # resampling blurs the edges
    assert np.abs(stored - fresh).max() < 0.5 * np.abs(stored - fresh[:, ::-1]).max()


def test_an_example_that_the_stored_cells_are_too_coarse_for_is_described(tinted):
    DESCRIBED.clear()
    tinted.search(tinted.folder / "00.png", (40, 20, 16, 16), top=1)
    assert DESCRIBED


@pytest.mark.parametrize("options", [{}, {"exclude_own": True, "per_image": 2, "exclude": "1*"}])
def test_a_batch_gives_what_its_queries_give_alone(tinted, tmp_path, monkeypatch, options):
    root = shutil.copytree(tinted.path, tmp_path / "index")
    shutil.rmtree(next(root.glob("cells-*/summaries")))
    made, compute = [], summaries._compute
    monkeypatch.setattr(summaries, "_compute", lambda each: made.append(each) or compute(each))
    index = Index(root, registry=Registry([Tints]), threads=4)
    queries = [Query([Example(tinted.folder / f"{n:02}.png", THING)]) for n in (0, 3, 20, 41)]
    options = {"top": 3, "searcher": NARROW, **options}
    batch = index.search(queries, **options)
    assert list(batch) == [hit for query in queries for hit in index.search(query, **options)]
    assert len(made) == 1
