"""Make labelled sets of several kinds, in the layout that `lookalike evaluate` reads.

    python benchmarks/make_sets.py KIND SOURCE [IMAGES] OUT [--seed N]

From VOC 2007's folder and that of its `trainval` IMAGES, without those of `--avoid SET ...`:

    draw      1,400 photographs, and queries of every class
    crowds    300 photographs in which three or more of a class touch a neighbour
    distant   300 photographs in which no object is a third of the picture's length
    heads     200 photographs in which people's heads are boxed: a query for a part of a thing
    cars      side views of cars in a sixth of 600 photographs; bicycles, likewise

From the folder of a public set:

    pedestrians  Penn-Fudan (Wang et al., 2007)
    paintings    300 pictures of People-Art (Westlake, Cai and Hall, 2016)
    cells        150 blood smears of BCCD

From a set that `draw` made:

    motifs    five objects, each 120 to 200 pixels long and squeezed, in a sixth of 600 photographs
    pasted    each query's object, 80 to 120 pixels long and relit, in ten other photographs
    tilted    the same at 80 to 240 pixels, and turned by up to 6 degrees
    turned    30 objects at 120 to 200 pixels, squeezed by up to 0.7 and at any angle, in 600 photos
    small     30 objects, upright, at a sixteenth to an eighth of photos enlarged to 1,500 pixels
    drawings  the queries as line drawings, and the gallery unchanged
    sketches  the gallery as line drawings too
    prints    the gallery as grainy monochrome prints too, and the queries likewise

`--pictures N` makes a drawn or pasted set smaller.
"""

import argparse
import csv
import re
import shutil
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from skimage.feature import canny

from lookalike import overlaps

BOX = ("x", "y", "width", "height")
QUERY_COLUMNS = ("query", "image", *BOX, "label")
TRUTH_COLUMNS = ("image", *BOX, "label", "difficult")


