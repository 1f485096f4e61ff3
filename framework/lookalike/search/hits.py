"""From candidates to hits: the files that show them, and their boxes in whole pixels."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from lookalike.core.arrays import Table
from lookalike.core.boxes import Box
from lookalike.core.candidates import mapped, picture_keys, poses_of
from lookalike.core.folders import Folders
from lookalike.core.hits import Hit
from lookalike.pictures.identity import content_id
from lookalike.store.scope import Scope

Key = tuple[int, int]
"""A segment, and a picture in it."""


class Place(NamedTuple):
    """The fields of a `Hit` that say which picture it is in."""

    image: str
    path: Path
    size: tuple[int, int]
    page: int
    content: str
    fields: dict[str, str]
    folders: Folders


def places_of(scope: Scope, segment: int, picture: int) -> list[Place]:
    """Return each file in scope that shows a picture, by name."""
    bundle, folders = scope.layer.segments[segment], scope.layer.snapshot.folders
    first, last, page = bundle.pictures[picture][["digest", "digest_end", "page"]].tolist()
    size = bundle.size_of(picture)
    return [
        Place(
            file.name,
            folders / file.name,
            size,
            page,
            content_id((first, last), file.size),
            fields,
            folders,
        )
        for file, fields in scope.entries(segment, picture)
    ]


def whole_pixels(box: Sequence[float], size: tuple[int, int]) -> Box:
    """Return the nearest box of whole pixels that is inside a picture, and not empty."""
    left, top, right, bottom = map(round, Box(*box).clipped(*size).corners)
    left, top = min(left, size[0] - 1), min(top, size[1] - 1)
    return Box(left, top, max(right - left, 1), max(bottom - top, 1))


def _name(duplicate: Place, place: Place) -> str:
    return duplicate.image + (f"#{duplicate.page}" if duplicate.page != place.page else "")


def hits_of(
    query: str,
    matches: Table,
    scope: Scope,
    top: int,
    folded: Mapping[Key, Sequence[Key]] | None = None,
) -> list[Hit]:
    """Return a hit for each match in each file, best first, until there are `top` files.

    folded : the only pictures to give, with their duplicates. Each gives one file, which names the
        others.
    """
    by_picture, hits = dict[int, list[int]](), []
    for row, key in enumerate(picture_keys(matches).tolist()):
        by_picture.setdefault(key, []).append(row)
    corners, boxes = mapped(poses_of(matches)).round(1).tolist(), matches["box"].tolist()
    facts = matches[["segment", "picture", "score", "mirrored", "angle", "verified"]].tolist()
    confidences = matches["confidence"].tolist()
    for rows in by_picture.values():
        picture = facts[rows[0]][:2]
        if not top or (folded is not None and picture not in folded):
            continue
        places, duplicates = places_of(scope, *picture), list[Place]()
        if folded is not None:
            saved_again = (place for each in folded[picture] for place in places_of(scope, *each))
            places, duplicates = places[:1], [*places[1:], *saved_again]
        for place in places[:top]:
            top -= 1
            for row in rows:
                score, mirrored, angle, verified = facts[row][2:]
                hit = Hit(
                    query=query,
                    box=whole_pixels(boxes[row], place.size),
                    score=score,
                    mirrored=mirrored,
                    angle=round(angle, 1) % 360,
                    duplicates=tuple(sorted(_name(other, place) for other in duplicates)),
                    verified=verified,
                    corners=tuple(map(tuple, corners[row])),
                    confidence=None if math.isnan(confidences[row]) else round(confidences[row], 4),
                    **place._asdict(),
                )
                hits.append(hit)
    return sorted(hits, key=lambda hit: -hit.score)
