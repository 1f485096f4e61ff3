"""Read COCO's JSON, as the data set and labelling tools lay it out."""

import json
from pathlib import Path
from typing import Any

from lookalike.core.boxes import Box
from lookalike.evaluation.sets import (
    Finder,
    Frame,
    LabelledBox,
    LabelledSet,
    blaming,
    choose_split,
    flag,
    label_of,
    picture_folder,
    require_pictures,
    shortfall,
)


def split_files(path: Path) -> dict[str, Path]:
    """Return each split's JSON file."""
    if path.is_file():
        return {path.stem.removeprefix("instances_"): path} if path.suffix == ".json" else {}
    instances = path.glob("annotations/instances_*.json")
    loose = [*path.glob("annotations/[!.]*.json"), *path.glob("[!.]*.json")]
    return (
        {file.stem.removeprefix("instances_"): file for file in instances}
        or {file.parent.name: file for file in path.glob("*/_annotations.coco.json")}
        or {file.stem: file for file in loose}
    )


def read_coco(path: Path, split: str | None, images: Path | None) -> LabelledSet:
    """Return a split, without its missing pictures. A crowd is a difficult box."""
    files = split_files(path)
    split = choose_split(path, files, split)
    file = files[split]
    root = file.parent.parent if file.parent.name == "annotations" else file.parent
    folder = picture_folder(images, split, [root / split, root / "images", root / "data", root])
    find = Finder.of(folder)
    with blaming(file):
        content = json.loads(file.read_bytes())
        pictures, kinds = _by_id(content, "images"), _by_id(content, "categories")
        names = {number: str(each["file_name"]) for number, each in pictures.items()}
        labels = {number: label_of(each["name"]) for number, each in kinds.items()}
        found = {number: image for number, name in names.items() if (image := find(name))}
        first: dict[str, str] = {}
        for number, image in found.items():
            if first.setdefault(image, names[number]) != names[number]:
                raise ValueError(f"{first[image]!r} and {names[number]!r} would both be {image}")
        annotations = list(content["annotations"])
    boxes = []
    for position, each in enumerate(annotations, 1):
        with blaming(file, f", annotation {position}"):
            for key, known in (("image_id", names), ("category_id", labels)):
                if each[key] not in known:
                    raise ValueError(f"{key} {each[key]!r} is not listed")
            # COCO itself has a few boxes of no area, which nothing could overlap.
            if 0 not in each["bbox"][2:] and each["image_id"] in found:
                image, label = found[each["image_id"]], labels[each["category_id"]]
                crowd = flag(each.get("iscrowd"))
                boxes.append(LabelledBox(image, Box.of(each["bbox"]), label, crowd))
    boxed = {each.image for each in boxes}
    frames = (
        frame
        for number, image in found.items()
        if image in boxed
        for width, height in [map(pictures[number].get, ("width", "height"))]
        for frame in Frame.declared(image, width, height, file)
    )
    missing = [name for number, name in names.items() if number not in found]
    return LabelledSet(
        root,
        "coco",
        folder,
        require_pictures(dict.fromkeys(found.values()), folder, file.name),
        tuple(boxes),
        split=split,
        splits=tuple(sorted(files)),
        gaps=shortfall(missing, len(names), f"pictures of {split!r}"),
        frames=tuple(frames),
    )


def _by_id(content: Any, key: str) -> dict[Any, Any]:
    """Return one of the file's lists. Files that are joined by hand often repeat an id."""
    entries: dict[Any, Any] = {}
    for each in content[key]:
        if entries.setdefault(each["id"], each) != each:
            raise ValueError(f"two {key} have the id {each['id']!r}")
    return entries
