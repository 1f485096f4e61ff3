"""Hits as data sets for detection tools. Each query is a class."""

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import PurePosixPath
from typing import Any
from xml.etree import ElementTree

import numpy as np

from lookalike.core.errors import PictureError
from lookalike.core.hits import Hit, Hits
from lookalike.core.masks import Mask
from lookalike.formats.copies import copy_of
from lookalike.formats.originals import CHANGED, by_picture, each_original
from lookalike.formats.tables import csv_rows, field_columns, record, whole_box
from lookalike.output.names import distinct, portable, printable
from lookalike.output.writer import Files
from lookalike.pictures.identity import holds

_TRAIN_PER_VAL = 4
_INSET = 2e-7
"""Keeps an edge inside 0..1 when it is worked out from rounded numbers, in single precision."""


def coco(
    hits: Hits, notes: list[str], more: Callable[[Any], dict[str, Any]] = lambda hit: {}
) -> bytes:
    """Return a COCO data set whose annotations also carry their scores, and `more` of each hit."""
    categories = {query: number for number, query in enumerate(hits.queries, 1)}
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    masked = _is_masked(hits, notes)
    for found in _pictures(hits):
        first = found[0]
        if first.content and os.path.lexists(first.path) and not holds(first.path, first.content):
            notes.append(printable(str(PictureError(str(first.path), CHANGED))))
            continue
        # Other tools know no pages, and would show page 1 under the file's own name.
        name = first.image if first.page == 1 else f"{first.image}_page{first.page}.png"
        place = {"file_name": name, "source": first.image, "page": int(first.page)}
        place |= {"catalogue": dict(first.fields)} if first.fields else {}
        width, height = map(int, first.size)
        images.append({"id": len(images) + 1, **place, "width": width, "height": height})
        for hit in found:
            box = whole_box(hit)
            polygons = _mask(hit).polygons() if masked else []
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": len(images),
                    "category_id": categories[hit.query],
                    "bbox": box,
                    "area": round(hit.mask.area, 1) if hit.mask else box[2] * box[3],
                    "iscrowd": 0,
                    "segmentation": [polygon.ravel().tolist() for polygon in polygons],
                    "score": record(hit)["score"],
                    **more(hit),
                }
            )
    dataset = {
        "info": {"description": "Matches found by lookalike. The ids hold only within this file."},
        "licenses": [],
        "categories": [{"id": number, "name": query} for query, number in categories.items()],
        "images": images,
        "annotations": annotations,
    }
    return f"{json.dumps(dataset)}\n".encode()


def voc(hits: Hits, notes: list[str]) -> Files:
    """Yield a PASCAL VOC set, whose folders mirror the collection's."""
    pictures = _pictures(hits)
    stems, suffixes, key = _stems(pictures, "/"), {}, {}
    for found, copy in each_original(pictures, copy_of, notes):
        suffixes[found[0]] = copy.suffix
        yield f"JPEGImages/{stems[found[0]]}{copy.suffix}", copy.data
    for found in pictures:
        first = found[0]
        if first in suffixes or not os.path.lexists(first.path):  # its drive may only be away
            suffix = suffixes.get(first, first.path.suffix if first.page == 1 else ".png")
            key[name := f"Annotations/{stems[first]}.xml"] = first
            yield name, _voc_file(found, stems[first] + suffix)
    yield "ImageSets/Main/default.txt", _lines(stems[hit] for hit in key.values())
    labels = list(map(printable, hits.queries))
    if all(re.fullmatch(r"[^\s#:][^:]*", label) for label in labels):
        yield "labelmap.txt", _lines(f"{label}:::" for label in labels)
    else:  # Datumaro, on which CVAT is built, takes any label in this form
        yield "dataset_meta.json", json.dumps({"labels": labels}).encode()
    yield "files.csv", _key(key)


def yolo(hits: Hits, notes: list[str]) -> Files:
    """Yield a set in Ultralytics' layout. Its folders are flat, as other readers need."""
    classes = {query: number for number, query in enumerate(hits.queries)}
    pictures = _pictures(hits)
    stems, split, key = _stems(pictures, "_"), _Split(pictures), {}
    shape = _polygon if _is_masked(hits, notes) else _shares
    for found, copy in each_original(split.order, copy_of, notes):
        name = f"{split.side(found, copy.pixels)}/{stems[found[0]]}"
        key[f"labels/{name}.txt"] = found[0]
        yield f"images/{name}{copy.suffix}", copy.data
        yield f"labels/{name}.txt", _lines(f"{classes[h.query]} {shape(h)}" for h in found)
    has_val = any(name.startswith("labels/val/") for name in key)
    if key and not has_val:
        notes.append("The set has only one different picture, so it is validated on that too.")
    labels = list(map(printable, classes))
    # Without a `path`, these are relative to the file, wherever it is. JSON's strings are YAML's.
    folders = ["train: images/train", f"val: images/{'val' if has_val else 'train'}"]
    names = f"names: {json.dumps(labels, ensure_ascii=False)}"
    yield "data.yaml", _lines([*folders, f"nc: {len(labels)}", names])
    yield "classes.txt", _lines(labels)
    yield "files.csv", _key(key)


