"""Filter and sort by catalogue data."""

import fnmatch
import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lookalike.core.arrays import Flags, Ints
from lookalike.core.errors import LookalikeError
from lookalike.core.hits import Hit
from lookalike.store.catalogue import Catalogue, Column
from lookalike.store.values import Reading, Span, folded, natural, plain

_OPERATOR = re.compile(r"\s*(!=|>=|<=|==?|>|<|~)\s*")
_EXAMPLES = {"date": "1850 or 1850-03-02", "number": "12 or 0.5"}


def required(catalogue: Catalogue | None) -> Catalogue:
    """Return the catalogue, which a search needs."""
    if catalogue is None:
        raise LookalikeError(
            "`where=` and `sort=` need catalogue data. Join it with `lookalike catalogue FILE.csv`."
        )
    return catalogue


class Conditions:
    """Such as 'date=1850..1870'. All must hold, but of several with '=' on one column, any."""

    def __init__(self, catalogue: Catalogue, conditions: Sequence[str]) -> None:
        self._catalogue = catalogue
        self._passing: dict[tuple[Column, int], Flags] = {}
        for number, condition in enumerate(conditions, 1):
            column, operator, value = _parsed(catalogue, condition)
            passing = _Texts(catalogue, column).passing(operator, value)
            key = column, 0 if operator == "=" else number
            self._passing[key] = self._passing.get(key, False) | passing

    def passing(self, segment: int) -> Flags:
        """Return whether each row of a segment's files passes."""
        return self.hold_for(self._catalogue.rows(segment))

    def hold_for(self, rows: Ints) -> Flags:
        """Return whether each of some rows of the catalogue passes."""
        passing = np.ones(len(rows), bool)
        for (column, _), texts in self._passing.items():
            passing &= texts[self._catalogue.ranks(column, rows)]
        return passing


def _parsed(catalogue: Catalogue, condition: str) -> tuple[Column, str, str]:
    problems = []
    for operator in _OPERATOR.finditer(condition):  # a column's name may hold one
        try:
            column = catalogue.column(condition[: operator.start()])
        except LookalikeError as error:
            problems.append(error)
        else:
            return column, operator[1].replace("==", "="), condition[operator.end() :].strip()
    raise (problems or [_malformed(condition)])[0]


def _malformed(condition: str) -> LookalikeError:
    return LookalikeError(
        "`where=` takes a column, one of = != ~ < <= > >=, and a value, such as date=1850..1870;"
        f" got {condition!r}."
    )


class _Texts(NamedTuple):
    """A column's distinct texts."""

    catalogue: Catalogue
    column: Column

    def passing(self, operator: str, value: str) -> Flags:
        if operator in ("=", "!="):
            return self._equal(value) ^ (operator == "!=")
        if not value:
            raise _malformed(self.column.name + operator)
        if operator == "~":
            texts, part = plain("\0".join(self.catalogue.values(self.column))), plain(value)
            return np.array([part in text for text in texts.split("\0")])
        return self._compared(operator, value)

    def _equal(self, value: str) -> Flags:
        equal, kind = np.zeros(self.column.texts, bool), self.column.kind
        for rank in range(*self._places(value)):
            equal[rank] = folded(self.catalogue.text(self.column, rank)) == folded(value)
        low, is_range, high = (part.strip() for part in value.partition(".."))
        if is_range and (low or high) and not equal.any():
            equal[1:] = True
            for operator, end in ((">=", low), ("<=", high)):
                equal &= self._compared(operator, end) if end else True
        elif "*" in value and not equal.any():
            pattern = re.compile(fnmatch.translate(re.sub(r"[?[]", r"[\g<0>]", folded(value))))
            texts = folded("\0".join(self.catalogue.values(self.column))).split("\0")
            equal[1:] = [bool(pattern.match(text)) for text in texts[1:]]
        elif kind != "text" and (self._reading.span(value) or (value and not equal.any())):
            equal |= self._compared(">=", value) & self._compared("<=", value)
        return equal

    def _compared(self, operator: str, value: str) -> Flags:
        """A span of dates passes if any day of it does."""
        if self.column.kind == "text":
            (start, stop), ranks = self._places(value), np.arange(self.column.texts)
            span, lows, highs = (start, stop - 1), ranks, ranks
            return _reaching(operator, span, lows, highs) & (ranks > 0)
        return _reaching(operator, self._span(value), *self.catalogue.spans(self.column).T)

    @property
    def _reading(self) -> Reading:
        return Reading(self.column.kind, self.column.style)

    def _span(self, value: str) -> Span:
        span, (name, kind, *_) = self._reading.span(value), self.column
        if span is None or self._reading.is_doubtful(value):
            fault = "is not one" if span is None else "can be read two ways"
            raise LookalikeError(
                f"The column {name!r} holds {kind}s, and {value!r} {fault}. Write it like"
                f" {_EXAMPLES[kind]}."
            )
        return span

    def _places(self, value: str) -> tuple[int, int]:
        """Return the ranks from and before which texts are as this one is in natural order."""

        def key(rank: int) -> str:
            return natural(self.catalogue.text(self.column, rank))

        ranks, wanted = range(self.column.texts), natural(value)
        return bisect_left(ranks, wanted, key=key), bisect_right(ranks, wanted, key=key)


def _reaching(operator: str, span: Span, lows: Ints, highs: Ints) -> Flags:
    if operator[0] == ">":
        return highs >= span[0] if operator == ">=" else highs > span[1]
    return lows <= span[1] if operator == "<=" else lows < span[0]


class Order:
    """By columns such as 'shelfmark', or '-date' for the latest first. Gaps come last."""

    def __init__(self, catalogue: Catalogue, names: Sequence[str]) -> None:
        self._columns = [
            (catalogue.column(name.removeprefix("-")), name[:1] == "-") for name in names
        ]

    def sorted(self, hits: Sequence[Hit]) -> list[Hit]:
        """Return the hits in order. Those that are equal keep theirs."""
        for column, reverse in reversed(self._columns):
            reading, placed, odd, empty = Reading(column.kind, column.style), [], [], []
            for hit in hits:
                text = hit.fields[column.name]
                if span := reading.span(text):  # 'before 1850' has only an end
                    placed.append(([end for end in span if np.isfinite(end)], hit))
                elif text:
                    odd.append((natural(text), hit))
                else:
                    empty.append(hit)
            placed.sort(key=lambda pair: pair[0], reverse=reverse)
            odd.sort(key=lambda pair: pair[0], reverse=reverse)
            hits = [*(hit for _, hit in placed), *(hit for _, hit in odd), *empty]
        return list(hits)
