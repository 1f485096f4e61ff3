"""DINOv2's forward pass, for NumPy's arrays and torch's alike."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lookalike import Bytes, Floats
from lookalike_plugins.features.dinov2.checkpoint import design_of, open_weights

Array = Any
"""NumPy's or torch's. Only what the two spell in the same way is done to one here."""
Layer = Callable[[Array], Array]

_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_PATCHES = "embeddings.patch_embeddings.projection"


class Arithmetic(ABC):
    """What each library does in its own way. Tokens are (pictures, tokens, channels)."""

    @abstractmethod
    def send(self, values: Floats | Bytes) -> Array:
        """Return the library's array of the same type."""

    @abstractmethod
    def fetch(self, values: Array) -> Floats:
        """Undo `send`."""

    @abstractmethod
    def join(self, parts: Sequence[Array], axis: int) -> Array:
        """Concatenate."""

    @abstractmethod
    def linear(self, weights: Floats, bias: Floats) -> Layer:
        """Return x -> x @ weights.T + bias, which may round to a narrower type."""

    @abstractmethod
    def norm(self, gain: Floats, bias: Floats, epsilon: float) -> Layer:
        """Return a layer normalisation."""

    @abstractmethod
    def attend(self, queries: Array, keys: Array, values: Array) -> Array:
        """Return scaled dot-product attention. All are (pictures, heads, tokens, channels)."""

    @abstractmethod
    def gelu(self, values: Array) -> Array:
        """Return x Φ(x). It may overwrite its input."""

    @abstractmethod
    def silu(self, values: Array) -> Array:
        """Return x / (1 + exp(-x))."""


class _Block(NamedTuple):
    norm_before_attention: Layer
    ask: Layer
    """Gives queries, keys and values, side by side."""
    answer: Layer
    attention_scale: Array
    norm_before_perceptron: Layer
    widen: Layer
    narrow: Layer
    perceptron_scale: Array


class Transformer:
    """A model's weights, in the form that one arithmetic wants. Threads may share it."""

    def __init__(self, model: str, arithmetic: Arithmetic) -> None:
        self._do, self._design = do, design = arithmetic, design_of(model)
        patch, width, wide = design.patch, design.width, design.wide
        with open_weights(model) as read:

            def linear(inputs: int, outputs: int, *names: str) -> Layer:
                weights = [read(f"{name}.weight", outputs, inputs) for name in names]
                bias = np.concatenate([read(f"{name}.bias", outputs) for name in names])
                return do.linear(np.concatenate(weights) if names[1:] else weights[0], bias)

            def norm(name: str) -> Layer:
                gain, bias = read(f"{name}.weight", width), read(f"{name}.bias", width)
                return do.norm(gain, bias, design.epsilon)

            def block(at: str) -> _Block:
                askers = (f"{at}.attention.attention.{role}" for role in ("query", "key", "value"))
                widen, narrow = ("weights_in", "weights_out") if design.gated else ("fc1", "fc2")
                return _Block(
                    norm(f"{at}.norm1"),
                    linear(width, width, *askers),
                    linear(width, width, f"{at}.attention.output.dense"),
                    do.send(read(f"{at}.layer_scale1.lambda1", width)),
                    norm(f"{at}.norm2"),
                    linear(width, 2 * wide if design.gated else wide, f"{at}.mlp.{widen}"),
                    linear(wide, width, f"{at}.mlp.{narrow}"),
                    do.send(read(f"{at}.layer_scale2.lambda1", width)),
                )

            self._blocks = [block(f"encoder.layer.{number}") for number in range(design.layers)]
            self._last_norm = norm("layernorm")
            filters = read(f"{_PATCHES}.weight", width, 3, patch, patch)
            self._filters = do.send(filters.transpose(2, 3, 1, 0).reshape(-1, width))
            positions = read("embeddings.position_embeddings", 1, -1, width)
            leaders = [read("embeddings.cls_token", 1, 1, width) + positions[:, :1]]
            if design.with_registers:
                leaders.append(read("embeddings.register_tokens", 1, -1, width))
            self._leaders = do.send(np.concatenate(leaders, axis=1))
            # Resampling keeps a constant, so the filters' bias can ride along.
            places = positions[0, 1:] + read(f"{_PATCHES}.bias", width)
            self._places = do.send(places.reshape(round(len(places) ** 0.5), -1))
        self._mean, self._deviation = do.send(255 * np.array([_MEAN, _DEVIATION], np.float32))

    def __call__(self, pixels: Bytes) -> Floats:
        """Return unit tokens, (n, rows, columns, width), for (n, height, width, 3) RGB."""
        do, design = self._do, self._design
        rows, columns = (side // design.patch for side in pixels.shape[1:3])
        tokens = self._embed(pixels, rows, columns)
        for block in self._blocks:
            asked = block.ask(block.norm_before_attention(tokens))
            asked = asked.reshape(*tokens.shape[:2], 3, design.heads, -1).swapaxes(1, 3)
            heard = do.attend(asked[:, :, 0], asked[:, :, 1], asked[:, :, 2])
            tokens += block.attention_scale * block.answer(
                heard.swapaxes(1, 2).reshape(tokens.shape)
            )
            wide = block.widen(block.norm_before_perceptron(tokens))
            half = wide.shape[2] // 2
            wide = do.silu(wide[..., :half]) * wide[..., half:] if design.gated else do.gelu(wide)
            tokens += block.perceptron_scale * block.narrow(wide)
        patches = self._last_norm(tokens)[:, -rows * columns :]
        patches = patches / (patches * patches).sum(-1)[..., None] ** 0.5
        return do.fetch(patches).reshape(len(pixels), rows, columns, -1)

    def _embed(self, pixels: Bytes, rows: int, columns: int) -> Array:
        do, patch, side = self._do, self._design.patch, len(self._places)
        whole = do.send(pixels[:, : rows * patch, : columns * patch])
        values = ((whole - self._mean) / self._deviation).reshape(
            -1, rows, patch, columns, patch, 3
        )
        patches = values.swapaxes(2, 3).reshape(len(pixels), rows * columns, -1)
        down, across = (
            do.send(bicubic(side, count, smooth=self._design.with_registers))
            for count in (rows, columns)
        )
        places = across @ (down @ self._places).reshape(rows, side, -1)
        tokens = patches @ self._filters + places.reshape(rows * columns, -1)
        return do.join([do.join([self._leaders] * len(pixels), 0), tokens], 1)


def bicubic(before: int, after: int, *, smooth: bool) -> Floats:
    """Return the (after, before) matrix of torch's bicubic resampling. `smooth` is `antialias`."""
    stretch, slope = (max(before / after, 1), -0.5) if smooth else (1, -0.75)
    taps = np.arange(before) if smooth else np.arange(-2, before + 2)
    far = np.abs(taps + 0.5 - (np.arange(after)[:, None] + 0.5) * before / after) / stretch
    inner = 1 - (slope + 3) * far**2 + (slope + 2) * far**3
    weights = np.where(far < 1, inner, slope * (far - 1) * (far.clip(max=2) - 2) ** 2)
    weights = weights @ np.eye(before)[taps.clip(0, before - 1)]  # past the end, the edge repeats
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)
