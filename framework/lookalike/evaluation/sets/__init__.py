"""Labelled sets, and a reader for each layout that tools write."""

from lookalike.evaluation.sets.folders import NoPicturesError
from lookalike.evaluation.sets.labelled import LabelledBox, LabelledQuery, LabelledSet, shortfall
from lookalike.evaluation.sets.layouts import read_set

__all__ = [
    "LabelledBox",
    "LabelledQuery",
    "LabelledSet",
    "NoPicturesError",
    "read_set",
    "shortfall",
]
