"""Catalogue text as something to compare: in natural order, as a number, or as a span of dates."""

import math
import re
import unicodedata
from collections.abc import Sequence
from typing import Literal, NamedTuple

Kind = Literal["text", "number", "date"]
Span = tuple[float, float]
"""The least and the most that a value may be. A date is the number YYYYMMDD."""

_SAMPLE = 1000
_DIGITS = re.compile(r"\d+")
_ACCENTS = re.compile("[\u0300-\u036f]")
_DATE_NAME = re.compile(r"dat(e|um|ier|a\b)|year|jahr|jaar|annee|\bann?o\b|fecha|created|period")
_NUMBER = re.compile(r"[$£€¥]?\s*([-+]?)[$£€¥]?([\d.,' ]*\d(?:e[-+]?\d+)?)\s*[$£€¥%]?")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:([.,' ])\d{3})(?:\1\d{3})*")
_DAY_AND_MONTH = re.compile(r"\b(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4})\b")
_DASHED_YEARS = re.compile(r"\b(\d\d)(\d\d)\u2013(\d\d)(?![\d\u2013])")
_HEDGES = re.compile(
    r"[\[\]()~]|(?<!\b\d{3})\?|\b(circa|ca?(?=\.? ?\d)|about|around|approx|um|vers"
    r"|probably|between|from|early|mid|late|the|of|de|ad|ce)(?![a-z])[.-]?|[t ]\d\d?:\d\d.*"
)
_RANGE = re.compile(r" (?:to|and|or|bis|a) |\.\.|[-/]")
_MONTHS = (
    "jan|ene|gen", "feb|fev", "mar|maa|mrz", "apr|avr|abr", "may|mai|mei|mag", "jun|juin|giu",
    "jul|juil|lug", "aug|aou|ago", "sep|set", "oct|okt|ott|out", "nov", "dec|dez|dic",
)  # fmt: skip
_MONTH = re.compile("|".join(f"({names})[a-z]*" for names in _MONTHS))


def folded(text: str) -> str:
    """Return one spelling for all letter cases, and all encodings of an accent or a space."""
    return unicodedata.normalize("NFKC", text).casefold()


def plain(text: str) -> str:
    """Return text in lower case and without accents."""
    if not text.isascii():
        text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text))
    return text.casefold()


def natural(text: str) -> str:
    """Return a key by which 'MS 2' comes before 'ms 10'."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), plain(text))


class Reading(NamedTuple):
    """How one column is read."""

    kind: Kind
    style: str = ""
    """A number's decimal mark. For dates 'dm' or 'md', or nothing if the column does not tell."""

    def span(self, text: str) -> Span | None:
        """Return what a cell stands for, or None if it is not of this kind."""
        if self.kind == "date":  # with a dash, and no hyphen, 1805-10 is six years and no month
            text = _DASHED_YEARS.sub(_in_full, text)
        text = re.sub("[\u2010-\u2015\u2212]", "-", plain(text)).replace("\u2019", "'").strip()
        if self.kind == "number":
            number = _number(text, self.style)
            return None if number is None else (number, number)
        return _dates(text, self.style) if self.kind == "date" and len(text) < 80 else None

    def is_doubtful(self, text: str) -> bool:
        """Whether a cell can be read two ways, as 01/02/1850 and 1,234 can."""
        styles = ("dm", "md") if self.kind == "date" else (".", ",")
        spans = {self._replace(style=style).span(text) for style in styles}
        return not self.style and len(spans - {None}) > 1


