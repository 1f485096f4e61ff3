"""The figures that explain one query."""

import os
from collections.abc import Iterable
from functools import cached_property, partial
from pathlib import Path
from typing import Unpack

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image, ImageOps

from lookalike.api import Index
from lookalike.compute.threads import parallel, usable_cpus
from lookalike.core.arrays import Bytes, Floats
from lookalike.core.boxes import BoxLike
from lookalike.core.errors import LookalikeError
from lookalike.core.hits import Hit, Hits
from lookalike.core.queries import Example, PictureLike, Query, as_queries
from lookalike.figures.canvas import CHANCE, canvas, chart, grid, panel
from lookalike.figures.cells import draw_cells
from lookalike.figures.covariance import Spectrum, uniqueness, whitened
from lookalike.figures.impressions import side_by_side
from lookalike.formats.originals import crop_of, located
from lookalike.pictures.identity import holds
from lookalike.pictures.reader import read_picture
from lookalike.search.settings import Options

_SIDE = 400
"""Pixels along a crop's longer side."""
_NAMESAKES = 1000
_MEAN_CELL = 12
"""Pixels to a cell in the mean of hits, which agree no more finely than a cell."""
_GAINS = LinearSegmentedColormap.from_list(
    "gains", [(0, "#1060ffdd"), (0.5, "#1060ff00"), (0.5, "#ff200000"), (1, "#ff2000dd")]
)


def facing(example: Example | Hit, side: int = _SIDE) -> Image.Image:
    """Return a box's pixels, mirrored and turned to face the way its query does."""
    example = Example.of(located(Hits([example]))[0] if isinstance(example, Hit) else example)
    image = crop_of(example, side)
    image = ImageOps.mirror(image) if example.mirrored else image
    return image.rotate(example.angle, Image.Resampling.BICUBIC, expand=True)


def mean_window(hits: Iterable[Hit], size: tuple[int, int]) -> Bytes:
    """Return the mean of one or more hits' pixels at this width and height, (rows, columns, 3)."""
    if not (found := located(Hits(hits))):
        raise LookalikeError("There are no hits to average.")
    total = np.zeros((size[1], size[0], 3), np.uint32)
    for window in parallel(partial(_window_of, size), found, usable_cpus()):
        total += window
    return np.rint(total / len(found)).astype(np.uint8)


def _window_of(size: tuple[int, int], hit: Hit) -> Bytes:
    return np.asarray(facing(Example.of(hit), max(size)).resize(size, Image.Resampling.BILINEAR))