def read(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def write(out, queries, truth):
    for name, columns, rows in (
        ("queries", QUERY_COLUMNS, queries),
        ("truth", TRUTH_COLUMNS, truth),
    ):
        with (out / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([columns, *rows])


class Thing(NamedTuple):
    box: tuple[int, int, int, int]
    label: str
    difficult: int = 0
    truncated: int = 0
    pose: str = ""


def from_corners(left, top, right, bottom):
    """Return the box for corners that count from 1 and are both inside it."""
    return left - 1, top - 1, right - left + 1, bottom - top + 1


def annotated(path, tags="object"):
    """Return the things in a file of VOC's kind."""
    return [
        Thing(
            from_corners(
                *(
                    round(float(tag.findtext(f"bndbox/{k}")))
                    for k in ("xmin", "ymin", "xmax", "ymax")
                )
            ),
            tag.findtext("name"),
            int(tag.findtext("difficult", 0)),
            int(tag.findtext("truncated", 0)),
            tag.findtext("pose"),
        )
        for tag in ElementTree.parse(path).findall(tags)
    ]


def voc(arguments, random):
    """Return the things in each picture of `trainval`, shuffled."""
    taken = {path.name for folder in arguments.avoid for path in folder.glob("*/*.jpg")}
    stems = (arguments.source / "ImageSets/Main/trainval.txt").read_text().split()
    return {
        arguments.images / f"{stem}.jpg": annotated(arguments.source / f"Annotations/{stem}.xml")
        for stem in random.permutation([stem for stem in stems if f"{stem}.jpg" not in taken])
    }


def assemble(out, things, gallery, per_class, suits=lambda thing: True):
    """Write a set whose queries are whole, large things in the pictures outside the gallery."""
    truth, queries, counts = [], [], Counter()
    for path in gallery:
        shutil.copy(path, out / "gallery")
        truth += [(path.name, *each.box, each.label, each.difficult) for each in things[path]]
    found = Counter(label for _, label in {(row[0], row[5]) for row in truth if not row[6]})
    for path in [path for path in things if path not in gallery]:
        for each in filter(suits, things[path]):
            whole = not (each.difficult or each.truncated) and min(each.box[2:]) >= 64
            if whole and found[each.label] >= 10 and counts[each.label] < per_class:
                counts[each.label] += 1
                shutil.copy(path, out / "queries")
                queries.append(
                    (f"q{len(queries):03}", f"queries/{path.name}", *each.box, each.label)
                )
                break
    write(out, queries, truth)


def draw(arguments, random, pictures=1400, wanted=lambda path, things: True):
    things = voc(arguments, random)
    gallery = [path for path in things if wanted(path, things[path])]
    assemble(arguments.out, things, gallery[: arguments.pictures or pictures], arguments.per_class)


def is_crowd(path, things):
    labels = np.array([each.label for each in things])
    boxes = [each.box for each in things]
    touching = (overlaps(boxes, boxes) > 0) & (labels == labels[:, np.newaxis])
    return max(Counter(labels[touching.sum(axis=1) > 1]).values(), default=0) >= 3


def is_distant(path, things):
    return 3 * max(max(each.box[2:]) for each in things) < max(Image.open(path).size)


def heads(arguments, random):
    files = {path: f"Annotations/{path.stem}.xml" for path in voc(arguments, random)}
    parts = {p: annotated(arguments.source / f, "*/part[name='head']") for p, f in files.items()}
    things = {path: some for path, some in parts.items() if some}
    assemble(arguments.out, things, list(things)[: arguments.pictures or 200], 30)


def side_views(arguments, random, label, least_aspect):
    def suits(thing):
        wide = thing.box[2] >= max(least_aspect * thing.box[3], 100)
        return thing.label == label and wide and thing.pose in ("Left", "Right")

    things = voc(arguments, random)
    some = [path for path in things if any(suits(t) and not t.difficult for t in things[path])]
    others = [path for path in things if all(each.label != label for each in things[path])]
    some = some[: min(2 * len(some) // 3, 100)]
    assemble(arguments.out, things, some + others[: 5 * len(some)], 20, suits)


def pedestrians(arguments, random):
    things = {}
    for path in random.permutation(sorted(arguments.source.glob("PNGImages/*.png"))):
        text = (arguments.source / f"Annotation/{path.stem}.txt").read_text()
        corners = re.findall(r"\((\d+), (\d+)\) - \((\d+), (\d+)\)", text)
        things[path] = [Thing(from_corners(*map(int, each)), "person") for each in corners]
    assemble(arguments.out, things, list(things)[:140], 30)


def paintings(arguments, random):
    things, source = {}, arguments.source
    for file in random.permutation(sorted(source.glob("Annotations/*/*.jpg.xml"))):
        if (path := source / "JPEGImages" / file.parent.name / file.stem).exists():
            things[path] = annotated(file)
    assemble(arguments.out, things, list(things)[:300], 30)


def cells(arguments, random):
    paths = random.permutation(sorted(arguments.source.glob("JPEGImages/*.jpg")))
    things = {path: annotated(arguments.source / f"Annotations/{path.stem}.xml") for path in paths}
    assemble(arguments.out, things, list(things)[:150], 10)


def relit(image, random):
    gamma, tint = np.exp(random.uniform(-0.4, 0.4)), random.uniform(0.85, 1.15, 3)
    values = (np.asarray(image) / 255) ** gamma * tint * random.uniform(0.7, 1.1)
    lit = Image.fromarray((255 * values.clip(0, 1)).astype(np.uint8))
    return ImageEnhance.Contrast(lit).enhance(random.uniform(0.7, 1.2))


def paste(
    arguments, random, lengths, tilt, *, squeeze=1, enlarge=None, things=100, copies=10, others=None
):
    source, out = arguments.source, arguments.out
    hosts = list(random.permutation(sorted((source / "gallery").iterdir()))[: arguments.pictures])
    queries, truth, rows = [], [], read(source / "queries.csv")
    things = min(things, len(hosts) // copies)

    def opened(path):
        host = Image.open(path).convert("RGB")
        return ImageOps.contain(host, (enlarge, enlarge)) if enlarge else host

    for row in random.permutation(rows)[:things] if things < len(rows) else rows:
        x, y, width, height = (int(row[key]) for key in BOX)
        shutil.copy(source / row["image"], out / "queries")
        queries.append((row["query"], row["image"], x, y, width, height, row["query"]))
        thing = Image.open(source / row["image"]).convert("RGB").crop((x, y, x + width, y + height))
        for _ in range(copies):
            path = hosts.pop()
            host = opened(path)
            room = (0.85 if tilt < 10 else 0.68) * min(host.size)
            scale = min(random.uniform(*lengths), room) / max(width, height)
            sides = np.array([width, height]) * scale
            if squeeze < 1:
                sides[random.integers(2)] *= random.uniform(squeeze, 1)
            copy = relit(thing.resize(np.rint(sides).astype(int).tolist()), random)
            copy = copy.convert("RGBA").rotate(
                random.uniform(-tilt, tilt), Image.Resampling.BICUBIC, expand=True
            )
            corner = tuple(random.integers(0, np.subtract(host.size, copy.size) + 1).tolist())
            host.paste(copy, corner, copy)
            host.save(out / "gallery" / path.name, quality=85)
            truth.append((path.name, *corner, *copy.size, row["query"], 0))
    for path in hosts[:others]:
        if enlarge:
            opened(path).save(out / "gallery" / path.name, quality=85)
        else:
            shutil.copy(path, out / "gallery")
    write(out, queries, truth)


def drawing(image, random):
    lines = canny(np.asarray(image.convert("L")) / 255, 2.5, 0.8, 0.9, use_quantiles=True)
    return Image.fromarray(~lines).convert("L").filter(ImageFilter.MinFilter(3))


def old_print(image, random):
    tones = (
        np.asarray(ImageOps.autocontrast(image.convert("L")).filter(ImageFilter.GaussianBlur(1)))
        / 255
    )
    grainy = (
        0.15
        + 0.7 * tones ** np.exp(random.uniform(-0.5, 0.5))
        + random.normal(0, 0.03, tones.shape)
    )
    return Image.fromarray((255 * grainy.clip(0, 1)).astype(np.uint8))


def restyle(arguments, random, style, folders):
    shutil.copytree(
        arguments.source, arguments.out, dirs_exist_ok=True, copy_function=shutil.copyfile
    )
    for folder in folders:
        for path in sorted((arguments.out / folder).iterdir()):
            style(Image.open(path), random).save(path, quality=90)


KINDS = {
    "draw": draw,
    "crowds": lambda *given: draw(*given, 300, is_crowd),
    "distant": lambda *given: draw(*given, 300, is_distant),
    "heads": heads,
    "cars": lambda *given: side_views(*given, "car", 2),
    "bicycles": lambda *given: side_views(*given, "bicycle", 1.2),
    "pedestrians": pedestrians,
    "paintings": paintings,
    "cells": cells,
    "motifs": lambda *given: paste(
        *given, (120, 200), 6, squeeze=0.8, things=5, copies=100, others=100
    ),
    "pasted": lambda *given: paste(*given, (80, 120), 0),
    "tilted": lambda *given: paste(*given, (80, 240), 6),
    "turned": lambda *given: paste(*given, (120, 200), 180, squeeze=0.7, things=30, others=300),
    "small": lambda *given: paste(*given, (94, 188), 0, enlarge=1500, things=30, others=300),
    "drawings": lambda *given: restyle(*given, drawing, ["queries"]),
    "sketches": lambda *given: restyle(*given, drawing, ["queries", "gallery"]),
    "prints": lambda *given: restyle(*given, old_print, ["queries", "gallery"]),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("source", type=Path)
    parser.add_argument("images", type=Path, nargs="?")
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--pictures", type=int)
    parser.add_argument("--per-class", type=int, default=5)
    parser.add_argument(
        "--avoid", type=Path, nargs="*", default=[], help="sets whose pictures to leave out"
    )
    arguments = parser.parse_args()
    for folder in ("gallery", "queries"):
        (arguments.out / folder).mkdir(parents=True)
    KINDS[arguments.kind](arguments, np.random.default_rng(arguments.seed))
