"""Label a query by the pictures that it finds."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from lookalike.core.errors import LookalikeError
from lookalike.evaluation.metrics import Scored, best_of_each


def label_by_neighbours(
    hits: Iterable[Scored], labels: Mapping[str, str | Collection[str]], k: int = 3
) -> str | None:
    """Return the commonest label among one query's best `k` pictures, or None if they have none.

    labels : a label, or several, by `Hit.image`. A picture without one takes a place and no vote.
    A tie goes to the label of the better picture.
    """
    if k < 1:
        raise LookalikeError(f"k is at least 1; got {k}.")
    votes = Counter[str]()
    for hit in best_of_each(hits)[:k]:
        own = labels.get(hit.image, ())
        votes.update([own] if isinstance(own, str) else sorted(own))
    return max(votes, key=votes.__getitem__, default=None)
