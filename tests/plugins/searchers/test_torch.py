"""The torch searcher against plain NumPy, on the CPU and on any GPU that is here."""

import importlib.util
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_searchers import FORMS, random_template, shortlist

from lookalike import Index, LookalikeError, Probe
from lookalike.interfaces.components import Components
from lookalike.testing import check_searcher
from lookalike_plugins.searchers.gpu import Torch
from lookalike_plugins.searchers.reference import Reference
from support import FACE, QUERY

pytest.importorskip("torch")
import torch

from lookalike_plugins.devices import best_device, exclusive
from lookalike_plugins.features.dinov2 import with_torch
from lookalike_plugins.searchers import convolution

everywhere = pytest.mark.parametrize("device", sorted({"cpu", best_device().type}))


def in_order(windows):
    return np.sort(windows, order=["probe", "level", "y", "x"])


@everywhere
@given(
    shape=st.tuples(st.integers(1, 20), st.integers(1, 20)),
    form=st.sampled_from(list(FORMS)),
    padding=st.integers(0, 3),
    levels=st.sampled_from([2, 99]),
)
def test_it_scores_every_window_once_and_rightly(index, device, shape, form, padding, levels):
    layer = Index(index.path).snapshots.read(Components.layer)
    templates = [random_template(layer, shape, seed, **FORMS[form]) for seed in (1, 2)]
    probes = [Probe(template, 0, shape, levels=levels) for template in templates]
    found, expected = (
        in_order(shortlist(searcher, layer, probes, 40_000, [1], padding))
        for searcher in (Torch(device), Reference())
    )
    for key in ("probe", "level", "y", "x"):
        np.testing.assert_array_equal(found[key], expected[key])
    tolerance = 1e-4 if device == "cpu" else 5e-3
    np.testing.assert_allclose(found["score"], expected["score"], atol=tolerance)


@pytest.mark.parametrize("form", FORMS)
def test_a_gpus_blocks_and_precision_with_no_tensor_left_behind(index, form, monkeypatch):
    """On the CPU, but a tensor that is made without naming its device is unusable."""
    monkeypatch.setattr(convolution, "ON_CPU", convolution.ON_GPU)
    monkeypatch.setattr(convolution, "_engine", lambda name: convolution.Engine(torch.device(name)))
    layer = index.snapshots.read(Components.layer)
    probes = [Probe(random_template(layer, (3, 10), 1, **FORMS[form]), 0, (3, 10), levels=9)]
    expected = in_order(shortlist(Reference(), layer, probes, 40_000, [1]))
    with torch.device("meta"):
        found = in_order(shortlist(Torch("cpu"), layer, probes, 40_000, [1]))
    np.testing.assert_allclose(found["score"], expected["score"], atol=5e-3)


@pytest.mark.parametrize(
    "error",
    [torch.OutOfMemoryError("CUDA out of memory."), RuntimeError("MPS backend out of memory")],
)
def test_a_full_device_is_explained(error):
    with pytest.raises(LookalikeError, match="Advice"), exclusive("cpu", "Advice"):
        raise error


@everywhere
@pytest.mark.parametrize("pictures", [[5, 2], [0, 3, 4, 9, 15]], ids=["alone", "with the rest"])
def test_each_picture_keeps_its_best_windows(index, device, pictures):
    layer = index.snapshots.read(Components.layer)
    probes = [Probe(random_template(layer, (6, 9), n), n % 2, (6, 9)) for n in range(3)]
    found, expected = (
        shortlist(searcher, layer, probes, 7, pictures) for searcher in (Torch(device), Reference())
    )
    assert len(found) == 2 * 7 * len(pictures)
    for picture in pictures:
        for query in (0, 1):
            levels = layer.segments[0].levels_of(picture)
            ours, wanted = (
                np.sort(w["score"][np.isin(w["level"], levels) & (w["probe"] % 2 == query)])
                for w in (found, expected)
            )
            np.testing.assert_allclose(ours, wanted[-7:], atol=5e-3)


@everywhere
def test_kept_or_streamed_a_search_matches_the_reference(index, device, monkeypatch):
    laid, usual, fresh = [], convolution.lay_out, Index(index.path)
    monkeypatch.setattr(convolution, "lay_out", lambda *given: laid.append(1) or usual(*given))
    expected = index.search(QUERY, FACE, top=8, searcher="reference", refine=False)
    for gigabytes, layouts in ((0, 1), (0, 2), (None, 3), (None, 3)):
        searcher = replace(Torch(device), gigabytes=gigabytes)
        assert fresh.search(QUERY, FACE, top=8, searcher=searcher, refine=False) == expected
        assert len(laid) == layouts


@everywhere
def test_it_keeps_a_searchers_promises(device):
    check_searcher(Torch(device))


@pytest.mark.parametrize("device", ["nonsense", "cuda:99"])
def test_a_device_that_is_not_here_is_named(index, device):
    with pytest.raises(LookalikeError, match=f"cannot use the device '{device}'"):
        index.search(QUERY, FACE, searcher=f"torch:device={device}")


@pytest.fixture
def listed_gpu(monkeypatch):
    """Have torch list a GPU on which tensors can be made, but nothing runs."""

    def convolve(values, *arguments, usual=torch.conv2d):
        if values.is_meta:
            raise RuntimeError("CUDA error: no kernel image is available\nFor debugging...")
        return usual(values, *arguments)

    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("meta"))
    monkeypatch.setattr(torch, "conv2d", convolve)
    best_device.cache_clear()
    yield
    best_device.cache_clear()


@pytest.mark.usefixtures("listed_gpu")
def test_a_gpu_without_kernels_gives_way_to_the_cpu_with_one_note(index, caplog):
    found, expected = (index.search(QUERY, FACE, searcher=Torch(name)) for name in ("auto", "cpu"))
    assert found == expected
    assert with_torch.choose("float16").device.type == "cpu"
    (note,) = (record.message for record in caplog.records if record.levelname == "WARNING")
    assert "(CUDA error: no kernel image is available), so the CPU is used" in note
    with pytest.raises(LookalikeError, match=r"device 'meta' here \(CUDA error: no kernel"):
        index.search(QUERY, FACE, searcher=Torch("meta"))


def test_a_gpu_that_works_is_used(monkeypatch):
    working = torch.device("cpu:1")
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: working)
    assert best_device.__wrapped__() == working


def test_torch_is_asked_for_by_name_and_loaded_only_to_scan(index, monkeypatch):
    code = "import sys, lookalike; lookalike.Registry().offers(); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
    usual = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda n: None if n == "torch" else usual(n))
    with pytest.raises(LookalikeError, match="the extra `deep`"):
        index.search(QUERY, FACE, searcher="torch")
