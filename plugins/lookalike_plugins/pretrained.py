"""Load a network with transformers."""

from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from transformers.utils import logging

from lookalike import LookalikeError


def load(architecture: Any, folder: Path, **options: Any) -> Any:
    """Return a model in float32, for inference, or say what is wrong with its files."""
    bars = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        model, report = architecture.from_pretrained(
            folder, dtype=torch.float32, use_safetensors=True, output_loading_info=True, **options
        )
        if report["missing_keys"]:  # transformers would go on with random ones
            raise ValueError(f"it has no {min(report['missing_keys'])}")
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        cause = str(error).partition("\n")[0][:200]
        raise LookalikeError(
            f"Cannot load the model in {folder} ({cause}). Get another copy."
        ) from error
    finally:
        if bars:
            logging.enable_progress_bar()  # type: ignore[no-untyped-call]
    return model.requires_grad_(False)
