"""Tell a set's layout, and read it."""

import os
from pathlib import Path

from lookalike.core.errors import LookalikeError
from lookalike.evaluation import coco, objects, oxford, voc
from lookalike.evaluation.sets import LabelledSet


def read_set(
    path: str | os.PathLike[str],
    split: str | None = None,
    images: str | os.PathLike[str] | None = None,
) -> LabelledSet:
    """Return one split of a VOC, COCO, Oxford or objects set.

    path : the set's folder, or a COCO file
    split : by default the only one, or else `test`, or else `val`
    images : where the pictures are, or a folder with a sub-folder for each split
    """
    path = Path(path).expanduser().resolve()
    folder = None if images is None else Path(images).expanduser()
    if not path.exists():
        raise LookalikeError(f"There is no set at {path}. Check the path.")
    is_objects = (path / "truth.csv").exists() or (path / "queries.csv").exists()
    if is_objects or oxford.query_files(path):
        if split is not None:
            raise LookalikeError(f"{path} has no splits; got {split!r}. Leave the split out.")
        return (objects.read_objects if is_objects else oxford.read_oxford)(path, folder)
    if any(voc.annotation_files(path)):
        return voc.read_voc(path, split, folder)
    if coco.split_files(path):
        return coco.read_coco(path, split, folder)
    years = sorted(each.parent for each in path.glob("*/Annotations"))
    if len(years) == 1:
        return read_set(years[0], split, folder)
    if years:
        raise LookalikeError(f"{path} holds {len(years)} sets. Name one, such as {years[0]}.")
    raise LookalikeError(
        f"{path} is not a labelled set. Name a folder with truth.csv and queries.csv, VOC's"
        " Annotations, Oxford's *_query.txt, or a COCO .json file."
    )
