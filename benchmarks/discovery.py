"""Measure `lookalike discover`, and the folding of duplicates.

python benchmarks/discovery.py groups SET INDEX       against a set's truth.csv
python benchmarks/discovery.py resave FOLDER OUT      pictures, each saved again in two ways
python benchmarks/discovery.py folding INDEX          of such a folder, or of one without copies
python benchmarks/discovery.py search SET INDEX       what folding adds to a search
python benchmarks/discovery.py time INDEX...          from a cold start, with nothing kept
"""

import argparse
import csv
import os
import shutil
import subprocess
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from PIL import Image

from lookalike import Index, overlaps, read_queries

FILTERS = [Image.Resampling[name] for name in ("LANCZOS", "BICUBIC", "BILINEAR", "BOX")]


def judge(motifs, truth):
    """A thing is found if a group holds 80% of its copies, at IoU 0.5, and is 95% pure."""
    with truth.open(newline="") as file:
        rows = list(csv.DictReader(file))
    copies, by_image = Counter(row["label"] for row in rows), defaultdict(list)
    for row in rows:
        box = [float(row[key]) for key in ("x", "y", "width", "height")]
        by_image[row["image"]].append((row["label"], *box))
    found, fits = {}, []
    for rank, group in enumerate(motifs, 1):
        right = {
            (label, hit.image, *box): fit
            for hit in group
            for label, *box in by_image[hit.image]
            if (fit := overlaps(hit.box, box)[0, 0]) >= 0.5
        }
        for label, count in Counter(label for label, *_ in right).most_common(1):
            if count >= 0.8 * copies[label] and count >= 0.95 * len(group):
                found.setdefault(label, (rank, count))
                fits += right.values()
    print(f"{len(found)} of {len(copies)} things found, among {len(motifs)} motifs")
    if found:
        ranks, counts = zip(*found.values(), strict=True)
        print(f"They have the ranks up to {max(ranks)}, and {sum(counts)} of {len(rows)} copies")
        print(f"Median IoU {np.median(fits):.2f}")


def groups(arguments):
    judge(Index(arguments.index).discover(seed=arguments.seed).motifs, arguments.set / "truth.csv")


def resave(arguments):
    """Copies are 0.3 to 1.5 times the size, as JPEG or WebP of quality 30 to 95, PNG or TIFF."""
    random = np.random.default_rng(arguments.seed)
    arguments.out.mkdir(parents=True)
    for path in random.permutation(sorted(arguments.folder.iterdir()))[: arguments.pictures]:
        shutil.copyfile(path, arguments.out / path.name)
        image = Image.open(path).convert("RGB")
        for number in range(2):
            scale = 1 if random.random() < 0.3 else np.exp(random.uniform(*np.log([0.3, 1.5])))
            size = [round(side * scale) for side in image.size]
            suffix = random.choice(["jpg", "webp", "png", "tif"], p=[0.6, 0.2, 0.1, 0.1])
            quality = {} if suffix in ("png", "tif") else {"quality": int(random.integers(30, 96))}
            copy = image.resize(size, FILTERS[random.integers(len(FILTERS))])
            name = f"{path.stem}~{number}-{scale:.2f}-{quality.get('quality', 100)}.{suffix}"
            copy.save(arguments.out / name, **quality)


def folding(arguments):
    """A copy's name is its original's, and then ~."""
    index = Index(arguments.index)
    families = [[hit.image for hit in group] for group in index.discover().duplicates]
    folded = false = 0
    for family in families:
        stems = {name: name.partition("~")[0].rsplit(".", 1)[0] for name in family}
        originals = {stem for name, stem in stems.items() if "~" not in name}
        folded += sum("~" in name and stem in originals for name, stem in stems.items())
        if len(set(stems.values())) > 1:
            false += 1
            print("Different names:", *family)
    copies = sum("~" in path.name for path in index.folder.iterdir())
    print(f"{folded} of {copies} copies are with their originals; {false} groups mix names")


def timed(arguments):
    for path in arguments.indexes:
        for kept in path.glob("*/discovery-*"):
            shutil.rmtree(kept)
        started = time.perf_counter()
        command = [sys.executable, "-m", "lookalike", "discover", "--index", path]
        child = subprocess.Popen([*command, "--format", "csv"], stdout=subprocess.DEVNULL)
        *_, used = os.wait4(child.pid, 0)
        print(
            f"{len(Index(path)):,} pictures: {time.perf_counter() - started:.1f} s,"
            f" {used.ru_utime + used.ru_stime:.1f} s of CPU, {used.ru_maxrss / 1024:,.0f} MB"
        )


def search(arguments):
    """Each query is timed once each way, so that no pair of pictures has been compared before."""
    index, seconds = Index(arguments.index), defaultdict(list)
    for query in read_queries(arguments.set / "queries.csv").queries()[:21]:
        index.search(query)
        for fold in (False, True):
            started = time.perf_counter()
            index.search(query, fold_duplicates=fold)
            seconds[fold].append(time.perf_counter() - started)
    for fold, (first, *others) in seconds.items():
        print(f"{fold=}: {1000 * np.median(others):.0f} ms, and {1000 * first:.0f} ms at first")


COMMANDS = {
    "groups": (groups, "set", "index"),
    "resave": (resave, "folder", "out"),
    "folding": (folding, "index"),
    "search": (search, "set", "index"),
    "time": (timed, "indexes"),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    for name, (command, *paths) in COMMANDS.items():
        own = commands.add_parser(name)
        own.set_defaults(command=command)
        own.add_argument("--seed", type=int, default=0)
        own.add_argument("--pictures", type=int)
        for path in paths:
            own.add_argument(path, type=Path, nargs="+" if path.endswith("s") else None)
    arguments = parser.parse_args()
    arguments.command(arguments)