class Explanation:
    """A query's figures. It takes the arguments of `Index.search`, and works out what it needs."""

    def __init__(
        self,
        index: Index,
        query: PictureLike | Query,
        box: BoxLike | None = None,
        *,
        page: int = 1,
        **options: Unpack[Options],
    ) -> None:
        (self.query,) = as_queries(query, box, page)
        self.examination = index.examine(self.query, **options)
        self._index, self._options = index, options
        self._traits = self.examination.feature.traits
        self._gaussian = self.examination.background.gaussian
        self._crop = facing(self.query.positives[0])

    @cached_property
    def hits(self) -> Hits:
        """The best 100, outside the query's own picture if that was given as a file."""
        if hits := self._others({"top": 100, **self._options}):
            return hits
        raise LookalikeError("The query has no hits to draw. Index other pictures than its own.")

    @cached_property
    def eigen(self) -> Spectrum:
        """An estimate of the background's, for windows of the template's shape."""
        return Spectrum.estimated(self._gaussian)

    def features(self) -> Figure:
        """Return the query beside its cells."""
        figure, (cells,) = self._beside_query("The query as the feature sees it", 1)
        draw_cells([(cells, self.examination.feature.spec, self._own(self._window))], self._traits)
        return figure

    def weights(self) -> Figure:
        """Return what raises the template's response, and what lowers it."""
        figure, (good, bad) = self._beside_query("The template's weights", 2)
        weights = self._own(self.examination.template.weights)
        draw_cells([(good, "positive", weights), (bad, "negative", -weights)], self._traits)
        return figure

    def whitening(self) -> Figure:
        """Return the query's cells as they are, less the mean, whitened, and whitened twice."""
        offset, ridge = self._window - self._gaussian.mean, self.examination.background.ridge
        once, twice = whitened(self._gaussian, offset, ridge, (0.5, 1))
        steps = {
            "features, q": self._window,
            "centred, q − μ": offset,
            "whitened": once,
            "whitened twice: the weights": twice,
        }
        figure, panels = self._beside_query("Before and after whitening (positive parts)", 4)
        for axes, (title, window) in zip(panels, steps.items(), strict=True):
            draw_cells([(axes, title, self._own(window))], self._traits)
        return figure

    def uniqueness(self) -> Figure:
        """Return how unusual each part of the query's whole picture is."""
        example = self.query.positives[0]
        picture = read_picture(
            example.image, example.page, self._traits.scale, content=example.content
        ).squared()
        distances = uniqueness(picture.pixels, self.examination)
        title = "Uniqueness: how unlike pictures in general each part is"
        figure, (left, right, scale) = grid(title, 1, 2, picture.size, 5.0, scale=True)
        panel(left, "picture").imshow(picture.pixels)
        x, y, width, height = picture.in_pixels(example.box_within(*picture.size))
        left.add_patch(Rectangle((x, y), width, height, fill=False, color="#ffc61a", linewidth=2))
        panel(right, "map").imshow(picture.pixels.mean(axis=2), "gray")
        heat = right.imshow(distances, "inferno", alpha=0.75)
        figure.colorbar(heat, scale, label="Mahalanobis distance")
        return figure

    def contributions(self, hits: Iterable[Hit] | None = None) -> Figure:
        """Return which cells made each hit score; by default, the best five."""
        shown = located(self.hits[:5] if hits is None else Hits(hits))
        if not shown:
            raise LookalikeError("There are no hits to draw. Give one or more.")
        gains = [self.examination.contributions(hit) for hit in shown]
        peak = max(float(np.quantile(abs(each), 0.98)) for each in gains) or 1
        title = "Which cells made each hit score"
        figure, panels = grid(title, 2, len(shown), self._crop.size, 2.6, scale=True)
        for rank, (hit, gain) in enumerate(zip(shown, gains, strict=True)):
            above, below, crop = panels[rank], panels[rank + len(shown)], facing(hit)
            name = hit.image if len(hit.image) < 20 else f"…{hit.image[-18:]}"
            self._under_cells(panel(above, f"{name}{', mirrored' * hit.mirrored}"), crop)
            self._under_cells(
                panel(below, f"score {hit.score:.2f}"),
                crop.convert("L").point(lambda grey: 90 + grey * 0.6),
            )
            heat = below.imshow(gain, _GAINS, vmin=-peak, vmax=peak, interpolation="nearest")
        figure.colorbar(heat, panels[-1], label="added to the response")
        return figure

    def mean(self) -> Figure:
        """Return the mean of the best windows, which is sharp where they agree."""
        rows, columns = self.examination.view.shape
        size = _MEAN_CELL * columns, _MEAN_CELL * rows
        mean = Image.fromarray(mean_window(self.hits, size))
        figure, (left, right) = self._beside_query(
            f"The mean of the best {len(self.hits)} windows", 2
        )
        self._under_cells(panel(left, "mean"), mean)
        stretched = ImageOps.autocontrast(mean.convert("L"), 0.2)
        self._under_cells(panel(right, "with its contrast stretched"), stretched)
        return figure

    def comparison(self, hit: Hit | str | os.PathLike[str] | None = None) -> Figure:
        """Return the query, a hit laid on it, and their difference, at the originals' detail.

        hit : or an indexed 'FILE' or 'FILE#PAGE', for its best match; by default the best that
            is verified, and whose file is there
        """
        if isinstance(hit, str | os.PathLike):
            hit = self._best_in(os.fspath(hit))
        if hit is None:
            if not (copies := located(Hits(each for each in self.hits if each.verified))):
                raise LookalikeError("No hit is the same thing as the query.")
            hit = next((each for each in copies if holds(each.path, each.content)), copies[0])
        return side_by_side(self.query, hit)

    def _others(self, options: Options) -> Hits:
        examples = (*self.query.positives, *self.query.negatives)
        files = all(isinstance(each.image, str | os.PathLike | bytes) for each in examples)
        options = {"exclude_own": files, **options}
        return self._index.search(self.query, **options)

    def _best_in(self, named: str) -> Hit:
        """Return the best match in 'FILE' or 'FILE#PAGE': by its path, or its name's end."""
        name, mark, page = named.rpartition("#")
        file, page = (Path(name), page) if mark and page.isdecimal() else (Path(named), "")
        hits = self._others({**self._options, "top": _NAMESAKES, "include": [file.name]})
        place = file.expanduser().resolve()
        found = [hit for hit in hits if Path(hit.image) == file or hit.path.resolve() == place]
        found = found or [hit for hit in hits if hit.image.endswith(f"/{file.as_posix()}")]
        if len(names := sorted({hit.image for hit in found})) > 1:
            raise LookalikeError(f"{file} could be {names[0]} or {names[1]}. Give its folder too.")
        for hit in found:
            if hit.page == int(page or hit.page):
                return hit
        raise LookalikeError(
            f"The query has no match in {named}. Name an indexed picture other than its own."
        )

    def spectrum(self) -> Figure:
        """Return the covariance's eigenvalues, and their cumulative energy."""
        values, energy = self.eigen.values, self.eigen.energy
        ranks, largest = np.arange(1, len(values) + 1), max(float(values[0]), 1e-30)
        figure = canvas(11, 4.4, self._covariance_title, fixed=True)
        margins = {"left": 0.07, "right": 0.98, "bottom": 0.12, "top": 0.9}
        left, right = figure.subplots(1, 2, gridspec_kw=margins)
        chart(left, "rank", "eigenvalue, against the largest")
        shown = values > 1e-7 * largest  # the rest are rounding errors
        left.semilogy(ranks[shown], values[shown] / largest, label="eigenvalues")
        left.minorticks_off()
        left.yaxis.set_major_formatter("{x:g}")  # the usual one starts a slow parser of formulas
        ridge = self.examination.background.ridge / largest
        left.axhline(ridge, color=CHANCE, linestyle="--", label="ridge: whitening stops below it")
        left.legend(loc="upper right", frameon=False)
        chart(right, "eigenvectors kept", "cumulative energy").plot(ranks, energy)
        for share in (0.5, 0.9, 0.99):
            count = int(np.searchsorted(energy, share)) + 1
            right.plot(count, share, "o", color="C0")
            text = f"{share:.0%} in {self._count(count)}"
            right.annotate(text, (count, share), (6, -14), textcoords="offset points")
        right.set_ylim(0, 1.02)
        return figure

    def eigenvectors(self) -> Figure:
        """Return eigenvectors with large, middling and small eigenvalues."""
        values = self.eigen.values
        middling = np.searchsorted(self.eigen.energy, [0.5, 0.8]).tolist()
        ranks = np.unique(np.minimum([0, 1, 2, *middling, len(values) * 9 // 10], len(values) - 1))
        title = f"{self._covariance_title}: eigenvectors, positive over negative"
        figure, panels = grid(title, 2, len(ranks), self._crop.size, 2.4)
        for place, rank in enumerate(ranks):
            vector = self._own(self.eigen.nearest(rank))
            above = (
                panels[place],
                f"no. {self._count(rank + 1)}, variance {values[rank]:.2g}",
                vector,
            )
            draw_cells([above, (panels[place + len(ranks)], "", -vector)], self._traits)
        return figure

    @cached_property
    def _window(self) -> Floats:
        return np.asarray(self.examination.view.positives()[0])

    @property
    def _covariance_title(self) -> str:
        rows, columns, channels = self._gaussian.mean.shape
        return f"The covariance of {columns}×{rows} cells of {channels} channels"

    def _count(self, count: int) -> str:
        """Return a number of eigenvectors, no more exactly than it is known."""
        is_exact = self.eigen.ranks is None or count < 10
        return f"{count:,}" if is_exact else f"≈{float(f'{count:.2g}'):,.0f}"

    def _own(self, window: Floats) -> Floats:
        """Return a window in the feature's own channels."""
        return np.asarray(window @ self.examination.codec.basis.T)

    def _beside_query(self, title: str, others: int) -> tuple[Figure, list[Axes]]:
        figure, (first, *rest) = grid(title, 1, 1 + others, self._crop.size, 4 - 0.3 * others)
        self._under_cells(panel(first, "query"), self._crop)
        return figure, rest

    def _under_cells(self, axes: Axes, crop: Image.Image) -> None:
        """Draw a box's pixels where they lie among the template's cells."""
        (rows, columns), (height, width) = self.examination.view.shape, self.examination.view.extent
        x, y = (columns - 1) / 2, (rows - 1) / 2
        extent = (x - width / 2, x + width / 2, y + height / 2, y - height / 2)
        axes.imshow(crop.convert("RGB"), extent=extent, interpolation="bicubic")
        axes.set(xlim=(-0.5, columns - 0.5), ylim=(rows - 0.5, -0.5))
