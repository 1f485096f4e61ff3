"""Check that a plugin keeps its interface's promises. It needs no pytest, and no download."""

from lookalike.testing.features import check_feature
from lookalike.testing.matchers import check_matcher
from lookalike.testing.models import check_model
from lookalike.testing.promises import BrokenPromiseError
from lookalike.testing.refiners import check_refiner
from lookalike.testing.searchers import check_searcher

__all__ = [
    "BrokenPromiseError",
    "check_feature",
    "check_matcher",
    "check_model",
    "check_refiner",
    "check_searcher",
]
