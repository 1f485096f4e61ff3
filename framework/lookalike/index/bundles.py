"""Bundles: the immutable zarr groups of which an index is made.

Each array is one uncompressed chunk, so that it can be read or mapped without loading zarr.
"""

import contextlib
import json
import mmap
import os
import re
import secrets
import shutil
import zlib
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lookalike.errors import DamageError

Arrays = dict[str, NDArray[Any]]

NAME = re.compile(r"[a-z]+-[0-9a-f]{16}")
_DAMAGED = "damaged"


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of entries, is on the disk."""
    if path.is_dir():
        with contextlib.suppress(OSError):  # Windows and some network drives do not sync folders
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
    else:
        with path.open("r+b") as file:
            os.fsync(file.fileno())


def write_bundle(
    parent: Path, kind: str, arrays: Mapping[str, NDArray[Any]], mapped: Collection[str] = ()
) -> str:
    """Write and sync a new bundle, and return its name. `mapped` arrays get no checksum."""
    import zarr

    name = f"{kind}-{secrets.token_hex(8)}"
    arrays = {key: np.ascontiguousarray(array) for key, array in arrays.items()}
    contents = {
        key: {
            "dtype": array.dtype.str,
            "shape": array.shape,
            "crc32": None if key in mapped else zlib.crc32(array.data),
        }
        for key, array in arrays.items()
    }
    group = zarr.create_group(parent / name, attributes={"contents": contents})
    for key, array in arrays.items():
        stored = group.create_array(
            key,
            shape=array.shape,
            dtype=array.dtype,
            chunks=tuple(max(side, 1) for side in array.shape),
            compressors=None,
            chunk_key_encoding={"name": "default", "separator": "."},
            config={"write_empty_chunks": True},
        )
        stored[...] = array
    for path in [*(parent / name).rglob("*"), parent / name, parent]:
        sync(path)
    return name


def _chunk(bundle: Path, key: str, dimensions: int) -> Path:
    return bundle / key / ("c" + ".0" * dimensions)


def read_bundle(bundle: Path) -> Arrays:
    """Return a bundle's arrays, read-only and checked. Those without a checksum are mapped."""
    arrays = {}
    try:
        contents = json.loads((bundle / "zarr.json").read_bytes())["attributes"]["contents"]
        for key, entry in contents.items():
            data: bytes | mmap.mmap = b""
            if all(entry["shape"]):
                with _chunk(bundle, key, len(entry["shape"])).open("rb") as file:
                    if entry["crc32"] is None:
                        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                    elif zlib.crc32(data := file.read()) != entry["crc32"]:
                        raise ValueError(f"the checksum of {key} differs")
            arrays[key] = np.frombuffer(data, entry["dtype"]).reshape(entry["shape"])
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError) as error:
        raise damaged(bundle) from error
    return arrays


def keep_bundle(bundle: Path, compute: Callable[[], Arrays]) -> Arrays:
    """Return a bundle that can always be computed again, storing it if the index is writable.

    It needs no lock, since it appears in one step, and every writer would write the same.
    """
    with contextlib.suppress(DamageError):
        return read_bundle(bundle)
    arrays = compute()
    shutil.rmtree(bundle, ignore_errors=True)
    with contextlib.suppress(OSError):
        if bundle.parent.is_dir():
            (bundle.parent / write_bundle(bundle.parent, "partial", arrays)).rename(bundle)
    return arrays


def damaged(bundle: Path) -> DamageError:
    """Return the error for a bad bundle, having marked it for the next update to check."""
    with contextlib.suppress(OSError):
        (bundle / _DAMAGED).touch()
    return DamageError(
        f"The index {bundle.parent} is damaged: {bundle.name} is missing, cut short or altered."
        " Run `lookalike index` on its folder again to repair it."
    )


def stamp(bundle: Path, key: str, dimensions: int) -> list[int]:
    """Return numbers that change when an array's file is touched, or its bundle found damaged."""
    try:
        status = _chunk(bundle, key, dimensions).stat()
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, (bundle / _DAMAGED).exists()]
