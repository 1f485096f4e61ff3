"""Pool overlapping responses into candidates, and describe each by its context."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lookalike.compute.compiler import kernel
from lookalike.compute.suppression import suppress
from lookalike.core.arrays import Doubles, Floats, Ints, Table
from lookalike.core.candidates import picture_keys
from lookalike.detection.ensemble import Ensemble
from lookalike.detection.sweep import Responses

_SAME = 0.6
"""The overlap above which two responses are one candidate."""
_VOTING = 0.5
"""The overlap above which a response has a say in a candidate's box."""
_INSIDE = 0.7
"""The share of a box that lies in another which holds it."""
_LEAST_SHARE = 0.1
"""Of a picture's side. An index with more detail than the set's finds smaller objects."""
_SUMS = 6


class Candidates(NamedTuple):
    """One class's possible objects. Each array has a row for each."""

    leaders: Responses
    """The best response to it."""
    boxes: Doubles
    """What the overlapping responses agree on."""
    context: Floats
    """Numbers for a linear score. The first is the leader's own score."""


def candidates(
    found: Responses, ensemble: Ensemble, floors: Floats, label: int, scenes: Floats
) -> Candidates:
    """Return a class's candidates.

    found : that class's responses that pass its floor, picture by picture
    floors : by class, the score that a response must pass
    scenes : (responses, classes), what `scenes_of` gives
    """
    keys, scores = picture_keys(found.windows), found.windows["score"].astype(np.float64)
    kept = np.sort(suppress(found.boxes, scores, _SAME, groups=keys))
    voices = ensemble.voices[found.windows["probe"]]
    count = int(ensemble.voices[ensemble.labels == label].max()) + 1
    spans = np.searchsorted(keys, keys[kept]), np.searchsorted(keys, keys[kept], "right")
    excess = scores - floors[label]
    boxes, pooled, sums = _pool(found.boxes, excess, voices, count, kept, *spans)
    leaders = found.at(kept)
    size = np.log(np.maximum(boxes[:, 2:] / leaders.sizes, _LEAST_SHARE))
    columns: list[NDArray[Any]] = [
        scores[kept],
        sums,
        np.sqrt(pooled.sum(axis=1)),
        size,
        size**2,
        size[:, 0] * size[:, 1],
        scenes[kept],
        pooled,
        voices[kept, np.newaxis] == np.arange(count),
    ]
    return Candidates(leaders, boxes, np.column_stack(columns).astype(np.float32))


def scenes_of(windows: Table, ensemble: Ensemble, floors: Floats) -> tuple[Floats, Ints]:
    """Return how far each class passes its floor in each picture, and each response's picture."""
    keys, pictures = np.unique(picture_keys(windows), return_inverse=True)
    labels = ensemble.labels[windows["probe"]]
    scenes = np.zeros(len(keys) * len(floors), np.float32)
    np.maximum.at(scenes, pictures * len(floors) + labels, windows["score"] - floors[labels])
    return scenes.reshape(-1, len(floors)), pictures


def shaped_like(boxes: Doubles, exemplars: Doubles) -> Doubles:
    """Return boxes of the same centres and areas, with proportions halfway to the exemplars'."""
    ratios = (exemplars[:, 2:] / boxes[:, 2:]) ** (1 / 4)
    sides = boxes[:, 2:] * ratios / ratios[:, ::-1]
    return np.hstack([boxes[:, :2] + (boxes[:, 2:] - sides) / 2, sides])


@kernel
def _pool(
    boxes: Doubles, excess: Doubles, voices: Ints, count: int,
    kept: Ints, starts: Ints, stops: Ints,
) -> tuple[Doubles, Floats, Floats]:  # fmt: skip
    """Return each kept box as its neighbours vote, each voice's support, and summaries.

    starts, stops : the rows of each kept box's picture
    The summaries are the best excess that overlaps it, that holds it, that it holds, and that is
    apart from it; then the logarithm of its support, and its share of the picture's.
    """
    voted = np.zeros((len(kept), 4))
    pooled = np.zeros((len(kept), count), np.float32)
    sums = np.zeros((len(kept), _SUMS), np.float32)
    strengths = np.expm1(np.minimum(excess, 50.0))
    for at, row in enumerate(kept):
        x, y, width, height = boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3]
        votes = support = total = 0.0
        for other in range(starts[at], stops[at]):
            box, gain = boxes[other], excess[other]
            across = min(x + width, box[0] + box[2]) - max(x, box[0])
            down = min(y + height, box[1] + box[3]) - max(y, box[1])
            shared, area = max(across, 0.0) * max(down, 0.0), box[2] * box[3]
            overlap = shared / (width * height + area - shared)
            pooled[at, voices[other]] = max(pooled[at, voices[other]], overlap * gain)
            support += overlap * gain
            total += gain
            if overlap > _VOTING:
                kind = 0
                votes += strengths[other]
                for side in range(4):
                    voted[at, side] += strengths[other] * box[side]
            elif shared > _INSIDE * min(width * height, area):
                kind = 1 if area > width * height else 2
            else:
                kind = 3
            sums[at, kind] = max(sums[at, kind], gain)
        voted[at] /= votes
        sums[at, 4], sums[at, 5] = np.log1p(support), support / total
    return voted, pooled, sums
