"""The `evaluate` command."""

from pathlib import Path
from typing import Annotated

import typer

from lookalike.cli.console import (
    ForceOption,
    SchedulerOption,
    ThreadsOption,
    note,
    progress_bar,
    write_output,
)
from lookalike.cli.search import ModelOption, SearcherOption
from lookalike.core.errors import LookalikeError
from lookalike.output import writer

ImagesOption = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Its pictures, or a folder with one for each split."),
]
FeatureOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="[default: the index's, or hog]")
]
FormatOption = Annotated[str, typer.Option(metavar="NAME", help="table or json.")]


def is_json(format: str) -> bool:
    """Return whether a `FormatOption` asks for JSON, and not a table."""
    if format.lower() not in ("table", "json"):
        raise LookalikeError(f"No format named {format!r}. Choose from table, json.")
    return format.lower() == "json"


def evaluate(
    path: Annotated[
        Path,
        typer.Argument(
            metavar="SET", help="A VOC, COCO, YOLO, Oxford or objects set. It is only read."
        ),
    ],
    location: Annotated[
        list[Path] | None,
        typer.Option(
            "--index",
            metavar="DIR",
            help="An index of its pictures. May be repeated.  [default: one is built]",
        ),
    ] = None,
    protocol: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="For VOC, COCO and YOLO: retrieval or success.  [default: retrieval]",
        ),
    ] = None,
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="The gallery.  [default: test, or val]")
    ] = None,
    images: ImagesOption = None,
    feature: FeatureOption = None,
    model: ModelOption = "whitening",
    searcher: SearcherOption = "cascade",
    method: Annotated[
        list[str] | None,
        typer.Option(
            metavar="WORDS",
            help="What differs from the above, such as 'efm objectness mirror=no'. Repeat it to"
            " compare methods.",
        ),
    ] = None,
    results: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE.csv", help="Score these hits. May be repeated."),
    ] = None,
    sample: Annotated[
        int | None,
        typer.Option(metavar="N", help="Draw this many queries; for success, in each set."),
    ] = None,
    top: Annotated[
        int | None, typer.Option(metavar="N", help="Pictures to rank.  [default: the protocol's]")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="For queries, chance and intervals.")] = 0,
    format: FormatOption = "table",
    output: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Also write the table, JSON, queries and plots here."),
    ] = None,
    force: ForceOption = False,
    cache: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="For the indexes it builds.  [default: your cache folder]"
        ),
    ] = None,
    threads: ThreadsOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Measure accuracy on a labelled set, and compare methods."""
    as_json = is_json(format)
    reading = [path, *(results or ()), *([images] if images else ())]
    if output:
        writer.check_folder(output, force=force, reading=reading)

    from lookalike import evaluation
    from lookalike.interfaces.registry import Registry

    registry, usual = Registry(), evaluation.Method(feature, model, searcher)
    methods = [usual.changed(words, registry) for words in method or ()]
    with progress_bar() as progress:
        report = evaluation.evaluate(
            path,
            methods or ([] if results and usual == evaluation.Method() else [usual]),
            results=results or (),
            protocol=protocol,
            split=split,
            images=images,
            index=location or (),
            cache=cache,
            sample=sample,
            top=top,
            seed=seed,
            registry=registry,
            threads=threads,
            scheduler=scheduler,
            progress=progress,
        )
    try:
        write_output((evaluation.as_json if as_json else evaluation.as_table)(report).encode())
    finally:  # a closed pipe loses no saved report
        if output:
            evaluation.save_report(report, output, force=force, reading=reading)
    if as_json:
        for kind, lines in (("Partial", report.gaps), ("Note", report.notes)):
            for line in lines:
                note(f"{kind}: {line}")
