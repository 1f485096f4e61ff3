"""A report as a table, as JSON, and as a folder with its plots."""

import json
import math
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from lookalike.api import PathLike
from lookalike.core.boxes import Box
from lookalike.core.queries import Example
from lookalike.evaluation.results import Estimate, Report, Result
from lookalike.formats.tables import aligned, csv_rows
from lookalike.output.names import printable

_UNTABLED = re.compile(r"knn(?!(1|3|5|10|20|35)$)\d+")


def heading(report: Report) -> str:
    """Return a line that says what was measured."""
    gallery, training = report.protocol.gallery, report.protocol.training
    name = " ".join(filter(None, [gallery.path.name, gallery.split]))
    count = f"{len(report.protocol.trials):,}"
    if len(gallery.queries) > len(report.protocol.trials):
        count += f" of {len(gallery.queries):,}"
    return printable(
        f"{name}{' (partial)' if report.gaps else ''}, {report.protocol.name} protocol:"
        f" {count}"
        f" {'query' if count == '1' else 'queries'}{f' from {training.split}' if training else ''},"
        f" {len(gallery.pictures):,} pictures, the best {report.top:,} ranked"
    )


def as_table(report: Report) -> str:
    """Return plain text with a section a method."""
    lines = [heading(report), *(f"Partial: {gap}" for gap in report.gaps)]
    chance, first = report.chance.figures, report.results[0]
    for result in report.results:
        rows = [["figure", "value", "95% interval", "chance", "queries"]]
        rows[0] += [] if result is first else ["gain on the first"]
        for figure in (key for key in result.values if not _UNTABLED.fullmatch(key)):
            own = report.estimate(result, figure)
            row = [figure, _text(own.value), _range(own), _text(chance[figure]), f"{own.queries:,}"]
            if result is not first:
                gain = report.gain(result, figure)
                row.append(f"{_text(gain.value, '+')} ({_range(gain, '+')})")
            rows.append(row)
        took = "" if result.seconds is None else f"  ({result.seconds:,.1f} s)"
        lines += ["", result.name + took]
        if result.refiners is not None:
            lines.append(f"  refiners: {', '.join(result.refiners) or 'none'}")
        lines += [f"  {line}" for line in aligned(rows)]
        if report.folds:
            figure = next(iter(result.values))
            each = (_text(result.where(fold=fold).figures[figure]) for fold in report.folds)
            lines.append(f"  {figure} in each set: {', '.join(each)}")
    if report.notes:
        lines += ["", *(f"Note: {note}" for note in report.notes)]
    return "".join(f"{printable(line)}\n" for line in lines)


def _text(value: float, sign: str = "") -> str:
    return "n/a" if math.isnan(value) else f"{value:{sign}.4f}"


def _range(estimate: Estimate, sign: str = "") -> str:
    if math.isnan(estimate.low):
        return "n/a"
    return f"{_text(estimate.low, sign)} to {_text(estimate.high, sign)}"


def as_json(report: Report) -> str:
    """Return one object. The first method's figures are also at its top level."""
    gallery = report.protocol.gallery
    content = {
        **_rounded(report.figures),
        "set": str(gallery.path),
        "split": gallery.split,
        "protocol": report.protocol.name,
        "partial": bool(report.gaps),
        "gaps": report.gaps,
        "queries": len(report.protocol.trials),
        "pictures": len(gallery.pictures),
        "top": report.top,
        "seed": report.seed,
        "chance": _rounded(report.chance.figures),
        "methods": [_method(report, result) for result in report.results],
        "notes": report.notes,
    }
    return json.dumps(content, indent=2) + "\n"


def _method(report: Report, result: Result) -> dict[str, Any]:
    def described(estimate: Estimate) -> dict[str, float | None]:
        return _rounded(estimate._asdict())

    content: dict[str, Any] = {
        "name": result.name,
        "seconds": result.seconds and round(result.seconds, 2),
        "refiners": result.refiners,
        "figures": {key: described(report.estimate(result, key)) for key in result.values},
        "labels": {label: _rounded(result.where(label=label).figures) for label in report.labels},
    }
    if result is not report.results[0]:
        content["gains"] = {key: described(report.gain(result, key)) for key in result.values}
    if report.folds:
        content["sets"] = [_rounded(result.where(fold=fold).figures) for fold in report.folds]
    return content


def _rounded(figures: dict[str, float]) -> dict[str, float | None]:
    return {key: None if math.isnan(value) else round(value, 4) for key, value in figures.items()}


def save_report(
    report: Report, folder: PathLike, *, force: bool = False, reading: Collection[Path] = ()
) -> None:
    """Write the table, JSON, queries and plots to a folder that is new, empty or ours.

    force : write also among a user's files, and over edited ones
    reading : files that the report was made from, which are never replaced
    """
    from lookalike.evaluation.plots import plots
    from lookalike.figures.files import save_figures

    texts = {
        "results.txt": as_table(report).encode(),
        "results.json": as_json(report).encode(),
        "queries.csv": _queries(report),
    }
    save_figures(
        plots(report, heading(report)),
        folder,
        texts,
        force=force,
        reading=[report.protocol.gallery.path, *reading],
    )


def _queries(report: Report) -> bytes:
    """Return a queries file, for answering the same queries with another program."""

    def cells(example: Example) -> Sequence[object]:
        return Box.of(example.box) if example.box else [""] * 4

    columns = ("query", "image", *Box._fields, "page", "kind", "label")
    rows = (
        (asked.query.name, str(each.image), *cells(each), each.page, kind, asked.label)
        for asked, *_ in report.protocol.trials
        for kind, examples in (
            ("positive", asked.query.positives),
            ("negative", asked.query.negatives),
        )
        for each in examples
    )
    return csv_rows(columns, (dict(zip(columns, row, strict=True)) for row in rows))
