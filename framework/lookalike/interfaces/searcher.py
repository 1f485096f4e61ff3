"""The Searcher interface: which windows of a segment deserve a full score."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from lookalike.core.arrays import Bytes, Floats, Ints, Shape, Table
from lookalike.interfaces.plugin import Plugin
from lookalike.interfaces.template import Template
from lookalike.statistics.gaussian import Statistics
from lookalike.store.codec import Codec
from lookalike.store.segment import Segment


@dataclass(frozen=True, eq=False)
class Probe:
    """A template as one query uses it: at one size, mirrored or not, and at one angle."""

    template: Template
    query: int
    extent: tuple[float, float]
    """The object's height and width in cells. It is centred in the template."""
    mirrored: bool = False
    angle: float = 0.0
    levels: int = 1_000_000
    """How many of a picture's levels it applies to, from the finest."""


class Quota(NamedTuple):
    """How many windows are scored in full for a query: in one picture, and in all."""

    per_picture: int
    total: int


@dataclass(frozen=True, eq=False)
class Batch:
    """The work of one pass over an index."""

    probes: Sequence[Probe]
    keep: int
    """The most windows wanted for one query in one picture."""
    floors: Floats
    """By query, a score under which windows need not be reported. It rises during the pass."""
    padding: int
    """Cells by which a window may overhang a picture's edge."""
    codec: Codec
    statistics: Statistics


@dataclass(frozen=True)
class Searcher(Plugin, ABC):
    """Shortlists windows. The framework merges the shortlists, and scores the best in full."""

    kind: ClassVar[str] = "searcher"
    whole_segments: ClassVar[bool] = False
    """Whether `shortlist` should get all of a segment's pictures at once, not a few at a time."""

    @abstractmethod
    def shortlist(self, plan: Any, segment: Segment, pictures: Ints) -> Table:
        """Return `make_windows` of the most promising windows of these pictures.

        Scores may be rough, but must not depend on the other pictures. It is called from
        several threads at once.
        """

    def plan(self, batch: Batch) -> Any:
        """Return what `shortlist` gets: the batch, or something worked out from it once."""
        return batch

    def quota(self, top: int, pictures: int) -> Quota:
        """Return how many windows to score in full, to find the `top` best of so many pictures."""
        return Quota(4, 8 * top + 100)

    def pictures(self, top: int, pictures: int) -> int:
        """Return how many of so many pictures to scan, if their summaries can choose them."""
        return pictures

    @property
    def prepares(self) -> str | None:
        """A name for what `prepare` gives, which changes when that does. None if it is unused."""
        return None

    def prepare(self, pixels: Bytes) -> Floats:
        """Return rows of numbers about a picture, which are kept in `Segment.prepared`."""
        raise NotImplementedError

    def population(self, segment: Segment, pictures: Ints, shape: Shape) -> Table | None:
        """Return all the windows that it considers, or None if that is every place on the grid."""
        return None
