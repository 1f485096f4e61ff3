"""The dense scan on a GPU. Only a scan loads torch."""

import importlib.util
from dataclasses import dataclass
from typing import ClassVar

from lookalike import Batch, Ints, LookalikeError, Searcher, Segment, Table, option


@dataclass(frozen=True)
class Torch(Searcher):
    """Every window in every channel, with torch, on a GPU if there is one."""

    name = "torch"
    whole_segments: ClassVar[bool] = True

    device: str = option("auto", "such as cuda:1, mps or cpu; auto is the best at hand")
    gigabytes: float | None = option(
        None, "how much of the index stays on the device; by default, half of what is free", low=0
    )

    def shortlist(self, plan: Batch, segment: Segment, pictures: Ints) -> Table:
        if not importlib.util.find_spec("torch"):
            raise LookalikeError(
                "The searcher 'torch' needs the extra `deep`. In lookalike's source folder, run:"
                ' pip install ".[deep]"'
            )
        from lookalike_plugins.searchers.convolution import engine_on

        return engine_on(self.device).scan(plan, segment, pictures, self.gigabytes)
