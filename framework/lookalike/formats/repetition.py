"""Run a record again, and say what has changed.

A record may be a stranger's. It chooses only among installed plugins and their bounded options,
and no file is read on its word unless that has the very bytes that it names.
"""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import msgspec

from lookalike.api import Index, PathLike
from lookalike.core.boxes import Box, overlaps
from lookalike.core.errors import LookalikeError
from lookalike.core.folders import Folders
from lookalike.core.hits import Hit, Hits
from lookalike.core.marks import SAME_MATCH
from lookalike.core.progress import Progress, silent
from lookalike.core.queries import Example, PictureLike, Query
from lookalike.formats.accepted import cited_marks
from lookalike.formats.citation import collection_of
from lookalike.formats.record import (
    Collection,
    RecordedExample,
    RecordedHit,
    SearchRecord,
    read_record,
)
from lookalike.formats.tables import whole_box
from lookalike.interfaces.model import Model
from lookalike.interfaces.refiner import Refiner
from lookalike.interfaces.registry import Registry
from lookalike.interfaces.searcher import Searcher
from lookalike.pictures.identity import Locator, digest_in, holds
from lookalike.search.hits import places_of, whole_pixels
from lookalike.search.settings import Settings
from lookalike.store.contents import Holdings
from lookalike.store.scope import Exactly, Scope

_SCORE_TOLERANCE = 1e-3
"""Other processors round otherwise."""
_MOST_RESTORED = 500_000_000
"""Pixels in all the pictures that are made from excerpts."""
_MARKED = "Its hits were marked by hand, so they are looked up and not searched for."
_PLUGINS: dict[str, Any] = {"model": Model, "searcher": Searcher, "refiners": Refiner}


@dataclass(frozen=True)
class Repetition:
    """A recorded search, run again."""

    hits: Hits
    same_collection: bool
    """Whether the index has the same pictures, under any names."""
    same_hits: bool
    """Whether they are the same boxes in the same pictures and order, with the same scores."""
    report: list[str]
    """Lines that say so, and what differs."""


def repeat(
    path: PathLike,
    index: Index | None = None,
    *,
    pictures: Sequence[PathLike] = (),
    trust: bool = False,
    progress: Progress = silent,
) -> Repetition:
    """Run the search in a record or an HTML report again.

    pictures : files, or folders, with any of the query's pictures that the collection lacks
    trust : obey plugins' options of free text too, which may name a file or a download

    >>> Index("photos.zarr").search("query.jpg", (170, 60, 115, 130), top=3).save("faces.html")
    >>> again = repeat("faces.html", Index("photos.zarr"))
    >>> again.same_collection, again.same_hits
    (True, True)
    """
    path, index = Path(path).expanduser(), Index() if index is None else index
    record = read_record(path)
    options = _options(record.settings, index.registry, trust)
    sources = _Sources(index, path.parent, [Path(each).expanduser() for each in pictures])
    queries = [
        Query(
            map(sources.example, q.positives),
            map(sources.example, q.negatives),
            q.name,
            text=q.text,
        )
        for q in record.queries
    ]
    if record.marked:
        held = index.snapshots.read(lambda now: list(_held(record.hits, Scope(now.layer()))))
        found = cited_marks(index, queries, held, **options)
    else:
        found = index.search(queries, progress=progress, **options)
    made = found.provenance
    now = collection_of(made.root, made.manifest, made.catalogue)
    pairs = _paired(record.hits, found)
    differences = _differences(record.hits, found, pairs)
    report = [
        f"Recorded on {record.date} by lookalike {record.version}.",
        *_changes(record, now),
        *([_MARKED] if record.marked else dict.fromkeys(sources.notes)),
        f"The hits differ: {', '.join(differences)}."
        if differences
        else f"The hits are the same: all {len(found):,} of them.",
    ]
    shown = (
        hit for hit, at in zip(found, pairs, strict=True) if at is None or record.hits[at].listed
    )
    same = now.fingerprint == record.collection.fingerprint
    return Repetition(found.with_hits(shown), same, not differences, report)


def _held(recorded: Sequence[RecordedHit], scope: Scope) -> Iterator[Hit]:
    """Yield the hits whose pictures the index has, under any name."""
    table = scope.table
    for old in filter(lambda each: each.content, recorded):
        rows = table[(table["digest"] == digest_in(old.content)[0]) & (table["page"] == old.page)]
        places = {
            place.image: place
            for key in rows[["segment", "picture"]].tolist()
            for place in places_of(scope, *key)
        }
        if places:
            place = places.get(old.image) or places[min(places)]
            yield Hit(
                old.query,
                box=whole_pixels(old.box, place.size),
                score=old.score,
                verified=old.verified,
                mirrored=old.mirrored,
                angle=old.angle,
                corners=old.corners or (),
                **place._asdict(),
            )


def _options(recorded: dict[str, Any], registry: Registry, trust: bool) -> dict[str, Any]:
    """Return the options of `Index.search`, having checked that each is one, and of its type."""
    usual, options = {each.name: each.default for each in dataclasses.fields(Settings)}, {}
    special = {
        "per_image": int | str,
        "min_score": float | None,
        "angles": list[float],
        "refiners": list[str] | None,
        **dict.fromkeys(("include", "exclude", "negatives_exclude"), list[str | dict[str, str]]),
    }
    for name, value in recorded.items():
        if name not in usual:
            raise LookalikeError(f"The record has the unknown setting {name!r}. Upgrade lookalike.")
        kind: Any = list[str] if isinstance(usual[name], tuple) else type(usual[name])
        try:
            value = msgspec.convert(value, special.get(name, Any if usual[name] is None else kind))
        except msgspec.ValidationError as error:
            raise LookalikeError(f"The record's setting {name!r} is damaged: {error}.") from None
        if isinstance(value, list):
            value = [Exactly(v.get("exactly", "")) if isinstance(v, dict) else v for v in value]
        if name in _PLUGINS and not trust:
            for spec in [value] if isinstance(value, str) else value or ():
                _refuse_free_text(registry.resolve(_PLUGINS[name], spec))
        options[name] = value
    return options


