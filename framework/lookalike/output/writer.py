"""Put results on disk whole or not at all, and never over a user's picture or other work."""

import io
import json
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lookalike.core.errors import LookalikeError
from lookalike.output.names import printable
from lookalike.pictures.formats import HEAD_BYTES, OUTPUT_MARKER, sniff
from lookalike.pictures.listing import plain_cause

Files = dict[str, bytes]
"""A folder's contents, by relative path with forward slashes."""
_Ledger = set[tuple[str, int]]
"""The names and checksums of the files that we put in a folder, as its marker lists them."""

_STAGING = ".lookalike-staging"
_HARMLESS = {_STAGING, ".DS_Store", "Thumbs.db", "desktop.ini"}


@contextmanager
def explaining(output: Path) -> Iterator[None]:
    """Raise the system's refusals, such as a full disk, as a user's error."""
    try:
        yield
    except OSError as error:
        raise _refusal(output, plain_cause(error)) from error


def check_file(output: Path) -> None:
    """Raise unless a file can be written here without the loss of a picture."""
    if output.is_dir():
        raise _refusal(output, "it is a folder, and this format is one file")
    if _is_stream(output):
        return
    _check_writable(output, Path(os.path.realpath(output)).parent)
    if output.exists():
        if not os.access(output, os.W_OK):
            raise _refusal(output, "it is read-only")
        with output.open("rb") as file:
            is_picture = sniff(file.read(HEAD_BYTES))
        if is_picture:
            from lookalike.pictures.reader import is_our_output

            if not is_our_output(output):
                raise _refusal(output, "it is a picture that lookalike did not make")


def check_folder(output: Path) -> None:
    """Raise unless the folder is new, empty, or holds earlier results that nobody has edited."""
    _check_writable(output, output)
    if (output / OUTPUT_MARKER).exists():
        ledger = _read_ledger(output)
        for name in sorted({name for name, _ in ledger}):
            path = output / name
            if path.exists() and (name, zlib.crc32(path.read_bytes())) not in ledger:
                raise _refusal(output, f"{printable(name)} in it has been edited")
    elif output.exists() and any(path.name not in _HARMLESS for path in output.iterdir()):
        raise _refusal(output, "the folder holds files that lookalike did not make")


def write_file(output: Path, content: bytes) -> None:
    """Replace the file in one step, keeping its permissions and any link to it."""
    if _is_stream(output):
        output.write_bytes(content)
        return
    target = Path(os.path.realpath(output))
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".lookalike-{os.urandom(6).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        with suppress(OSError):  # there may be no old file, or no permissions on this drive
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_folder(output: Path, files: Files) -> None:
    """Replace our files in a checked folder, and leave everybody else's.

    All are written aside before any is moved into place. The folder itself is not swapped, as it
    may be a mount point or the current folder. While files move, the marker owns old and new.
    """
    old = _read_ledger(output)
    new = {(name, zlib.crc32(content)) for name, content in files.items()}
    old_names = {name for name, _ in old}
    for name in files.keys() - old_names:
        if os.path.lexists(output / name) and not _is_among(output, name, old_names):
            raise _refusal(output, f"{printable(name)} in it was not made by lookalike")
    staging = output / _STAGING
    staging.mkdir(parents=True, exist_ok=True)
    try:
        for number, content in enumerate(files.values()):
            (staging / str(number)).write_bytes(content)
        _write_ledger(output, old | new)
        for name in old_names - files.keys():
            (output / name).unlink(missing_ok=True)
            with suppress(OSError):  # stops at the first folder that still holds something
                for folder in Path(name).parents[:-1]:
                    (output / folder).rmdir()
        for number, name in enumerate(files):
            (output / name).parent.mkdir(parents=True, exist_ok=True)
            (staging / str(number)).replace(output / name)
        _write_ledger(output, new)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def zipped(files: Files) -> bytes:
    """Return a folder's files as a zip, with the marker, so that it is still ours once unpacked."""
    import zipfile

    entries = {printable(name).replace("\\", "_"): content for name, content in files.items()}
    ledger = [(name, zlib.crc32(content)) for name, content in entries.items()]
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in {**entries, OUTPUT_MARKER: json.dumps(ledger).encode()}.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def _refusal(output: Path, cause: str) -> LookalikeError:
    return LookalikeError(f"Cannot write {output}: {cause}. Choose another place for the results.")


def _is_stream(output: Path) -> bool:
    """Whether this is a pipe or device, which is written to and never replaced."""
    return output.exists() and not output.is_file()


def _is_among(folder: Path, name: str, names: set[str]) -> bool:
    """Whether a file is one of `names` in another letter case, on a drive that ignores case."""
    twins = (folder / other for other in names if other.casefold() == name.casefold())
    return any(twin.exists() and twin.samefile(folder / name) for twin in twins)


def _check_writable(output: Path, folder: Path) -> None:
    nearest = next((path for path in (folder, *folder.parents) if os.path.lexists(path)), folder)
    if not nearest.is_dir():
        raise _refusal(output, f"{nearest} is not a folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise _refusal(output, f"{nearest} is read-only")


def _read_ledger(folder: Path) -> _Ledger:
    try:
        ledger = {(name, crc) for name, crc in json.loads((folder / OUTPUT_MARKER).read_bytes())}
        root = folder.resolve()
        return {entry for entry in ledger if root in (root / entry[0]).resolve().parents}
    except FileNotFoundError:
        return set()
    except (ValueError, TypeError):
        raise _refusal(folder, f"its list of files, {OUTPUT_MARKER}, is damaged") from None


def _write_ledger(folder: Path, ledger: _Ledger) -> None:
    write_file(folder / OUTPUT_MARKER, json.dumps(sorted(ledger)).encode())
