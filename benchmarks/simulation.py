"""Time lookups in SIMULATED collections, made by repeating the segments of a real index.

    python benchmarks/simulation.py WORK PLANTED FILLER [--pictures 10000 100000 1000000]

PLANTED is a set with copies to find, such as `make_sets.py turned` gives, and FILLER is any other.
Both get a default index. WORK/N.zarr then holds PLANTED's pictures once, and FILLER's again and
again, with each repeat's keypoints perturbed. Cells are hard links, and repeats have the same
originals, so every kind of search works there. The indexes are kept, and 100,000 pictures take
4.5 GB. Past that, the whole filler is repeated by hard links, with its inverted files. So a search
does the work of a larger index, which needs no more memory or disk.
"""

import argparse
import copy
import json
import os
import secrets
import shutil
import time
import warnings
import zlib
from pathlib import Path

import numpy as np

import lookalike
from lookalike.evaluation import read_set
from lookalike.indexing.describers import RowDescriber
from lookalike.indexing.inverter import Inverter
from lookalike.store.bundles import checksum
from lookalike.store.files import write_file_list
from lookalike.store.manifest import FILE, WORKSPACE, FolderEntry, read_manifest, write_manifest
from lookalike.store.postings import InvertedFile
from lookalike.store.rows import SHOWN, RowBundle

MATCHER = "keypoints"
DISTINCT = 100_000
FLIPS = 4
"""Each sign of a repeat's codes is flipped with a chance of 2 to the minus this."""


def linked(bundle, root):
    """Return the name of a new bundle that takes no room."""
    name = f"{bundle.name.partition('-')[0]}-{secrets.token_hex(8)}"
    shutil.copytree(bundle, root / name, copy_function=os.link)
    return name


def renamed(file, names):
    """Return a further link to an inverted file, as if it were made from other bundles of rows."""
    new = file.with_name(linked(file, file.parent))
    text = " ".join(names.get(name, "-" + name[1:]) for name in InvertedFile(file).bundles).encode()
    metadata = json.loads((new / FILE).read_bytes())
    attributes = metadata["attributes"]
    attributes["contents"]["bundles"]["crc32"] = zlib.crc32(text)
    attributes["crc32"] = checksum(attributes["contents"])
    for path, data in ((new / "bundles/c.0", text), (new / FILE, json.dumps(metadata).encode())):
        path.unlink()
        path.write_bytes(data)
    return new.name


def perturbed(bundle, root, random):
    rows = bundle.rows()
    flips = random.integers(0, 2**64, (FLIPS, len(rows.pictures)), np.uint64)
    columns = {**rows.columns, "signs": rows.columns["signs"] ^ np.bitwise_and.reduce(flips)}
    described = [
        {name: column[start:stop] for name, column in columns.items()} | {SHOWN: size}
        for start, stop, size in zip(rows.starts, rows.starts[1:], rows.sizes, strict=False)
    ]
    return RowBundle.write(root, bundle.headers, described)


