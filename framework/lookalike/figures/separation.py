"""Why one example is enough: in many dimensions, every picture lies at the edge of the cloud.

This is the experiment of Figure 2 in Gharbi, Malisiewicz, Paris and Durand (2012).
"""

from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter

from lookalike.api import Index
from lookalike.compute.threads import parallel
from lookalike.core.arrays import Doubles, Floats
from lookalike.core.errors import LookalikeError
from lookalike.core.progress import Progress, silent
from lookalike.figures.canvas import canvas, chart
from lookalike.interfaces.components import Components
from lookalike.pictures.reader import read_picture
from lookalike.search.hits import places_of
from lookalike.store.scope import Scope

_SIDES = (6, 4, 3, 2, 1)
_FEW_CHANNELS = (2, 4, 8, 16)
_TESTED = 200
_FEWEST_PICTURES = 4


class Cloud(NamedTuple):
    """Pictures described in some number of dimensions."""

    dimensions: int
    distances: Doubles
    """Of each picture from the mean."""
    separable: float
    """The share that some hyperplane cuts off from all the others."""
    by_normal: float
    """The share for which the Gaussian's normal gives such a hyperplane."""


def separability(points: Doubles, tested: int = _TESTED) -> tuple[float, float]:
    """Return `Cloud.separable` and `Cloud.by_normal` for the first few of (n, d) points."""
    from scipy.optimize import nnls

    # Whitening moves no point off the convex hull, or onto it.
    whitened, spreads, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    whitened = whitened[:, spreads > 1e-6 * spreads[0]] * np.sqrt(len(points))
    lifted = np.column_stack([whitened, np.ones(len(points))])
    by_any, by_normal = [], []
    for at, point in enumerate(lifted[:tested]):
        others = np.delete(lifted, at, axis=0)
        by_normal.append(bool((others @ point).max() < point @ point - 1e-6))
        # A point can be cut off unless it is a blend of others, in shares that sum to one.
        by_any.append(by_normal[-1] or nnls(others.T, point)[1] > 1e-6)
    return float(np.mean(by_any)), float(np.mean(by_normal))


def clouds(
    index: Index, pictures: int = 2000, seed: int = 0, progress: Progress = silent
) -> list[Cloud]:
    """Describe random whole pictures by ever more cells, and measure each cloud.

    Below one cell's dimensions, that cell's leading principal channels are used.
    """
    if min(pictures, len(index)) < _FEWEST_PICTURES:
        raise LookalikeError(
            f"The periphery needs at least {_FEWEST_PICTURES} pictures; got"
            f" {min(pictures, len(index))}."
        )

    def describe(now: Components) -> list[list[Floats]]:
        scope, feature, basis = Scope(now.layer()), now.feature(), now.layer().codec.basis
        least = 2 * _SIDES[0] * feature.traits.cell

        def one(row: np.void) -> list[Floats]:
            place = places_of(scope, row["segment"], row["picture"])[0]
            picture = read_picture(
                place.path, place.page, lambda *size: least / min(size), content=place.content
            )
            grids = feature.pyramid(picture.pixels, [(side, side) for side in _SIDES])
            return [(grid @ basis).ravel() for grid in reversed(grids)]

        rows = scope.shuffled(seed)[:pictures]
        return list(parallel(one, rows, index.threads, progress, "Describing pictures"))

    sets = [
        np.array(each, np.float64) for each in zip(*index.snapshots.read(describe), strict=True)
    ]
    sets = [sets[0][:, :count] for count in _FEW_CHANNELS if count < sets[0].shape[1]] + sets
    return [
        Cloud(each.shape[1], np.linalg.norm(each - each.mean(axis=0), axis=1), *separability(each))
        for each in sets
    ]


def periphery(measured: list[Cloud]) -> Figure:
    """Return the distances from the centre in a Gaussian and in the clouds, and separability."""
    count, dimensions = len(measured[0].distances), [each.dimensions for each in measured]
    figure = canvas(14, 4.8, f"The periphery of feature space, from {count:,} pictures")
    gaussian, features, shares = figure.subplots(1, 3)
    # Parts of one cell lie on top of each other, so only the first is drawn.
    random, shown = np.random.default_rng(0), [measured[0], *measured[1:][-len(_SIDES) :]]
    sizes = [each.dimensions for each in shown]
    lengths = [np.sqrt(random.chisquare(each, 100_000)) for each in sizes]
    _densities(gaussian, "A Gaussian cloud", lengths, sizes)
    _densities(features, "Pictures", [each.distances for each in shown], sizes)
    figure.legend(
        *gaussian.get_legend_handles_labels(),
        title="dimensions",
        loc="outside lower center",
        ncols=len(sizes),
        frameon=False,
    )
    chart(shares, "dimensions", "share cut off from all the others")
    shares.plot(dimensions, [each.separable for each in measured], "o-", label="by some hyperplane")
    normal = [each.by_normal for each in measured]
    shares.plot(dimensions, normal, "s--", markersize=4, label="by the Gaussian's normal")
    if dimensions[-1] >= count - 1:
        label = "too few pictures to tell"
        shares.axvspan(count - 1, dimensions[-1] * 1.2, color="#eeeeee", zorder=0, label=label)
    shares.set(xscale="log", ylim=(0, 1.03))
    shares.xaxis.set_major_formatter(ScalarFormatter())
    shares.set_title("Separability", fontsize=10)
    shares.legend(frameon=False, loc="lower right")
    return figure


def _densities(axes: Axes, title: str, distances: list[Doubles], dimensions: list[int]) -> None:
    chart(axes, "distance from the centre", "density, against its peak").set_title(title, size=10)
    colours = colormaps["viridis"](np.linspace(0, 0.9, len(dimensions)))
    for values, count, colour in zip(distances, dimensions, colours, strict=True):
        heights, edges = np.histogram(values, min(int(np.sqrt(len(values)) / 2) + 2, 50))
        middles, heights = (edges[1:] + edges[:-1]) / 2, heights / heights.max()
        axes.plot(middles, heights, color=colour, label=f"{count:,}")
        axes.fill_between(middles, heights, color=colour, alpha=0.12, linewidth=0)
    axes.set(xlim=(0, None), ylim=(0, 1.03))
