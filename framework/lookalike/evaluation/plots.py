"""Precision against recall, and accuracy against the number of neighbours."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lookalike.evaluation.protocols import MOST_NEIGHBOURS
from lookalike.evaluation.results import Report, Result
from lookalike.figures.canvas import CHANCE, canvas, chart, plain

_MOST_LABELS = 100


def plots(report: Report, title: str) -> dict[str, Figure]:
    """Return every plot that suits the report, by name."""
    figures = {"precision-recall": precision_recall(report, title)}
    if 1 < len(report.labels) <= _MOST_LABELS:
        figures["precision-recall-by-label"] = precision_recall_by_label(report, title)
    if "knn1" in report.figures:
        figures["neighbours"] = neighbours(report, title)
    return figures


def precision_recall(report: Report, title: str) -> Figure:
    """Return each method's interpolated precision, averaged over the queries."""
    figure = canvas(8, 5.5, title)
    axes = chart(figure.subplots(), "recall", "mean interpolated precision")
    _curves(axes, report.results, report.chance)
    _legend(figure, axes)
    return figure


def precision_recall_by_label(report: Report, title: str) -> Figure:
    """Return the same for each label."""
    columns = min(len(report.labels), 5)
    rows = math.ceil(len(report.labels) / columns)
    figure = canvas(max(2.7 * columns, 8), 2.2 * rows + 1.4, title)
    for place, label in enumerate(report.labels, 1):
        axes = chart(figure.add_subplot(rows, columns, place), "", "")
        results = [result.where(label=label) for result in report.results]
        _curves(axes, results, report.chance.where(label=label))
        axes.set_title(plain(f"{label} ({len(results[0].trials)})"), fontsize=10)
    figure.supylabel("mean interpolated precision", fontsize=10)
    for axes in figure.axes[-columns:]:
        axes.set_xlabel("recall")
    _legend(figure, axes)
    return figure


def neighbours(report: Report, title: str) -> Figure:
    """Return the share of queries that their K nearest neighbours label rightly."""
    figure = canvas(8, 5.5, title)
    axes = chart(figure.subplots(), "neighbours, K", "landmarks identified")
    counts = range(1, MOST_NEIGHBOURS + 1)
    for result in report.results:
        values, lows, highs, _ = zip(
            *(report.estimate(result, f"knn{k}") for k in counts), strict=True
        )
        (line,) = axes.plot(counts, values, marker=".", label=plain(result.name), clip_on=False)
        axes.fill_between(counts, lows, highs, color=line.get_color(), alpha=0.1, linewidth=0)
    chance = report.chance.figures
    axes.plot(counts, [chance[f"knn{k}"] for k in counts], "--", color=CHANCE, label="chance")
    axes.set(xlim=(1, MOST_NEIGHBOURS), ylim=(0, 1))
    _legend(figure, axes)
    return figure


def _curves(axes: Axes, results: Sequence[Result], chance: Result) -> None:
    # One query finds little of a class, so the axis stops where the curves do.
    reached = [len(each.ranks) / max(each.wanted, 1) for one in results for each in one.curves]
    recalls = np.linspace(0, min(max(1.1 * float(np.quantile(reached, 0.95)), 0.02), 1), 200)
    for result in (*results, chance):
        precision = np.mean([curve.interpolated(recalls) for curve in result.curves], axis=0)
        (line,) = axes.plot(recalls, precision, label=plain(result.name), clip_on=False)
    line.set(color=CHANCE, linestyle="--", linewidth=1)
    axes.set(xlim=(0, recalls[-1]), ylim=(0, 1))
    axes.locator_params(axis="x", nbins=4)


def _legend(figure: Figure, axes: Axes) -> None:
    lines = axes.get_lines()
    names = [str(line.get_label()) for line in lines]
    figure.legend(lines, names, loc="outside lower center", ncols=2, frameon=False)
