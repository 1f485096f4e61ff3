"""Write results whole or not at all, and in place of nothing but our own unedited output.

Check a destination before slow work starts. Each write checks it again just before anything
moves. All take these:

force : also replace a file that we did not write, or that has been edited. A user's picture, a
    file in `reading` and anything inside an index are spared even so.
reading : the files and folders that the caller reads
"""

import mimetypes
import os
import re
import shutil
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from lookalike.core.errors import LookalikeError
from lookalike.output import drafts, receipts
from lookalike.output.names import printable
from lookalike.pictures.formats import HEAD_BYTES, OUTPUT_MARKER, SUFFIXES, sniff
from lookalike.pictures.ledger import Ledger, encode_ledger, is_as_written, read_ledger
from lookalike.pictures.listing import plain_cause
from lookalike.pictures.seal import seal_holds

Files = Iterable[tuple[str, bytes]]
"""A folder's contents, by relative path with forward slashes. They are held one at a time."""

_STAGING = ".lookalike-staging"
_HARMLESS = re.compile(r"\.lookalike-.*|\.DS_Store|Thumbs\.db|desktop\.ini|lost\+found")
_DESCRIPTOR = re.compile(r"/dev/std(out|err)|/(dev|proc/\w+)/fd/\d+")
_OF_AN_INDEX = ("zarr.json", "lookalike-writer")
_FORCE = "Choose another place for the results, or replace it with `force=True`."
_FORCE_IN = "Choose another place for the results, or write among them with `force=True`."


def check_file(
    output: Path,
    *,
    force: bool = False,
    reading: Collection[Path] = (),
    ours: Callable[[Path], bool] = receipts.is_ours,
) -> None:
    """Raise unless a file can be written here.

    ours : whether a file is our own unedited output
    """
    with _explaining(output):
        if output.is_dir():
            raise _refusal(output, "it is a folder, and this format is one file")
        if _is_stream(output):
            return
        _check_place(output, _real(output).parent)
        if not output.exists():
            return
        if not output.is_file() or not os.access(output, os.W_OK):
            raise _refusal(output, "it is read-only" if output.is_file() else "it is not a file")
        free = not output.stat().st_size or ours(output)  # an empty one is from mktemp
        doubt = "" if free else "was not made by lookalike, or has been edited"
        _Guard(output, force, reading).check(output, doubt)


def write_file(
    output: Path,
    content: bytes | Callable[[BinaryIO], object],
    *,
    force: bool = False,
    reading: Collection[Path] = (),
    ours: Callable[[Path], bool] = receipts.is_ours,
) -> None:
    """Write the bytes, or what a function writes to an open file."""
    write = content if callable(content) else lambda file: file.write(content)
    check_file(output, force=force, reading=reading, ours=ours)
    with _explaining(output):
        if _is_stream(output):
            with output.open("ab") as stream:
                write(stream)
            return
        with drafts.drafting(output) as file:
            write(file)
            drafts.sync(file)
            receipts.issue(file)
            check_file(output, force=force, reading=reading, ours=ours)


def check_folder(
    output: Path, names: Iterable[str] = (), *, force: bool = False, reading: Collection[Path] = ()
) -> Ledger:
    """Raise unless results can be written in this folder. Return our unedited files in it.

    names : the files to be written, as far as they are known
    """
    with _explaining(output):
        _check_place(output, _real(output))
        if not output.exists():
            return set()
        guard, ledger = _Guard(output, force, reading), read_ledger(output)
        if not (ledger or force or all(_HARMLESS.fullmatch(p.name) for p in output.iterdir())):
            raise _refusal(output, "the folder holds files that lookalike did not make", _FORCE_IN)
        ours = set()
        for name in sorted({name for name, _ in ledger}):
            if _is_inside(output, name) and os.path.lexists(output / name):
                if is_as_written(output / name, name, ledger):
                    ours.add(name)
                guard.check(output / name, "" if name in ours else "has been edited")
        # On a drive that ignores letter case, one of ours may answer to a new name.
        identities = {_identity(output / name): name.casefold() for name in ours}
        for name in sorted(set(names) - ours):
            path = output / name
            if not _is_inside(output, name):
                folder = printable(name.rpartition("/")[0])
                raise _refusal(
                    output, f"{folder} in it is a link", "Remove it, or write elsewhere."
                )
            _check_place(output, _real(path.parent))
            if os.path.lexists(path) and identities.get(_identity(path)) != name.casefold():
                guard.check(path, "was not made by lookalike")
        return {entry for entry in ledger if entry[0] in ours}


