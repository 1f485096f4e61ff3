"""Re-rank windows, for features in which a cell says little by itself.

A template sees only where the edges are. Three more things count here: how well a window's
neighbours score, whether its cells vary in the same ways as the query's wherever they lie, and
whether it also resembles the first few hits.
"""

import numpy as np

from lookalike.compute.suppression import leaders, ranks_within
from lookalike.compute.threads import parallel
from lookalike.core.arrays import Doubles, Flags, Floats, Ints, Table
from lookalike.core.candidates import picture_keys
from lookalike.refining.refiner import Candidates, Refiner

_SAME_OBJECT = 0.5  # the overlap above which windows pool their evidence
_SHARPNESS = 1.0  # a window that scores 1 less has 1 / e of the say
_CHANNELS = 24
_FLOOR = 0.1  # added to each scaled channel's variance
_TEACHERS, _LOOKED_AT = 5, 40
_TEXTURE, _TEACHING = 4.0, 0.6
_POOLED = 6  # the most windows that speak for one object
_SMOOTHING = 1.2  # how much interpolating a small window up lessens its contrast
_AT_ONCE = 128


def pool_neighbours(candidates: Candidates) -> tuple[Doubles, Doubles]:
    """Return each group of overlapping windows' mean box and soft maximum, at its best window.

    The other windows score minus infinity.
    """
    scores = candidates.windows["score"].astype(np.float64)
    led_by = leaders(
        candidates.boxes, scores, _SAME_OBJECT, groups=picture_keys(candidates.windows)
    )
    says = np.exp(_SHARPNESS * (scores - scores[led_by])) * (ranks_within(led_by) < _POOLED)
    totals = np.bincount(led_by, says, len(says))
    sums = np.stack([np.bincount(led_by, says * side, len(says)) for side in candidates.boxes.T], 1)
    with np.errstate(divide="ignore"):
        return sums / np.maximum(totals, 1)[:, np.newaxis], scores + np.log(totals) / _SHARPNESS


def _log_determinant(matrices: Floats) -> Floats:
    return np.asarray(2 * np.log(np.diagonal(np.linalg.cholesky(matrices), 0, -2, -1)).sum(-1))


def texture_distance(textures: Floats, own: Floats, other: Floats) -> Floats:
    """Return the root of the Stein divergence from covariances, of these log-determinants."""
    middle = _log_determinant((textures + other) / 2)
    return np.asarray(np.sqrt(np.maximum(middle - (own + _log_determinant(other)) / 2, 0)))


class Texture(Refiner):
    """Scores stay in the scan's units: they are a weighted mean of such scores."""

    windows_a_picture = _POOLED

    @staticmethod
    def pictures(top: int) -> int:
        return 2 * top + 40

    def learn(self, first: Candidates) -> None:
        self._scale = (self.variances[:_CHANNELS] + self.background.ridge / 3) ** np.float32(-0.5)
        positives = self.view.positives() - self.mean
        self._texture = self._textures(positives).mean(axis=0)
        pooled = pool_neighbours(first)[1]
        rows = np.argsort(-pooled, kind="stable")[: min(_LOOKED_AT, np.isfinite(pooled).sum())]
        cells = self._cells(first.windows[rows], first.flips[rows])
        textures = self._textures(cells)
        distances = texture_distance(textures, _log_determinant(textures), self._texture)
        order = np.argsort(_TEXTURE * distances - pooled[rows], kind="stable")
        keys = picture_keys(first.windows[rows[order]])
        chosen = order[ranks_within(keys) == 0][:_TEACHERS]

        gaussian = self.background.gaussian
        normals = gaussian.solve_roughly(cells[chosen], self.background.ridge)
        self._templates = np.stack([self.background.calibrate(w).weights.ravel() for w in normals])
        self._teachers = picture_keys(first.windows[rows[chosen]])
        self._credits = (positives.reshape(len(positives), -1) @ self._templates.T).max(axis=0)

    def _cells(self, windows: Table, flips: Flags) -> Floats:
        """Return windows at the view's shape, facing its way, less the mean."""
        shapes = np.array([probe.template.shape for probe in self.probes])[windows["probe"]]
        windows = windows.copy()
        windows["y_step"] *= shapes[:, 0] / self.view.shape[0]
        windows["x_step"] *= shapes[:, 1] / self.view.shape[1]
        cells = self.scope.cut(windows, self.view.shape)
        if flips.any():
            cells[flips] = self.flipped(cells[flips])
        cells -= self.mean
        cells[(shapes != self.view.shape).any(axis=1)] *= _SMOOTHING
        return cells

    def _textures(self, cells: Floats) -> Floats:
        """Return the second moments of each window's cells, (n, channels, channels)."""
        flat = cells.reshape(len(cells), -1, cells.shape[3])[..., :_CHANNELS]
        moments = flat.swapaxes(1, 2) @ flat * np.outer(self._scale, self._scale / flat.shape[1])
        return np.asarray(moments + _FLOOR * np.eye(len(self._scale), dtype=np.float32))

    def _gains(self, windows: Table, flips: Flags, scores: Doubles) -> Doubles:
        cells = self._cells(windows, flips)
        textures = self._textures(cells)
        # Each distance is counted from that of the background's own texture.
        usual = np.diag(self.variances[:_CHANNELS] * self._scale**2 + _FLOOR).astype(np.float32)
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
        total = scores + _TEXTURE * (distances[-1] - distances[:-1]) + _TEACHING * taught
        return np.asarray(total / (1 + _TEACHING))

    def refine(self, candidates: Candidates, apart: bool) -> tuple[Doubles, Doubles]:
        boxes, scores = pool_neighbours(candidates)
        rows = np.flatnonzero(np.isfinite(scores))

        def judge(at: Ints) -> None:
            scores[at] = self._gains(candidates.windows[at], candidates.flips[at], scores[at])

        list(parallel(judge, np.array_split(rows, -(-len(rows) // _AT_ONCE)), self.threads))
        return boxes, scores
