"""The hardware that torch can use."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from lookalike import LookalikeError

_LOCK = threading.Lock()


def best_device() -> torch.device:
    """Return the GPU if there is one, or else the CPU."""
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


@contextmanager
def exclusive(device: torch.device, advice: str) -> Iterator[None]:
    """Work on a device while no other thread does, since MPS is not safe under threads.

    advice : the next step, should its memory run out
    """
    try:
        with _LOCK, torch.inference_mode():
            yield
    except RuntimeError as error:
        if "out of memory" not in str(error):  # MPS does not raise torch.OutOfMemoryError
            raise
        raise LookalikeError(f"The device {device} is out of memory. {advice}") from error
