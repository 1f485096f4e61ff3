"""What one of two registered impressions has and the other lacks, whatever their ink and light."""

import math

import numpy as np
from scipy import ndimage

from lookalike.core.arrays import Bytes, Floats

ONLY_QUERY, ONLY_HIT = (220, 30, 20), (10, 90, 240)
_PAPER = 1 / 5
"""Of the mean side: how far to look for bare paper."""
_INKING = 1 / 30
"""And over how far the strength of the ink is taken to be even."""
_FAINTEST = 0.1
"""The least share of the paper's light that full ink takes, or grain would count as ink."""
_BLURS = (0.6, 0.9, 1.3, 1.8, 2.5, 3.5, 5)
_NOISE, _PLAIN = 0.12, 0.5
"""Shares of full ink at which a change begins to show, and shows fully."""
_GRAIN = 6
"""Nor does a change show below so many times the median one."""


def tones(query: Floats, hit: Floats) -> Floats:
    """Return (2, 2, rows, columns): for each, the smooth paper and gain that give its ink.

    Ink is (paper - lightness) * gain. It is about 1 at its darkest, and alike in both where both
    have some.
    """
    side = math.sqrt(query.size)
    papers = np.array([_paper(each, max(round(_PAPER * side), 3)) for each in (query, hit)])
    inks = np.maximum(1 - np.array([query, hit]) / papers, 0)
    both = np.sqrt(inks[0] * inks[1])
    fulls = [
        max(float(np.quantile(ink[both >= np.quantile(both, 0.97)], 0.5)), _FAINTEST)
        for ink in inks
    ]
    inks /= np.reshape(fulls, (2, 1, 1))
    # Only ink that both have tells how strong each is. Where there is little, they count as even.
    weights = (inks.min(axis=0) / np.maximum(inks.max(axis=0), 1e-3)).clip(0, 0.4) ** 2 * both**2
    prior = 0.03 * weights.mean() + 1e-9
    strengths = np.array([_smoothed(weights * ink, _INKING * side) + prior for ink in inks])
    gains = strengths.max(axis=0) / strengths / np.reshape(fulls, (2, 1, 1)) / papers
    return np.stack([papers, gains], axis=1).astype(np.float32)


def _paper(lightness: Floats, reach: int) -> Floats:
    calm = ndimage.uniform_filter(lightness, max(reach // 25, 2))
    return np.maximum(_smoothed(ndimage.grey_closing(calm, reach), reach / 6), 0.02)


def _smoothed(values: Floats, sigma: float) -> Floats:
    """Nearly a Gaussian, at a cost that does not grow with it."""
    for _ in range(3):
        values = ndimage.uniform_filter(values, 2 * round(sigma) + 1)
    return np.maximum(values, 0)


def change_between(query: Floats, hit: Floats, slack: float) -> Floats:
    """Return from -1 to 1 how much more ink the query has, beyond what blur and spread explain.

    slack : pixels by which an edge may lie elsewhere
    """
    query, hit = _equally_sharp(query, hit)
    reach = 2 * max(round(slack), 1) + 1

    def beyond(own: Floats, other: Floats) -> Floats:
        """A shifted edge stays within the other's range nearby. A thin crack does not."""
        least, most = ndimage.minimum_filter(other, reach), ndimage.maximum_filter(other, reach)
        return np.asarray(np.maximum(own - most, least - own))

    sure = np.maximum(beyond(query, hit), beyond(hit, query))
    # What is sure at a mark's core vouches for the rest of the mark.
    amounts = np.minimum(ndimage.maximum_filter(sure, reach), abs(query - hit))
    noise = min(max(_NOISE, _GRAIN * float(np.median(abs(query - hit)[::3, ::3]))), 0.7 * _PLAIN)
    return np.asarray(np.sign(query - hit) * ((amounts - noise) / (_PLAIN - noise)).clip(0, 1))


def _equally_sharp(query: Floats, hit: Floats) -> tuple[Floats, Floats]:
    """Blur the sharper until they agree best, as judged where they share the most edges."""
    edges = np.minimum(*(abs(np.diff(each, axis=1)) for each in (query, hit)))
    side = 192
    y, x = np.unravel_index(
        ndimage.uniform_filter(edges, side, mode="constant").argmax(), edges.shape
    )
    part = np.s_[max(y - side // 2, 0) : y + side // 2, max(x - side // 2, 0) : x + side // 2]
    blur = ndimage.gaussian_filter
    pairs = [(0.5, 0.5), *((each, 0.5) for each in _BLURS), *((0.5, each) for each in _BLURS)]
    first, second = min(
        pairs, key=lambda by: abs(blur(query[part], by[0]) - blur(hit[part], by[1])).mean()
    )
    return blur(query, first), blur(hit, second)


def painted(query: Floats, hit: Floats, change: Floats) -> Bytes:
    """Return a picture of the shared ink in grey, and of each one's own in its colour."""
    grey = (255 - 90 * ((query + hit) / 2).clip(0, 1))[..., np.newaxis]
    colours = np.array([ONLY_HIT, ONLY_QUERY], np.float32)[(change > 0).astype(np.uint8)]
    return np.asarray(np.rint(grey + abs(change)[..., np.newaxis] * (colours - grey)), np.uint8)
