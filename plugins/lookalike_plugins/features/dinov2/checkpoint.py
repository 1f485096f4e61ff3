"""Find a DINOv2 model's files, and read them as transformers saves them."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lookalike import Floats, LookalikeError
from lookalike_plugins.hub import Source, digest_of_weights

_REVISIONS = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/dinov2-base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    "facebook/dinov2-with-registers-small": "0d9846e56b43a21fa46d7f3f5070f0506a5795a9",
}
_WITH_REGISTERS = "dinov2_with_registers"


class Design(NamedTuple):
    """What config.json says of the network."""

    patch: int
    """Pixels along a patch's side."""
    width: int
    """Numbers in a token."""
    wide: int
    """Numbers in a perceptron's hidden layer."""
    layers: int
    heads: int
    epsilon: float
    gated: bool
    """Whether its perceptrons use SwiGLU, as the largest model's do, or else GELU."""
    with_registers: bool


@cache
def locate(model: str) -> Path:
    """Return the model's folder, downloading it only if it is not on this computer."""
    return Source("feature", "dinov2", (), _REVISIONS).locate(model)


@cache
def design_of(model: str) -> Design:
    """Return a model's design, or refuse one that is not DINOv2's."""
    try:
        config = json.loads((locate(model) / "config.json").read_bytes())
        kind, activation = config["model_type"], config.get("hidden_act", "gelu")
        if kind in ("dinov2", _WITH_REGISTERS) and activation == "gelu" and config["qkv_bias"]:
            sizes = ("patch_size", "hidden_size", "num_hidden_layers", "num_attention_heads")
            patch, width, layers, heads = (int(config[key]) for key in sizes)
            epsilon, gated = float(config["layer_norm_eps"]), bool(config["use_swiglu_ffn"])
            wide = int(width * config["mlp_ratio"])
            wide = -(-(2 * wide // 3) // 8) * 8 if gated else wide
            return Design(
                patch, width, wide, layers, heads, epsilon, gated, kind == _WITH_REGISTERS
            )
    except (ValueError, KeyError, TypeError):
        pass
    raise LookalikeError(
        f"{model!r} is not a standard DINOv2 model, to judge by its config.json. Give one such as"
        " facebook/dinov2-base or facebook/dinov2-with-registers-small."
    )


@cache
def fingerprint(model: str) -> str:
    """Return a digest of a model's weights."""
    return digest_of_weights(locate(model))


@contextmanager
def open_weights(model: str) -> Iterator[Callable[..., Floats]]:
    """Give a function that reads one array, by its name and its shape, in which -1 is any size."""
    from safetensors import SafetensorError, safe_open

    folder, homes = locate(model), dict[str, tuple[Any, str]]()

    def refusal(cause: object) -> LookalikeError:
        return LookalikeError(f"Cannot load the model in {folder} ({cause}). Get another copy.")

    def read(name: str, *shape: int) -> Floats:
        if name not in homes:
            raise refusal(f"it has no {name}")
        file, key = homes[name]
        if (kind := file.get_slice(key).get_dtype()) not in ("F32", "F16"):
            raise refusal(f"its weights are {kind}, where F32 or F16 is needed")
        array = np.asarray(file.get_tensor(key), np.float32)
        fits = (wanted in (side, -1) for wanted, side in zip(shape, array.shape, strict=True))
        if array.ndim != len(shape) or not all(fits):
            raise refusal(f"the shape of {name}, {array.shape}, does not fit config.json")
        return array

    with ExitStack() as stack:
        try:
            for path in sorted(folder.glob("*.safetensors")):
                file = stack.enter_context(safe_open(path, "numpy"))
                for key in file.keys():  # noqa: SIM118
                    # A classifier holds the network under a prefix.
                    name = key.removeprefix("dinov2.").removeprefix(f"{_WITH_REGISTERS}.")
                    homes[name] = file, key
        except (SafetensorError, OSError) as error:
            raise refusal(error) from error
        yield read
