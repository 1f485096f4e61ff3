"""The `discover` command."""

from typing import Annotated

import typer

from lookalike.cli.console import (
    ForceOption,
    IndexOption,
    SchedulerOption,
    ThreadsOption,
    counted,
    note,
    progress_bar,
)
from lookalike.cli.search import FormatOption, OutputOption, check_output, deliver


def discover(
    location: IndexOption = None,
    top: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Groups of each kind to list.  [default: all]"),
    ] = None,
    fold_duplicates: Annotated[
        bool,
        typer.Option("--fold-duplicates", help="In a motif, one hit for a picture saved twice."),
    ] = False,
    seed: Annotated[int, typer.Option(metavar="N", help="Decides the order of the work.")] = 0,
    format: FormatOption = None,
    output: OutputOption = None,
    force: ForceOption = False,
    threads: ThreadsOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Find the things that recur in a collection, and the pictures that are saved twice."""
    format = check_output(output, format, force, [])

    from lookalike.api import Index
    from lookalike.core.groups import Groups

    index = Index(location, threads=threads, scheduler=scheduler)
    with progress_bar() as progress:
        groups = index.discover(seed=seed, fold_duplicates=fold_duplicates, progress=progress)
    motifs, duplicates = groups.motifs, groups.duplicates
    listed = (hit for group in (*motifs[:top], *duplicates[:top]) for hit in group)
    deliver(Groups(listed, notes=groups.notes), [], output, format, force)
    twice = counted(len(duplicates), "picture")
    note(f"{counted(len(motifs), 'motif')}, and {twice} saved more than once.")