def reading_of(name: str, values: Sequence[str], decimal_mark: str) -> Reading:
    """Return how to read a column, from its name and its distinct values.

    decimal_mark : the one that goes with the file's delimiter, if any does
    """
    sample = values[:: max(len(values) // _SAMPLE, 1)]
    numbers, dates = (
        sum(Reading(kind).span(text) is not None for text in sample) / max(len(sample), 1)
        for kind in ("number", "date")
    )
    named = _DATE_NAME.search(plain(name))
    if dates >= (0.3 if named else 0.9) and (named or dates > numbers):
        found = [each for text in values for each in _DAY_AND_MONTH.findall(text)]
        styles = {"dm" for first, mark, *_ in found if int(first) > 12 or mark == "."}
        styles |= {"md" for _, _, second, _ in found if int(second) > 12}
        return Reading("date", styles.pop() if len(styles) == 1 else "")
    if numbers >= 0.7:
        ends = (re.search(r"([.,])(?:\d\d?|\d{4,})\D*$", text) for text in values)
        marks = {end[1] for end in ends if end}
        return Reading("number", marks.pop() if len(marks) == 1 else decimal_mark)
    return Reading("text")


def _in_full(years: re.Match[str]) -> str:
    century, first, last = years.groups()
    return f"{century}{first}-{century}{last}" if last > first else years[0]


def _number(text: str, mark: str) -> float | None:
    if not (found := _NUMBER.fullmatch(text)):
        return None
    sign, digits = found.groups()
    grouped = _GROUPED.match(digits)
    if grouped and not digits[grouped.end() : grouped.end() + 1].isdigit():
        lone = grouped[0] == digits and digits.count(grouped[1]) == 1
        if not (lone and grouped[1] == (mark or ".")):
            digits = grouped[0].replace(grouped[1], "") + digits[grouped.end() :]
    try:
        number = float(sign + digits.replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _dates(text: str, style: str) -> Span | None:
    text = " ".join(_HEDGES.sub(" ", text).split()).strip(" .,")
    if open_ended := re.fullmatch(r"(not )?(before|vor|avant|after|nach|apres) (.+)", text):
        if span := _date(open_ended[3], style):
            if (open_ended[2] in ("before", "vor", "avant")) != bool(open_ended[1]):
                return -math.inf, span[1] if open_ended[1] else span[0] - 1
            return span[0] if open_ended[1] else span[1] + 1, math.inf
        return None
    if span := _date(text, style):
        return span
    for joint in _RANGE.finditer(text):
        start, end = text[: joint.start()].strip(), text[joint.end() :].strip()
        if re.fullmatch(r"\d{4}", start) and re.fullmatch(r"\d\d?", end):  # 1850-55
            end = start[: -len(end)] + end
        last = _date(end, style)
        # The start may leave out what the end has: '3-5 May 1850', '18th-19th century'.
        words = end.split()
        starts = [" ".join([start, *words[at:]]) for at in range(len(words), 0, -1)]
        for first in (_date(each, style) for each in starts) if last else ():
            if first and last and first[0] <= last[1]:
                return first[0], last[1]
    return None


def _date(text: str, style: str) -> Span | None:
    """Return the span of one day, month, year, decade or century."""
    if year := re.fullmatch(r"(\d{3,4})|(\d{1,4}) ?b\.?c\.?e?", text):
        return _days(int(year[1] or f"-{year[2]}"))
    if vague := re.fullmatch(r"(\d{3})(?:0'?s|0er|[-?xu])|(\d\d)[-xu]{2}", text):
        start, years = (int(vague[1]) * 10, 10) if vague[1] else (int(vague[2]) * 100, 100)
        return start * 10_000 + 101, (start + years - 1) * 10_000 + 1231
    if era := re.fullmatch(r"(\d\d?)(?:st|nd|rd|th|e|\.)[ -]?(c|cent\w*|jh|jahrh\w*|siecle)", text):
        start = (int(era[1]) - 1) * 100
        return start * 10_000 + 101, (start + 99) * 10_000 + 1231
    if iso := re.fullmatch(r"(\d{4})(?:[-/.](\d\d?)(?:[-/.](\d\d?))?|(\d\d)(\d\d))", text):
        return _days(*(int(part) for part in iso.groups() if part))
    if month := re.fullmatch(r"(\d\d?)[-/.](\d{4})", text):
        return _days(int(month[2]), int(month[1]))
    if both := _DAY_AND_MONTH.fullmatch(text):
        first, second, whole = int(both[1]), int(both[3]), int(both[4])
        by_style = {"dm": _days(whole, second, first), "md": _days(whole, first, second)}
        spans = [span for span in by_style.values() if span]
        return by_style.get(style) or ((min(spans)[0], max(spans)[1]) if spans else None)
    return _spelt_out(text)


def _spelt_out(text: str) -> Span | None:
    words = re.findall(r"\d+|[a-z]+", re.sub(r"(?<=\d)(st|nd|rd|th|er)\b", "", text))
    months = [found.lastindex for word in words if (found := _MONTH.fullmatch(word))]
    numbers = sorted((word for word in words if word.isdecimal()), key=len, reverse=True)
    if len(months) != 1 or len(numbers) not in (1, 2) or len(words) != len(numbers) + 1:
        return None
    year, *day = map(int, numbers)
    return _days(year, months[0] or 0, *day) if len(numbers[0]) in (3, 4) else None


def _days(year: int, month: int = 0, day: int = 0) -> Span | None:
    """A month or a day of 0 is one that is not known."""
    if month > 12 or day > 31:
        return None
    first, last = (month or 1) * 100 + (day or 1), (month or 12) * 100 + (day or 31)
    return year * 10_000 + first, year * 10_000 + last
