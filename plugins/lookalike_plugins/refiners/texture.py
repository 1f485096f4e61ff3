"""Re-rank windows, for features in which a cell says little by itself.

A template sees only where the edges are. Three more things count here: how well a window's
neighbours score, whether its cells vary in the same ways as the query's wherever they lie, and
whether it also resembles the first few hits.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

import lookalike
from lookalike import (
    Context,
    Demand,
    Doubles,
    Floats,
    Ints,
    Refiner,
    Table,
    View,
    option,
    picture_keys,
)
from lookalike_plugins.refiners.second_look import SecondLook, Study

_LOOKED_AT = 8  # candidates for each teacher that is chosen
_AT_ONCE = 128


@dataclass(frozen=True)
class Texture(Refiner):
    """Pools neighbouring windows, compares their texture, and expands the query. For HOG."""

    name = "texture"
    reads_windows = True

    overlap: float = option(0.5, "the IoU above which windows pool their scores", low=0, high=1)
    pooled: int = option(6, "the most windows in one soft maximum", low=1, high=64)
    texture: float = option(4.0, "weight of the Stein distance between cell covariances", low=0)
    channels: int = option(24, "principal channels in those covariances", low=1, high=256)
    floor: float = option(0.1, "added to each whitened channel's variance", low=1e-4)
    teachers: int = option(5, "best hits that expand the query", low=1, high=100)
    expansion: float = option(0.6, "weight of their templates' mean response", low=0)

    def demand(self, top: int) -> Demand:
        return super().demand(top)._replace(windows=self.pooled)

    def plan(self, context: Context) -> SecondLook:
        return SecondLook(context, partial(_TextureStudy, self))

    def refine(self, plan: SecondLook, candidates: Table, apart: bool) -> Table:
        return plan.refine(candidates, apart)

    def pool(self, candidates: Table) -> tuple[Doubles, Doubles]:
        """Return each group of overlapping windows' mean box and ln Σ exp(score), at its best.

        The other windows score minus infinity.
        """
        boxes, scores = candidates["box"], candidates["score"].astype(np.float64)
        led_by = lookalike.leaders(boxes, scores, self.overlap, groups=picture_keys(candidates))
        says = np.exp(scores - scores[led_by]) * (lookalike.ranks_within(led_by) < self.pooled)
        totals = np.bincount(led_by, says, len(says))
        sums = np.stack([np.bincount(led_by, says * side, len(says)) for side in boxes.T], 1)
        with np.errstate(divide="ignore"):
            return sums / np.maximum(totals, 1)[:, np.newaxis], scores + np.log(totals)


def _log_determinant(matrices: Floats) -> Floats:
    return np.asarray(2 * np.log(np.diagonal(np.linalg.cholesky(matrices), 0, -2, -1)).sum(-1))


def texture_distance(textures: Floats, own: Floats, other: Floats) -> Floats:
    """Return the root of the Stein divergence from covariances, of these log-determinants."""
    middle = _log_determinant((textures + other) / 2)
    return np.asarray(np.sqrt(np.maximum(middle - (own + _log_determinant(other)) / 2, 0)))


class _TextureStudy(Study):
    """Scores stay in the scan's units: they are a weighted mean of such scores."""

    def __init__(self, options: Texture, context: Context, view: View) -> None:
        super().__init__(context, view)
        self._options, self._background = options, context.background(view.shape)

    def learn(self, first: Table) -> None:
        options, background = self._options, self._background
        self._scale = (self.variances[: options.channels] + background.ridge / 3) ** np.float32(
            -0.5
        )
        positives = self.view.positives() - self.mean
        self._texture = self._textures(positives).mean(axis=0)
        pooled = options.pool(first)[1]
        rows = np.argsort(-pooled, kind="stable")[
            : min(_LOOKED_AT * options.teachers, np.isfinite(pooled).sum())
        ]
        cells = self._cells(first[rows])
        textures = self._textures(cells)
        distances = texture_distance(textures, _log_determinant(textures), self._texture)
        order = np.argsort(options.texture * distances - pooled[rows], kind="stable")
        keys = picture_keys(first[rows[order]])
        chosen = order[lookalike.ranks_within(keys) == 0][: options.teachers]

        gaussian = background.gaussian
        normals = gaussian.solve_roughly(cells[chosen], background.ridge)
        self._templates = np.stack([background.calibrate(w).weights.ravel() for w in normals])
        self._teachers = picture_keys(first[rows[chosen]])
        self._credits = (positives.reshape(len(positives), -1) @ self._templates.T).max(axis=0)

    def _cells(self, windows: Table) -> Floats:
        """Return windows at the view's shape, facing its way, less the mean."""
        shapes = np.array([probe.template.shape for probe in self.context.probes])[windows["probe"]]
        windows = windows.copy()
        windows["y_step"] *= shapes[:, 0] / self.view.shape[0]
        windows["x_step"] *= shapes[:, 1] / self.view.shape[1]
        cells = self.context.cut(windows, self.view.shape)
        if (flips := self.flips(windows)).any():
            cells[flips] = self.flipped(cells[flips])
        cells -= self.mean
        return cells

    def _textures(self, cells: Floats) -> Floats:
        """Return the second moments of each window's cells, (n, channels, channels)."""
        flat = cells.reshape(len(cells), -1, cells.shape[3])[..., : len(self._scale)]
        moments = flat.swapaxes(1, 2) @ flat * np.outer(self._scale, self._scale / flat.shape[1])
        return np.asarray(
            moments + self._options.floor * np.eye(len(self._scale), dtype=np.float32)
        )

    def _gains(self, windows: Table, scores: Doubles) -> Doubles:
        cells, options = self._cells(windows), self._options
        textures = self._textures(cells)
        # Each distance is counted from that of the background's own texture.
        usual = np.diag(self.variances[: options.channels] * self._scale**2 + options.floor).astype(
            np.float32
        )
        textures = np.concatenate([textures, usual[np.newaxis]])
        distances = texture_distance(textures, _log_determinant(textures), self._texture)

        # A teacher vouches only as far as it resembles the query itself. It says nothing of its
        # own picture, or of a window that is so much more like it as to be a copy.
        responses = cells.reshape(len(cells), -1) @ self._templates.T
        others = (picture_keys(windows)[:, np.newaxis] != self._teachers) & (
            responses < 2 * self._credits
        )
        taught = (np.minimum(responses, self._credits) * others).sum(axis=1) / np.maximum(
            others.sum(axis=1), 1
        )
        total = (
            scores + options.texture * (distances[-1] - distances[:-1]) + options.expansion * taught
        )
        return np.asarray(total / (1 + options.expansion))

    def judge(self, candidates: Table) -> tuple[Doubles, Doubles]:
        boxes, scores = self._options.pool(candidates)
        rows = np.flatnonzero(np.isfinite(scores))

        def rescore(at: Ints) -> None:
            scores[at] = self._gains(candidates[at], scores[at])

        self.context.map(rescore, np.array_split(rows, -(-len(rows) // _AT_ONCE)))
        return boxes, scores