def write_folder(
    output: Path, files: Files, *, force: bool = False, reading: Collection[Path] = ()
) -> None:
    """Replace our files in a folder, and leave everybody else's.

    All are written aside before any is moved into place. The folder itself is not swapped, as it
    may be a mount point or the current folder. While files move, the ledger owns old and new.
    """
    check_folder(output, force=force, reading=reading)
    staging = output / f"{_STAGING}-{os.urandom(6).hex()}"  # so that two runs never mix files
    with _explaining(output):
        for abandoned in output.glob(f"{_STAGING}*"):  # by a run that was killed
            shutil.rmtree(abandoned, ignore_errors=True)
        staging.mkdir(parents=True)
        try:
            new: dict[str, int] = {}
            for name, content in files:
                (staging / str(len(new))).write_bytes(content)
                new[name] = zlib.crc32(content)
            old = check_folder(output, new, force=force, reading=reading)
            drafts.replace_file(output / OUTPUT_MARKER, encode_ledger(old | set(new.items())))
            for name in {name for name, _ in old} - new.keys():
                (output / name).unlink(missing_ok=True)
                with suppress(OSError):  # stops at the first folder that still holds something
                    for folder in Path(name).parents[:-1]:
                        (output / folder).rmdir()
            for number, name in enumerate(new):
                (output / name).parent.mkdir(parents=True, exist_ok=True)
                (staging / str(number)).replace(output / name)
            drafts.replace_file(output / OUTPUT_MARKER, encode_ledger(set(new.items())))
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def write_zip(stream: BinaryIO, files: Files) -> None:
    """Write a folder's files as a zip, with the ledger, so that it is still ours once unpacked."""
    import zipfile

    ledger: Ledger = set()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in files:
            archive.writestr(name, content)
            ledger.add((name, zlib.crc32(content)))
        archive.writestr(OUTPUT_MARKER, encode_ledger(ledger))


class _Guard:
    """Says whether an existing file may go: the output itself, or one in it."""

    def __init__(self, output: Path, force: bool, reading: Collection[Path]) -> None:
        self._output, self._force = output, force
        self._reading = {_identity(_real(path)) for path in set(reading) if os.path.lexists(path)}

    def check(self, path: Path, doubt: str = "") -> None:
        """Raise unless the file may go. `doubt` says why it is not our own unedited output."""
        if doubt and not path.is_file():
            raise self._refusal(path, "is not a file")
        if doubt and _is_users_picture(path):
            raise self._refusal(
                path, "is a picture that lookalike did not make, or that has been edited"
            )
        if self._reads(path, *(each for each in path.parents if each.is_relative_to(self._output))):
            raise self._refusal(path, "is being read by this command")
        if doubt and self._reads(*_real(path).parents):
            raise self._refusal(path, f"{doubt}, and is in a folder that this command reads")
        if doubt and not self._force:
            raise self._refusal(path, doubt, _FORCE)

    def _reads(self, *paths: Path) -> bool:
        return bool(self._reading) and any(
            path.exists() and _identity(_real(path)) in self._reading for path in paths
        )

    def _refusal(self, path: Path, cause: str, advice: str = "") -> LookalikeError:
        name = printable(path.relative_to(self._output).as_posix())
        return _refusal(self._output, f"{'it' if name == '.' else f'{name} in it'} {cause}", advice)


def _is_users_picture(path: Path) -> bool:
    """Whether it is a picture by content or by name, in any format, and not marked as ours."""
    from lookalike.pictures.reader import is_our_output

    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
        if seal_holds(file) is not None:
            return False
    real = _real(path)
    kind = mimetypes.guess_type(real.name)[0] or ""
    named = real.suffix.lower() in SUFFIXES or kind.startswith(("image/", "video/"))
    return bool(named or sniff(head)) and not is_our_output(path)


@contextmanager
def _explaining(output: Path) -> Iterator[None]:
    """Raise the system's refusals, such as a full disk, as a user's error."""
    try:
        yield
    except BrokenPipeError:  # the reader has seen enough, which is no fault
        raise
    except OSError as error:
        raise _refusal(output, plain_cause(error)) from error


def _refusal(output: Path, cause: str, advice: str = "") -> LookalikeError:
    advice = advice or "Choose another place for the results."
    return LookalikeError(f"Cannot write {output}: {cause}. {advice}")


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises on a loop of links


def _identity(path: Path) -> tuple[int, int]:
    status = path.lstat()
    return status.st_dev, status.st_ino


def _is_stream(output: Path) -> bool:
    """Whether this is a pipe, a terminal or a file that the shell has opened for us."""
    hops = (output, output.readlink()) if output.is_symlink() else (output,)
    is_open = any(_DESCRIPTOR.fullmatch(str(path)) for path in hops)
    return is_open or output.is_fifo() or output.is_char_device()


def _is_inside(folder: Path, name: str) -> bool:
    """Whether a name stays in a folder, and leads through no link."""
    place = (_real(folder) / name).parent
    return _real(place) == place and place.is_relative_to(_real(folder))


def _check_place(output: Path, folder: Path) -> None:
    """Raise unless files can be made in a folder, which need not exist yet."""
    existing = [path for path in (folder, *folder.parents) if os.path.lexists(path)] or [folder]
    if not existing[0].is_dir():
        raise _refusal(output, f"{existing[0]} is not a folder")
    for place in existing:
        if any(os.path.lexists(place / name) for name in _OF_AN_INDEX):
            raise _refusal(output, f"it is inside the index {place}")
    if not os.access(existing[0], os.W_OK | os.X_OK):
        raise _refusal(output, f"{existing[0]} is read-only")
