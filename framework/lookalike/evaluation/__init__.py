"""Measure accuracy on labelled sets."""

from lookalike.evaluation.experiment import evaluate
from lookalike.evaluation.methods import Method
from lookalike.evaluation.metrics import Curve, ScoredBox, average_precisions, detection_curves
from lookalike.evaluation.neighbours import label_by_neighbours
from lookalike.evaluation.reports import as_json, as_table, save_report
from lookalike.evaluation.results import Report, Result
from lookalike.evaluation.sets import LabelledBox, LabelledQuery, LabelledSet, read_set

__all__ = [
    "Curve",
    "LabelledBox",
    "LabelledQuery",
    "LabelledSet",
    "Method",
    "Report",
    "Result",
    "ScoredBox",
    "as_json",
    "as_table",
    "average_precisions",
    "detection_curves",
    "evaluate",
    "label_by_neighbours",
    "read_set",
    "save_report",
]
