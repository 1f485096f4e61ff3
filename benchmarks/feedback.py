"""How much one round of feedback on the top ten raises `box_ap100`.

The marks come from the set's truth, and the marked pictures are left out of both scores.
"""

import warnings
from pathlib import Path
from statistics import fmean

import typer

from lookalike import Index, LookalikeWarning, overlaps
from lookalike.evaluation import read_set
from lookalike.evaluation.metrics import OVERLAP, objects_figures, truth_by_label


def main(folder: Path, index: Path, every: int = 1) -> None:
    """Use every so many of a set's queries, on an index of its gallery."""
    warnings.simplefilter("ignore", LookalikeWarning)
    labelled, collection = read_set(folder), Index(index)
    truths, before, after = truth_by_label(labelled.boxes), [], []
    for each in labelled.queries[::every]:
        truth, first = truths[each.label], collection.search(each.query, top=110)
        marks = {True: [], False: []}
        for hit in first[:10]:
            boxes = [labelled.box for labelled in truth.get(hit.image, [])]
            marks[bool((overlaps(hit.box, boxes) >= OVERLAP).any())].append(hit)
        second = collection.search(each.query.with_feedback(marks[True], marks[False]), top=110)
        marked = {hit.image for hit in first[:10]}
        rest = {image: boxes for image, boxes in truth.items() if image not in marked}
        for scores, hits in ((before, first), (after, second)):
            unmarked = [hit for hit in hits if hit.image not in marked]
            scores.append(objects_figures(unmarked, rest)[0]["box_ap100"])
    print(
        f"box_ap100 {fmean(before):.4f} before, {fmean(after):.4f} after:"
        f" {fmean(after) / fmean(before):.2f}×"
    )


if __name__ == "__main__":
    typer.run(main)
