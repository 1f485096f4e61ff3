"""Make labelled sets of several kinds, in the layout that `lookalike evaluate` reads.

    python benchmarks/make_sets.py draw VOC2007 IMAGES OUT [--seed N] [--avoid SET ...]
    python benchmarks/make_sets.py KIND SET OUT [--seed N]

`draw` takes 1,400 photographs and queries of every class from VOC `trainval`. From such a set:

    pasted    each query's object, 80 to 120 pixels long and relit, in ten other photographs
    tilted    the same at 80 to 240 pixels, and turned by up to 6 degrees
    turned    30 objects at 120 to 200 pixels, squeezed by up to 0.7 and at any angle, in 600 photos
    small     30 objects, upright, at a sixteenth to an eighth of photos enlarged to 1,500 pixels
    drawings  the queries as line drawings, and the gallery unchanged
    sketches  the gallery as line drawings too
    prints    the gallery as grainy monochrome prints too, and the queries likewise
"""

import argparse
import csv
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from skimage.feature import canny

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


def draw(arguments, random):
    taken = {path.name for folder in arguments.avoid for path in folder.glob("*/*.jpg")}
    stems = (arguments.source / "ImageSets/Main/trainval.txt").read_text().split()
    names = random.permutation([f"{stem}.jpg" for stem in stems if f"{stem}.jpg" not in taken])
    objects = {}
    for name in names:
        objects[name] = []
        for tag in ElementTree.parse(arguments.source / "Annotations" / f"{name[:-4]}.xml").findall(
            "object"
        ):
            left, top, right, bottom = (
                int(tag.findtext(f"bndbox/{k}")) for k in ("xmin", "ymin", "xmax", "ymax")
            )
            box = left - 1, top - 1, right - left + 1, bottom - top + 1
            objects[name].append(
                (
                    box,
                    tag.findtext("name"),
                    int(tag.findtext("difficult")),
                    int(tag.findtext("truncated")),
                )
            )
    truth, queries, counts = [], [], {}
    for name in names[:1400]:
        shutil.copy(arguments.images / name, arguments.out / "gallery")
        truth += [(name, *box, label, difficult) for box, label, difficult, _ in objects[name]]
    for name in names[1400:]:
        for box, label, difficult, truncated in objects[name]:
            if (
                not difficult
                and not truncated
                and min(box[2:]) >= 64
                and counts.get(label, 0) < arguments.per_class
            ):
                counts[label] = counts.get(label, 0) + 1
                shutil.copy(arguments.images / name, arguments.out / "queries")
                queries.append((f"q{len(queries):03}", f"queries/{name}", *box, label))
                break
    write(arguments.out, queries, truth)


def relit(image, random):
    gamma, tint = np.exp(random.uniform(-0.4, 0.4)), random.uniform(0.85, 1.15, 3)
    values = (np.asarray(image) / 255) ** gamma * tint * random.uniform(0.7, 1.1)
    lit = Image.fromarray((255 * values.clip(0, 1)).astype(np.uint8))
    return ImageEnhance.Contrast(lit).enhance(random.uniform(0.7, 1.2))


def paste(arguments, random, lengths, tilt, *, squeeze=1, enlarge=None, things=100, others=None):
    source, out = arguments.source, arguments.out
    hosts = list(random.permutation(sorted((source / "gallery").iterdir())))
    queries, truth, rows = [], [], read(source / "queries.csv")

    def opened(path):
        host = Image.open(path).convert("RGB")
        return ImageOps.contain(host, (enlarge, enlarge)) if enlarge else host

    for row in random.permutation(rows)[:things] if things < len(rows) else rows:
        x, y, width, height = (int(row[key]) for key in BOX)
        shutil.copy(source / row["image"], out / "queries")
        queries.append((row["query"], row["image"], x, y, width, height, row["query"]))
        thing = Image.open(source / row["image"]).convert("RGB").crop((x, y, x + width, y + height))
        for _ in range(10):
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
    parser.add_argument("--per-class", type=int, default=5)
    parser.add_argument(
        "--avoid", type=Path, nargs="*", default=[], help="sets whose pictures to leave out"
    )
    arguments = parser.parse_args()
    for folder in ("gallery", "queries"):
        (arguments.out / folder).mkdir(parents=True)
    KINDS[arguments.kind](arguments, np.random.default_rng(arguments.seed))
