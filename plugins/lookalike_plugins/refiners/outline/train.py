"""Train the box head on labelled sets that have been indexed with `dinov2`. It needs torch."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
import typer
from torch.nn import functional

from lookalike import (
    Arrays,
    Context,
    Demand,
    Doubles,
    Example,
    Index,
    Query,
    Table,
    evaluation,
    overlaps,
)
from lookalike_plugins.refiners.outline import evidence, head
from lookalike_plugins.refiners.outline.refiner import Outline
from lookalike_plugins.refiners.outline.study import OutlineStudy, Region, sized
from lookalike_plugins.refiners.second_look import SecondLook

_TOP, _QUERIES_A_LABEL, _LEAST_SIDE = 80, 10, 64
_BATCH, _STEPS = 64, 5000


class Lesson(NamedTuple):
    """A candidate, with the corners of the things of the query's label in its picture."""

    case: head.Case
    truth: Doubles

    def nearest(self) -> tuple[Doubles, float]:
        """Return the thing that the box overlaps most, and their IoU."""
        fits = overlaps(sized(self.case.corners), [sized(each) for each in self.truth])[0]
        return self.truth[fits.argmax()], float(fits.max())


class _Recording(OutlineStudy):
    """Keeps each candidate's case, and gives its number for a score."""

    seen: ClassVar[list[tuple[Region, head.Case]]] = []

    def judge(self, candidates: Table) -> tuple[Doubles, Doubles]:
        self.seen.extend((at, self.case(at)) for at in map(self.region, candidates))
        return candidates["box"], np.arange(len(self.seen), dtype=np.float64)[-len(candidates) :]


@dataclass(frozen=True)
class _Recorder(Outline):
    def demand(self, top: int) -> Demand:
        return Demand(top)

    def plan(self, context: Context) -> SecondLook:
        _Recording.seen.clear()
        return SecondLook(context, partial(_Recording, self))


def lessons_of(labelled: Path, index: Path, random: np.random.Generator) -> Iterator[Lesson]:
    """Yield the candidates that touch a right thing, for a set's queries and some of its boxes."""
    source, opened, truth = evaluation.read_set(labelled), Index(index), defaultdict(list)
    queries, counts = [(each.label, each.query) for each in source.queries], Counter[str]()
    for each in (source.boxes[at] for at in random.permutation(len(source.boxes))):
        truth[each.label, each.image].append(each.box)
        if min(each.box[2:]) >= _LEAST_SIDE and counts[each.label] < _QUERIES_A_LABEL:
            counts[each.label] += 1
            queries.append((each.label, Query([Example(source.folder / each.image, each.box)])))
    for label, query in queries:
        hits = opened.search(
            query, top=_TOP, using="dinov2", refiners=[_Recorder()], exclude_own=True
        )
        for hit in hits:
            region, case = _Recording.seen[round(hit.score)]
            if boxes := truth[label, hit.image]:
                lesson = Lesson(case, np.array([region.in_cells(box) for box in boxes]))
                if lesson.nearest()[1] > 0.05:
                    yield lesson


def _varied(lesson: Lesson, random: np.random.Generator) -> tuple[Any, ...]:
    """Return the inputs, steps and IoU for a box that is jittered, and perhaps half corrected."""

    def steps(at: Lesson) -> Doubles:
        corners = at.case.corners
        return np.asarray((at.nearest()[0] - corners) / np.tile(corners[2:] - corners[:2], 2))

    shares = random.normal(0, 0.12 * random.random(), 4)
    shares += steps(lesson) * random.random() * (random.random() < 0.25)
    lesson = lesson._replace(case=lesson.case.moved(shares))
    (samples, shape), wanted = lesson.case.inputs(), steps(lesson)
    gains = random.normal(1, 0.15, evidence.MAPS)  # other kinds of picture have other contrasts
    gains[-3] = 1
    if random.random() < 0.5:
        samples, wanted = samples[:, ::-1], wanted[[2, 1, 0, 3]] * [-1, 1, -1, 1]
    return samples * gains, shape, wanted, lesson.nearest()[1]


class Network(torch.nn.Module):
    """What `head.forward` runs."""

    def __init__(self, samples: torch.Tensor) -> None:
        super().__init__()
        self.mean = torch.nn.Buffer(samples.mean((0, 1, 2)))
        self.deviation = torch.nn.Buffer(samples.std((0, 1, 2)).clip(0.01))
        self.first = torch.nn.Conv2d(evidence.MAPS, 24, 3)
        self.second = torch.nn.Conv2d(24, 32, 4, 2)
        self.third, self.last = torch.nn.Linear(4 * 4 * 32 + 3, 96), torch.nn.Linear(96, 5)

    def forward(self, samples: torch.Tensor, shapes: torch.Tensor) -> Any:
        values = ((samples - self.mean) / self.deviation).permute(0, 3, 1, 2)
        values = self.second(self.first(values).relu()).relu().permute(0, 2, 3, 1).flatten(1)
        return self.last(self.third(torch.cat([values, shapes], 1)).relu())


def train(lessons: Sequence[Lesson], random: np.random.Generator, steps: int = _STEPS) -> Arrays:
    """Return the weights."""

    def batch(count: int) -> list[torch.Tensor]:
        rows = [_varied(lessons[at], random) for at in random.integers(len(lessons), size=count)]
        return [torch.tensor(np.array(column, np.float32)) for column in zip(*rows, strict=True)]

    torch.manual_seed(random.integers(1 << 31))
    network = Network(batch(8 * _BATCH)[0])
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=steps)
    for _ in range(steps):
        samples, shapes, wanted, fits = batch(_BATCH)
        outputs = network(samples, shapes)
        misses = functional.smooth_l1_loss(
            head.STEP * outputs[:, :4], wanted, reduction="none", beta=0.03
        )
        right = torch.sigmoid((fits - 0.55) / 0.07)
        loss: Any = functional.binary_cross_entropy_with_logits(outputs[:, 4], right)
        optimiser.zero_grad()
        (loss + 9 * (misses.mean(1) * (fits > 0.2) * fits.sqrt()).mean()).backward()
        optimiser.step()
        schedule.step()
    return {name: values.half().numpy() for name, values in network.state_dict().items()}


def main(sets: list[Path], output: Path = head.SHIPPED, seed: int = 0) -> None:
    """SETS are folders in the objects layout. Each has its index beside it, as SET.zarr."""
    torch.set_num_threads(1)  # the network is too small to share out
    random = np.random.default_rng(seed)
    lessons = [each for at in sets for each in lessons_of(at, at.with_suffix(".zarr"), random)]
    weights: Any = train(lessons, random)
    np.savez_compressed(output, **weights)


if __name__ == "__main__":
    typer.run(main)
