"""Which worker has which segment."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_AT_ONCE = 1024


class Slot(NamedTuple):
    """One thread of one worker."""

    address: str
    name: str
    """The worker's. It is the address, unless the worker was started with `--name`."""
    thread: int


def _hashed(texts: Sequence[str]) -> "np.typing.NDArray[np.uint64]":
    digests = (hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(digests), "<u8")


def place(segments: Sequence[str], slots: Sequence[Slot]) -> list[Slot]:
    """Return each segment's slot, by rendezvous hashing.

    Every client chooses alike, and a worker that comes or goes moves only its own share.
    """
    keys, chosen = _hashed(segments), []
    seats = _hashed([f"{slot.name} {slot.thread}" for slot in slots])
    for start in range(0, len(keys), _AT_ONCE):
        weights = (keys[start : start + _AT_ONCE, np.newaxis] ^ seats) * np.uint64(
            0x9E3779B97F4A7C15
        )
        chosen += [slots[at] for at in weights.argmax(axis=1)]
    return chosen
