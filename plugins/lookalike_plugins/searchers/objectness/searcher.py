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
    option,
    score_in_full,
    warped_windows,
)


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
        boxes = [segment.prepared[self.prepares][picture] for picture in pictures]
        owners = np.repeat(pictures, list(map(len, boxes)))
        return warped_windows(segment, owners, np.concatenate(boxes), shape)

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
