"""The hardware that torch can use."""

import torch


def best_device() -> torch.device:
    """Return the GPU if there is one, or else the CPU."""
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
