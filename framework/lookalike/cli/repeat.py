"""The `repeat` command."""

from pathlib import Path
from typing import Annotated

import typer

from lookalike.cli.console import (
    ForceOption,
    IndexOption,
    SchedulerOption,
    ThreadsOption,
    note,
    progress_bar,
)
from lookalike.cli.search import FormatOption, OutputOption, check_output, deliver


def repeat(
    record: Annotated[
        Path, typer.Argument(help="An HTML report, or a file from `search --record`.")
    ],
    location: IndexOption = None,
    pictures: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE|DIR", help="Where the query's picture is, if it is not in the collection."
        ),
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="End with status 1 unless nothing has changed.")
    ] = False,
    trust: Annotated[
        bool, typer.Option("--trust", help="Obey options that may name a file or a download.")
    ] = False,
    format: FormatOption = None,
    output: OutputOption = None,
    force: ForceOption = False,
    threads: ThreadsOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Run a recorded search again, and say whether the collection and the hits have changed."""
    format = check_output(output, format, force, [record, *(pictures or ())])

    from lookalike.api import Index
    from lookalike.formats.repetition import repeat as run

    index = Index(location, threads=threads, scheduler=scheduler)
    with progress_bar() as progress:
        again = run(record, index, pictures=pictures or (), trust=trust, progress=progress)
    deliver(again.hits, again.hits.provenance.queries, output, format, force)
    for line in again.report:
        note(line)
    if check and not (again.same_collection and again.same_hits):
        raise typer.Exit(1)
