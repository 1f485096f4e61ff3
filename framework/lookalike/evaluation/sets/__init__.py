"""Labelled sets, and a reader for each layout that tools write."""

from lookalike.evaluation.sets.folders import NoPicturesError, purpose_of
from lookalike.evaluation.sets.labelled import (
    LabelledBox,
    LabelledQuery,
    LabelledSet,
    picture_name,
    shortfall,
)
from lookalike.evaluation.sets.layouts import read_set

__all__ = [
    "LabelledBox",
    "LabelledQuery",
    "LabelledSet",
    "NoPicturesError",
    "picture_name",
    "purpose_of",
    "read_set",
    "shortfall",
]
