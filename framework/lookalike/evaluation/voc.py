"""Read PASCAL VOC: a devkit's year, or the loose XML files that labelling tools write."""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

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

_ONE_CLASS = re.compile(r".+_(train|val|trainval|test)")


def annotation_files(path: Path) -> Iterator[Path]:
    """Yield the XML files of a set."""
    folder = path / "Annotations"
    files = folder.rglob("*.xml") if folder.is_dir() else path.glob("*.xml")
    return (file for file in files if not file.name.startswith("."))


def read_voc(path: Path, split: str | None, images: Path | None) -> LabelledSet:
    """Return a split, without the pictures whose file or annotation is missing."""
    notes = path / "Annotations" if (path / "Annotations").is_dir() else path
    lists = {
        file.stem: file
        for file in (path / "ImageSets" / "Main").glob("[!.]*.txt")
        if not _ONE_CLASS.fullmatch(file.stem)
    }
    split = choose_split(path, lists or {"all": path}, split)
    if lists:
        with blaming(lists[split]):
            lines = lists[split].read_text(encoding="utf-8-sig").splitlines()
        names = list(dict.fromkeys(filter(None, map(str.strip, lines))))
    else:
        files = annotation_files(path)
        names = sorted(file.relative_to(notes).with_suffix("").as_posix() for file in files)

    folder = picture_folder(images, split, [path / "JPEGImages", path / "images", path])
    find, boxes = Finder.of(folder), list[LabelledBox]()
    found, missing = list[str](), list[str]()
    for name in names:
        file, image = notes / f"{name}.xml", None
        if file.is_file():
            with blaming(file):
                root = ElementTree.parse(file).getroot()
                if root.tag != "annotation":
                    raise ValueError(f"it holds <{root.tag}>, not <annotation>")
                # Files are often renamed after labelling, which leaves <filename> stale.
                image = find(name) or find(root.findtext("filename", "").strip())
                if image:
                    # Not `iter`: a <part> has a name and a box too, and is no object.
                    boxes += [_object(image, element) for element in root.findall("object")]
        (found if image else missing).append(image or name)
    return LabelledSet(
        path,
        "voc",
        folder,
        require_pictures(dict.fromkeys(found), folder, f"the split {split!r}"),
        tuple(boxes),
        split=split,
        splits=tuple(sorted(lists)) or (split,),
        gaps=shortfall(missing, len(names), f"annotated pictures of {split!r}"),
    )


def _object(image: str, element: ElementTree.Element) -> LabelledBox:
    def text(tag: str) -> str:
        if value := element.findtext(tag, "").strip():
            return value
        raise ValueError(f"an object has no <{tag}>")

    # Corners are counted from 1, and both are inside the box.
    left, top, right, bottom = (
        float(text(f"bndbox/{tag}")) for tag in ("xmin", "ymin", "xmax", "ymax")
    )
    box = Box.of((left - 1, top - 1, right - left + 1, bottom - top + 1))
    return LabelledBox(image, box, text("name"), flag(element.findtext("difficult")))
