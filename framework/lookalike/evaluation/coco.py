"""Read COCO's JSON, as the data set and labelling tools lay it out."""

import json
from pathlib import Path

from lookalike.boxes import Box
from lookalike.evaluation.sets import (
    Finder,
    LabelledBox,
    LabelledSet,
    blaming,
    choose_split,
    flag,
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
        names = {each["id"]: str(each["file_name"]) for each in content["images"]}
        labels = {each["id"]: str(each["name"]) for each in content["categories"]}
        found = {number: image for number, name in names.items() if (image := find(name))}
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
    )
