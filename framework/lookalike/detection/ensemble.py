"""All of a detector's templates, and what they are in the channels of any index."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lookalike.compute.threads import parallel
from lookalike.core.arrays import Flags, Floats, Ints, Table
from lookalike.core.candidates import groups
from lookalike.core.errors import LookalikeError
from lookalike.detection.families import Family
from lookalike.indexing.vocabularies import sample_cells
from lookalike.interfaces.feature import Feature
from lookalike.interfaces.searcher import Probe
from lookalike.interfaces.template import Template
from lookalike.search.background import ScannedBackground
from lookalike.search.probes import mirror_image
from lookalike.search.scanner import Scanner
from lookalike.store.codec import Codec
from lookalike.store.layer import Layer

_LUCK = 1.0
_OWN_VOICE = 3
"""Clusters with fewer members than this share one weight in their family's pooling."""
_PICTURES_FOR_MEAN, _CELLS_FOR_MEAN = 16, 2000
_NAMED_AT_ONCE = 1024


def mean_cell(scanner: Scanner, feature: Feature) -> Floats:
    """Return the background's mean cell in the feature's own channels.

    What an index does not store hardly varies, so a few pictures give its mean. Another index
    stores other channels, and needs it.
    """
    scope, layer = scanner.scope, scanner.layer
    basis = layer.codec.basis
    stored = basis @ scanner.statistics.gaussian((1, 1)).mean[0, 0]
    if basis.shape[0] == basis.shape[1]:
        return np.asarray(stored)
    folder = layer.snapshot.folders
    samples = [
        sample_cells(
            feature, None, _CELLS_FOR_MEAN, (folder / scope.files(segment, picture)[0].name, 1)
        )
        for segment, picture, *_ in scope.shuffled(seed=0)[:_PICTURES_FOR_MEAN].tolist()
    ]
    if not len(cells := np.concatenate(samples)):
        raise LookalikeError(
            f"The index's pictures cannot be read in {folder}. Run `lookalike index` again."
        )
    mean = cells.mean(axis=0)
    return np.asarray(stored + mean - basis @ (mean @ basis), np.float32)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Families of templates, which are numbered straight through."""

    families: Sequence[Family]
    basis: Floats
    """(feature's channels, families' channels)."""
    mean: Floats
    """The background's mean cell, in the feature's channels."""

    @cached_property
    def templates(self) -> list[tuple[Family, int]]:
        """Each template's family, and its place there."""
        return [(each, at) for each in self.families for at in range(len(each.weights))]

    @cached_property
    def labels(self) -> Ints:
        """Each template's class."""
        return np.array([family.label for family, _ in self.templates])

    @cached_property
    def voices(self) -> Ints:
        """Each template's column, counted within its class, among the pooled responses."""
        columns: dict[int, dict[object, int]] = {}
        voices = []
        for family, at in self.templates:
            taken = columns.setdefault(family.label, {})
            key = family, at if np.count_nonzero(family.members[at]) >= _OWN_VOICE else None
            voices.append(taken.setdefault(key, len(taken)))
        return np.array(voices)

    @cached_property
    def plain(self) -> list[Probe]:
        """Each template as it is stored, which is enough to put a box round its windows."""
        return [
            Probe(Template(family.weights[at]), 0, family.extent) for family, at in self.templates
        ]

    def exemplars_of(self, label: int) -> Ints:
        """Return the objects that a class's templates are made of."""
        return np.unique(np.concatenate([f.exemplars for f in self.families if f.label == label]))

    def lean(self) -> "Ensemble":
        """Return it without the exemplars' cells, which are most of its bytes and scan nothing."""
        return replace(self, families=[replace(f, codes=f.codes[:0]) for f in self.families])

    def digest(self) -> bytes:
        """Return a hash of all that its responses, and their pooling, depend on."""
        digest = hashlib.sha256(self.basis.tobytes() + self.mean.tobytes() + self.voices.tobytes())
        for each in self.families:
            digest.update(repr((each.label, each.extent, each.levels, each.weights.shape)).encode())
            digest.update(each.weights.tobytes())
        return digest.digest()

    def without(self, unwanted: Flags, scanner: Scanner) -> "Ensemble":
        """Return the same clusters' templates, had some exemplars been left out."""
        mirror = scanner.layer.mirror

        def average(family: Family) -> Family:
            background = ScannedBackground(scanner, family.shape)
            return family.averaged(~unwanted[family.exemplars], background, mirror)

        return replace(
            self, families=list(parallel(average, self.families, scanner.execution.threads))
        )

    def probes(self, layer: Layer) -> tuple[list[Probe], Ints]:
        """Return probes for an index, each followed by any mirror image, and their templates.

        A class has a query for each size of template, so small objects keep a shortlist.
        """
        turn, mean = self._towards(layer.codec)
        mirror, probes, numbers = layer.mirror, list[Probe](), list[int]()
        for number, (family, at) in enumerate(self.templates):
            if family.weights[at].any():
                weights = family.weights[at] @ turn
                query = 2 * family.label + (family.levels < Probe.levels)
                plain = Template(weights, luck=_LUCK)
                for side in [plain] if mirror is None else [plain, mirror_image(plain, mirror)]:
                    centred = replace(side, bias=-float(side.weights.sum(axis=(0, 1)) @ mean))
                    probes.append(
                        Probe(centred, query, family.extent, side is not plain, 0, family.levels)
                    )
                    numbers.append(number)
        return probes, np.array(numbers, np.int64)

    def nearest(self, scanner: Scanner, windows: Table) -> tuple[Ints, Flags]:
        """Return the exemplar in its template that each window resembles, and if mirrored."""
        scope, layer = scanner.scope, scanner.layer
        (turn, mean), order = self._towards(layer.codec), layer.traits.mirror
        mirror = self.basis[list(order)].T @ self.basis if order else None

        def name(rows: Ints) -> tuple[Ints, Flags]:
            family, at = self.templates[int(windows["probe"][rows[0]])]
            cells = scope.cut(windows[rows], family.shape) - mean
            offsets = (cells.reshape(-1, len(mean)) @ turn.T).reshape(*cells.shape[:3], -1)
            return family.nearest(at, offsets, mirror)

        batches = [
            rows[start : start + _NAMED_AT_ONCE]
            for _, rows in groups(windows["probe"])
            for start in range(0, len(rows), _NAMED_AT_ONCE)
        ]
        exemplars, mirrored = np.empty(len(windows), np.int64), np.empty(len(windows), bool)
        named = parallel(
            name, batches, scanner.execution.threads, scanner.execution.progress, "Naming exemplars"
        )
        for rows, found in zip(batches, named, strict=True):
            exemplars[rows], mirrored[rows] = found
        return exemplars, mirrored

    def _towards(self, codec: Codec) -> tuple[Floats, Floats]:
        """Return the matrix from the families' channels to a codec's, and the mean in those."""
        return self.basis.T @ codec.basis, self.mean @ codec.basis
