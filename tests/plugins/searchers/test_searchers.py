"""Each fast searcher against plain NumPy, on every instruction set that numba can target here."""

import os
import platform
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import scipy.ndimage
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st
from numba import njit

from lookalike import Batch, Index, Probe, Template, make_windows, score_in_full, simd
from lookalike.compute.execution import Execution
from lookalike.interfaces.components import Components
from lookalike.search.probes import mirror_image
from lookalike.statistics.selection import choose_statistics
from lookalike.store import cells
from lookalike_plugins.searchers.dense import Cascade, Exact
from lookalike_plugins.searchers.folding import twins
from lookalike_plugins.searchers.reference import Reference, score_map
from support import FACE, QUERY

FORMS = {"linear": {"luck": 1.0}, "target": {"target": 0.7}, "norm": {"norm": 0.05}}


@pytest.fixture(scope="module")
def index(planted, tmp_path_factory):
    """Without keypoints, whose kernels each instruction set would otherwise compile here too."""
    return Index.build(planted.folder, tmp_path_factory.mktemp("searchers"), feature="hog")


@pytest.fixture(scope="module")
def layer(index):
    return index.snapshots.read(Components.layer)


def random_template(layer, shape, seed, **form):
    weights = np.random.default_rng(seed).normal(size=(*shape, layer.codec.channels))
    return Template((weights / np.sqrt(weights[..., 0].size)).astype(np.float32), 0.3, **form)


def batch_of(layer, probes, keep, padding=1, floor=-np.inf):
    floors = np.full(max(probe.query for probe in probes) + 1, floor, np.float32)
    statistics = choose_statistics(layer, "auto", Execution())
    return Batch(probes, keep, floors, padding, layer.codec, statistics)


def with_mirror_image(layer, template):
    matrix = layer.codec.mirror(layer.traits.mirror)
    return [Probe(each, 0, template.shape) for each in (template, mirror_image(template, matrix))]


def shortlist(searcher, layer, probes, keep, pictures=(0, 3), padding=1, floor=-np.inf):
    plan = searcher.plan(batch_of(layer, probes, keep, padding, floor))
    return searcher.shortlist(plan, layer.segments[0], np.array(pictures))


def test_the_reference_agrees_with_scipy(layer):
    grid, template = layer.segments[0].grid(2, 1), random_template(layer, (5, 8), 0)
    expected = scipy.signal.correlate(grid, template.weights, "valid")[..., 0] + template.bias
    np.testing.assert_allclose(score_map(grid, template), expected, atol=1e-4)


@given(
    shape=st.tuples(st.integers(1, 20), st.integers(1, 20)),
    form=st.sampled_from(list(FORMS)),
    padding=st.integers(0, 3),
    mirror=st.booleans(),
)
def test_exact_scores_every_window_once_and_rightly(layer, shape, form, padding, mirror):
    template, segment = random_template(layer, shape, 1, **FORMS[form]), layer.segments[0]
    probes = with_mirror_image(layer, template)[: 1 + mirror]
    if mirror:
        assert [pair[:2] for pair in twins(probes)] == [(0, 1)]
    found = shortlist(Exact(), layer, probes, 40_000, pictures=[1], padding=padding)
    for level in segment.levels_of(1)[::4]:
        grid = segment.grid(level, padding)
        for number, probe in enumerate(probes):
            mine = found[(found["level"] == level) & (found["probe"] == number)]
            if shape[0] > grid.shape[0] or shape[1] > grid.shape[1]:
                assert not len(mine)
                continue
            expected = score_map(grid, probe.template)
            y, x = mine["y"].astype(int) + padding, mine["x"].astype(int) + padding
            assert len(set(zip(y, x, strict=True))) == len(mine) == expected.size
            np.testing.assert_allclose(mine["score"], expected[y, x], atol=0.15)
            np.testing.assert_allclose(
                score_in_full(segment, probes, mine, padding), expected[y, x], atol=1e-3
            )


def test_each_query_keeps_its_own_best_windows(layer):
    shapes = [(6, 9), (6, 9), (11, 4)]
    probes = [Probe(random_template(layer, s, n), n % 2, s) for n, s in enumerate(shapes)]
    probes[2] = replace(probes[2], levels=2)
    everything, best = (shortlist(Exact(), layer, probes, keep, [2]) for keep in (40_000, 7))
    assert set(everything["level"][everything["probe"] == 2]) == set(
        layer.segments[0].levels_of(2)[:2]
    )
    for query in (0, 1):
        wanted = np.sort(everything["score"][everything["probe"] % 2 == query])[-7:]
        np.testing.assert_array_equal(np.sort(best["score"][best["probe"] % 2 == query]), wanted)


@pytest.mark.parametrize("searcher", [Exact(), Cascade()])
def test_a_search_matches_the_reference(index, searcher):
    expected, found = (
        index.search(QUERY, FACE, top=8, searcher=s) for s in (Reference(), searcher)
    )
    assert [hit.image for hit in found[:4]] == [hit.image for hit in expected[:4]]
    np.testing.assert_allclose(found.scores[:4], expected.scores[:4], atol=1e-4)
    np.testing.assert_allclose(found.scores, expected.scores, atol=0.2)


def test_the_cascade_scans_fewer_channels(index, layer):
    examined = index.examine(QUERY, FACE)
    probes = [Probe(examined.template, 0, examined.view.extent)]
    batch = batch_of(layer, probes, 1)
    quick, thorough = (
        s.stages(probes[0].template, batch) for s in (Cascade(), Cascade(share=0.99))
    )
    assert (quick.tiled, quick.scanned) == (1, 2)
    assert thorough.scanned > 2


