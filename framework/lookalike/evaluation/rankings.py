"""Where rankings come from: a search, a results file, or chance."""

import warnings
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np

from lookalike.core.boxes import Box
from lookalike.core.errors import LookalikeError, LookalikeWarning
from lookalike.core.progress import Progress
from lookalike.core.queries import Query
from lookalike.evaluation.indexes import Indexed
from lookalike.evaluation.methods import Method
from lookalike.evaluation.metrics import ScoredBox, best_of_each, picture_of
from lookalike.evaluation.protocols import Protocol, Trial
from lookalike.evaluation.sets.fields import box_in, plain_text
from lookalike.evaluation.sets.folders import Finder
from lookalike.formats.spreadsheet import read_table
from lookalike.output.names import spreadsheet_text, unescaped
from lookalike.search.settings import Options
from lookalike.store.scope import Exactly

Rankings = dict[str, list[ScoredBox]]
"""By query's name, with pictures named as the set names them."""

_CHANCE_RANKINGS, _CHANCE_PLACES = 2000, 1_000_000


def searched(
    trials: Sequence[Trial],
    method: Method,
    options: Options,
    gallery: Indexed,
    negatives: Indexed,
    top: int,
    progress: Progress,
) -> tuple[Rankings, list[str]]:
    """Return a method's rankings, and a line on each query that it refuses."""
    rankings, problems = Rankings(), []
    images = {name: image for image, name in gallery.names.items()}

    def blame(query: Query, error: LookalikeError) -> None:
        problems.append(f"Query {query.name!r} scores 0. {error}")

    for (withheld, unlearnt), queries in _batches(trials, method, negatives).items():
        wanted = {
            place for name, place in gallery.labelled.pictures.items() if name not in withheld
        }
        files = {gallery.names[image] for image, _ in wanted if image in gallery.names}
        # Only whole files can be left out, so their other pages must not crowd the ranking.
        others = sum(
            (images[file.version.name], page) not in wanted
            for file, pages in gallery.sizes.items()
            if file.version.name in files
            for page in pages
        )
        teachers = {name for image, name in negatives.names.items() if image not in unlearnt}
        limits: Options = {
            "top": top + others,
            "exclude": _all_but(files, gallery),
            "negatives_exclude": _all_but(teachers, negatives),
        }
        with warnings.catch_warnings(action="ignore", category=LookalikeWarning):
            hits = gallery.index.search(
                queries,
                negatives_from=None if negatives.index is gallery.index else negatives.index,
                progress=progress,
                on_error=blame,
                **options | limits,
            )
        for name, found in hits.by_query().items():
            boxes = (ScoredBox(images[h.image], h.box, h.score, page=h.page) for h in found)
            rankings[name] = [each for each in boxes if (each.image, each.page) in wanted][:top]
    if not rankings:
        raise LookalikeError(f"No query could be searched. {problems[0]}")
    return rankings, problems


def _batches(
    trials: Sequence[Trial], method: Method, negatives: Indexed
) -> dict[tuple[frozenset[str], frozenset[str]], list[Query]]:
    """Group the queries by the pictures that they must not find, and files not to learn from."""
    # A query is never its own negative. Leaving out a whole label's keeps the batches large.
    unlearnt, pictures = defaultdict[str, set[str]](set), negatives.labelled.pictures
    for asked, withheld, _ in trials:
        if asked.image and asked.picture not in withheld:
            unlearnt[asked.label].add(asked.image)
    if method.negatives == "other-classes":
        for image, labels in negatives.labelled.shown().items():
            for label in labels:
                unlearnt[label].add(image)
    batches = defaultdict(list)
    for asked, withheld, _ in trials:
        own = frozenset(pictures[name][0] for name in withheld if name in pictures)
        files = own | unlearnt[asked.label]
        if files >= negatives.names.keys() and method.negatives != "other-classes":
            # So small a set has nothing else.
            files = frozenset() if own >= negatives.names.keys() else own
        batches[withheld, files].append(asked.query)
    return batches


