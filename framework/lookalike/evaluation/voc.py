"""Read PASCAL VOC: a devkit's year, or the loose XML files that labelling tools write."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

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
    find, boxes, frames = Finder.of(folder), list[LabelledBox](), list[Frame]()
    found, missing = dict[str, str](), list[str]()
    for name in names:
        file, image = notes / f"{name}.xml", None
        if file.is_file():
            with blaming(file):
                root = ElementTree.parse(file).getroot()
                if root.tag != "annotation":
                    raise ValueError(f"it holds <{root.tag}>, not <annotation>")
                if image := find(name) or _named_inside(root, find, notes):
                    if found.setdefault(image, name) != name:
                        raise ValueError(f"{found[image]}.xml is for {image} too. Remove one")
                    # Not `iter`: a <part> has a name and a box too, and is no object.
                    if objects := root.findall("object"):
                        boxes += [_object(image, element) for element in objects]
                        size = root.findtext("size/width"), root.findtext("size/height")
                        frames += Frame.declared(image, *size, file)
        if not image:
            missing.append(name)
    return LabelledSet(
        path,
        "voc",
        folder,
        require_pictures(found, folder, f"the split {split!r}"),
        tuple(boxes),
        split=split,
        splits=tuple(sorted(lists)) or (split,),
        gaps=shortfall(missing, len(names), f"annotated pictures of {split!r}"),
        frames=tuple(frames),
    )


def _named_inside(root: ElementTree.Element, find: Finder, notes: Path) -> str | None:
    """Return the picture in <filename>, unless that has an annotation of its own name.

    Files are often renamed after labelling, which leaves <filename> stale.
    """
    image = find(root.findtext("filename", "").strip())
    own = PurePosixPath(image).with_suffix(".xml") if image else None
    return None if own and ((notes / own).exists() or (notes / own.name).exists()) else image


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
    return LabelledBox(image, box, label_of(text("name")), flag(element.findtext("difficult")))
