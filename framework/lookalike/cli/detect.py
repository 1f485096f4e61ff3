"""The `detect` commands."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lookalike import formats
from lookalike.cli.console import (
    Command,
    ForceOption,
    IndexOption,
    SchedulerOption,
    ThreadsOption,
    counted,
    note,
    progress_bar,
    standard_output,
    write_output,
)
from lookalike.cli.evaluate import FeatureOption, FormatOption, ImagesOption, is_json
from lookalike.cli.search import OutputOption, SearcherOption
from lookalike.core.errors import LookalikeError
from lookalike.core.locations import cache_folder
from lookalike.output.names import printable

if TYPE_CHECKING:
    from lookalike.api import Index
    from lookalike.core.progress import Progress
    from lookalike.evaluation import LabelledSet

app = typer.Typer(no_args_is_help=True, help="Learn classes from labelled boxes, and find them.")

DetectorArgument = Annotated[Path, typer.Argument(metavar="DETECTOR", help="The detector's file.")]
SetArgument = Annotated[
    Path, typer.Argument(metavar="SET", help="A VOC, COCO, YOLO or objects set. It is only read.")
]
SplitOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="The part of the set to use.")
]
SetIndexOption = Annotated[
    Path | None,
    typer.Option(
        "--index", metavar="DIR", help="An index of its pictures.  [default: one is built]"
    ),
]


@app.command(cls=Command)
def build(
    path: SetArgument,
    output: DetectorArgument,
    split: SplitOption = None,
    images: ImagesOption = None,
    location: SetIndexOption = None,
    feature: FeatureOption = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this class. May be repeated.")
    ] = None,
    clusters: Annotated[
        str, typer.Option(metavar="N|all", help="Of each class. 'all' keeps every exemplar apart.")
    ] = "16",
    searcher: SearcherOption = "cascade",
    force: ForceOption = False,
    threads: ThreadsOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Build a detector from a set of labelled boxes."""
    if clusters.lower() != "all" and not (clusters.isdecimal() and int(clusters)):
        raise LookalikeError(f"--clusters is 'all' or at least 1; got {clusters!r}.")

    from lookalike.detection import Detector
    from lookalike.detection.storage import check_target
    from lookalike.evaluation import read_set

    check_target(output, force=force, reading=[path, *([images] if images else ())])
    labelled = read_set(path, split, images)
    if split is None and len(labelled.splits) > 1:  # the default is the one to test on
        raise LookalikeError(
            f"{path} has the splits {', '.join(labelled.splits)}. Choose one with --split."
        )
    with progress_bar() as progress:
        detector = Detector.build(
            labelled,
            _index_of(labelled, location, feature, threads, scheduler, progress),
            feature=feature and feature.partition(":")[0].lower(),
            labels=label or (),
            clusters=int(clusters) if clusters.isdecimal() else None,
            searcher=searcher,
            resume=_unfinished(),
            progress=progress,
        )
    detector.save(output, force=force)
    rows = detector.summary()
    lines = [
        f"{row['exemplars']:9,}  {row['templates']:9,}  {row['threshold']:9.3f}"
        f"  {'learnt' if row['context'] else 'none':7}  {printable(row['label'])}\n"
        for row in rows
    ]
    write_output("".join(["exemplars  templates  threshold  context  label\n", *lines]).encode())
    note(f"Wrote {output}, from {counted(len(labelled.images), 'picture')}.")


@app.command(cls=Command)
def run(
    path: DetectorArgument,
    location: IndexOption = None,
    min_score: Annotated[
        float | None, typer.Option(metavar="SCORE", help="0 to 1.  [default: each class's own]")
    ] = None,
    include: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Only these paths. May be repeated.")
    ] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Not these paths. May be repeated.")
    ] = None,
    format: Annotated[
        str | None, typer.Option(metavar="NAME", help=f"{', '.join(formats.HIT_FORMATS)}.")
    ] = None,
    output: OutputOption = None,
    force: ForceOption = False,
    threads: ThreadsOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Find a detector's classes in an index. If it is stopped, the same command resumes."""
    format = formats.format_for(output, format, force=force, reading=[path])
    if not output and format in (*formats.FOLDER_FORMATS, "sheet"):
        raise LookalikeError(f"The {format} format is not text. Say where to put it with --output.")

    from lookalike.api import Index
    from lookalike.detection import Detector, detections

    detector = Detector.load(path)
    with progress_bar() as progress:
        found = detector.detect(
            Index(location, threads=threads, scheduler=scheduler),
            min_score=min_score,
            include=include or (),
            exclude=exclude or (),
            resume=_unfinished(),
            progress=progress,
        )
    if output:
        notes = detections.save(found, output, format, detector.labels, force=force, reading=[path])
    else:
        notes = detections.write(found, standard_output(), format, detector.labels)
    for line in notes:
        note(f"Note: {line}")


@app.command(cls=Command)
def score(
    path: DetectorArgument,
    truth: SetArgument,
    split: SplitOption = None,
    images: ImagesOption = None,
    location: SetIndexOption = None,
    format: FormatOption = "table",
    threads: ThreadsOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Print a detector's average precision for each class of a labelled set."""
    as_json = is_json(format)

    from lookalike.detection import Detector
    from lookalike.evaluation import read_set

    detector, labelled = Detector.load(path), read_set(truth, split, images)
    with progress_bar() as progress:
        index = _index_of(labelled, location, detector.feature, threads, scheduler, progress)
        scores = detector.score(labelled, index, resume=_unfinished(), progress=progress)
    if as_json:
        content = {"mean": scores.mean, "partial": bool(scores.gaps), **scores._asdict()}
        write_output(f"{json.dumps(content)}\n".encode())
    else:
        rows = [
            *scores.by_label.items(),
            ("mean, of a partial set" if scores.gaps else "mean", scores.mean),
        ]
        lines = (f"{100 * value:5.1f}  {printable(label)}\n" for label, value in rows)
        write_output("".join(["   AP  label\n", *lines]).encode())
    if scores.seen:
        note(
            f"Note: it was built from {counted(scores.seen, 'picture')} of this set, which"
            " flatters it."
        )


def _index_of(
    labelled: "LabelledSet",
    location: Path | None,
    feature: str | None,
    threads: int | None,
    scheduler: str | None,
    progress: "Progress",
) -> "Index":
    """Return the index given, or one that is kept in the cache, having said what the set lacks."""
    from lookalike.evaluation import Method
    from lookalike.evaluation.indexes import Indexes
    from lookalike.interfaces.registry import Registry

    indexes = Indexes(
        [labelled], [location] if location else [], None, Registry(), threads, scheduler, progress
    )
    indexed = indexes.of(labelled, indexes.components([Method(feature)])[0][:1])
    for line in (*labelled.gaps, *indexed.gaps()):
        note(f"Partial: {line}")
    return indexed.index


def _unfinished() -> Path:
    return cache_folder() / "unfinished"
