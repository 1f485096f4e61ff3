"""Replace a file whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def drafting(path: Path) -> Iterator[BinaryIO]:
    """Give a new file that then takes this one's place, permissions and symbolic links."""
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".lookalike-{os.urandom(6).hex()}.tmp")
    try:
        with draft.open("x+b") as file:
            with suppress(OSError):  # there may be no old file, or no permissions on this drive
                shutil.copymode(target, draft)
            yield file
            sync(file)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def sync(file: BinaryIO) -> None:
    """Wait until what has been written is on the disk."""
    file.flush()
    os.fsync(file.fileno())


def replace_file(path: Path, content: bytes) -> None:
    """Write a file that only lookalike keeps. A place that the user names is for `writer`."""
    with drafting(path) as file:
        file.write(content)