class Simulation:
    def __init__(self, work, planted, filler):
        self.work, self.labelled = work.resolve(), read_set(planted)
        self.planted, self.filler = (
            lookalike.Index.build(each / "gallery", work / f"{each.name}.zarr").snapshots.open()
            for each in (planted, filler)
        )
        for folder in ("pictures", "rows"):
            (work / folder).mkdir(exist_ok=True)

    def rows(self, repeat, number):
        """Return the filler's rows in one repeat of a segment, which all the indexes share."""
        snapshot = self.filler.snapshot
        if not (path := self.work / "rows" / f"rows-{repeat}-{number}").exists():
            random = np.random.default_rng([repeat, number])
            written = perturbed(snapshot.rows_of(MATCHER, number), path.parent, random)
            path.with_name(written).rename(path)
        return path

    def segment(self, root, snapshot, number, folder, rows=None):
        """Return the entry of a new segment, whose files are in a further link to their folder."""
        if not (link := self.work / "pictures" / folder).exists():
            link.symlink_to(snapshot.folders.first)
        entry = copy.deepcopy(snapshot.manifest.segments[number])
        paths = {name: snapshot.root / bundle for name, bundle in entry.bundles.items()}
        paths[MATCHER] = rows or paths[MATCHER]
        entry.bundles = {name: linked(path, root) for name, path in paths.items()}
        files = snapshot.files(number).versions()
        entry.files = write_file_list(
            root, [(file._replace(name=f"{folder}/{file.name}"), at) for file, at in files]
        )
        return entry

    def index(self, pictures):
        root, planted, filler = self.work / f"{pictures}.zarr", self.planted, self.filler.snapshot
        if (root / FILE).exists():
            return lookalike.Index(root)
        shutil.rmtree(root, ignore_errors=True)
        if pictures > DISTINCT:
            return self.multiplied(self.index(DISTINCT).path, root, round(pictures / DISTINCT))
        (root / WORKSPACE).mkdir(parents=True)
        manifest = copy.deepcopy(planted.snapshot.manifest)
        manifest.folders = [FolderEntry.of("", self.work / "pictures", root)]
        manifest.skipped, own = None, range(len(manifest.segments))
        for entry in manifest.components:
            entry.postings, entry.background = {}, None
            if entry.vocabulary:
                entry.vocabulary = linked(planted.snapshot.root / entry.vocabulary, root)
        manifest.segments = [self.segment(root, planted.snapshot, n, "planted") for n in own]
        pages, made = planted.snapshot.pages, 0
        while pages < pictures:
            repeat, number = divmod(made, len(filler.manifest.segments))
            entry = self.segment(root, filler, number, str(repeat), self.rows(repeat, number))
            manifest.segments.append(entry)
            pages, made = pages + entry.pages, made + 1
        rows = [RowBundle(root / e.bundles[MATCHER], stay_mapped=False) for e in manifest.segments]
        describer = RowDescriber(
            planted.plugin(MATCHER), planted.snapshot.vocabulary(MATCHER), None
        )
        start = time.process_time()
        Inverter(root, manifest.component(MATCHER), describer).keep_up(rows, pages, finish=True)
        print(f"Inverting took {1e3 * (time.process_time() - start) / pages:.2f} ms a picture.")
        write_manifest(root, manifest)
        return lookalike.Index(root)

    def multiplied(self, source, root, times):
        shutil.copytree(
            source, root, copy_function=os.link, ignore=lambda at, _: [FILE] * (at == str(source))
        )
        manifest, first = read_manifest(source), len(self.planted.snapshot.manifest.segments)
        entry = manifest.component(MATCHER)
        filler, files = manifest.segments[first:], list(entry.postings)
        for _ in range(1, times):
            names = {}
            for old in filler:
                manifest.segments.append(new := copy.deepcopy(old))
                new.bundles = {
                    name: linked(root / each, root) for name, each in old.bundles.items()
                }
                names[old.bundles[MATCHER]] = new.bundles[MATCHER]
            entry.postings |= {renamed(root / file, names): [] for file in files}
        write_manifest(root, manifest)
        return lookalike.Index(root)

    def measure(self, index):
        """Each query is timed once, after all have been asked and so have read what they need."""
        start = time.perf_counter()
        index = lookalike.Index(index.path)
        opening, queries = time.perf_counter() - start, self.labelled.queries
        index.search([each.query for each in queries], using=MATCHER)
        start, cpu = time.perf_counter(), time.process_time()
        found = [index.search(each.query, using=MATCHER) for each in queries]
        seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
        kept = [
            any(
                Path(hit.image).parent.name in ("", "planted")
                and Path(hit.image).name == truth.image
                and lookalike.overlaps(hit.box, truth.box) >= 0.5
                for hit in hits
            )
            for asked, hits in zip(queries, found, strict=True)
            for truth in self.labelled.boxes
            if truth.label == asked.label
        ]
        files = len(index.snapshots.open().snapshot.inverted_files(MATCHER))
        print(
            f"| {len(index):,} | {files} | {1e3 * opening:.0f} ms"
            f" | {1e3 * seconds / len(queries):.0f} ms | {1e3 * cpu / len(queries):.0f} ms"
            f" | {sum(kept)} of {len(kept)} |",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    for name in ("work", "planted", "filler"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--pictures", type=int, nargs="+", default=[10_000, 100_000])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", lookalike.LookalikeWarning)
    simulation = Simulation(arguments.work, arguments.planted, arguments.filler)
    indexes = [*map(simulation.index, arguments.pictures)]
    print("A simulation. The first row is the planted set alone.\n")
    print("| Pictures | Inverted files | Opening | `--using keypoints` | CPU time | Copies found |")
    print("|---|---|---|---|---|---|")
    for each in (lookalike.Index(simulation.planted.snapshot.root), *indexes):
        simulation.measure(each)
