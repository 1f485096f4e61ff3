"""Learn the objectness parameters from pictures whose objects are boxed."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from sklearn.cluster import KMeans

from lookalike import Bytes, Doubles, Floats, LookalikeError, evaluation, overlaps, read_picture

from . import cues
from .bayes import Parameters, binned

DRAWS = 20_000
JITTER = 0.1
"""The standard deviation of a candidate's edges round a training box's, as a share of its side."""
GROUPS = 48
BINS = 16
PICTURES_FOR_LIMITS = 200
POSITIVE = 0.7
"""The least overlap with an object that makes a window an example of one."""
TRUST = 0.7
"""The weight of the cues' evidence. They are not independent, so their sum overstates it."""


def train(objects: Mapping[Path, Doubles], seed: int = 0) -> Parameters:
    """Return parameters for these pictures and their (n, 4) boxes, in fractions of the picture."""
    if not any(map(len, objects.values())):
        raise LookalikeError(f"None of {len(objects)} pictures has a box. Give annotated pictures.")
    random = np.random.default_rng(seed)
    windows = _candidates(np.concatenate(list(objects.values())), random)
    boxes = cues.as_boxes(windows)
    groups = _groups(boxes, seed)
    paths = list(objects)
    sample = [paths[row] for row in random.permutation(len(paths))[:PICTURES_FOR_LIMITS]]
    limits = _limits(sample, windows, groups)

    counts = np.zeros((2, *limits.shape[:2], BINS))
    nearness = np.zeros(len(windows))
    for path, truth in objects.items():
        shared = overlaps(truth, boxes)
        positive = (shared >= POSITIVE).any(axis=0).astype(np.int64)
        bins = binned(cues.measure(read_picture(path).pixels, windows), groups, limits)
        np.add.at(counts, (positive, np.arange(len(bins))[:, None], groups, bins), 1)
        for each in (shared, overlaps(_mirrored(truth), boxes)):
            nearness += np.maximum(each - 0.5, 0).sum(axis=0)

    # A little is added to every count, so that nothing unseen is impossible.
    background, foreground = (counts + 1) / (counts + 1).sum(axis=-1, keepdims=True)
    density = (nearness + 0.1) / np.mean(nearness + 0.1)
    prior = np.log(density * (counts[1].sum() + 1) / (counts[0].sum() + 1))
    evidence = TRUST * np.log(foreground / background)
    return Parameters(
        windows, groups, prior.astype(np.float32), limits, evidence.astype(np.float32)
    )


def _mirrored(boxes: Doubles) -> Doubles:
    return np.column_stack([1 - boxes[:, 0] - boxes[:, 2], boxes[:, 1:]])


def _candidates(boxes: Doubles, random: np.random.Generator) -> Bytes:
    """Return distinct windows, at least two cells a side, drawn round boxes and their mirrors."""
    drawn = random.choice(np.vstack([boxes, _mirrored(boxes)]), DRAWS)
    corners = np.hstack([drawn[:, :2], drawn[:, :2] + drawn[:, 2:]])
    corners += random.normal(0, JITTER, corners.shape) * np.tile(drawn[:, 2:], 2)
    lines = np.rint(corners * cues.CELLS)
    starts = lines[:, :2].clip(0, cues.CELLS - 2)
    ends = lines[:, 2:].clip(starts + 2, cues.CELLS)
    return np.unique(np.hstack([starts, ends]).astype(np.uint8), axis=0)


def _groups(boxes: Doubles, seed: int) -> Bytes:
    """Return each box's group, by its size and where its middle lies, counting mirrors as one."""
    middles = boxes[:, :2] + boxes[:, 2:] / 2
    points = np.column_stack(
        [np.abs(middles[:, 0] - 0.5), middles[:, 1], np.log(boxes[:, 2:]) * 0.4]
    )
    clusters = KMeans(min(GROUPS, len(np.unique(points, axis=0))), random_state=seed)
    return np.asarray(clusters.fit_predict(points), np.uint8)


def _limits(paths: list[Path], windows: Bytes, groups: Bytes) -> Floats:
    """Return the (cues, groups, BINS - 1) values that give bins of equal shares."""
    values = np.stack([cues.measure(read_picture(path).pixels, windows) for path in paths])
    shares = np.arange(1, BINS) / BINS
    limits = [np.quantile(values[..., groups == g], shares, (0, 2)) for g in np.unique(groups)]
    return np.ascontiguousarray(np.transpose(limits, (2, 0, 1)), np.float32)


def main(
    labelled: Annotated[Path, typer.Argument(metavar="SET", help="A VOC, COCO or objects set.")],
    output: Annotated[Path, typer.Argument(dir_okay=False, help="The .npz file to write.")],
    split: str | None = None,
    images: Path | None = None,
    seed: int = 0,
) -> None:
    """Train on a labelled set, which is named as for `lookalike evaluate`."""
    try:
        if output.suffix != ".npz" or not output.parent.is_dir():
            raise LookalikeError(f"OUTPUT must be an .npz file in an existing folder: {output}.")
        source = evaluation.read_set(labelled, split, images)
        boxes = defaultdict(list)
        for each in source.boxes:
            boxes[each.image].append(each.box)
        objects = {
            source.folder / name: np.reshape(boxes[name], (-1, 4))
            / np.tile(read_picture(source.folder / name).size, 2)
            for name in sorted(source.images)
        }
        train(objects, seed).save(output)
    except LookalikeError as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    typer.run(main)
