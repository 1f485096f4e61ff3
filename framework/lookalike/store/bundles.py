"""Bundles: the immutable zarr groups of which an index is made.

Each array is one uncompressed chunk, so that it can be read or mapped without loading zarr.
"""

import contextlib
import functools
import json
import mmap
import os
import re
import secrets
import shutil
import time
import zlib
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lookalike.core.arrays import Arrays
from lookalike.core.errors import DamageError, LookalikeError

METADATA = "zarr.json"
ABSENT = (FileNotFoundError, NotADirectoryError, IsADirectoryError)
MALFORMED = (ValueError, KeyError, TypeError, AttributeError)
_PAUSES = (0.01, 0.03, 0.1, 0.3, 1)
_KINDS = "background|catalogue|cells|codec|files|links|postings|rows|skipped|vocabulary|partial"
_NAME = re.compile(rf"({_KINDS})-[0-9a-f]{{16}}")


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


def move(source: Path, target: Path) -> Path:
    """Rename in one step. Windows refuses while a search or a virus scanner has a file open."""
    for pause in _PAUSES:
        with contextlib.suppress(PermissionError):
            return source.replace(target)
        time.sleep(pause)
    return source.replace(target)


def checksum(body: Mapping[str, Any]) -> int:
    """Return the CRC-32 of JSON data, however its file is laid out."""
    return zlib.crc32(json.dumps(body, sort_keys=True).encode())


def write_bundle(
    parent: Path, kind: str, arrays: Mapping[str, NDArray[Any]], mapped: Collection[str] = ()
) -> str:
    """Write and sync a new bundle, and return its name. `mapped` arrays get no checksum.

    It fails if `parent` is deleted meanwhile, so a task that outlives its update leaves nothing.
    """
    import zarr

    bundle = parent / f"{kind}-{secrets.token_hex(8)}"
    arrays = {key: np.ascontiguousarray(array) for key, array in arrays.items()}
    contents = {
        key: {
            "dtype": array.dtype.str,
            "shape": array.shape,
            "crc32": None if key in mapped else zlib.crc32(array.data),
        }
        for key, array in arrays.items()
    }
    # zarr only describes the arrays. On a disk it would copy them, and make missing parents again.
    described: dict[str, Any] = {}
    attributes = {"contents": contents, "crc32": checksum(contents)}
    group = zarr.create_group(described, attributes=attributes, zarr_format=3)
    for key, array in arrays.items():
        group.create_array(
            key,
            shape=array.shape,
            dtype=array.dtype,
            chunks=tuple(max(side, 1) for side in array.shape),
            compressors=None,
            chunk_key_encoding={"name": "default", "separator": "."},
        )
    bundle.mkdir()
    try:
        for key, array in arrays.items():
            (bundle / key).mkdir()
            if array.size:
                _chunk(bundle, key, array.ndim).write_bytes(array.data)
        for name, metadata in described.items():
            (bundle / name).write_bytes(metadata.to_bytes())
        for path in [*bundle.rglob("*"), bundle, parent]:
            sync(path)
    except OSError:
        shutil.rmtree(bundle, ignore_errors=True)  # a full disk gets its room back
        raise
    return bundle.name


def _chunk(bundle: Path, key: str, dimensions: int) -> Path:
    return bundle / key / ("c" + ".0" * dimensions)


def read_bundle(bundle: Path, only: str | None = None) -> Arrays:
    """Return a bundle's arrays, read-only and checked. Those without a checksum are mapped."""
    try:
        attributes = json.loads((bundle / METADATA).read_bytes())["attributes"]
        contents = attributes["contents"]
        if attributes["crc32"] != checksum(contents):
            raise ValueError("the checksum of its contents differs")
        keys = [only] if only else contents
        return {key: _read_array(bundle, key, **contents[key]) for key in keys}
    except ABSENT + MALFORMED as error:
        raise damaged(bundle) from error
    except OSError as error:
        raise unreadable(bundle, error) from error


def _read_array(
    bundle: Path, key: str, dtype: str, shape: list[int], crc32: int | None
) -> NDArray[Any]:
    data: bytes | mmap.mmap = b""
    if all(shape):
        with _chunk(bundle, key, len(shape)).open("rb") as file:
            if crc32 is None:
                data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            elif zlib.crc32(data := file.read()) != crc32:
                raise ValueError(f"the checksum of {key} differs")
    return np.frombuffer(data, dtype).reshape(shape)


