"""Read PASCAL VOC: a devkit's year, or the XML files that labelling tools write."""

import re
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from lookalike.core.boxes import Box
from lookalike.evaluation.sets.annotations import Annotations, originals
from lookalike.evaluation.sets.fields import blaming, flag_of, label_of, lines_of, page_of
from lookalike.evaluation.sets.folders import (
    Finder,
    matching,
    picture_folder,
    spelt,
    split_folders,
    subfolders,
)
from lookalike.evaluation.sets.labelled import Frame, LabelledBox, LabelledSet

if TYPE_CHECKING:
    from lxml.etree import _Element as Element

Files = dict[str, Path | None]
"""XML files by path without suffix. One that a split lists may be missing."""

_VERDICT = re.compile(r".*\s(-?1|0)")


def splits_of(path: Path) -> dict[str, Files]:
    """Return each split's files."""
    for folder in subfolders(path, "annotations", "annotation", "annots", "labels", "xmls", "xml"):
        if files := _xml_files(folder, "**/*.xml"):
            parts = {} if _xml_files(folder, "*.xml") else split_folders(folder)
            break
    else:
        files, parts = _xml_files(path, "*.xml"), {}
    if not files:
        return {}
    listed = {
        split: {name: files.get(name) or files.get(name.rpartition(".")[0]) for name in names}
        for split, names in _lists(path).items()
    }
    divided = {split: _xml_files(part, "**/*.xml") for split, part in parts.items()}
    return listed or {split: own for split, own in divided.items() if own} or {"all": files}


def _xml_files(folder: Path, pattern: str) -> Files:
    files = sorted(matching(folder, pattern))
    return {spelt(file.relative_to(folder).with_suffix("").as_posix()): file for file in files}


def _lists(path: Path) -> dict[str, list[str]]:
    """Return the names in each split's list. `cat_train.txt` only says which show a cat."""
    lists = {}
    for file in list(matching(path, "imagesets/main/*.txt")) or matching(path, "imagesets/*.txt"):
        names = [spelt(line) for line in lines_of(file) if line and not line.startswith("# ")]
        if names and not ("_" in file.stem and all(map(_VERDICT.fullmatch, names))):
            lists[file.stem] = names
    return lists


def read(path: Path, splits: dict[str, Files], split: str, images: Path | None) -> LabelledSet:
    """Return a split."""
    usual = [*subfolders(path, "jpegimages", "images", "data"), path]
    made_from = originals(path, images)
    names = [*splits[split], *(image for image, _ in made_from.values())]
    folder, find = picture_folder(images, usual, split, names)
    found, stems = Annotations(), {name for each in splits.values() for name in each}
    # Datumaro, and so CVAT, writes no XML for a picture that shows nothing.
    is_datumaro = any(matching(path, "labelmap.txt", "dataset_meta.json"))
    for name, file in splits[split].items():
        if file is None:
            if bare := is_datumaro and find.exactly(name):
                found.include(bare[:1])
            else:
                found.missing.append(name)
            continue
        with blaming(file):
            root = _parsed(file)
            place = find.page(made_from.get(file)) or _picture(root, name, find, stems)
            if place is None:
                found.missing.append(name)
                continue
            found.claim(*place, name)
            # Not `iter`: a <part> has a name and a box too, and is no object.
            if objects := root.findall("{*}object"):
                found.boxes += [_object(*place, element) for element in objects]
                size = _text(root, "size", "width"), _text(root, "size", "height")
                found.frames += Frame.declared(*place, *size, file)
    return found.as_set(path, "voc", folder, split, splits)


def _parsed(file: Path) -> "Element":
    from lxml import etree

    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True)
    root = etree.fromstring(file.read_bytes(), parser)
    if (tag := etree.QName(root).localname) != "annotation":
        raise ValueError(f"it holds <{tag}>, not <annotation>")
    for entity in root.iter(etree.Entity):
        raise ValueError(f"the entity {entity.text} is not expanded. Write its text in its place")
    return root


def _text(element: "Element", *tags: str) -> str:
    return element.findtext("/".join(f"{{*}}{tag}" for tag in tags), "").strip()


def _picture(root: "Element", name: str, find: Finder, stems: set[str]) -> tuple[str, int] | None:
    """Return the file and page that the annotation of this name is for, if it is there.

    Files are often renamed after labelling, which leaves <filename> stale. So that counts only
    if it agrees with the name, or no other annotation is named for that picture.
    """
    own, page = PurePosixPath(name), page_of(_text(root, "page"))
    inside = own.parent / PurePosixPath(spelt(_text(root, "filename"))).name
    if image := (inside.stem == own.name and find(str(inside))) or find(name):
        return image, page
    if inside != own.parent and (image := find(str(inside)) or find(inside.name)):
        other = PurePosixPath(image).with_suffix("")
        if page > 1 or stems.isdisjoint([str(other), other.name]):
            return image, page
    return None


def _object(image: str, page: int, element: "Element") -> LabelledBox:
    def required(*tags: str) -> str:
        if text := _text(element, *tags):
            return text
        raise ValueError(f"an object has no <{'/'.join(tags)}>")

    *starts, right, bottom = (
        float(required("bndbox", tag)) for tag in ("xmin", "ymin", "xmax", "ymax")
    )
    # Corners are counted from 1, and both are inside the box. Many tools write 0 at the edge.
    left, top = (max(start - 1, min(start, 0)) for start in starts)
    box, difficult = Box.of((left, top, right - left, bottom - top)), _text(element, "difficult")
    return LabelledBox(image, box, label_of(required("name")), flag_of(difficult), page)
