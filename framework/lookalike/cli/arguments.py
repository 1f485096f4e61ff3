"""Read the options of `search` that have a syntax of their own."""

import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from lookalike.core.errors import LookalikeError

if TYPE_CHECKING:
    from lookalike.core.hits import Hits
    from lookalike.core.marks import Mark
    from lookalike.core.queries import Example

_ANGLE_STEP = 10.0


def parse_example(text: str, first: "Example | None") -> "Example":
    """Read 'X,Y,W,H' in the first example's picture, 'FILE', or 'FILE#PAGE@X,Y,W,H'."""
    from lookalike.core.queries import Example

    numbers = r"[-\d.]+(?:[,; ]+[-\d.]+)+"
    if re.fullmatch(numbers, text):
        if first is None:
            raise LookalikeError(f"The box {text} needs its picture: FILE@{text}.")
        return Example(first.image, text, first.page)
    parts = re.fullmatch(rf"(.*?)(?:#(\d+))?(?:@({numbers}))?", text, re.DOTALL)
    assert parts
    return Example(Path(parts[1]), parts[3], int(parts[2] or 1))


def parse_marks(right: str, wrong: str, hits: "Hits") -> "list[Mark]":
    """Return the marks that two lists of ranks, such as '1,2,5', put on the hits."""
    from lookalike.core.marks import Mark

    good, bad = _ranks(right, len(hits)), _ranks(wrong, len(hits))
    if both := good & bad:
        raise LookalikeError(f"Rank {min(both)} is in both --right and --wrong. Keep one.")
    return [Mark(hits[rank - 1], rank in good) for rank in sorted(good | bad)]


def _ranks(text: str, count: int) -> set[int]:
    ranks = re.split(r"[,;\s]+", text.strip(",; ")) if text else []
    if not all(rank.isdecimal() and 1 <= int(rank) <= count for rank in ranks):
        raise LookalikeError(f"Ranks are numbers from 1 to {count}, such as 1,2,5; got {text!r}.")
    return set(map(int, ranks))


def parse_per_image(text: str) -> int | Literal["all"]:
    if text.lower() == "all":
        return "all"
    if not text.isdecimal():
        raise LookalikeError(f"--per-image is a number or 'all'; got {text!r}.")
    return int(text)


def parse_angles(text: str) -> list[float]:
    """Return the degrees that 'all', 'quarters', '0,180', '-20:20:5' or a mixture stand for."""
    from lookalike.search.settings import MOST_ANGLES

    angles = []
    for part in text.lower().replace("quarters", "0:270:90").split(","):
        try:
            ends = "0:360" if part.strip() == "all" else part
            numbers = [float(number) for number in ends.split(":")]
            first, last, step = (
                [*numbers, _ANGLE_STEP] if len(numbers) == 2 else numbers * (3 // len(numbers))
            )
            gaps = math.ceil((last - first) / step) if last != first else 0
        except (ValueError, ArithmeticError):
            gaps = MOST_ANGLES + 1
        if not 0 <= gaps <= MOST_ANGLES or last < first:
            raise LookalikeError(
                "--rotate takes all, quarters, degrees such as 0,180, or a range such as -20:20:5,"
                f" with at most {MOST_ANGLES} angles; got {text!r}."
            )
        angles += [first + (last - first) * gap / max(gaps, 1) for gap in range(gaps + 1)]
        if first * last < 0:
            angles.append(0.0)  # upright is the likeliest, so a range across it never steps over it
    return list(dict.fromkeys(angle % 360 for angle in angles))
