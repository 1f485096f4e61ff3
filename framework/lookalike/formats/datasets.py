"""Hits as annotations for detection tools. Each query is a class; no picture is opened."""

import json
from pathlib import PurePosixPath
from typing import Any
from xml.etree import ElementTree

from lookalike.core.hits import Hit, Hits
from lookalike.formats.tables import csv_rows, record, whole_box
from lookalike.output.names import distinct, printable, shortened


def coco(hits: Hits) -> bytes:
    """Return a COCO data set whose annotations also carry their scores."""
    categories = {query: number for number, query in enumerate(hits.queries, 1)}
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for number, found in enumerate(_by_picture(hits), 1):
        first = found[0]
        width, height = map(int, first.size)
        place = {"file_name": first.image, "page": int(first.page)}
        images.append({"id": number, **place, "width": width, "height": height})
        for hit in found:
            box = whole_box(hit)
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": number,
                    "category_id": categories[hit.query],
                    "bbox": box,
                    "area": box[2] * box[3],
                    "iscrowd": 0,
                    "segmentation": [],
                    "score": record(hit)["score"],
                }
            )
    dataset = {
        "info": {"description": "Matches found by lookalike"},
        "licenses": [],
        "categories": [{"id": number, "name": query} for query, number in categories.items()],
        "images": images,
        "annotations": annotations,
    }
    return f"{json.dumps(dataset)}\n".encode()


def voc(hits: Hits) -> dict[str, bytes]:
    """Return PASCAL VOC XML, a file a picture."""
    named = _label_files(hits, "Annotations", ".xml")
    return {name: _voc_file(found) for name, found in named.items()} | _key(named)


def yolo(hits: Hits) -> dict[str, bytes]:
    """Return YOLO labels, a file a picture: class, centre and size as shares of the picture."""
    classes = {query: number for number, query in enumerate(hits.queries)}

    def line(hit: Hit) -> str:
        x, y, width, height = hit.box.scaled(1 / hit.size[0], 1 / hit.size[1])
        shares = (x + width / 2, y + height / 2, width, height)
        return f"{classes[hit.query]} {' '.join(f'{share:.8f}' for share in shares)}\n"

    named = _label_files(hits, "labels", ".txt")
    files = {name: "".join(map(line, found)).encode() for name, found in named.items()}
    files["classes.txt"] = "".join(f"{printable(query)}\n" for query in classes).encode()
    return files | _key(named)


def _by_picture(hits: Hits) -> list[list[Hit]]:
    groups: dict[tuple[str, int], list[Hit]] = {}
    for hit in hits:
        groups.setdefault((hit.image, hit.page), []).append(hit)
    return [groups[key] for key in sorted(groups)]


def _label_files(hits: Hits, folder: str, suffix: str) -> dict[str, list[Hit]]:
    """Name each picture's label file after its path, which is how these tools pair them."""
    groups = _by_picture(hits)
    stems = []
    for first, *_ in groups:
        path = PurePosixPath(first.image)
        inside = [part for part in path.parent.parts if part.strip("/") not in ("", "..")]
        page = f"_page{first.page}" if first.page > 1 else ""
        stems.append("/".join([folder, *inside, shortened(path.stem) + page]))
    return {stem + suffix: found for stem, found in zip(distinct(stems), groups, strict=True)}


def _key(named: dict[str, list[Hit]]) -> dict[str, bytes]:
    rows = ({"file": name} | record(found[0]) for name, found in named.items())
    return {"files.csv": csv_rows(("file", "image", "page", "path"), rows)}


def _voc_file(found: list[Hit]) -> bytes:
    first = found[0]
    root = ElementTree.Element("annotation")
    _add(root, folder=first.path.parent.name, filename=first.path.name, path=first.path)
    _add(root, page=first.page, segmented=0)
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
