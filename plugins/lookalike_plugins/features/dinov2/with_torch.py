"""The network's arithmetic in torch, for a GPU or for 16-bit numbers, and its use by threads."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lookalike import Bytes, Floats
from lookalike_plugins.devices import best_device, exclusive, share_of_cores
from lookalike_plugins.features.dinov2.transformer import Arithmetic, Layer, Transformer

_LARGEST_BATCH = 32
_ADVICE = "Try a lower `threads=`, or the CPU, with `feature='dinov2:precision=int8'`."


@dataclass(frozen=True)
class WithTorch(Arithmetic):
    """Products are in `dtype`. The tokens that they add to stay in float32, as outliers grow."""

    device: torch.device
    dtype: torch.dtype

    def send(self, values: Floats | Bytes) -> Tensor:
        return torch.from_numpy(values.copy()).to(self.device)

    def fetch(self, values: Tensor) -> Floats:
        return values.cpu().numpy()

    def join(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return torch.cat(list(parts), axis)

    def linear(self, weights: Floats, bias: Floats) -> Layer:
        narrow = [self.send(each).to(self.dtype) for each in (weights, bias)]
        return lambda values: functional.linear(values.to(self.dtype), *narrow)

    def norm(self, gain: Floats, bias: Floats, epsilon: float) -> Layer:
        gains, biases = self.send(gain), self.send(bias)
        return lambda values: functional.layer_norm(values, gains.shape, gains, biases, epsilon)

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        return functional.scaled_dot_product_attention(queries, keys, values)

    def gelu(self, values: Tensor) -> Tensor:
        return functional.gelu(values)

    def silu(self, values: Tensor) -> Tensor:
        return functional.silu(values)


def choose(precision: str) -> WithTorch | None:
    """Return the arithmetic for a precision, or None if NumPy would do as well here."""
    device = best_device()
    if precision == "auto" and device.type != "cpu":
        precision = "float16"
    elif precision == "auto" and torch.cpu.get_capabilities().get("amx_bf16"):
        precision = "bfloat16"  # matrix units, which our kernels do not use
    elif device.type == "cpu" and precision in ("auto", "float32"):
        return None
    return WithTorch(device, getattr(torch, precision))


@dataclass(eq=False)
class _Job:
    pixels: Bytes
    tokens: Floats | None = None


class Shared:
    """A model that threads share. On a GPU their pictures are batched; on a CPU they split it."""

    def __init__(self, model: str, arithmetic: WithTorch) -> None:
        self._device = arithmetic.device
        self._jobs, self._changing = list[_Job](), threading.Lock()
        with exclusive(self._device, _ADVICE):
            self._transformer = Transformer(model, arithmetic)

    def __call__(self, pixels: Bytes) -> Floats:
        """As `Transformer`."""
        job = _Job(pixels)
        with self._changing:
            self._jobs.append(job)
        try:
            return self._alone(job) if self._device.type == "cpu" else self._batched(job)
        finally:
            with self._changing:
                self._jobs.remove(job)

    def _alone(self, job: _Job) -> Floats:
        with share_of_cores():
            return self._transformer(job.pixels)

    def _batched(self, mine: _Job) -> Floats:
        """Whoever gets the GPU next also runs the waiting pictures of the same size."""
        with exclusive(self._device, _ADVICE):
            if mine.tokens is None:
                with self._changing:
                    waiting = [job for job in self._jobs if job.tokens is None and job is not mine]
                alike = [job for job in waiting if job.pixels.shape == mine.pixels.shape]
                batch = [mine, *alike][:_LARGEST_BATCH]
                results = self._transformer(np.concatenate([job.pixels for job in batch]))
                for job, tokens in zip(batch, np.split(results, len(batch)), strict=True):
                    job.tokens = tokens
        assert mine.tokens is not None
        return mine.tokens
