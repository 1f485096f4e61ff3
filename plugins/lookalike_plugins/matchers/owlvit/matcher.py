"""The plugin. torch and transformers load only when the network must run."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lookalike import (
    Arrays,
    Brief,
    Bytes,
    Cutout,
    Doubles,
    Floats,
    Ints,
    Lists,
    Matcher,
    Picture,
    Postings,
    Quota,
    Rows,
    Specimen,
    Stored,
    Table,
    Visit,
    option,
)
from lookalike_plugins.hub import anchored
from lookalike_plugins.matchers.owlvit.checkpoint import DEFAULT, fingerprint, locate

if TYPE_CHECKING:
    from lookalike_plugins.matchers.owlvit.network import Eye, Reader
    from lookalike_plugins.matchers.owlvit.regions import Regions

SHIPPED = Path(__file__).with_name("vocabulary.npz")
_LOADING = threading.Lock()
_PATCH = 32  # pixels, in the model with the largest


@dataclass(frozen=True)
class OwlVit(Matcher):
    """A detector's regions: things of the same kind, from a box or from words. Needs `deep`."""

    name = "owlvit"
    finds_kinds = reads_words = True
    shortlist = 2048

    model: str = option(DEFAULT, "NAME or NAME@REVISION on huggingface.co, or a folder")
    tokens: int = option(576, "patches in a picture", low=64, high=3600)
    precision: str = option(
        "auto",
        "by default, the fastest that the hardware has",
        choices=("auto", "float32", "bfloat16", "float16", "int8"),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "model", anchored(self.model))

    @property
    def identity(self) -> str:
        return fingerprint(self.model)

    def scale(self, width: int, height: int, min_size: int | None = None) -> float:
        return float(_PATCH * np.sqrt(self.tokens / (width * height)))

    def regions(self, pixels: Bytes) -> "Regions":
        """Run the network on a picture."""
        locate(self.model)  # it says what is missing, where an import would only fail
        with _LOADING:
            eye = _eye(self.model, self.precision)
        return eye(pixels, self.tokens)

    def fit(self, pictures: Iterator[Picture]) -> Arrays:
        from lookalike_plugins.matchers.owlvit.regions import Space, fit_vocabulary
        from lookalike_plugins.matchers.owlvit.screening import with_words

        locate(self.model)
        if self.identity == fingerprint(DEFAULT):
            with np.load(SHIPPED) as shipped:
                return dict(shipped)
        # With nothing readable, the update goes on to name the causes, and then refuses.
        sample = [self.regions(picture.pixels) for picture in pictures]
        sample = sample or [self.regions(np.zeros((1, 1, 3), np.uint8))]
        space = Space(vocabulary := fit_vocabulary(sample))
        described = [space.columns(each.chosen(space.background)) for each in sample]
        return with_words(vocabulary, described)

    def describe(self, picture: Picture, vocabulary: Arrays, min_size: int | None) -> Arrays:
        from lookalike_plugins.matchers.owlvit.regions import Space

        space = Space(vocabulary)
        return space.columns(self.regions(picture.pixels).chosen(space.background))

    def plan(self, examples: Sequence[Cutout], vocabulary: Arrays) -> Any:
        specimens = [Specimen(partial(Cutout, *each), lambda: None) for each in examples]
        return self.interpret(Brief(specimens), vocabulary)

    def interpret(self, brief: Brief, vocabulary: Arrays) -> Any:
        from lookalike_plugins.matchers.owlvit.query import plan_for

        words = None
        if brief.text:
            locate(self.model)
            with _LOADING:
                reader = _reader(self.model)
            words = reader(brief.text)
        return plan_for(brief, words, self.regions, vocabulary)

    def expand(self, plan: Any, hits: Sequence[Stored], weights: Doubles) -> Any:
        return plan.expanded(hits, weights)

    def propose(self, plan: Any, rows: Rows, pictures: Ints, quota: Quota) -> Table:
        proposals: Table = plan.propose(rows, pictures, quota)
        return proposals

    def post(self, rows: Rows, vocabulary: Arrays) -> Postings | None:
        from lookalike_plugins.matchers.owlvit.screening import postings_of

        return postings_of(dict(rows.columns), vocabulary) if "centres" in vocabulary else None

    def visit(self, plan: Any, postings: int) -> Visit:
        from lookalike_plugins.matchers.owlvit.screening import visit_of

        return visit_of(plan, postings)

    def vote(self, visit: Visit, lists: Lists) -> Floats:
        from lookalike_plugins.matchers.owlvit.screening import votes_of

        return votes_of(visit.notes, lists)


@cache
def _eye(model: str, precision: str) -> "Eye":
    from lookalike_plugins.matchers.owlvit.network import Eye

    return Eye(model, precision)


@cache
def _reader(model: str) -> "Reader":
    from lookalike_plugins.matchers.owlvit.network import Reader

    return Reader(model)
