"""What an evaluation found, and how sure it is."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean
from typing import NamedTuple

import numpy as np

from lookalike.core.arrays import Doubles
from lookalike.evaluation.metrics import Curve, Scored
from lookalike.evaluation.protocols import Protocol, Trial

_RESAMPLES = 2000
_Z = NormalDist().inv_cdf(0.975)


class Estimate(NamedTuple):
    """A mean over queries, with its 95% interval. What too few queries cannot give is NaN."""

    value: float
    low: float
    high: float
    queries: int


def mean(values: Iterable[float]) -> float:
    """Return the mean of the values that are not NaN."""
    return fmean([value for value in values if not math.isnan(value)] or [math.nan])


def estimate(values: Doubles, seed: int) -> Estimate:
    """Return the mean of the values that are not NaN, with a percentile bootstrap over them."""
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return Estimate(mean(values), math.nan, math.nan, len(values))
    random = np.random.default_rng(seed)
    # In slices, so that memory grows only with the queries.
    means = [
        random.choice(values, (100, len(values))).mean(axis=1) for _ in range(_RESAMPLES // 100)
    ]
    low, high = np.quantile(means, [0.025, 0.975]).tolist()
    return Estimate(mean(values), low, high, len(values))


def share(values: Doubles) -> Estimate:
    """Return the mean of zeros and ones, with Wilson's interval.

    A bootstrap would be certain of ten successes out of ten.
    """
    count, ones = len(values), float(values.sum())
    middle, spread = ones + _Z**2 / 2, _Z * math.sqrt(ones * (count - ones) / count + _Z**2 / 4)
    low, high = ((middle + sign * spread) / (count + _Z**2) for sign in (-1, 1))
    return Estimate(ones / count, max(low, 0), min(high, 1), count)


@dataclass(frozen=True, eq=False)
class Result:
    """One method's figures, with a value and a curve for each trial."""

    name: str
    trials: Sequence[Trial]
    values: dict[str, Doubles]
    """By figure."""
    curves: Sequence[Curve]
    seconds: float | None = None
    """Spent searching, by the clock. Indexing is not counted."""
    refiners: Sequence[str] | None = None
    """Those that the search used, in order. None for hits from elsewhere."""

    @classmethod
    def judged(
        cls,
        name: str,
        protocol: Protocol,
        rankings: Iterable[tuple[Trial, Iterable[Scored]]],
        seconds: float | None = None,
    ) -> "Result":
        """Return what a protocol makes of some rankings."""
        trials, figures, curves = zip(
            *((trial, *protocol.judge(trial, found)) for trial, found in rankings), strict=True
        )
        values = {key: np.array([each[key] for each in figures]) for key in figures[0]}
        return cls(name, trials, values, curves, seconds)

    @property
    def figures(self) -> dict[str, float]:
        """The means over queries."""
        return {key: mean(values) for key, values in self.values.items()}

    def where(self, *, label: str | None = None, fold: int | None = None) -> "Result":
        """Return the part for one label, or for one of the sets of queries."""
        kept = [
            at
            for at, trial in enumerate(self.trials)
            if label in (None, trial.asked.label) and fold in (None, trial.fold)
        ]
        values = {key: values[kept] for key, values in self.values.items()}
        trials, curves = [self.trials[at] for at in kept], [self.curves[at] for at in kept]
        return Result(self.name, trials, values, curves)


@dataclass(frozen=True, eq=False)
class Report:
    """A comparison of methods on one set."""

    protocol: Protocol
    results: list[Result]
    chance: Result
    top: int
    seed: int
    gaps: tuple[str, ...]
    """A line on each way in which the set is partial."""
    notes: tuple[str, ...]

    @property
    def figures(self) -> dict[str, float]:
        """The first method's."""
        return self.results[0].figures

    @property
    def labels(self) -> list[str]:
        """Those of the queries, sorted."""
        return sorted({trial.asked.label for trial in self.protocol.trials})

    @property
    def folds(self) -> list[int]:
        """The numbers of the sets of queries, if there are several."""
        return sorted({trial.fold for trial in self.protocol.trials if trial.fold})

    def estimate(self, result: Result, figure: str) -> Estimate:
        """Return a method's figure with its interval."""
        values = result.values[figure][~np.isnan(result.values[figure])]
        is_share = len(values) and np.isin(values, (0, 1)).all()
        return share(values) if is_share else estimate(values, self.seed)

    def gain(self, result: Result, figure: str) -> Estimate:
        """Return how far a method is ahead of the first, query by query."""
        return estimate(result.values[figure] - self.results[0].values[figure], self.seed)
