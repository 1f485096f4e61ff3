"""Run a vision transformer on the best hardware at hand, for many threads at once."""

import threading
import warnings
from concurrent.futures import Future
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from lookalike import Bytes, Floats, LookalikeError
from lookalike_plugins.devices import best_device

_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_LARGEST_BATCH = 32
_LOADING = threading.Lock()


def fastest_precision(device: torch.device) -> str:
    """Return the narrowest type that the hardware multiplies in. Emulating one is slower."""
    if device.type != "cpu":
        return "float16"
    has = torch.cpu.get_capabilities()
    if any(map(has.get, ("avx512_bf16", "amx_bf16", "bf16"))):
        return "bfloat16"
    return "int8" if has.get("avx2") else "float32"


def _in_bytes(model: Any) -> Any:
    """Return the model with 8-bit weights, and activations that are rounded as they come."""
    quantization: Any = torch.ao.quantization
    with warnings.catch_warnings(action="ignore"):  # of its move to torchao, which needs a compiler
        return quantization.quantize_dynamic(
            model, {torch.nn.Linear: quantization.per_channel_dynamic_qconfig}
        )


class Network:
    """A model that threads share. On a GPU their pictures are batched; on a CPU they split it."""

    def __init__(self, folder: Path, precision: str) -> None:
        self._device = torch.device("cpu") if precision == "int8" else best_device()
        precision = fastest_precision(self._device) if precision == "auto" else precision
        self._dtype = torch.float32 if precision == "int8" else getattr(torch, precision)
        transformers.logging.disable_progress_bar()
        try:
            self._model = transformers.AutoModel.from_pretrained(folder, dtype=self._dtype)
        except Exception as error:  # a damaged file fails in whichever library reads it
            cause = str(error).strip().partition("\n")[0]
            raise LookalikeError(f"Cannot load the model in {folder}: {cause}") from error
        self._model.to(self._device).eval()
        if precision == "int8":
            self._model = _in_bytes(self._model)
        self._cores, self._callers = torch.get_num_threads(), list[None]()
        self._mean, self._deviation = 255 * torch.tensor([_MEAN, _DEVIATION], device=self._device)
        self._waiting: list[tuple[Bytes, Future[Floats]]] = []
        self._running = threading.Lock()

    def tokens(self, pixels: Bytes) -> Floats:
        """Return (rows, columns, channels) patch tokens of unit length."""
        return self._alone(pixels) if self._device.type == "cpu" else self._batched(pixels)

    def _alone(self, pixels: Bytes) -> Floats:
        """A picture to each core is quicker than all the cores on each picture."""
        self._callers.append(None)
        try:
            torch.set_num_threads(max(self._cores // len(self._callers), 1))
            return np.asarray(self._run(np.stack([pixels]))[0])
        finally:
            self._callers.pop()
            torch.set_num_threads(self._cores)

    def _batched(self, pixels: Bytes) -> Floats:
        """Whoever gets the GPU next also runs all the waiting pictures of the same size."""
        mine: Future[Floats] = Future()
        self._waiting.append((pixels, mine))
        with self._running:
            if not mine.done():
                alike = [
                    job
                    for job in self._waiting
                    if job[0].shape == pixels.shape and job[1] is not mine
                ]
                batch = [(pixels, mine), *alike[: _LARGEST_BATCH - 1]]
                try:
                    results = self._run(np.stack([job[0] for job in batch]))
                    for (_, future), result in zip(batch, results, strict=True):
                        future.set_result(result)
                finally:
                    mine.cancel()  # nothing, if it has its result
                    for at in reversed(range(len(self._waiting))):
                        if self._waiting[at][1].done():
                            del self._waiting[at]
        return mine.result()

    @torch.inference_mode()
    def _run(self, pixels: Bytes) -> Floats:
        values = (torch.from_numpy(pixels).to(self._device) - self._mean) / self._deviation
        states = self._model(values.permute(0, 3, 1, 2).to(self._dtype)).last_hidden_state
        rows, columns = (side // self._model.config.patch_size for side in pixels.shape[1:3])
        # The class token and any registers come first.
        tokens = torch.nn.functional.normalize(states[:, -rows * columns :].float(), dim=2)
        return np.asarray(tokens.cpu().numpy().reshape(len(pixels), rows, columns, -1))


def load_network(folder: Path, precision: str) -> Network:
    """Return the process's one copy of a model."""
    with _LOADING:
        return _cached(folder, precision)


_cached = cache(Network)
