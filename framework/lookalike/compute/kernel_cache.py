"""Compiled kernels on disk, in numba's folder and form, but in files of our own.

numba's own cache numbers a function's files in one index, so processes that compile at once can
pair one CPU's or signature's key with another's code. It also runs damaged code, fails on a full
disk, and misses edits to what a kernel calls. Here a file is named by its key, and checked.
"""

import contextlib
import hashlib
import importlib
import inspect
import pickle
import secrets
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, serialize
from numba.core.runtime import rtsys
from numba.extending import is_jitted

from lookalike import simd

_TOOLS = (numba.__version__, zlib.crc32(Path(simd.__file__).read_bytes()))
_STAMPS: dict[str, object] = {}
"""Of each module that defines a kernel, as it was when imported."""


def _digest(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=8).hexdigest()


def _modules_within_reach(module: str) -> set[str]:
    """Return a module, and those whose kernels its own may call, however indirectly."""
    found, waiting = {module}, [module]
    while waiting:
        for value in list(getattr(sys.modules.get(waiting.pop()), "__dict__", {}).values()):
            if is_jitted(value) or inspect.ismodule(value):
                name = value.py_func.__module__ if is_jitted(value) else value.__name__
                if name in _STAMPS and name not in found:
                    found.add(name)
                    waiting.append(name)
    return found


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """One function's files. A failure to read or write them only costs a compilation.

    Making one raises `RuntimeError` if numba finds no folder that is writable.
    """

    def __init__(self, function: Callable[..., Any], options: object) -> None:
        self._function, self._options = function, options
        self._form = caching.CompileResultCacheImpl(function)
        self._stamp = _STAMPS[function.__module__] = self._form.locator.get_source_stamp()

    @property
    def cache_path(self) -> str:
        return str(Path(self._form.locator.get_cache_path(), f"cpu-{_digest(simd.target())}"))

    def _file(self, signature: object) -> Path:
        enclosed = serialize.dumps(
            [cell.cell_contents for cell in self._function.__closure__ or ()]
        )
        return Path(self.cache_path, f"{self._form.filename_base}.{_digest(signature, enclosed)}")

    def _version(self) -> bytes:
        """It is inside the file, so that an edit replaces the file and does not add another."""
        others = map(_STAMPS.get, sorted(_modules_within_reach(self._function.__module__)))
        return _digest(_TOOLS, self._options, self._stamp, *others).encode()

    def load_overload(self, signature: object, context: Any) -> Any:
        """Return what was compiled for these types, or None."""
        # numba's own cache readies its whole compiler. Loaded code needs only these symbols.
        rtsys.initialize(context)
        importlib.import_module("numba.cpython.hashing")
        try:
            version, _, pickled = zlib.decompress(self._file(signature).read_bytes()).partition(
                b" "
            )
            if version != self._version():
                return None
            types, code = pickle.loads(pickled)
        except (OSError, zlib.error, ImportError, AttributeError):  # a type's class may have moved
            return None
        return self._form.rebuild(context, code) if types == signature else None

    def save_overload(self, signature: object, compiled: Any) -> None:
        """Store it in one step."""
        if not self._form.check_cachable(compiled):
            return
        file, pickled = (
            self._file(signature),
            serialize.dumps((signature, self._form.reduce(compiled))),
        )
        partial = file.with_name(f"partial-{secrets.token_hex(8)}")
        with contextlib.suppress(OSError):
            file.parent.mkdir(parents=True, exist_ok=True)
            try:
                # At level 0, zlib only adds its checksum.
                partial.write_bytes(zlib.compress(self._version() + b" " + pickled, 0))
                partial.replace(file)
            finally:
                partial.unlink(missing_ok=True)
