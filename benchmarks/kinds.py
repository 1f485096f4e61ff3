"""Measure how well an index with `dinov2` and `owlvit` finds things of the query's kind.

    python benchmarks/kinds.py SET INDEX OUT [--only ranking,words,every]

SET is in the objects layout, and its labels serve as words. Each search's hits are saved in OUT.
"""

import argparse
import statistics
import warnings
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import lookalike
from lookalike.evaluation import evaluate, read_set

SOURCES = {
    "default": "hog,keypoints",
    "dinov2": "hog,keypoints,dinov2",
    "both": "hog,keypoints,dinov2,owlvit",
}
SPELT = {"diningtable": "dining table", "pottedplant": "potted plant", "tvmonitor": "tv monitor"}


def precision_and_recall(labelled, hits):
    """A second hit on a box is wrong, and one on a difficult box is ignored."""
    truth, right, judged, recalls = defaultdict(list), 0, 0, []
    for each in labelled.boxes:
        truth[each.label, each.image].append(each)
    for asked in labelled.queries:
        found = set()
        for hit in (hit for hit in hits if hit.query == asked.query.name):
            fits = {
                t: lookalike.overlaps(hit.box, t.box).item() for t in truth[asked.label, hit.image]
            }
            under = [each for each in fits if fits[each] >= 0.5]
            easy = [each for each in under if not each.difficult]
            judged += bool(easy or not under)
            found.update([max(easy, key=fits.get)] if easy else [])
        right += len(found)
        wanted = sum(each.label == asked.label and not each.difficult for each in labelled.boxes)
        recalls.append(len(found) / wanted)
    return right / max(judged, 1), statistics.fmean(recalls)


def report(name, hits):
    hits.save(file := arguments.out / f"{name}.csv", force=True)
    if "every" in name:
        print(
            "{}: precision {:.3f} at recall {:.3f}".format(
                name, *precision_and_recall(labelled, hits)
            )
        )
    else:
        (result,) = evaluate(arguments.set, [], results=[file]).results
        keys = "box_p10", "box_ap100", "image_p10"
        print(f"{name}:", *(f"{key} {result.figures[key]:.3f}" for key in keys))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    for name in ("set", "index", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--only", default="ranking,words,every")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", lookalike.LookalikeWarning)
    arguments.out.mkdir(parents=True, exist_ok=True)
    labelled, index = read_set(arguments.set), lookalike.Index(arguments.index)
    queries = [each.query for each in labelled.queries]
    for name, using in SOURCES.items():
        if "ranking" in arguments.only:
            report(name, index.search(queries, top=100, using=using))
        if "every" in arguments.only and name != "default":
            report(f"{name}-every", index.search(queries, top=100, per_image="all", using=using))
    if "words" in arguments.only:
        words = [
            replace(each.query, positives=[], text=SPELT.get(each.label, each.label))
            for each in labelled.queries
        ]
        report("words", index.search(words, top=100))
