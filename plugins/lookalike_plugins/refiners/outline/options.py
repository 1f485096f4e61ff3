"""The constants of the refiner `outline`."""

from dataclasses import dataclass

from lookalike import option


@dataclass(frozen=True)
class OutlineOptions:
    """Weights are in units of a cosine with the query."""

    teachers: int = option(15, "best hits that expand the query", low=0, high=200)
    cover: float = option(
        0.32, "share of the responses' range above which a cell is covered", low=0, high=0.9
    )
    reach: float = option(0.4, "how far the cover may pass each side, in box lengths", low=0)
    surroundings: float = option(0.55, "weight against cells like the ring round the query", low=0)
    cover_say: float = option(0.5, "the covering box's share of the final one", low=0, high=1)
    mean_share: float = option(
        0.3, "weight of a layout's mean, beside its arrangement", low=0, high=1
    )
    stiffness: float = option(0.06, "penalty on ln² of the change in aspect ratio", low=0)
    fit: float = option(0.6, "weight of the chance that a box is round one whole thing", low=0)
    small: float = option(
        0.4, "the size at which a query is described for small copies", low=0.1, high=1
    )
    chance: float = option(0.28, "the correlation that unrelated arrangements reach", low=0, high=1)
    copy: float = option(2.5, "weight of a small copy's correlation above that", low=0)
