"""The way in from Python."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lookalike.api import Index, PathLike
from lookalike.compute.threads import serial_blas
from lookalike.core.arrays import Table
from lookalike.core.errors import LookalikeError
from lookalike.core.progress import Progress, silent
from lookalike.detection import storage
from lookalike.detection.detections import Detection, described
from lookalike.detection.exemplars import Truth
from lookalike.detection.journal import Journal
from lookalike.detection.rescoring import Rescoring, learn
from lookalike.detection.sweep import Sweep
from lookalike.detection.training import fit_ensemble, held_out
from lookalike.evaluation.indexes import Indexed
from lookalike.evaluation.metrics import ScoredBox, average_precisions
from lookalike.evaluation.sets import LabelledSet
from lookalike.interfaces.components import Components
from lookalike.interfaces.feature import Feature
from lookalike.interfaces.searcher import Searcher
from lookalike.search.preparation import prepare
from lookalike.search.scanner import Scanner
from lookalike.search.settings import as_list
from lookalike.statistics.selection import choose_statistics
from lookalike.store.layer import Layer
from lookalike.store.scope import Part, Scope

CLUSTERS = 16
_FAINTEST = 0.002
"""The least score that average precision counts."""


class Scores(NamedTuple):
    """How well a detector does on a labelled set."""

    by_label: dict[str, float]
    """Average precision, from 0 to 1."""
    gaps: tuple[str, ...]
    """A line on each way in which the set is partial."""
    seen: int
    """How many of its pictures the detector was built from, under any name."""

    @property
    def mean(self) -> float:
        """Over the classes."""
        return float(np.mean(list(self.by_label.values())))


class Detector:
    """An ensemble of exemplars. Get one from `build` or `load`.

    Long methods take `progress`, and `resume`: a folder in which finished parts are kept until
    the call ends, so that the same call goes on from where an interrupted one stopped. An index
    that was opened with a `scheduler` does the work on its cluster.
    """

    def __init__(self, contents: storage.Contents) -> None:
        self._contents = contents

    @classmethod
    def build(
        cls,
        labelled: LabelledSet,
        index: Index,
        *,
        feature: str | None = None,
        labels: str | Sequence[str] = (),
        clusters: int | None = CLUSTERS,
        searcher: str = "cascade",
        resume: PathLike | None = None,
        progress: Progress = silent,
    ) -> "Detector":
        """Learn the classes of a set, from an index that holds its pictures.

        feature : the name of one that the index holds; by default, its first
        labels : by default, all
        clusters : about how many to make of each class; None gives each exemplar a template

        >>> labelled = evaluation.read_set("stamps")
        >>> detection.Detector.build(labelled, Index.build(labelled.folder, "stamps.zarr")).labels
        ['face']
        """
        if clusters is not None and clusters < 1:
            raise LookalikeError(f"`clusters=` is at least 1; got {clusters}.")
        indexed, journal = Indexed(index, labelled), _journal(resume)
        indexed.gaps()  # raises if the index is not of this set

        def build(now: Components) -> storage.Contents:
            used, truth = (
                now.feature(feature),
                Truth.of(labelled, indexed.names, now.layer(feature)),
            )
            classes = truth.classes(as_list(labels))
            scanner = _scanner(truth.scope, searcher, index, progress)
            ensemble = fit_ensemble(truth, classes, clusters, scanner, used)
            found = held_out(ensemble, truth, scanner, journal)
            rescoring = learn(found, ensemble, truth, classes, progress)
            ensemble = replace(ensemble, families=[each.coarsened() for each in ensemble.families])
            objects = list(truth.objects)
            pictures = np.sort(truth.scope.table["digest"])
            return storage.Contents(
                used.spec,
                used.identity,
                searcher,
                classes,
                objects,
                pictures,
                ensemble,
                rescoring,
            )

        with serial_blas:
            contents = index.snapshots.read(build)
        journal.clear()
        return cls(contents)

    @classmethod
    def load(cls, path: PathLike) -> "Detector":
        """Return the detector that `save` wrote."""
        return cls(storage.read(Path(path).expanduser()))

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Write one .npz file, which needs neither the set nor the index again."""
        storage.write(Path(path).expanduser(), self._contents, force)

    @property
    def labels(self) -> list[str]:
        """The classes, sorted."""
        return list(self._contents.labels)

    @property
    def feature(self) -> str:
        """The feature, with any options, that an index must have."""
        return self._contents.feature

    def summary(self) -> list[dict[str, Any]]:
        """Return each class's label, exemplars, templates, threshold, and if context was learnt."""
        ensemble, rescoring = self._contents.ensemble, self._contents.rescoring
        return [
            {
                "label": label,
                "exemplars": len(ensemble.exemplars_of(at)),
                "templates": int(np.count_nonzero(ensemble.labels == at)),
                "threshold": float(rescoring.thresholds[at]),
                "context": len(rescoring.weights[at]) > 2,
            }
            for at, label in enumerate(self.labels)
        ]

    def detect(
        self,
        index: Index,
        *,
        min_score: float | None = None,
        include: str | Sequence[str] = (),
        exclude: str | Sequence[str] = (),
        resume: PathLike | None = None,
        progress: Progress = silent,
    ) -> list[Detection]:
        """Return the objects in any index of the same feature: class by class, best first.

        min_score : from 0 to 1, in place of each class's own threshold
        include, exclude : as for `Index.search`
        """
        if min_score is not None and not 0 <= min_score <= 1:
            raise LookalikeError(f"`min_score=` is from 0 to 1; got {min_score}.")

        def run(now: Components) -> list[Detection]:
            scope = Scope(self._layer(now), as_list(include), as_list(exclude))
            return self._run(scope, index, min_score, resume, progress)

        return index.snapshots.read(run)

    def score(
        self,
        labelled: LabelledSet,
        index: Index,
        *,
        resume: PathLike | None = None,
        progress: Progress = silent,
    ) -> Scores:
        """Return VOC 2007's AP for each of its classes that a set has, given an index of that."""
        boxes = [each for each in labelled.boxes if each.label in self._contents.labels]
        if all(each.difficult for each in boxes):
            raise LookalikeError(
                f"{labelled.path} has no box of the detector's classes: {', '.join(self.labels)}."
                " Name another set."
            )
        indexed = Indexed(index, labelled)
        gaps, names = (*labelled.gaps, *indexed.gaps()), indexed.names
        images = {name: image for image, name in names.items()}

        def run(now: Components) -> Scores:
            scope = Truth.of(labelled, names, self._layer(now)).scope
            found = (
                ScoredBox(images[each.image], each.box, each.score, each.label, each.page)
                for each in self._run(scope, index, _FAINTEST, resume, progress)
                if each.image in images
            )
            seen = np.count_nonzero(np.isin(scope.table["digest"], self._contents.pictures))
            return Scores(average_precisions(found, boxes), gaps, int(seen))

        return index.snapshots.read(run)

    def _layer(self, components: Components) -> Layer:
        """Return an index's cells of the detector's feature, having checked that it is the same."""
        contents, held = self._contents, components.names(Feature)
        name = contents.feature.partition(":")[0]
        feature = components.feature(name if name in held else None)
        if _cell_options(feature.spec, feature) != _cell_options(contents.feature, feature):
            raise LookalikeError(
                f"The detector needs the feature {contents.feature!r}, and"
                f" {components.snapshot.root} was made with {feature.spec!r}. Index its folder"
                " with `add=` or `feature=`."
            )
        if feature.identity != contents.identity:
            raise LookalikeError(
                f"The feature {feature.name!r} has changed since the detector was built (from"
                f" {contents.identity!r} to {feature.identity!r}). Build it again."
            )
        return components.layer(name)

    def _run(
        self,
        scope: Scope,
        index: Index,
        least: float | None,
        resume: PathLike | None,
        progress: Progress,
    ) -> list[Detection]:
        contents, journal = self._contents, _journal(resume)
        ensemble, rescoring = contents.ensemble, contents.rescoring
        if least is not None:
            rescoring = replace(rescoring, thresholds=np.full(len(contents.labels), least))
        with serial_blas:
            scanner = _scanner(scope, contents.searcher, index, progress)
            work = partial(_detect, Sweep(ensemble, scanner), rescoring)
            parts = journal.each(scanner, work, ensemble.digest() + rescoring.digest(), "Detecting")
            found = described(np.concatenate(parts), contents, scanner)
        journal.clear()
        return found


def _cell_options(spec: str, feature: Feature) -> list[str]:
    """Return a spec's name and options, but for those that a detector can adapt to."""
    return [each for each in re.split("[:,]", spec) if each.partition("=")[0] not in feature.layout]


def _detect(sweep: Sweep, rescoring: Rescoring, part: Part) -> Table:
    return rescoring.apply(sweep.scan(part), sweep.ensemble, sweep.scanner.layer)


def _journal(folder: PathLike | None) -> Journal:
    return Journal(None if folder is None else Path(folder).expanduser())


def _scanner(scope: Scope, searcher: str, index: Index, progress: Progress) -> Scanner:
    chosen = index.registry.resolve(Searcher, searcher)
    execution = index.snapshots.execution(progress)
    scanner = Scanner(scope, chosen, choose_statistics(scope.layer, "auto", execution), execution)
    prepare(scanner)
    return scanner
