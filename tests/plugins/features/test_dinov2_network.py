"""Our forward pass against transformers', on the real model and on small random ones."""

import importlib.util
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lookalike import LookalikeError
from lookalike_plugins.features.dinov2 import Dinov2
from lookalike_plugins.features.dinov2.checkpoint import locate
from lookalike_plugins.features.dinov2.transformer import Transformer, bicubic
from support import photo

if os.environ.get("CI") != "true":
    pytest.importorskip("torch")
import torch
import transformers

from lookalike_plugins.features.dinov2 import with_torch

CPU = torch.device("cpu")


def pixels(name, rows, columns):
    return np.asarray(photo(name).resize((14 * columns, 14 * rows)))


@torch.no_grad()
def their_tokens(folder, image):
    values = torch.tensor((image / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225])
    model = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32)
    rows, columns = image.shape[0] // 14, image.shape[1] // 14
    states = model(values.permute(2, 0, 1)[None].float()).last_hidden_state[0, -rows * columns :]
    return (states / states.norm(dim=1, keepdim=True)).numpy().reshape(rows, columns, -1)


def save_random(folder, kind="Dinov2Model", dtype=torch.float32, **options):
    kind = getattr(transformers, kind)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    model = kind(kind.config_class(**sizes, patch_size=14, image_size=98, **options))
    torch.manual_seed(0)
    for values in model.parameters():
        torch.nn.init.normal_(values, std=0.3)
    model.to(dtype).save_pretrained(folder, max_shard_size="100KB")
    return str(folder)


def test_the_real_model_in_each_precision():
    image = pixels("chelsea.png", 9, 13)
    expected = their_tokens(locate(Dinov2().model), image)
    np.testing.assert_allclose(Dinov2(precision="float32").cells(image), expected, atol=1e-4)
    for precision, least in (("float16", 0.9999), ("bfloat16", 0.999), ("int8", 0.996)):
        feature = Dinov2(precision=precision)
        for cells in (feature.cells(image), *feature.query_pyramid(image, [(9, 13)])):
            assert np.sum(cells * expected, axis=2).mean() > least


@pytest.mark.parametrize(
    "options",
    [
        {"use_swiglu_ffn": True},
        {"kind": "Dinov2WithRegistersModel", "mlp_ratio": 3},
        {"kind": "Dinov2ForImageClassification", "dtype": torch.float16},
        {"kind": "Dinov2WithRegistersForImageClassification", "use_swiglu_ffn": True},
    ],
)
def test_every_design_in_both_libraries(tmp_path, options):
    model, image = save_random(tmp_path, **options), pixels("coffee.png", 4, 9)
    expected = their_tokens(model, image)
    in_torch = Transformer(model, with_torch.WithTorch(CPU, torch.float32))
    for cells in (Dinov2(model, precision="float32").cells(image), in_torch(image[None])[0]):
        np.testing.assert_allclose(cells, expected, atol=1e-4)


@given(before=st.integers(1, 40), after=st.integers(1, 60), smooth=st.booleans())
def test_positions_are_resampled_as_by_torch(before, after, smooth):
    expected = torch.nn.functional.interpolate(
        torch.eye(before)[None, None], (after, before), mode="bicubic", antialias=smooth
    )
    np.testing.assert_allclose(bicubic(before, after, smooth=smooth), expected[0, 0], atol=2e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "dinov3_vit"}, "not a standard DINOv2"),
        ({"hidden_act": "relu"}, "not a standard DINOv2"),
        ({"hidden_size": 128}, "does not fit config.json"),
        ({"num_hidden_layers": 3}, "it has no encoder.layer.2"),
    ],
)
def test_another_design_is_refused(tmp_path, change, message):
    model, config = save_random(tmp_path), tmp_path / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(LookalikeError, match=message):
        Dinov2(model).cells(pixels("coffee.png", 2, 2))


def test_weights_that_cannot_be_read_are_refused(tmp_path):
    image = pixels("coffee.png", 2, 2)
    with pytest.raises(LookalikeError, match="its weights are BF16"):
        Dinov2(save_random(tmp_path / "narrow", dtype=torch.bfloat16)).cells(image)
    model = save_random(tmp_path / "cut")
    os.truncate(next(locate(model).glob("*.safetensors")), 5000)
    with pytest.raises(LookalikeError, match="Cannot load the model"):
        Dinov2(model).cells(image)


def test_without_torch_only_its_precisions_are_refused(tmp_path, monkeypatch):
    model, image, usual = save_random(tmp_path), pixels("moon.png", 2, 3), importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda n: None if n == "torch" else usual(n))
    np.testing.assert_allclose(Dinov2(model).cells(image), their_tokens(model, image), atol=1e-4)
    with pytest.raises(LookalikeError, match="needs torch"):
        Dinov2(model, precision="bfloat16").cells(image)


def test_every_tensor_is_on_the_device(tmp_path, monkeypatch):
    """'meta', like a GPU, refuses to be mixed with the CPU. It holds no values."""
    monkeypatch.setattr(with_torch.WithTorch, "fetch", lambda self, values: values)
    elsewhere = with_torch.WithTorch(torch.device("meta"), torch.float16)
    network = Transformer(save_random(tmp_path, "Dinov2WithRegistersModel"), elsewhere)
    tokens = network(np.stack([pixels("moon.png", 2, 3)] * 2))
    assert (tokens.is_meta, tokens.dtype, tokens.shape) == (True, torch.float32, (2, 2, 3, 32))


def test_pictures_that_wait_are_batched_and_get_their_own_tokens(tmp_path):
    names = ["coffee.png", "rocket.jpg", "moon.png"] * 2
    images = [pixels(name, 4, 5 + n % 2)[None] for n, name in enumerate(names)]
    shared = with_torch.Shared(save_random(tmp_path), with_torch.WithTorch(CPU, torch.float32))
    expected, usual, batches = list(map(shared, images)), shared._transformer, []
    shared._alone = shared._batched
    shared._transformer = lambda batch: batches.append(len(batch)) or usual(batch)
    with ThreadPoolExecutor(6) as pool, with_torch.exclusive(CPU, ""):
        results = pool.map(shared, images)
        while len(shared._jobs) < 6:
            time.sleep(0.001)
    for found, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-4)
    assert batches == [3, 3]
