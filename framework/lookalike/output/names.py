"""Users' names as text that stays text, and as names for files of ours."""

import re
import unicodedata

FIELD_PREFIX = "catalogue."
"""Before a catalogue's column in an export, so that it is never taken for one of ours."""

# Control characters, marks that reorder or break a line, and what XML or UTF-8 cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_ESCAPE = re.compile(r"\\(x[0-9a-f]{2}|u[0-9a-f]{4})")
_FORMULA = "[=+@\\-\uff1d\uff0b\uff20\uff0d]"
# A spreadsheet that splits on semicolons starts a cell after one, whatever the quotes round it.
_UNSAFE_IN_A_CELL = re.compile(
    rf"""{_UNPRINTABLE.pattern}|(?={_ESCAPE.pattern})\\|;(?=[\s"]*{_FORMULA})|\s\Z"""
)
_UNSAFE_IN_A_NAME = re.compile(rf'{_UNPRINTABLE.pattern}|[<>:"|?*\\]|\A[\s#.]|[\s.]\Z')
_NAME_BYTES = 230
"""Leaves room for a number and a suffix within the usual limit of 255."""


def printable(text: str) -> str:
    r"""Return the text with control characters, and bytes that are not UTF-8, written as \xe9."""
    return _UNPRINTABLE.sub(_escape, text)


def spreadsheet_text(text: str, guard: str) -> str:
    """Return printable text in which a spreadsheet finds no formula, and trims no space.

    Where its start needs it, it follows `guard`. `unescaped` undoes the rest.
    """
    text = _UNSAFE_IN_A_CELL.sub(_escape, text)
    return guard + text if re.match(rf"'*(\s|{_FORMULA})", text) else text


def unescaped(text: str) -> str:
    """Return the text that `spreadsheet_text` was given, with any guard still before it."""

    def character(match: re.Match[str]) -> str:
        code = int(match[1][1:], 16)
        return chr(code + 0xDC00 if match[1][0] == "x" and code >= 0x80 else code)

    return _ESCAPE.sub(character, text)


def composed(text: str) -> str:
    """Return the same text for names that look alike, however their accents are encoded."""
    return unicodedata.normalize("NFC", text)


def _escape(match: re.Match[str]) -> str:
    code = ord(match[0])
    is_byte = 0xDC80 <= code <= 0xDCFF  # how Python holds one that cannot be decoded
    return f"\\x{code & 0xFF:02x}" if is_byte or code < 0x80 else f"\\u{code:04x}"


def slug(text: str) -> str:
    """Return a short, plain name that every file system takes."""
    return portable(re.sub(r"[^\w-]+", "_", text).strip("_-")[:50])


def portable(name: str) -> str:
    """Return a name with as few changes as let it stand on any drive, in a zip and in a list."""
    name = _UNSAFE_IN_A_NAME.sub(
        "_", name.encode(errors="replace")[-_NAME_BYTES:].decode(errors="ignore")
    )
    reserved = re.fullmatch(r"(?i)con|prn|aux|nul|(com|lpt)\d", name)
    return f"{name}_" if reserved else name or "unnamed"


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
