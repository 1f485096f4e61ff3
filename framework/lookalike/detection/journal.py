"""Keep a long run's finished parts, so that it can be resumed."""

import hashlib
import importlib.metadata
import io
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from lookalike.core.arrays import Table
from lookalike.detection.storage import DAMAGED
from lookalike.output.drafts import replace_file
from lookalike.search.scanner import Scanner
from lookalike.store.scope import Part

_PART_PICTURES = 256
_FEWEST_PARTS = 16


class Journal:
    """Files named for everything that they depend on. Only the client reads and writes them."""

    def __init__(self, folder: Path | None) -> None:
        self._folder, self._files, self._writable = folder, list[Path](), True

    def each(
        self, scanner: Scanner, work: Callable[[Part], Table], job: bytes, stage: str
    ) -> list[Table]:
        """Return the result of each part of the scanner's scope, working out only what is not kept.

        job : stands for all that `work` depends on, other than the scanner and the part
        """
        scope = scanner.scope
        cells = scope.table["cells"]
        # Parts do not depend on the threads or workers, so a run may be resumed with others.
        size = min(_PART_PICTURES * cells.mean(), cells.sum() / _FEWEST_PARTS)
        parts = list(scope.parts(max(int(size), 1)))
        if self._folder is None:
            return list(scanner.each(work, parts, stage))
        version = importlib.metadata.version("lookalike")
        background = scope.layer.entry.background
        run = repr((version, job, scanner.searcher, background))
        paths = [self._folder / _name(run, part) for part in parts]
        self._files += paths
        results = {at: kept for at, path in enumerate(paths) if (kept := _read(path)) is not None}
        left = [at for at in range(len(parts)) if at not in results]
        for at, result in zip(
            left, scanner.each(work, [parts[at] for at in left], stage), strict=True
        ):
            results[at] = result
            self._write(paths[at], result)
        return [results[at] for at in range(len(parts))]

    def clear(self) -> None:
        """Delete this run's files, and no others."""
        for path in self._files:
            with suppress(OSError):
                path.unlink()

    def _write(self, path: Path, result: Table) -> None:
        if not self._writable:
            return
        content = io.BytesIO()
        np.savez(content, result=result)  # an archive has a checksum
        try:
            replace_file(path, content.getvalue())
        except OSError as error:
            self._writable = False
            logging.getLogger("lookalike").warning(
                "Cannot write in %s (%s), so this run cannot be resumed.",
                path.parent,
                error.strerror,
            )


def _name(run: str, part: Part) -> str:
    """A segment's name is never used again for other cells."""
    key = repr((run, part.number, part.segment.path.name, part.pictures.tolist()))
    return f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.npz"


def _read(path: Path) -> Table | None:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            return np.asarray(arrays["result"])
    except (OSError, *DAMAGED):
        return None
