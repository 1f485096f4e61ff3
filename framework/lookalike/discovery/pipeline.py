"""One discovery: duplicates, correspondences, links, and then motifs grown from seeds in waves."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, cast

import numpy as np

from lookalike.compute.execution import Execution
from lookalike.compute.threads import serial_blas
from lookalike.core.arrays import Arrays, Flags, Ints, Table
from lookalike.core.candidates import groups, joined
from lookalike.core.correspondences import CORRESPONDENCE
from lookalike.core.errors import LookalikeError
from lookalike.discovery.collection import Collection
from lookalike.discovery.families import heads_of, original_of, suspects
from lookalike.discovery.growth import COPY, grow
from lookalike.discovery.journal import Journal
from lookalike.discovery.links import LEAST_SUPPORT, LINK, links_of, pair_keys
from lookalike.discovery.motifs import Motifs
from lookalike.discovery.seeds import Seed, Seeds
from lookalike.interfaces.matcher import Matcher

_PART_BYTES = 16 << 20  # of a matcher's rows, for one task
_PART_CORRESPONDENCES = 100_000
_STEP_ITEMS = {"duplicates": 1024, "correspondences": 64, "motifs": 128}
"""By stage, the items in a step of the journal."""


class Discovery:
    """Its result does not depend on the threads or workers, nor on being stopped and resumed."""

    def __init__(self, collection: Collection, journal: Journal, execution: Execution) -> None:
        self._collection, self._journal, self._progress = collection, journal, execution.progress
        self._runner = execution.runner(collection.scope.layer.codec_path)
        paths = (collection.files(each)[0].path for each in range(len(collection.keys)))
        self._runner.require(collection.plugins, file=next(filter(os.path.isfile, paths), None))

    def run(self) -> Arrays:
        """Return each picture's family's `heads`, and the bytes of all motifs' `copies`."""
        with serial_blas:
            heads = self._heads()
            is_head = heads == np.arange(len(heads))
            motifs = self._motifs(is_head) if self._collection.matcher else []
        for rank, copies in enumerate(motifs):
            copies["motif"] = rank
        return {"heads": heads, "copies": joined(motifs, COPY).view(np.uint8)}

    def _steps(
        self, step: str, work: Callable[[Any], Table], items: Sequence[Any], dtype: Any, stage: str
    ) -> Table:
        """Return the items' results end to end, from the journal as far as it has them."""
        size, results = _STEP_ITEMS[step.split("-")[0]], []

        def compute(start: int) -> Table:
            def progress(stage: str, done: int, _: int) -> None:
                self._progress(stage, start + done, len(items))

            return joined(
                self._runner.map(work, items[start : start + size], progress, stage), dtype
            )

        for start in range(0, len(items), size):
            results.append(self._journal.table(f"{step}-{start}", dtype, partial(compute, start)))
        return joined(results, dtype)

    def _heads(self) -> Ints:
        collection = self._collection
        found, originals = suspects(collection), np.arange(len(collection.keys))
        originals[[picture for picture, _ in found]] = self._steps(
            "duplicates", partial(_original, collection), found, np.int64, "Comparing duplicates"
        )
        return heads_of(originals)

    def _links(self, wanted: Flags) -> Table:
        collection, matcher = self._collection, cast(Matcher, self._collection.matcher)
        entries = collection.components.snapshot.manifest.segments
        stored = sum(
            each.stamps[matcher.name][0] for each in entries if matcher.name in each.stamps
        )
        parts = math.ceil(stored / _PART_BYTES)
        work = partial(_correspond, collection, wanted, parts)
        found = self._steps(
            "correspondences", work, range(parts), CORRESPONDENCE, "Pairing keypoints"
        )
        work = partial(links_of, collection.sizes)
        return joined(
            self._runner.map(work, list(_by_pair(found)), self._progress, "Linking"), LINK
        )

    def _motifs(self, wanted: Flags) -> list[Table]:
        seeds = Seeds(
            self._journal.table("links", LINK, partial(self._links, wanted)), self._collection.sizes
        )
        motifs, number = Motifs(self._collection.sizes), 0
        while wave := seeds.wave():
            number += 1
            work, stage = (
                partial(_grow, self._collection, wanted),
                f"Growing motifs, round {number}",
            )
            grown = self._steps(f"motifs-{number}", work, list(enumerate(wave)), COPY, stage)
            for _, at in groups(grown["motif"]):
                seeds.explain(motifs.add(grown[at]))
        return motifs.ranked()


def _original(collection: Collection, suspect: tuple[int, Ints]) -> Table:
    return np.array([original_of(collection, suspect)], np.int64)


def _correspond(collection: Collection, wanted: Flags, parts: int, part: int) -> Table:
    matcher, pictures = cast(Matcher, collection.matcher), collection.pictures
    bundles = collection.components.snapshot.rows(matcher.name)

    def segments() -> Iterator[tuple[Any, Ints]]:
        for number, at in groups(pictures["segment"]):
            if number in bundles:
                numbers = np.full(len(bundles[number].pictures), -1)
                numbers[pictures["picture"][at]] = np.where(wanted[at], at, -1)
                yield bundles[number].rows(), numbers

    found = matcher.correspond(segments(), part, parts)
    if getattr(found, "dtype", None) != CORRESPONDENCE:
        raise LookalikeError(f"The matcher {matcher.name!r} must return `make_correspondences`.")
    return found


def _by_pair(found: Table) -> Iterator[Table]:
    """Yield, in parts, the correspondences of those pairs of pictures that have enough."""
    keys = pair_keys(found)
    order = np.argsort(keys, kind="stable")
    counts = np.diff(np.flatnonzero(np.diff(keys[order], prepend=-1, append=-1)))
    order, counts = (
        order[np.repeat(counts >= LEAST_SUPPORT, counts)],
        counts[counts >= LEAST_SUPPORT],
    )
    starts = np.cumsum(counts) - counts
    cuts = starts[np.unique(starts // _PART_CORRESPONDENCES, return_index=True)[1]]
    yield from (found.take(some) for some in np.split(order, cuts)[1:])


def _grow(collection: Collection, wanted: Flags, numbered: tuple[int, Seed]) -> Table:
    copies = grow(collection, numbered[1])
    copies["motif"] = numbered[0]
    return copies.compress(wanted[copies["picture"]])