class _Split:
    """Deals pictures to train and val one by one, as they turn out to be readable and new.

    Each class gives val about a fifth of its pictures, once it has one to train on.
    """

    def __init__(self, pictures: list[list[Hit]]) -> None:
        self._totals = Counter(query for found in pictures for query in {h.query for h in found})
        self._dealt = Counter[tuple[str, str]]()
        self._sides: dict[bytes, str] = {}
        self.order = sorted(pictures, key=self._turn)
        """Shuffled alike on every run. Common classes lead, as the second picture goes to val."""

    def side(self, found: list[Hit], pixels: bytes) -> str:
        """Return 'train' or 'val', and the same again for the same pixels."""
        if pixels not in self._sides:
            queries, rarest, dealt = {hit.query for hit in found}, self._rarest(found), self._dealt
            due = dealt[rarest, "train"] > _TRAIN_PER_VAL * dealt[rarest, "val"]
            held_out = len(self._sides) == 1 or (due and all(dealt[q, "train"] for q in queries))
            self._sides[pixels] = "val" if held_out else "train"
            dealt.update((query, self._sides[pixels]) for query in queries)
        return self._sides[pixels]

    def _rarest(self, found: list[Hit]) -> str:
        return min((self._totals[hit.query], hit.query) for hit in found)[1]

    def _turn(self, found: list[Hit]) -> tuple[int, str, bytes]:
        rarest, name = self._rarest(found), os.fsencode(f"{found[0].image}#{found[0].page}")
        return -self._totals[rarest], rarest, hashlib.sha256(name).digest()


def _shares(hit: Hit) -> str:
    """Return a box's centre and size as shares of its picture."""
    corners = hit.box.scaled(1 / hit.size[0], 1 / hit.size[1]).corners
    left, top, right, bottom = (min(max(edge, _INSET), 1 - _INSET) for edge in corners)
    shares = ((left + right) / 2, (top + bottom) / 2, right - left, bottom - top)
    return " ".join(f"{share:.8f}" for share in shares)


def _polygon(hit: Hit) -> str:
    """Return a mask's one polygon as shares of its picture.

    A reader takes its bounds for the box, so threads lead to any side that the mask falls short of.
    """
    points, (left, top, right, bottom) = _mask(hit).polygon(), hit.box.corners
    for axis, edge in ((0, left), (1, top), (0, right), (1, bottom)):
        nearest = int(abs(points[:, axis] - edge).argmin())
        if (gap := edge - points[nearest, axis]) != 0:
            thread = points[[nearest, nearest]]
            thread[0, axis] += gap
            points = np.insert(points, nearest + 1, thread[: 1 + (abs(gap) >= 1)], axis=0)
    return " ".join(f"{share:.7f}" for share in (points / hit.size).clip(_INSET, 1 - _INSET).flat)


def _is_masked(hits: Hits, notes: list[str]) -> bool:
    """Whether a set has masks. Then every object needs one, or its readers drop them or fail."""
    bare = sum(hit.mask is None for hit in hits)
    if 0 < bare < len(hits):
        notes.append(
            f"{bare:,} of the {len(hits):,} boxes have no mask, so the whole box stands in for it."
        )
    return bare < len(hits)


def _mask(hit: Hit) -> Mask:
    return hit.mask or Mask.filling(hit.box)


def _pictures(hits: Hits) -> list[list[Hit]]:
    """Group the hits. Those of a copy that has gone follow it to its twin, and count once."""
    return [list({(h.query, h.box): h for h in found}.values()) for found in by_picture(hits)]


def _stems(pictures: list[list[Hit]], joint: str) -> dict[Hit, str]:
    """Name each picture, given by its first hit, after its path. No page takes a file's name."""
    firsts, stems = sorted((found[0] for found in pictures), key=lambda hit: hit.page > 1), []
    for hit in firsts:
        path = PurePosixPath(hit.image)
        folders = [part for part in path.parent.parts if part.strip("/") not in ("", "..")]
        stem = joint.join([*folders, path.stem + (f"_page{hit.page}" if hit.page > 1 else "")])
        stems.append("/".join(map(portable, stem.split("/"))))
    return dict(zip(firsts, distinct(stems), strict=True))


def _key(named: dict[str, Hit]) -> bytes:
    rows = ({"file": name} | record(named[name]) for name in sorted(named))
    return csv_rows(
        ("file", "image", "page", "path", "content", *field_columns(named.values())), rows
    )


def _lines(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def _voc_file(found: list[Hit], filename: str) -> bytes:
    first = found[0]
    root = ElementTree.Element("annotation")
    _add(root, folder="JPEGImages", filename=filename, segmented=0)
    _add(ElementTree.SubElement(root, "size"), width=first.size[0], height=first.size[1], depth=3)
    for hit in found:
        x, y, width, height = whole_box(hit)
        item = ElementTree.SubElement(root, "object")
        _add(item, name=hit.query, pose="Unspecified", truncated=0, difficult=0)
        _add(item, score=record(hit)["score"])
        corners = ElementTree.SubElement(item, "bndbox")  # counted from 1, both ends included
        _add(corners, xmin=x + 1, ymin=y + 1, xmax=x + width, ymax=y + height)
    ElementTree.indent(root)
    return f"{ElementTree.tostring(root, encoding='unicode')}\n".encode()


def _add(parent: ElementTree.Element, **children: object) -> None:
    for tag, value in children.items():
        ElementTree.SubElement(parent, tag).text = printable(str(value))
