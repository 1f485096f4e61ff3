"""One evaluation, from a set and some methods to a report."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lookalike.api import PathLike
from lookalike.compute.cluster import Scheduler
from lookalike.core.errors import LookalikeError
from lookalike.core.progress import Progress, silent
from lookalike.evaluation.indexes import Indexes
from lookalike.evaluation.methods import Method
from lookalike.evaluation.protocols import Objects, Protocol, Retrieval, protocol_for
from lookalike.evaluation.rankings import Rankings, by_chance, read_results, searched
from lookalike.evaluation.results import Report, Result
from lookalike.evaluation.sets import LabelledSet, NoPicturesError, purpose_of, read_set
from lookalike.interfaces.feature import Feature
from lookalike.interfaces.registry import Registry
from lookalike.output.names import distinct


def evaluate(
    path: PathLike,
    methods: Method | str | Sequence[Method | str] = (),
    *,
    results: PathLike | Sequence[PathLike] = (),
    protocol: str | None = None,
    split: str | None = None,
    images: PathLike | None = None,
    index: PathLike | Sequence[PathLike] = (),
    cache: PathLike | None = None,
    sample: int | None = None,
    top: int | None = None,
    seed: int = 0,
    registry: Registry | None = None,
    threads: int | None = None,
    scheduler: Scheduler = None,
    progress: Progress = silent,
) -> Report:
    """Return how well some methods do on a labelled set, beside chance.

    methods : each a `Method`, or words such as 'vlfeat-hog efm objectness'; by default the usual
    results : CSV files of hits to score too, or instead
    protocol : objects, retrieval, success or oxford; by default the first that suits the set
    split, images : as for `read_set`
    index : indexes of the set's pictures to use as they are, or empty places to build them in
    cache : where to keep any other index that is needed
    sample : how many queries to draw, evenly from the labels; for `success`, in each set
    top : how many pictures each query ranks
    scheduler : as for `Index`. Its workers must see the pictures and the indexes.

    >>> evaluation.evaluate("objects", "hog", cache="indexes").figures["image_success10"]
    1.0
    """
    for option, value, least in (("sample", sample, 1), ("top", top, 10), ("seed", seed, 0)):
        if value is not None and value < least:
            raise LookalikeError(f"`{option}=` is at least {least}; got {value}.")
    registry, files = registry or Registry(), _paths(results)
    chosen = [
        Method().changed(each, registry) if isinstance(each, str) else each
        for each in ([methods] if isinstance(methods, str | Method) else methods)
    ] or ([] if files else [Method()])

    gallery = read_set(path, split, images)
    kind = protocol_for(gallery, protocol)
    training, gaps = None, list(gallery.gaps)
    if kind is Retrieval:
        try:
            training = _training_split(path, gallery, images)
        except NoPicturesError:
            gaps.append("The training pictures are missing, so queries come from the gallery.")
    experiment = kind(gallery, training, sample, seed)
    # The objects figures have a depth of their own, which is counted without ignored hits.
    cut = top is not None or kind is not Objects
    top = min(top or kind.depth or len(gallery.pictures), len(gallery.pictures))
    sets = [gallery, *filter(None, [training])]

    tally = _Tally(experiment, [*gaps, *(training.gaps if training else ())])
    tally.notes += experiment.keep_apart()
    read = [(file, read_results(file, experiment, top, cut)) for file in files]
    if chosen:
        place = _paths(cache)[0] if cache else None
        indexes = Indexes(sets, _paths(index), place, registry, threads, scheduler, progress)
        _search(tally, chosen, indexes, registry, top, progress)
    for name, (_, found) in zip(distinct([file.name for file in files]), read, strict=True):
        tally.add(name, *found)
    chance = Result.judged("chance", experiment, by_chance(experiment, top, seed))
    partial = tuple(dict.fromkeys(tally.gaps))
    return Report(experiment, tally.results, chance, top, seed, partial, tuple(tally.notes))


class _Tally:
    """The results so far, and what should be said beside them."""

    def __init__(self, protocol: Protocol, gaps: list[str]) -> None:
        self.protocol, self.gaps = protocol, gaps
        self.results, self.notes = list[Result](), list[str]()

    def add(
        self,
        name: str,
        rankings: Rankings,
        notes: list[str],
        seconds: float | None = None,
        refiners: Sequence[str] | None = None,
    ) -> None:
        pairs = ((each, rankings.get(each.asked.query.name, [])) for each in self.protocol.trials)
        self.results.append(
            replace(Result.judged(name, self.protocol, pairs, seconds), refiners=refiners)
        )
        self.notes += [f"{name}: {note}" for note in notes]


def _search(
    tally: _Tally,
    methods: list[Method],
    indexes: Indexes,
    registry: Registry,
    top: int,
    progress: Progress,
) -> None:
    protocol, chosen = tally.protocol, indexes.components(methods)
    titles = [method.title(held, registry) for method, held in zip(methods, chosen, strict=True)]
    for method, components, title in zip(methods, chosen, distinct(titles), strict=True):
        gallery = negatives = indexes.of(protocol.gallery, components)
        features, notes = [each for each in components if isinstance(each, Feature)], []
        if protocol.training and method.negatives != "gallery":
            if all(feature.generic_statistics for feature in features):
                negatives = indexes.of(protocol.training, features)
            else:  # its channels are fitted to each index, so two indexes cannot be mixed
                notes.append("The feature ships no statistics, so the background is the gallery's.")
        tally.gaps += [*gallery.gaps(), *negatives.gaps()]
        options, started = method.options(components, registry), time.monotonic()
        rankings, problems = searched(
            protocol.trials, method, options, gallery, negatives, top, progress
        )
        seconds = time.monotonic() - started
        tally.add(title, rankings, notes + problems, seconds, gallery.index.refiners(**options))


def _training_split(
    path: PathLike, gallery: LabelledSet, images: PathLike | None
) -> LabelledSet | None:
    """Return the largest training split that shares no picture with the gallery, if any."""
    # In reverse, `trainval` comes before `train`.
    for split in sorted(gallery.splits, reverse=True):
        if purpose_of(split) in ("train", "trainval") and split != gallery.split:
            beside = gallery.folder.parent / split
            apart = images and gallery.folder.name == gallery.split and beside.is_dir()
            training = read_set(path, split, beside if apart else images)
            paths = {gallery.folder / name for name in gallery.pictures}
            if paths.isdisjoint(training.folder / name for name in training.pictures):
                return training
    return None


def _paths(paths: PathLike | Sequence[PathLike]) -> list[Path]:
    several = paths if isinstance(paths, Sequence) and not isinstance(paths, str) else [paths]
    return [Path(each).expanduser() for each in several]
