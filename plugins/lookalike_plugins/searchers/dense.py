"""The fast searchers: every window, in all the channels or first in a few."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lookalike import Batch, Floats, Ints, Quota, Searcher, Segment, Table, make_windows, option

if TYPE_CHECKING:
    from lookalike_plugins.searchers.scanning import Filters


class Plan(NamedTuple):
    """A batch, and its templates in bytes."""

    batch: Batch
    filters: "Filters"


def quantise(batch: Batch, weights: Sequence[Floats], groups: int) -> "Filters":
    """Return filters that apply these weights, in place of the probes' own, to the first groups.

    Whatever part of a probe's own weights is left out is taken to meet the mean cell.
    """
    from lookalike_plugins.searchers.scanning import Filters

    codec, probes = batch.codec, batch.probes
    blank = codec.grouped(codec.blank)[:groups, np.newaxis, np.newaxis]
    forms, codes = [], []
    for probe, used in zip(probes, weights, strict=True):
        template, factors = probe.template, codec.on_codes(used)[0][:groups]
        scale = max(float(np.abs(factors).max()) / 127, 1e-30)
        codes.append(np.rint(factors / scale).astype(np.int8))
        at_mean = float(template.weights.sum(axis=(0, 1), dtype=np.float64) @ codec.mean)
        bias = template.bias + at_mean - scale * float(np.sum(codes[-1] * blank))
        target = np.nan if template.target is None else template.target
        forms.append((scale, bias, template.norm, target, template.luck or 0))

    def pairing(number: int) -> tuple[int, ...]:
        return *probes[number].template.shape, probes[number].levels

    pairs, taps, words, count = [], [], [], 0
    for key, members in itertools.groupby(sorted(range(len(probes)), key=pairing), pairing):
        for first, second in itertools.zip_longest(members, members, fillvalue=-1):
            both = np.concatenate([codes[first], codes[second if second >= 0 else first]], -1).view(
                np.int32
            )
            used_taps = np.nonzero(both.any(axis=-1))
            taps.append(np.array(used_taps, np.int32))
            words.append(both[used_taps])
            pairs.append((*key, count, count := count + len(words[-1]), first, second))
    return Filters(
        np.array(pairs, np.int64),
        np.ascontiguousarray(np.concatenate(taps, axis=1)),
        np.concatenate(words),
        np.array(forms, np.float32),
        np.array([probe.query for probe in probes], np.int64),
        codec.groups[:groups],
        codec.grouped(codec.low)[:groups],
        codec.grouped(codec.step)[:groups],
    )


@dataclass(frozen=True)
class Exact(Searcher):
    """Every window in every channel, with 8-bit vector instructions."""

    name = "exact"

    def plan(self, batch: Batch) -> Plan:
        weights = [probe.template.weights for probe in batch.probes]
        return Plan(batch, quantise(batch, weights, len(batch.codec.groups)))

    def shortlist(self, plan: Plan, segment: Segment, pictures: Ints) -> Table:
        from lookalike_plugins.searchers.scanning import scan

        batch, filters = plan
        words = segment.words(*segment.spans(pictures), planes=int(filters.groups[-1, 0]) + 1)
        firsts, counts = (segment.pictures[key][pictures] for key in ("level", "levels"))
        scores, places = scan(
            words, segment.levels, firsts, counts, filters, batch.padding, batch.floors, batch.keep
        )
        found = scores > -np.inf
        probe, level, y, x = places[found].T
        return make_windows(probe, level, y - batch.padding, x - batch.padding, scores[found])


@dataclass(frozen=True)
class Cascade(Exact):
    """Every window in a few principal channels, and then the most promising in full."""

    name = "cascade"

    channels: int = option(8, "principal channels in the first stage", low=4)
    breadth: float = option(1.0, "the shortlist's length, against the usual", low=0.01, high=1000)

    def plan(self, batch: Batch) -> Plan:
        weights = [probe.template.weights for probe in batch.probes]
        return Plan(batch, quantise(batch, weights, -(-self.channels // 4)))

    def quota(self, top: int) -> Quota:
        return Quota(24, max(int(self.breadth * (2000 + 40 * top)), 24 * top))