def read_ahead(mapped: NDArray[Any], rows: int) -> None:
    """Let the system read ahead only in the first rows of a mapped array.

    Elsewhere it then fetches from the disk only the pages that are touched.
    """
    if hasattr(mmap, "MADV_RANDOM"):
        view: Any = mapped
        while isinstance(view, np.ndarray):
            view = view.base
        edge = rows * mapped.strides[0] // mmap.PAGESIZE * mmap.PAGESIZE
        view.obj.madvise(mmap.MADV_NORMAL, 0, edge)
        if rows < len(mapped):
            view.obj.madvise(mmap.MADV_RANDOM, edge)


def place_bundle(bundle: Path, arrays: Arrays, *, replace: bool = False) -> None:
    """Store a bundle under a name of its own. It appears in one step, so no lock is needed."""
    partial = bundle.with_name(write_bundle(bundle.parent, "partial", arrays))
    try:
        if replace:
            shutil.rmtree(bundle, ignore_errors=True)
        move(partial, bundle)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def keep_bundle(
    bundle: Path, compute: Callable[[], Arrays], usable: Callable[[Arrays], bool] = bool
) -> Arrays:
    """Return a bundle that can always be computed again, storing it if the index is writable.

    It lies inside the bundle that it was derived from, and is deleted with that one.
    """
    with contextlib.suppress(LookalikeError):
        if usable(arrays := read_bundle(bundle)):
            return arrays
    shutil.rmtree(bundle, ignore_errors=True)
    arrays = compute()
    with contextlib.suppress(OSError):  # read-only or full, or another process came first
        place_bundle(bundle, arrays)
    return arrays


def sweep(root: Path, live: Collection[str], *, deep: bool = False) -> None:
    """Delete all bundles but the `live` ones, and if `deep`, what was half written inside those."""
    names = os.listdir(root)  # noqa: PTH208 - nearly all are live, and need no Path
    others = [root / name for name in names if name not in live]
    for path in [*others, *(root.glob("*-*/partial-*") if deep else ())]:
        if _NAME.fullmatch(path.name):
            # Windows keeps a file that a search has mapped. A later sweep gets it.
            shutil.rmtree(path, ignore_errors=True)


def damaged(bundle: Path) -> DamageError:
    """Return the error for a bad bundle, having changed its stamp so that an update checks it."""
    with contextlib.suppress(OSError):
        os.utime(bundle / METADATA)
    return DamageError(
        f"The index {bundle.parent} is damaged: {bundle.name} is missing, cut short or altered."
        " Run `lookalike index` on its folder again to repair it."
    )


def unreadable(path: Path, error: OSError) -> LookalikeError:
    """Return the error for a part of an index that the system will not give, and may be whole."""
    return LookalikeError(
        f"Cannot read {path}: {error.strerror or error}. Check its permissions and its drive."
    )


def unwritable(root: Path, error: OSError) -> LookalikeError:
    """Return the error for an index that is read-only, or on a full disk."""
    return LookalikeError(
        f"Cannot write the index {root}: {error.strerror or error}. What it holds is kept, so"
        " put that right and run the command again."
    )


def size_of(bundle: Path) -> int:
    """Return the bytes in a bundle's arrays."""
    try:
        return sum(path.stat().st_size for path in bundle.rglob("c.*"))
    except FileNotFoundError as error:
        raise damaged(bundle) from error


@functools.lru_cache(4096)  # a search asks often, and joining paths costs more than `stat`
def _stamped(bundle: Path, key: str, dimensions: int) -> tuple[str, str]:
    return str(_chunk(bundle, key, dimensions)), str(bundle / METADATA)


def stamp(bundle: Path, key: str, dimensions: int) -> list[int]:
    """Return numbers that change when an array's file is touched, or its bundle found damaged."""
    try:
        chunk, metadata = map(os.stat, _stamped(bundle, key, dimensions))
    except OSError:
        return []
    return [chunk.st_size, chunk.st_mtime_ns, chunk.st_ctime_ns, metadata.st_mtime_ns]
