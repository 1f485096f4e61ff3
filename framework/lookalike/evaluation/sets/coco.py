"""Read COCO's JSON, as the data set and labelling tools lay it out."""

import json
from pathlib import Path
from typing import Any

from lookalike.core.boxes import Box
from lookalike.evaluation.sets.annotations import Annotations
from lookalike.evaluation.sets.fields import blaming, bounds_of, flag_of, label_of, page_of
from lookalike.evaluation.sets.folders import (
    matching,
    picture_folder,
    split_folder,
    subfolders,
)
from lookalike.evaluation.sets.labelled import Frame, LabelledBox, LabelledSet


def splits_of(path: Path) -> dict[str, Path]:
    """Return each split's JSON file."""
    if path.is_file():
        files = [path] if path.suffix.lower() == ".json" else []
    else:
        loose = filter(_has_annotations, matching(path, "annotations/*.json", "*.json"))
        files = list(matching(path, "annotations/instances_*.json")) or list(loose)
    return {file.stem.removeprefix("instances_"): file for file in files}


def _has_annotations(file: Path) -> bool:
    with blaming(file):
        content = file.read_bytes()
    return '"annotations"' in content.decode(json.detect_encoding(content), "replace")


def read(path: Path, files: dict[str, Path], split: str, images: Path | None) -> LabelledSet:
    """Return a split. A crowd is a difficult box."""
    file = files[split]
    with blaming(file):
        content = json.loads(file.read_bytes())
        entries, kinds = _by_id(content, "images"), _by_id(content, "categories")
        names = {key: str(each["file_name"] or "") for key, each in entries.items()}
        if nameless := [key for key, name in names.items() if not name]:
            raise ValueError(f"the image {nameless[0]} has no file_name")
        labels = {key: label_of(each["name"]) for key, each in kinds.items()}
        objects = list(content["annotations"])
    root = file.parent.parent if file.parent.name.lower() == "annotations" else file.parent
    usual = [] if split_folder(root, split) else subfolders(root, "images", "data", "jpegimages")
    folder, find = picture_folder(images, [*usual, root], split, names.values())

    found, places = Annotations(), dict[str, tuple[str, int]]()
    with blaming(file):
        for key, name in names.items():
            page, source = page_of(entries[key].get("page")), entries[key].get("source")
            # Our export names a later page as it would be rendered, and its file as `source`.
            if page > 1 and source:
                place = find.page((name, 1)) or find.page((str(source), page))
            else:
                place = find.page((name, page))
            if place:
                places[key] = place
                found.claim(*place, name)
            else:
                found.missing.append(name)
    frames = {}
    for position, each in enumerate(objects, 1):
        with blaming(file, f", annotation {position}"):
            for column, known in (("image_id", names), ("category_id", labels)):
                if _id(each[column]) not in known:
                    raise ValueError(f"{column} {each[column]!r} is not listed")
            # COCO itself has a few boxes of no area, which nothing could overlap.
            if 0 not in (box := _box(each))[2:] and (key := _id(each["image_id"])) in places:
                (image, page), label = places[key], labels[_id(each["category_id"])]
                crowd = flag_of(each.get("iscrowd"))
                found.boxes.append(LabelledBox(image, Box.of(box), label, crowd, page))
                size = entries[key].get("width"), entries[key].get("height")
                frames[key] = Frame.declared(image, page, *size, file)
    found.frames += (frame for declared in frames.values() for frame in declared)
    return found.as_set(root, "coco", folder, split, files)


def _box(annotation: Any) -> tuple[float, ...]:
    """Return its box, or if it has none the bounds of its polygons."""
    if "segmentation" in annotation and not annotation.get("bbox"):
        polygons = annotation["segmentation"]
        if polygons and isinstance(polygons, list):
            return bounds_of([float(value) for polygon in polygons for value in polygon])
    return tuple(map(float, annotation["bbox"]))


def _id(value: object) -> str:
    """Converters write one id as 7, 7.0 and "7"."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _by_id(content: Any, key: str) -> dict[str, Any]:
    """Return one of the file's lists. Files that are joined by hand often repeat an id."""
    entries: dict[str, Any] = {}
    for each in content[key]:
        if entries.setdefault(_id(each["id"]), each) != each:
            raise ValueError(f"two {key} have the id {each['id']!r}")
    return entries
