"""Users' names as text that stays text, and as names for files of ours."""

import os
import re

# Control characters, marks that reorder or break a line, and what XML or UTF-8 cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_NAME_BYTES = 230
"""Leaves room for a number and a suffix within the usual limit of 255."""


def printable(text: str) -> str:
    r"""Return the text with control characters, and bytes that are not UTF-8, written as \xe9."""

    def escape(match: re.Match[str]) -> str:
        code = ord(match[0])
        code -= 0xDC00 if 0xDC80 <= code <= 0xDCFF else 0  # how Python holds an undecodable byte
        return f"\\x{code:02x}" if code < 0x100 else f"\\u{code:04x}"

    return _UNPRINTABLE.sub(escape, text)


def spreadsheet_text(text: str, guard: str) -> str:
    """Return printable text, after `guard` if a spreadsheet would take it for a formula."""
    text = printable(text)
    return guard + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


def slug(text: str) -> str:
    """Return a short name that every file system takes."""
    name = re.sub(r"[^\w-]+", "_", text).strip("_-")[:50] or "unnamed"
    return f"{name}_" if re.fullmatch(r"(?i)con|prn|aux|nul|(com|lpt)\d", name) else name


def shortened(name: str) -> str:
    """Return as much of a file name as leaves room to add to it."""
    while len(os.fsencode(name)) > _NAME_BYTES:
        name = name[:-1]
    return name


def distinct(names: list[str]) -> list[str]:
    """Return the names with repeats numbered, also where only letter case tells them apart."""
    taken = {name.casefold() for name in names}
    uses: dict[str, int] = {}
    result = []
    for name in names:
        key = name.casefold()
        uses[key] = uses.get(key, 0) + 1
        while uses[key] > 1 and f"{key}_{uses[key]}" in taken:
            uses[key] += 1
        result.append(name if uses[key] == 1 else f"{name}_{uses[key]}")
    return result
