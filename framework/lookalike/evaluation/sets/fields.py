"""The values in an annotation, whichever kind of file holds them."""

import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from lookalike.core.boxes import Box
from lookalike.core.errors import LookalikeError
from lookalike.formats.spreadsheet import Row
from lookalike.pictures.listing import plain_cause

_YES = ("1", "1.0", "true", "yes")
_NO = ("", "0", "0.0", "false", "no", "unspecified")


@contextmanager
def blaming(file: Path, where: str = "") -> Iterator[None]:
    """Name the file in whatever goes wrong while an annotation is read."""
    try:
        yield
    except OSError as error:
        raise LookalikeError(f"Cannot read {file}: {plain_cause(error)}. Check the set.") from None
    except UnicodeError:
        raise LookalikeError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except (LookalikeError, LookupError, SyntaxError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise LookalikeError(f"Malformed annotation in {file}{where}: {cause}.") from None


def lines_of(file: Path) -> list[str]:
    """Return a text file's lines, trimmed."""
    with blaming(file):
        return [line.strip() for line in file.read_text(encoding="utf-8-sig").split("\n")]


def flag_of(text: object) -> bool:
    """Return a `difficult` or `iscrowd` value. Nothing means no."""
    word = "" if text is None else str(text).strip().lower()
    if word not in _YES + _NO:
        raise ValueError(f"a flag is 0 or 1; got {text!r}")
    return word in _YES


def plain_text(text: str) -> str:
    """Return one spelling for texts that look the same: accents composed, and spaces plain."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").strip()


def label_of(text: object) -> str:
    """Return a class's name. Letter case tells classes apart."""
    if text is None or not (label := plain_text(str(text))):
        raise ValueError("a label is empty")
    return label


def page_of(text: object) -> int:
    """Return a page's number. Nothing means the first."""
    word = "" if text is None else str(text).strip()
    whole, _, fraction = (word or "1").partition(".")
    if not whole.isdecimal() or not int(whole) or fraction not in ("", "0"):
        raise LookalikeError(f"page is {text!r}, not a whole number counted from 1")
    return int(whole)


def box_in(row: Row) -> Box:
    """Return the box in a table's row."""
    if row.problem:
        raise LookalikeError(row.problem)
    return Box.of([row.number(side) for side in Box._fields])


def bounds_of(points: Sequence[float]) -> Box:
    """Return the box round x1, y1, x2, y2 and so on."""
    across, down = points[::2], points[1::2]
    return Box(min(across), min(down), max(across) - min(across), max(down) - min(down))
