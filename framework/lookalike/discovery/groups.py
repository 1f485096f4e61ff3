"""From a discovery's result to groups of hits in files."""

from collections.abc import Iterator

import numpy as np

from lookalike.compute.execution import Execution
from lookalike.core.arrays import Arrays, Ints, Table
from lookalike.core.boxes import Box
from lookalike.core.candidates import groups, make_candidates
from lookalike.core.groups import DUPLICATES, MOTIF, Groups
from lookalike.core.hits import Hit
from lookalike.discovery.collection import Collection
from lookalike.discovery.growth import COPY
from lookalike.discovery.journal import Journal
from lookalike.discovery.pipeline import Discovery
from lookalike.interfaces.components import Components
from lookalike.search.advice import advice_on_gaps, index_command
from lookalike.search.hits import hits_of


def discovered(components: Components, seed: int, fold: bool) -> Groups | None:
    """Return the groups that the index keeps, if it has any."""
    result = Journal(collection := Collection(components, seed)).result()
    return None if result is None else _groups(collection, result, fold)


def discover(components: Components, seed: int, fold: bool, execution: Execution) -> Groups:
    """Return those, or work them out if there are none, or if missing files have come back."""
    result = Journal(collection := Collection(components, seed)).result()
    if result is None or not np.array_equal(collection.missing(result["away"]), result["away"]):
        journal = Journal(collection, away := collection.missing(np.arange(len(collection.keys))))
        journal.finish(result := Discovery(collection, journal, execution).run() | {"away": away})
    return _groups(collection, result, fold)


def _groups(collection: Collection, result: Arrays, fold: bool) -> Groups:
    return Groups(_hits(collection, result, fold), notes=_notes(collection, result["away"]))


def _hits(collection: Collection, result: Arrays, fold: bool) -> Iterator[Hit]:
    by_size = np.argsort(-collection.sizes[:, 0], kind="stable")
    families = {head: by_size[at] for head, at in groups(result["heads"][by_size])}
    copies = result["copies"].view(COPY)
    for motif, at in groups(copies["motif"]):
        yield from _copies(collection, f"{MOTIF}-{motif + 1}", copies[at], families, fold)
    files = (
        [file for each in family for file in collection.files(each)] for family in families.values()
    )
    repeated = sorted(
        (each for each in files if len(each) > 1), key=lambda f: (-len(f), f[0].image)
    )
    for number, places in enumerate(repeated, 1):
        for place in places:
            box = Box(0, 0, *place.size)
            yield Hit(
                f"{DUPLICATES}-{number}", box=box, score=1.0, verified=True, **place._asdict()
            )


def _copies(
    collection: Collection, name: str, copies: Table, families: dict[int, Ints], fold: bool
) -> list[Hit]:
    """Return a motif's hits, in each picture's duplicates too unless they are folded."""
    keys, family_of = collection.keys, [families[head] for head in copies["picture"].tolist()]
    shown = [family[: 1 if fold else None] for family in family_of]
    copies, pictures = copies.repeat(list(map(len, shown))), np.concatenate(shown)
    stretch = collection.sizes[pictures] / collection.sizes[copies["picture"]]
    where, poses = collection.pictures[pictures], copies["pose"][:, :2] * stretch[..., np.newaxis]
    matches = make_candidates(where["picture"], poses, copies["score"])
    matches["segment"], matches["verified"] = where["segment"], copies["verified"]
    # A round thing's box is tighter than its rectangle's, and the frame is in shares of the box.
    matches["box"] = boxes = copies["box"] * np.tile(stretch, 2)
    poses[..., 2] -= boxes[:, :2]
    matches["frame"] = poses / boxes[:, 2:, np.newaxis]
    matches["confidence"] = np.nan
    folded = {keys[family[0]]: [keys[each] for each in family[1:]] for family in family_of}
    return hits_of(name, matches, collection.scope, len(collection.scope), folded if fold else None)


def _notes(collection: Collection, away: Ints) -> Iterator[str]:
    snapshot = collection.components.snapshot
    if snapshot.manifest.unfinished:
        yield f"{snapshot.root} is not finished, so groups may be missing."
    if collection.matcher:
        yield from advice_on_gaps(snapshot, [collection.matcher.name])
    else:
        yield (
            "Only duplicates were sought. Motifs need the matcher 'keypoints'. To add it, run:"
            f" {index_command(snapshot, '--add', 'keypoints')}"
        )
    if len(away):
        yield (
            f"{len(away):,} of the pictures had changed or could not be read in"
            f" {snapshot.folders}, so their copies may be missing. Connect their drive and"
            " discover again, or run `lookalike index`."
        )
