"""The one result type."""

import html
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, overload

import numpy as np

from lookalike.core.arrays import Doubles
from lookalike.core.boxes import Box
from lookalike.core.errors import LookalikeWarning
from lookalike.core.folders import Folders
from lookalike.core.masks import Mask

Point = tuple[float, float]

_HITS_SHOWN = 24
_QUERIES_SHOWN = 6


@dataclass(frozen=True)
class Hit:
    """One match."""

    query: str
    """The name of the query that found it."""
    image: str
    """The file's path relative to the indexed folder, with forward slashes."""
    box: Box
    """Whole pixels, inside the picture."""
    score: float
    """Higher is more alike."""
    path: Path
    """Where the file is."""
    size: tuple[int, int]
    """The width and height of the upright picture."""
    page: int = 1
    """Counted from 1."""
    mirrored: bool = False
    """Whether it matches the query's mirror image."""
    angle: float = 0.0
    """Degrees anticlockwise by which the query was turned to match."""
    duplicates: tuple[str, ...] = ()
    """Other files with the same content, named like `image`."""
    content: str = ""
    """Names the file by its bytes, and so outlives a rename."""
    verified: bool = False
    """Whether it is the very same thing as the query, and not only something like it."""
    corners: tuple[Point, ...] = ()
    """Where the query box's top left, top right, bottom right and bottom left corners lie."""
    confidence: float | None = None
    """The estimated chance that it is right, from 0 to 1. None if the model is not calibrated."""
    mask: Mask | None = None
    """The object's outline, if a refiner such as `sam` gave it one. It goes if the box changes."""
    fields: Mapping[str, str] = field(default_factory=dict, compare=False)
    """The picture's catalogue data: every column's text, or nothing if the index has none."""
    folders: Folders | None = field(default=None, compare=False, repr=False)
    """The collection's, in which a file that has moved is looked for."""

    def __post_init__(self) -> None:
        if self.mask and self.mask.box != self.box:
            object.__setattr__(self, "mask", None)
        if not self.corners:
            left, top, right, bottom = self.box.corners
            corners = (left, top), (right, top), (right, bottom), (left, bottom)
            object.__setattr__(self, "corners", corners)

    @property
    def folder(self) -> Path:
        """The indexed folder that it is in."""
        if self.folders:
            return self.folders / self.folders.split(self.image)[0]
        depth = 0 if Path(self.image).is_absolute() else self.image.count("/")
        return self.path.parents[min(depth, len(self.path.parents) - 1)]


class Hits(Sequence[Hit]):
    """The matches of one or more queries: query by query, best first."""

    def __init__(
        self, hits: Iterable[Hit] = (), queries: Iterable[str] = (), notes: Iterable[str] = ()
    ) -> None:
        self._hits = tuple(hits)
        self.queries = tuple(dict.fromkeys([*queries, *(hit.query for hit in self._hits)]))
        """The queries' names, including those that found nothing."""
        self.notes = tuple(notes)
        """What the user should know, such as that a box is finer than the index resolves."""
        self.provenance: Any = None
        """What the search that gave them knew, from which their record is made."""

    def with_hits(self, hits: Iterable[Hit], notes: Iterable[str] = ()) -> "Hits":
        """Return other hits of the same search, with any further notes."""
        others = Hits(hits, self.queries, [*self.notes, *notes])
        others.provenance = self.provenance
        return others

    def __len__(self) -> int:
        return len(self._hits)

    @overload
    def __getitem__(self, position: int) -> Hit: ...
    @overload
    def __getitem__(self, position: slice) -> "Hits": ...
    def __getitem__(self, position: int | slice) -> "Hit | Hits":
        if isinstance(position, slice):
            return self.with_hits(self._hits[position])
        return self._hits[position]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Hits) and self._hits == other._hits

    def __repr__(self) -> str:
        more = f" and {len(self) - _HITS_SHOWN:,} more" if len(self) > _HITS_SHOWN else ""
        return f"Hits({list(self._hits[:_HITS_SHOWN])!r}{more})"

    def _repr_html_(self) -> str:
        """Return the best few as pictures, for a notebook."""
        from lookalike.formats import render

        groups = sorted(self.by_query().values(), key=lambda group: not group)[:_QUERIES_SHOWN]
        best = [hit for group in groups for hit in group[: _HITS_SHOWN // len(groups)]]
        few = Hits(best, [group.queries[0] for group in groups])
        # A frame keeps the page's styles from the notebook's, and the base its links within it.
        page = html.escape('<base href="about:srcdoc">' + render(few, "html").decode())
        style = "width: 100%; height: 560px; border: 0; resize: vertical"
        frame = f'<iframe sandbox title="Hits" style="{style}" srcdoc="{page}"></iframe>'
        if len(few) == len(self):
            return frame
        return f"{frame}<p>{len(few)} of {len(self):,} hits. Slice them to see others.</p>"

    @property
    def boxes(self) -> Doubles:
        """An (n, 4) array of x, y, width, height."""
        return np.array([hit.box for hit in self._hits], dtype=np.float64).reshape(-1, 4)

    @property
    def scores(self) -> Doubles:
        """An (n,) array."""
        return np.array([hit.score for hit in self._hits], dtype=np.float64)

    def by_query(self) -> dict[str, "Hits"]:
        """Return each query's own hits."""
        groups: dict[str, list[Hit]] = {query: [] for query in self.queries}
        for hit in self._hits:
            groups[hit.query].append(hit)
        each = {query: Hits(hits, [query]) for query, hits in groups.items()}
        for own in each.values():
            own.provenance = self.provenance
        return each

    def records(self) -> list[dict[str, Any]]:
        """Return each hit as plain values, ready for `json.dumps` or `pandas.DataFrame`."""
        from lookalike.formats import records

        return records(self)

    def save(
        self, path: str | os.PathLike[str], format: str | None = None, *, force: bool = False
    ) -> None:
        """Write the hits in any format of `lookalike search`: by default, the one the name implies.

        It warns of each thing left out, such as the crop of a picture that has gone.

        force : also replace a file that lookalike did not write, or that has been edited

        >>> Index("photos.zarr").search("query.jpg", (170, 60, 115, 130), top=3).save("faces.csv")
        """
        from lookalike.formats import save

        for note in save(self, Path(path).expanduser(), format, force=force):
            warnings.warn(note, LookalikeWarning, stacklevel=2)