class TwoStages(Cascade):
    """Has both stages however many windows are kept."""

    def stages(self, template, batch):
        return super().stages(template, replace(batch, keep=1))


SHAPES = st.tuples(st.integers(1, 20), st.integers(1, 20))


@given(shape=SHAPES, share=st.floats(0.6, 1), target=st.sampled_from([None, 0.7]))
def test_the_cascade_gives_the_lesser_of_its_two_estimates(layer, shape, share, target):
    searcher, segment = TwoStages(share=share), layer.segments[0]
    probes = with_mirror_image(layer, random_template(layer, shape, 2, target=target))
    stages = searcher.stages(probes[0].template, batch_of(layer, probes, 1))
    found, level = shortlist(searcher, layer, probes, 40_000, [1]), segment.levels_of(1)[0]
    centred = segment.grid(level, 1) - layer.codec.mean
    for number, template in enumerate(probe.template for probe in probes):
        usual = template.bias + np.sum(template.weights @ layer.codec.mean)
        first, second = (
            usual + score_map(centred[..., :end], Template(template.weights[..., :end])) / part
            for end, part in (
                (4 * stages.tiled, stages.tiled_share),
                (4 * stages.scanned, stages.scanned_share),
            )
        )
        second = second if target is None else -abs(second - target)
        expected = np.minimum(first + stages.allowance - (target or 0), second)
        mine = found[(found["level"] == level) & (found["probe"] == number)]
        assert len(mine) == expected.size
        y, x = mine["y"].astype(int) + 1, mine["x"].astype(int) + 1
        np.testing.assert_allclose(mine["score"], expected[y, x], atol=0.15)


@given(shape=SHAPES, keep=st.integers(1, 30), rank=st.integers(1, 60))
def test_what_the_cascade_skips_never_changes_its_shortlist(layer, shape, keep, rank):
    probes = with_mirror_image(layer, random_template(layer, shape, 3, luck=1.0))
    every = np.sort(shortlist(TwoStages(), layer, probes, 40_000, [2])["score"])
    some = shortlist(TwoStages(), layer, probes, keep, [2], floor=every[-rank])
    np.testing.assert_array_equal(np.sort(some["score"]), every[every >= every[-rank]][-keep:])


def test_windows_of_many_kinds_are_scored_in_full_together(layer):
    forms = [*FORMS.values(), {"rescore": lambda cells: cells.max(axis=(1, 2, 3))}]
    templates = [random_template(layer, (9 - 2 * n, 3 + n), n, **f) for n, f in enumerate(forms)]
    probes, segment = [Probe(t, 0, t.shape) for t in templates], layer.segments[0]
    probe, y, x = np.random.default_rng(0).integers(0, 4, (3, 40))
    expected = [score_map(segment.grid(0), template) for template in templates[:3]]
    mixed = make_windows(probe, 0, y, x, np.zeros(40))
    for window, score in enumerate(score_in_full(segment, probes, mixed, 0)):
        if probe[window] == 3:
            assert score == cells.cut(segment, mixed[[window]], templates[3].shape).max()
        else:
            assert score == pytest.approx(expected[probe[window]][y[window], x[window]], abs=1e-3)


@given(
    y=st.floats(-3, 20), x=st.floats(-3, 30), steps=st.tuples(st.floats(0.3, 3), st.floats(0.3, 3))
)
def test_a_warped_window_is_bilinear(layer, y, x, steps):
    segment, shape, padding = layer.segments[0], (5, 7), 25
    cut = cells.cut(segment, make_windows(0, 1, y, x, [0], steps), shape)[0]
    down, across = (np.indices(shape) + 0.5) * np.reshape(steps, (2, 1, 1)) - 0.5 + padding
    planes = np.moveaxis(segment.grid(1, padding), 2, 0)
    expected = [
        scipy.ndimage.map_coordinates(plane, [down + y, across + x], order=1) for plane in planes
    ]
    np.testing.assert_allclose(cut, np.stack(expected, axis=2), atol=1e-4)


def test_byte_products_are_exact_at_the_extremes():
    @njit
    def products(words, weights, out):
        tile = simd.no_sums()
        for run in range(simd.RUNS):
            tile = simd.slide(tile, simd.load_run(words, run * simd.run_length()))
        simd.store(out, 0, simd.add_products(simd.no_sums(), tile, weights[0]))
        return simd.RUNS * simd.run_length()

    codes = np.random.default_rng(0).integers(0, 128, (64, 4), np.uint8)
    codes[:2] = [[127] * 4, [0] * 4]
    for weights in np.int8([[127] * 4, [-127] * 4, [5, -127, 0, 64]]):
        out = np.zeros(64, np.int32)
        lanes = products(codes.view(np.uint32), weights.view(np.int32), out)
        np.testing.assert_array_equal(out[:lanes], (codes.astype(int) @ weights)[:lanes])
    if "EXPECTED_FORM" in os.environ:
        assert simd.byte_product_form()[0] == os.environ["EXPECTED_FORM"]


@pytest.mark.parametrize(
    ("cpu", "features", "form"), [("haswell", "+avx2,+fma", "madd"), ("generic", "", "generic")]
)
def test_other_instruction_sets(cpu, features, form):
    if features and not np._core._multiarray_umath.__cpu_features__.get("AVX2"):
        pytest.skip(f"{platform.machine()} cannot run AVX2")
    target = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features, "EXPECTED_FORM": form}
    files = [Path(__file__), Path(__file__).parents[1] / "features/test_hog.py"]
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        "-k",
        "not other_instruction",
        *files,
    ]
    result = subprocess.run(
        command, env=os.environ | target, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout
