"""Every model's accuracy on a labelled set, and the time of a query against `whitening`'s."""

import time
import warnings
from pathlib import Path
from statistics import fmean, median

import typer

from lookalike import Index, LookalikeWarning, Model, Registry
from lookalike.evaluation import read_set
from lookalike.evaluation.metrics import objects_figures, truth_by_label

FIGURES = ("box_p10", "box_ap100", "image_p10", "image_success10")


def main(
    folder: Path,
    index: Path,
    model: list[str] | None = None,
    searcher: str = "cascade",
    negatives_from: Path | None = None,
    scored: int = 100,
    timed: int = 10,
    refine: bool = False,
) -> None:
    """Print a row for each model, by default all of them. The index is built if need be.

    Accuracy is the mean over `scored` queries, and time the median over `timed` queries for the
    top 20. Either may be 0. Only with `refine` does `whitening` get the second look.
    """
    warnings.simplefilter("ignore", LookalikeWarning)
    labelled = read_set(folder)
    truth, collection = truth_by_label(labelled.boxes), Index.build(labelled.folder, index)
    options = {
        "searcher": searcher,
        "refine": refine,
        "negatives_from": negatives_from and Index(negatives_from),
    }

    def spread(count):
        total = len(labelled.queries)
        return [
            labelled.queries[at * total // min(count, total)] for at in range(min(count, total))
        ]

    def accuracy(spec):
        rows = [
            objects_figures(
                collection.search(each.query, top=100, model=spec, **options), truth[each.label]
            )[0]
            for each in spread(scored)
        ]
        return [f"{fmean(row[name] for row in rows):.3f}" if rows else "" for name in FIGURES]

    def seconds(spec):
        times = []
        for each in 2 * spread(timed):
            start = time.perf_counter()
            collection.search(each.query, model=spec, **options)
            times.append(time.perf_counter() - start)
        return median(times[len(times) // 2 :])  # the first round loads libraries and cells

    every = [offer.plugin.name for offer in Registry().offers() if issubclass(offer.plugin, Model)]
    base = seconds("whitening") if timed else None
    print("| Model |", " | ".join(FIGURES), "| Time | Against `whitening` |\n" + "|---" * 7 + "|")
    for spec in model or ["whitening:luck=0", *every]:
        taken = base and (base if spec == "whitening" else seconds(spec))
        speed = [f"{1000 * taken:.0f} ms", f"{taken / base:.1f}×"] if timed else ["", ""]
        print(f"| `{spec}` |", " | ".join([*accuracy(spec), *speed]), "|", flush=True)


if __name__ == "__main__":
    typer.run(main)
