"""Measure how well default settings find the same thing, beside the dense scan and any peer.

    python benchmarks/copies.py SET [SET ...] [--peers DIR] [--cache DIR]

Each SET is in the objects layout. DIR/NAME.csv, if it is there, holds a peer's hits for the set of
that name. "Same" counts the hits that are verified, and how many of those box the right thing.
"Absent" counts the queries that get a verified hit when the pictures with their thing are left out.
"""

import argparse
import tempfile
import warnings
from collections import defaultdict
from pathlib import Path

import lookalike
from lookalike.evaluation import evaluate, read_set


def verdicts(labelled, index):
    """Return the verified hits that are right, all verified hits, and the false alarms."""
    boxes, right, verified, alarms = defaultdict(lambda: defaultdict(list)), 0, 0, 0
    for each in labelled.boxes:
        boxes[each.label][each.image].append(each.box)
    for asked in labelled.queries:
        own = boxes[asked.label]
        same = [hit for hit in index.search(asked.query) if hit.verified]
        verified += len(same)
        right += sum((lookalike.overlaps(h.box, own.get(h.image, [])) >= 0.5).any() for h in same)
        alarms += any(hit.verified for hit in index.search(asked.query, exclude=list(own)))
    return right, verified, alarms


def measure(folder, peers, cache):
    labelled, path = read_set(folder), cache / f"{folder.name}.zarr"
    index = lookalike.Index.build(labelled.folder, path)
    peer = [file for file in [peers / f"{folder.name}.csv"] if file.exists()]
    report = evaluate(folder, ["whitening", "hog"], results=peer, index=path, top=20)
    cells = [f"{r.figures['box_p10']:.3f} / {r.figures['image_p10']:.3f}" for r in report.results]
    right, verified, alarms = verdicts(labelled, index)
    cells += [""] * (not peer) + [f"{right} of {verified}", f"{alarms} of {len(labelled.queries)}"]
    print("|", " | ".join([folder.name, *cells]), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("sets", type=Path, nargs="+")
    parser.add_argument("--peers", type=Path, default=Path())
    parser.add_argument("--cache", type=Path, help="where to keep the indexes")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", lookalike.LookalikeWarning)
    print("box_p10 / image_p10\n\n| Set | Default | `hog` alone | Peer | Same | Absent |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for each in arguments.sets:
            measure(each, arguments.peers, arguments.cache or Path(scratch))
