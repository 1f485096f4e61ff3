"""Search only the windows that look like objects, as the second paper does."""

from dataclasses import dataclass

import numpy as np

from lookalike import (
    Batch,
    Bytes,
    Floats,
    Ints,
    Searcher,
    Segment,
    Shape,
    Table,
    make_windows,
    option,
    score_in_full,
)


def warped_windows(segment: Segment, pictures: Ints, boxes: list[Floats], shape: Shape) -> Table:
    """Return each picture's boxes as windows of one shape, in the level that is nearest in size.

    boxes : by picture, (n, 4) x, y, width and height, as shares of the picture's sides
    """
    x, y, width, height = np.concatenate(boxes).T
    rows = segment.pictures[np.repeat(pictures, list(map(len, boxes)))]
    depths = np.minimum(np.arange(rows["levels"].max()), rows["levels"][:, np.newaxis] - 1)
    choices = rows["level"][:, np.newaxis] + depths
    cells = (
        segment.levels[choices, 1] * segment.levels[choices, 2] * (width * height)[:, np.newaxis]
    )
    levels = rows["level"] + np.abs(np.log(cells / (shape[0] * shape[1]))).argmin(axis=1)
    down, across = segment.levels[levels, 1], segment.levels[levels, 2]
    steps = height * down / shape[0], width * across / shape[1]
    return make_windows(0, levels, y * down, x * across, np.zeros(len(levels)), steps)


@dataclass(frozen=True)
class Objectness(Searcher):
    """Each picture's most object-like windows, warped to the query's shape."""

    name = "objectness"

    windows: int = option(25, "windows in each picture", low=1, high=1000)

    @property
    def prepares(self) -> str:
        return f"objectness 1, {self.windows} windows"

    def prepare(self, pixels: Bytes) -> Floats:
        from lookalike_plugins.searchers.objectness.proposals import propose

        return propose(pixels, self.windows)[0].astype(np.float32)

    def population(self, segment: Segment, pictures: Ints, shape: Shape) -> Table:
        boxes = segment.prepared[self.prepares]
        return warped_windows(segment, pictures, [boxes[picture] for picture in pictures], shape)

    def shortlist(self, plan: Batch, segment: Segment, pictures: Ints) -> Table:
        found = []
        for number, probe in enumerate(plan.probes):
            windows = self.population(segment, pictures, probe.template.shape)
            depths = (
                windows["level"] - segment.pictures["level"][segment.levels[windows["level"], 3]]
            )
            windows = windows[depths < probe.levels]
            windows["probe"] = number
            windows["score"] = score_in_full(segment, plan.probes, windows, plan.padding)
            found.append(windows)
        return np.concatenate(found)
