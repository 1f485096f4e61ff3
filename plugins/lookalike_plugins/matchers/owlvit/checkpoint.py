"""Which OWL-ViT model is meant, and where its files are."""

import json
import re
from functools import cache
from pathlib import Path

from lookalike import LookalikeError
from lookalike_plugins.hub import Source, digest_of_weights

DEFAULT = "google/owlvit-base-patch32"
_SOURCE = Source(
    "matcher",
    "owlvit",
    ("vocab.json", "merges.txt", "tokenizer_config.json"),
    {DEFAULT: "cbc355fb364588351c5d51c7f74465e8e7ec6f72"},
    ("torch", "transformers"),
)


@cache
def locate(model: str) -> Path:
    """Return the model's folder, or refuse one that is not OWL-ViT's."""
    folder = _SOURCE.locate(model)
    try:
        if json.loads((folder / "config.json").read_bytes())["model_type"] == "owlvit":
            return folder
    except (ValueError, KeyError, TypeError):
        pass
    raise LookalikeError(
        f"{model!r} is not an OWL-ViT model, to judge by its config.json. Give one such as"
        " google/owlvit-base-patch16."
    )


@cache
def fingerprint(model: str) -> str:
    """Return what names a model's weights. A commit does so without the files being read."""
    revision = "" if Path(model).is_dir() else _SOURCE.revision(model) or ""
    if re.fullmatch("[0-9a-f]{40}", revision):
        return f"revision {revision}"
    return digest_of_weights(locate(model))
