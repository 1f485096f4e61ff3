"""The network, as transformers runs it."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import torch
from PIL import Image
from transformers import CLIPTokenizer, OwlViTForObjectDetection
from transformers.utils.constants import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD

from lookalike import Bytes, Floats, LookalikeError
from lookalike_plugins.byte_products import BLOCK, IS_FAST, ByteLinear
from lookalike_plugins.devices import best_device, share_of_cores, working_on
from lookalike_plugins.matchers.owlvit.checkpoint import locate
from lookalike_plugins.matchers.owlvit.regions import Regions, unit
from lookalike_plugins.pretrained import load

_LONGEST = 4  # a longer picture is squeezed to this aspect ratio
_ADVICE = "Try the CPU, with `add='owlvit:precision=int8'`."
_PROMPT = "a photo of "


def _load(model: str) -> Any:
    return load(OwlViTForObjectDetection, locate(model))


class _InBytes(torch.nn.Module):
    def __init__(self, layer: torch.nn.Linear) -> None:
        super().__init__()
        self._multiply = ByteLinear(layer.weight.numpy(), layer.bias.numpy())

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(self._multiply(values.numpy()))


def _fastest() -> str:
    if best_device().type != "cpu":
        return "float16"
    if torch.cpu.get_capabilities().get("amx_bf16"):
        return "bfloat16"
    return "int8" if IS_FAST else "float32"


class Eye:
    """The image tower and the heads. Only the tower's products are in the lower precision."""

    def __init__(self, model: str, precision: str) -> None:
        precision = _fastest() if precision == "auto" else precision
        self._device = torch.device("cpu") if precision == "int8" else best_device()
        self._narrow = getattr(torch, precision) if precision.endswith("16") else None
        self._detector = _load(model)
        del self._detector.owlvit.text_model
        for parent in list(self._detector.owlvit.vision_model.encoder.modules()):
            for name, layer in list(parent.named_children()):
                if not isinstance(layer, torch.nn.Linear):
                    continue
                if precision == "int8" and not any(side % BLOCK for side in layer.weight.shape):
                    setattr(parent, name, _InBytes(layer))
                elif self._narrow:
                    layer.to(self._narrow)
        with working_on(self._device, _ADVICE):
            self._detector.to(self._device)

    def __call__(self, pixels: Bytes, tokens: int) -> Regions:
        """Return a region for each patch, of which there are about `tokens`."""
        detector, aspect = self._detector, pixels.shape[1] / pixels.shape[0]
        aspect, patch = np.clip(aspect, 1 / _LONGEST, _LONGEST), detector.config.vision_config
        size = [patch.patch_size * round(math.sqrt(tokens * aspect**power)) for power in (1, -1)]
        resized = np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC))
        values = ((resized / 255 - OPENAI_CLIP_MEAN) / OPENAI_CLIP_STD).astype(np.float32)
        with working_on(self._device, _ADVICE):
            batch = torch.from_numpy(values).permute(2, 0, 1)[None].to(self._device)
            with torch.autocast(self._device.type, self._narrow, enabled=bool(self._narrow)):
                grid = detector.image_embedder(batch, interpolate_pos_encoding=True)[0].float()
            features, head = grid.flatten(1, 2), detector.class_head
            outputs = (
                detector.box_predictor(features, grid, interpolate_pos_encoding=True),
                head.dense0(features),
                head.logit_shift(features)[..., 0],
                head.elu(head.logit_scale(features))[..., 0] + 1,
            )
            centred, embeddings, shifts, scales = (each[0].cpu().numpy() for each in outputs)
        starts, ends = ((centred[:, :2] + way * centred[:, 2:] / 2).clip(0, 1) for way in (-1, 1))
        return Regions(np.hstack([starts, ends - starts]), unit(embeddings), shifts, scales)


class Reader:
    """The text tower. It is small, so it stays on the CPU in float32."""

    def __init__(self, model: str) -> None:
        self._model, self._towers = model, _load(model).owlvit
        del self._towers.vision_model

    @cached_property
    def _tokenizer(self) -> Any:
        return CLIPTokenizer.from_pretrained(locate(self._model))

    def __call__(self, text: str) -> Floats:
        """Return the unit embedding of words, or refuse more than the network can read."""
        most = self._towers.config.text_config.max_position_embeddings
        for phrase in (_prompted(text), text):
            ids = self._tokenizer(phrase, split_special_tokens=True, verbose=False)["input_ids"]
            if len(ids) <= most:
                with share_of_cores():
                    read = self._towers.get_text_features(torch.tensor([ids]))
                return unit(read.pooler_output[0].numpy())
        raise LookalikeError(
            f"owlvit reads {most - 2} short English words at most, and {text[:60]!r} counts as"
            f" {len(ids) - 2}. Name the thing in fewer."
        )


def _prompted(text: str) -> str:
    """Return words in the form that the network was trained on."""
    words = text.lower().removeprefix(_PROMPT)
    return _PROMPT + (words if words.split()[0] in ("a", "an", "the") else f"a {words}")
