"""The hardware that torch can use."""

import logging
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache

import torch

from lookalike import LookalikeError

_LOCK, _COUNTING = threading.Lock(), threading.Lock()
_AT_WORK: set[int] = set()
_cores = cache(torch.get_num_threads)


def fault_of(device: torch.device | str) -> str | None:
    """Return why a device fails, if it does. torch lists even GPUs that it has no kernels for."""
    try:
        with _LOCK:
            ones = torch.ones((1, 1, 2, 2), device=device)
            # Products and convolutions each have a library of their own. `item` waits for errors.
            torch.conv2d(ones @ ones, ones).item()
    except (RuntimeError, AssertionError, ImportError) as error:  # each backend has its own way
        return str(error).strip().partition("\n")[0][:200] or type(error).__name__
    return None


@cache
def best_device() -> torch.device:
    """Return the GPU if there is one that works, or else the CPU."""
    gpu = torch.accelerator.current_accelerator(check_available=True)
    if gpu and (fault := fault_of(gpu)):
        logging.getLogger("lookalike").warning(
            f"torch cannot use this computer's GPU ({fault}), so the CPU is used."
            " Another build of torch may suit it."
        )
        gpu = None
    return gpu or torch.device("cpu")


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


@contextmanager
def share_of_cores() -> Iterator[None]:
    """Work on the CPU. A picture to each core is quicker than all the cores on each picture."""
    with _COUNTING:
        cores = _cores()
        _AT_WORK.add(threading.get_ident())
        torch.set_num_threads(max(cores // len(_AT_WORK), 1))
    try:
        with torch.inference_mode():
            yield
    finally:
        with _COUNTING:
            _AT_WORK.remove(threading.get_ident())
            torch.set_num_threads(cores)


def working_on(device: torch.device, advice: str) -> AbstractContextManager[None]:
    """Return `share_of_cores` for the CPU, and otherwise `exclusive`."""
    return share_of_cores() if device.type == "cpu" else exclusive(device, advice)