def _refuse_free_text(plugin: Any) -> None:
    for field in dataclasses.fields(plugin):
        value = getattr(plugin, field.name)
        if isinstance(value, str) and value != field.default and not field.metadata.get("choices"):
            raise LookalikeError(
                f"The record sets {field.name} of the {plugin.kind} {plugin.name!r} to {value!r},"
                " which may name a file or a download. If you trust it, give `trust=True`."
            )


class _Sources:
    """Finds the pictures of a record's examples."""

    def __init__(self, index: Index, home: Path, given: list[Path]) -> None:
        self._folders, self._home, self._given = index.folders, home, given
        self._holdings = index.snapshots.read(
            lambda now: Holdings(index.path, now.snapshot.manifest)
        )
        self._locators = [Locator(Folders(path)) for path in given if path.is_dir()]
        self._renamed = Locator(self._folders)
        self._restored, self.notes = 0, list[str]()

    def example(self, recorded: RecordedExample) -> Example:
        if len(recorded.corners) not in (0, 4) or not math.isfinite(recorded.angle):
            raise LookalikeError(f"The record's example in {recorded.image!r} is damaged.")
        source: PictureLike | None = next(self._paths(recorded), None)
        page = recorded.page
        if source is None and recorded.excerpt:
            self._restored += sum(math.prod(part.size) for part in recorded.excerpt.parts)
            if self._restored > _MOST_RESTORED:
                raise LookalikeError(
                    "The query's pictures are too large to make from the record. Give their files"
                    " with `pictures=`."
                )
            source, page = recorded.excerpt.restored(), 1
            if recorded.content:
                self.notes.append(
                    f"The file of {recorded.image or 'the query'} was not found, so the pixels in"
                    " the record were used, which may shift scores. Give it with `pictures=`."
                )
        if source is None:
            raise LookalikeError(
                f"The query's picture {recorded.image!r} is not as it was, in the collection or"
                " beside the record. Connect its drive, or give it with `pictures=`."
            )
        corners = tuple(recorded.corners)
        return Example(source, recorded.box, page, recorded.mirrored, recorded.angle, "", corners)

    def _paths(self, recorded: RecordedExample) -> Iterator[Path]:
        content, name = recorded.content, Path(recorded.image.replace("\0", "")).name

        def candidates() -> Iterator[Path]:
            indexed = [self._folders / each for each in self._holdings.names(content)]
            yield from (*indexed, *self._given, self._home / name, Path(name))
            yield from (locator.find(self._home, content) for locator in self._locators)
            yield from (self._renamed.find(path, content) for path in indexed[:1])

        return (path for path in (candidates() if content else ()) if holds(path, content))


def _changes(record: SearchRecord, now: Collection) -> Iterator[str]:
    then = record.collection
    if then.fingerprint != now.fingerprint:
        count = f"{then.pictures:,} pictures then, and {now.pictures:,} now"
        if then.pictures == now.pictures:
            count = f"it has {now.pictures:,} pictures as it had, but not the same ones"
        yield f"The collection has changed: {count}."
    else:
        renamed = "" if then.names == now.names else ", though some have other names"
        yield f"The collection is unchanged: the same {now.pictures:,} pictures{renamed}."
    if then.catalogue != now.catalogue:
        yield "The catalogue data has changed."
    if (then.components, then.min_size) != (now.components, now.min_size):
        before, after = (
            ", ".join(each.components) + (f" for {each.min_size} pixels" if each.min_size else "")
            for each in (then, now)
        )
        yield f"The index held {before}, and now holds {after}."
    if record.version != (version := metadata.version("lookalike")):
        yield f"This is lookalike {version}."
    if record.borrowed_negatives:
        yield "The search took its negatives from another index, and now takes them from this one."


def _paired(then: Sequence[RecordedHit], now: Sequence[Hit]) -> list[int | None]:
    """Return, for each hit, the place of the recorded one that is the same match."""
    left, pairs = defaultdict(list), list[int | None]()
    for at, old in enumerate(then):
        left[old.query, old.content, old.page].append(at)
    for hit in now:
        near = left[hit.query, hit.content, hit.page]
        shares = overlaps(hit.box, [Box(*then[at].box) for at in near]) if near else None
        found = shares is not None and shares.max() > SAME_MATCH
        pairs.append(near.pop(int(shares.argmax())) if shares is not None and found else None)
    return pairs


def _differences(
    then: Sequence[RecordedHit], now: Sequence[Hit], pairs: Sequence[int | None]
) -> list[str]:
    kept = [(then[at], hit) for hit, at in zip(now, pairs, strict=True) if at is not None]
    order = [then[at] for at in sorted(at for at in pairs if at is not None)]

    def unlike(one: float, other: float) -> bool:
        return not math.isclose(one, other, rel_tol=_SCORE_TOLERANCE, abs_tol=_SCORE_TOLERANCE)

    counts = {
        "gone": len(then) - len(kept),
        "new": len(now) - len(kept),
        "with another box": sum(old.box != whole_box(hit) for old, hit in kept),
        "with another score": sum(unlike(old.score, hit.score) for old, hit in kept),
        # Ties have no order.
        "in another place": sum(
            unlike(old.score, other.score) for (old, _), other in zip(kept, order, strict=True)
        ),
    }
    said = [f"{count:,} {what}" for what, count in counts.items() if count]
    return [f"{len(kept):,} of {len(then):,} found again", *said] if said else []
