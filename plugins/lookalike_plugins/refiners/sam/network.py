"""The network, as transformers runs it, on a smaller input than it was trained with."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from transformers import Sam2Config, Sam2Model
from transformers.utils.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

from lookalike import Box, Bytes, Floats, LookalikeError
from lookalike_plugins.devices import best_device, working_on
from lookalike_plugins.pretrained import load

_ADVICE = "Try a smaller input, with `refiners='sam:side=320'`."
_PARTS = "vision_config", "prompt_encoder_config", "mask_decoder_config"


def _configuration(folder: Path, side: int) -> Sam2Config:
    """Return that of the parts for still pictures. The published models also track video."""
    try:
        stored = json.loads((folder / "config.json").read_bytes())
        if stored["model_type"] in ("sam2", "sam2_video"):
            parts = {name: stored[name] for name in _PARTS}
            parts["prompt_encoder_config"]["image_size"] = side
            parts["vision_config"]["backbone_feature_sizes"] = [[side // n] * 2 for n in (4, 8, 16)]
            return Sam2Config(**parts)
    except (ValueError, KeyError, TypeError):
        pass
    raise LookalikeError(
        f"{folder} is not a SAM 2 model, to judge by its config.json. Give one such as"
        " facebook/sam2.1-hiera-small."
    )


def _fastest() -> str:
    if best_device().type != "cpu":
        return "float16"
    features = torch.cpu.get_capabilities()
    return "bfloat16" if features.get("avx512_bf16") or features.get("amx_bf16") else "float32"


class Network:
    """Only the image encoder, which does nearly all the work, is in the lower precision."""

    def __init__(self, folder: Path, side: int, precision: str) -> None:
        self._side, self._device = side, best_device()
        self._narrow = getattr(torch, _fastest() if precision == "auto" else precision)
        self._model = load(Sam2Model, folder, config=_configuration(folder, side))
        with working_on(self._device, _ADVICE):
            self._model.to(self._device).vision_encoder.to(self._narrow)

    def encode(self, pixels: Bytes) -> Any:
        """Return the embeddings of a picture, squeezed to a square as in training."""
        square = Image.fromarray(pixels).resize((self._side,) * 2, Image.Resampling.BILINEAR)
        values = (np.asarray(square) / 255 - IMAGENET_DEFAULT_MEAN) / IMAGENET_DEFAULT_STD
        with working_on(self._device, _ADVICE):
            batch = torch.from_numpy(values.astype(np.float32)).permute(2, 0, 1)[None]
            with torch.autocast(self._device.type, self._narrow, self._narrow != torch.float32):
                levels = self._model.get_image_embeddings(batch.to(self._device))
            return [level.to("cpu", self._narrow) for level in levels]

    def decode(self, embeddings: Any, boxes: Sequence[Box]) -> tuple[Floats, Floats]:
        """Return (boxes, 3, rows, columns) logits of masks, and the overlaps predicted for them."""
        corners = np.clip([box.corners for box in boxes], 0, 1) * self._side - 0.5
        with working_on(self._device, _ADVICE):
            found = self._model(
                image_embeddings=[level.to(self._device, torch.float32) for level in embeddings],
                input_boxes=torch.from_numpy(corners.astype(np.float32))[None].to(self._device),
            )
            return found.pred_masks[0].cpu().numpy(), found.iou_scores[0].cpu().numpy()
