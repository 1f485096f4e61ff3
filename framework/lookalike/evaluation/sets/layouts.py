"""Tell a set's layout, and read it."""

import os
from dataclasses import replace
from pathlib import Path

from lookalike.core.errors import LookalikeError
from lookalike.evaluation.sets import coco, objects, oxford, voc, yolo
from lookalike.evaluation.sets.folders import choose_split, purpose_of, split_folder, subfolders
from lookalike.evaluation.sets.labelled import LabelledSet


def read_set(
    path: str | os.PathLike[str],
    split: str | None = None,
    images: str | os.PathLike[str] | None = None,
) -> LabelledSet:
    """Return one split of a VOC, COCO, YOLO, Oxford or objects set.

    path : the set's folder, a COCO file or YOLO's data.yaml
    split : by default the only one, or else `test`, or else `val`
    images : where the pictures are, or a folder with a sub-folder for each split
    """
    path = Path(path).expanduser().resolve()
    folder = None if images is None else Path(images).expanduser()
    if not path.exists():
        raise LookalikeError(f"There is no set at {path}. Check the path.")
    if labelled := _read(path, split, folder):
        return labelled
    raise LookalikeError(
        f"{path} is not a labelled set. Name a folder with truth.csv and queries.csv, VOC's XML"
        " files, YOLO's labels or Oxford's *_query.txt, or a COCO .json file."
    )


def _read(path: Path, split: str | None, images: Path | None) -> LabelledSet | None:
    if (is_objects := objects.recognises(path)) or oxford.recognises(path):
        if split is not None:
            raise LookalikeError(f"{path} has no splits; got {split!r}. Leave out `split=`.")
        return (objects.read if is_objects else oxford.read)(path, images)
    if xml := voc.splits_of(path):
        return voc.read(path, xml, choose_split(path, xml, split), images)
    if json := coco.splits_of(path):
        return coco.read(path, json, choose_split(path, json, split), images)
    if text := yolo.splits_of(path):
        return yolo.read(path, text, choose_split(path, text, split), images)
    return _read_below(path, split, images)


def _read_below(path: Path, split: str | None, images: Path | None) -> LabelledSet | None:
    """Read a folder that only wraps a set, or that has a set for each split."""
    counts = {
        each.name: count
        for each in subfolders(path, "*")
        if (count := len(voc.splits_of(each) or coco.splits_of(each) or yolo.splits_of(each)))
    }
    parts = [name for name, count in counts.items() if count == 1]
    if split in parts or any(map(purpose_of, parts)):
        split = choose_split(path, parts, split)
        labelled = read_set(path / split, None, images and (split_folder(images, split) or images))
        return replace(labelled, path=path, split=split, splits=tuple(parts))
    if len(counts) > 1:
        raise LookalikeError(
            f"{path} holds {len(counts)} sets. Name one, such as {path / min(counts)}."
        )
    below = [path / name for name in counts] or subfolders(path, "*")
    is_wrapper = len(below) == 1 and not below[0].is_symlink()
    return _read(below[0], split, images) if is_wrapper else None
