"""Measure the shortlist of pictures that spares `dinov2` most of its scan.

    python benchmarks/summaries.py SET INDEX [--pictures 14000] [--queries 100]

INDEX holds SET's gallery, with `dinov2`. Agreement is measured there, with the share of the
pictures that a collection of `--pictures` would scan. The top ten of a small collection lie deeper
in its shortlist, so that is the harder test. Time is measured on a SIMULATION of the larger
collection, in which the index's segments are repeated.
"""

import argparse
import copy
import os
import shutil
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path

import lookalike
from lookalike.evaluation import read_set
from lookalike.search.pipeline import Search
from lookalike.search.settings import Settings
from lookalike.store.manifest import FILE, read_manifest, write_manifest
from lookalike_plugins.searchers.dense import Cascade
from simulation import linked
from timing import warm_seconds

FEATURE, SECOND_LOOK = "dinov2", 80


@dataclass(frozen=True)
class Share(Cascade):
    scanned: float = lookalike.option(1.0, "the share of the pictures to scan")

    def pictures(self, top, pictures):
        return round(self.scanned * pictures)


def agreement(index, queries, share):
    """Return the shares of a whole scan's top ten that are shortlisted, and that stay there."""

    def found(scanned, **options):
        hits = index.search(queries, using=FEATURE, searcher=Share(scanned=scanned), **options)
        return {(hit.query, hit.image) for hit in hits}

    whole, listed = found(1.0, top=10), found(share, top=len(index), refine=False)
    return [len(whole & each) / len(whole) for each in (listed, found(share, top=10))]


def repeated(index, root, times):
    shutil.copytree(
        index.path,
        root,
        copy_function=os.link,
        ignore=lambda at, _: [FILE] * (at == str(index.path)),
    )
    manifest = read_manifest(index.path)
    for old in manifest.segments * (times - 1):
        manifest.segments.append(new := copy.deepcopy(old))
        new.bundles = {name: linked(root / each, root) for name, each in old.bundles.items()}
    write_manifest(root, manifest)
    return lookalike.Index(root)


def scan_seconds(index, queries, searcher):
    settings, execution = Settings(using=FEATURE, searcher=searcher), index.snapshots.execution()
    search = index.snapshots.read(lambda now: Search(now, settings, execution))
    prepared = list(search.prepare(queries))
    return warm_seconds(lambda: [search.gather([each]) for each in prepared]) / len(queries)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("set", type=Path)
    parser.add_argument("index", type=Path)
    parser.add_argument("--pictures", type=int, default=14_000)
    parser.add_argument("--queries", type=int, default=100)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", lookalike.LookalikeWarning)
    index, pictures = lookalike.Index(arguments.index), arguments.pictures
    queries = [each.query for each in read_set(arguments.set).queries][: arguments.queries]
    share = Cascade().pictures(SECOND_LOOK, pictures) / pictures
    listed, kept = agreement(index, queries, share)
    print(
        f"A shortlist of {share:.1%} holds {listed:.1%} of the top ten, and {kept:.1%} stay there."
    )
    with tempfile.TemporaryDirectory(dir=index.path.parent) as work:
        large = repeated(index, Path(work, "large.zarr"), round(pictures / len(index)))
        whole, short = (scan_seconds(large, queries[::10], each) for each in (Share(), Cascade()))
        print(
            f"{len(large):,} simulated pictures: all {1e3 * whole:.0f} ms, the shortlist", end=" "
        )
        print(f"{1e3 * short:.0f} ms, a ratio of {short / whole:.2f}.")
