"""Measure accuracy on labelled sets."""

from lookalike.evaluation.metrics import Curve, ScoredBox, average_precisions, detection_curves
from lookalike.evaluation.reading import read_set
from lookalike.evaluation.sets import LabelledBox, LabelledQuery, LabelledSet

__all__ = [
    "Curve",
    "LabelledBox",
    "LabelledQuery",
    "LabelledSet",
    "ScoredBox",
    "average_precisions",
    "detection_curves",
    "read_set",
]
