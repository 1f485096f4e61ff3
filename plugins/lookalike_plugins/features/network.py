"""Run a vision transformer on the best hardware at hand, for many threads at once."""

import threading
from concurrent.futures import Future
from functools import cache
from pathlib import Path

import numpy as np
import torch
import transformers

from lookalike import Bytes, Floats, LookalikeError

_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_LARGEST_BATCH = 32
_LOADING = threading.Lock()


def best_device() -> torch.device:
    """Return the GPU if there is one, or else the CPU."""
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def fastest_precision(device: torch.device) -> str:
    """Return a 16-bit type if the hardware multiplies in it. Emulating one is slower than 32."""
    if device.type != "cpu":
        return "float16"
    has = torch.cpu.get_capabilities()
    return "bfloat16" if any(map(has.get, ("avx512_bf16", "amx_bf16", "bf16"))) else "float32"


class Network:
    """A model whose callers' pictures are run in batches: all that wait and are of one size."""

    def __init__(self, folder: Path, precision: str) -> None:
        self._device = best_device()
        self._dtype = getattr(
            torch, fastest_precision(self._device) if precision == "auto" else precision
        )
        transformers.logging.disable_progress_bar()
        try:
            self._model = transformers.AutoModel.from_pretrained(folder, dtype=self._dtype)
        except Exception as error:  # a damaged file fails in whichever library reads it
            cause = str(error).strip().partition("\n")[0]
            raise LookalikeError(f"Cannot load the model in {folder}: {cause}") from error
        self._model.to(self._device).eval()
        self._mean, self._deviation = 255 * torch.tensor([_MEAN, _DEVIATION], device=self._device)
        self._waiting: list[tuple[Bytes, Future[Floats]]] = []
        self._running = threading.Lock()

    def tokens(self, pixels: Bytes) -> Floats:
        """Return (rows, columns, channels) patch tokens of unit length."""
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