def _all_but(names: Collection[str], indexed: Indexed) -> list[str]:
    """Return a pattern for each of an index's other files."""
    return [Exactly(file.version.name) for file in indexed.sizes if file.version.name not in names]


def read_results(file: Path, protocol: Protocol, top: int, cut: bool) -> tuple[Rankings, list[str]]:
    """Return the rankings in a CSV file of hits, and a line on whatever does not fit the set.

    top, cut : how many pictures a search would rank, and whether to drop any beyond those
    """
    names = [trial.asked.query.name for trial in protocol.trials]
    # A spreadsheet may keep the guard before a name, or drop it.
    spellings = {
        plain_text(form): name
        for name in names
        for form in (spreadsheet_text(name, "'"), spreadsheet_text(name, ""), name)
    }
    gallery, files = protocol.gallery, set(protocol.gallery.images)
    find = Finder({*files, *(each.image for each in gallery.boxes)})
    rows = read_table(file, ("query", "image", *Box._fields, "score"), ("page",))
    rankings, strangers = Rankings(), set()
    for row in rows:
        # A row whose cells do not line up could be any query's.
        if (name := spellings.get(plain_text(row.cells["query"]), "")) or row.problem:
            try:
                box, score, named = box_in(row), row.number("score", small=True), row.cells["image"]
                if not named:
                    raise LookalikeError("image is empty")
                image = find(unescaped(named)) or find(named)
                hit = ScoredBox(image or named, box, score, page=row.page())
            except LookalikeError as error:
                raise LookalikeError(
                    f"{file}, line {row.line}: {str(error).rstrip('.')}."
                ) from None
            if not image or (image in files and picture_of(hit) not in gallery.pictures):
                strangers.add(picture_of(hit))
            rankings.setdefault(name, []).append(hit)
    if rows and not rankings:
        raise LookalikeError(
            f"{file} has no hit for any of the set's queries, such as {names[0]!r}."
            " Check its query column."
        )
    problems, deepest, is_deep = [], 0, False
    for asked, withheld, _ in protocol.trials:
        if found := rankings.get(asked.query.name):
            best = [each for each in best_of_each(found) if picture_of(each) not in withheld]
            rankings[asked.query.name] = best[:top] if cut else best
            deepest = max(deepest, len(best))
            is_deep |= len(best) >= min(top, len(gallery.pictures) - len(withheld))
    if rankings and not is_deep:
        problems.append(f"No query ranks more than {deepest:,} pictures, where {top:,} count.")
    if unanswered := [name for name in names if name not in rankings]:
        problems.append(
            f"{len(unanswered):,} of {len(names):,} queries have no hit and score 0,"
            f" such as {unanswered[0]!r}."
        )
    if strangers:
        problems.append(
            f"Pictures that are not in the set count as wrong: {len(strangers):,},"
            f" such as {min(strangers)}."
        )
    return rankings, problems


def by_chance(protocol: Protocol, top: int, seed: int) -> Iterator[tuple[Trial, list[ScoredBox]]]:
    """Yield random rankings, equally many for each trial.

    A picture's box is that of any object in the set: it has a likely size and place, and knows
    nothing of the pixels.
    """
    random, pictures = np.random.default_rng(seed), protocol.gallery.pictures
    boxes = [each.box for each in protocol.gallery.boxes] or [Box(0, 0, 1, 1)]
    count = min(_CHANCE_RANKINGS, _CHANCE_PLACES // top)
    for _ in range(-(-count // len(protocol.trials))):
        drawn = random.integers(len(boxes), size=len(pictures)).tolist()
        pool = [
            (name, ScoredBox(image, boxes[at], 0, page=page))
            for (name, (image, page)), at in zip(pictures.items(), drawn, strict=True)
        ]
        for trial in protocol.trials:
            size = min(top + len(trial.withheld), len(pool))
            ranking = [pool[at] for at in random.choice(len(pool), size, replace=False).tolist()]
            yield trial, [each for name, each in ranking if name not in trial.withheld][:top]
