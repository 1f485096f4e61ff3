"""The plumbing on tiny generated weights, and the real network once."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw

from lookalike import Box, Hit, LookalikeError, overlaps, snap
from lookalike_plugins.refiners.sam.choice import object_in, without_specks
from lookalike_plugins.refiners.sam.refiner import Sam
from plugin_support import needs_deep
from support import FACE, QUERY, photo, scene


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    import torch
    from transformers import Sam2Config, Sam2Model

    backbone = {"model_type": "sam2_hiera_det_model", "hidden_size": 8}
    backbone |= {"embed_dim_per_stage": [8, 16, 32, 64]}
    backbone |= {"blocks_per_stage": [1, 1, 2, 1], "global_attention_blocks": [3]}
    vision = {"backbone_config": backbone, "backbone_channel_list": [64, 32, 16, 8]}
    torch.manual_seed(0)
    config = Sam2Config(
        vision_config=vision | {"fpn_hidden_size": 32},
        prompt_encoder_config={"hidden_size": 32},
        mask_decoder_config={"hidden_size": 32, "mlp_dim": 32, "num_attention_heads": 2},
    )
    network = Sam2Model(config)
    for weights in network.parameters():
        if weights.ndim > 1:
            torch.nn.init.normal_(weights, std=weights[0].numel() ** -0.5)
    network.save_pretrained(folder := tmp_path_factory.mktemp("tiny"))
    return folder


@needs_deep
@pytest.mark.parametrize(("precision", "error"), [("float32", 1e-3), ("bfloat16", 0.1)])
def test_the_logits_are_those_of_transformers_own_pass(tiny, precision, error):
    import torch

    from lookalike_plugins.refiners.sam.network import Network

    image = photo("astronaut.png").resize((128, 128))
    network, exact = Network(tiny, 128, precision), Network(tiny, 128, "float32")._model
    ours, _ = network.decode(network.encode(np.asarray(image)), [Box(0.25, 0.125, 0.5, 0.25)])
    values = (np.asarray(image) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    theirs = exact(
        pixel_values=torch.tensor(values, dtype=torch.float32).permute(2, 0, 1)[None],
        input_boxes=torch.tensor([[[31.5, 15.5, 95.5, 47.5]]]),  # it counts pixels' centres
    ).pred_masks[0]
    assert np.linalg.norm(ours - theirs.numpy()) < error * np.linalg.norm(ours)


@needs_deep
def test_a_search_takes_a_model_by_its_folder(tiny, index):
    hits = index.search(QUERY, FACE, top=3, refiners=f"sam:model={tiny},side=128")
    assert any(hit.mask for hit in hits)
    assert [replace(hit, mask=None) for hit in hits] == list(index.search(QUERY, FACE, top=3))


@needs_deep
def test_a_bad_model_is_named(tiny, tmp_path):
    folder, pixels = shutil.copytree(tiny, tmp_path / "copy"), np.zeros((32, 32, 3), np.uint8)
    (folder / "model.safetensors").write_bytes(b"cut")
    with pytest.raises(LookalikeError, match="Cannot load the model"):
        Sam(model=str(folder)).encode(pixels)
    (folder / "config.json").write_text(json.dumps({"model_type": "sam"}))
    with pytest.raises(LookalikeError, match="not a SAM 2 model"):
        Sam(model=str(folder)).encode(pixels)
    with pytest.raises(LookalikeError, match="multiple of 32"):
        Sam(side=500)


def test_a_part_that_the_network_trusts_is_outvoted():
    whole, part = np.full((2, 20, 20), -5, np.float32)
    whole[4:16, 4:16], part[4:9, 4:16] = 5, 5

    def decode(boxes):
        return np.array([[part, whole, whole]] * len(boxes)), np.array(
            [[0.99, 0.7, 0.7]] * len(boxes)
        )

    assert np.array_equal(object_in(Box(0.2, 0.2, 0.6, 0.45), 0.08, False, decode), whole)
    assert np.array_equal(object_in(Box(0.2, 0.2, 0.6, 0.25), 0.08, True, decode), part)


def test_specks_go_and_real_pieces_and_holes_stay():
    clean = np.full((60, 60), -1, np.float32)
    clean[5:35, 5:35], clean[10:15, 10:15], clean[45:55, 45:55] = 1, -1, 1
    noisy = clean.copy()
    noisy[50, 5], noisy[25, 25] = 1, -1
    assert np.array_equal(without_specks(noisy), clean)


@needs_deep
def test_the_real_network_outlines_a_small_thing_in_a_large_scan(tmp_path):
    page, shape = scene(2, (3000, 2000)), Image.new("L", (3000, 2000))
    ImageDraw.Draw(shape).regular_polygon((2100, 700, 70), 5, fill=255)
    page.paste((200, 30, 40), mask=shape)
    page.save(path := tmp_path / "scan.jpg", quality=95)
    left, top, right, bottom = shape.getbbox()
    truth, loose = Box(left, top, right - left, bottom - top), Box(2045, 620, 140, 120)
    (hit,) = snap([Hit("seal", path.name, loose, 1, path, page.size)])
    assert overlaps(loose, truth).item() < 0.7 < 0.93 < overlaps(hit.box, truth).item()
    assert np.mean(hit.mask.pixels() == (np.asarray(shape.crop(hit.box.corners)) > 0)) > 0.97
