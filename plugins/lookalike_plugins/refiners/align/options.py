"""The constants of the refiner `align`."""

from dataclasses import dataclass

from lookalike import option


@dataclass(frozen=True)
class AlignOptions:
    """Responses are the whitened template's, in standard deviations of the background."""

    template: float = option(0.4, "weight of the response, beside a candidate's own score", low=0)
    chance: float = option(5.0, "the response above which a proposal gains, and below it loses")
    significant: float = option(12.0, "the response above which a fitted pose is believed")
    correlation: float = option(0.6, "the least local correlation of a copy", low=0, high=1)
    missing: float = option(0.035, "the most of the query's ink that a copy lacks", low=0, high=1)
    worst: float = option(0.3, "the same, in any one neighbourhood", low=0, high=1)
