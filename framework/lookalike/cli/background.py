"""The `background` command."""

import re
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
from lookalike.cli.index import stopping_at_once
from lookalike.core.errors import LookalikeError


def background(
    location: IndexOption = None,
    pictures: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="Pictures to sample.  [default: enough for five million cells]"
        ),
    ] = None,
    feature: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Whose statistics.  [default: the index's first]"),
    ] = None,
    export: Annotated[
        Path | None,
        typer.Option(metavar="FILE.npz", help="Also write them as a file that a feature can ship."),
    ] = None,
    shape: Annotated[
        str | None,
        typer.Option(
            metavar="ROWSxCOLUMNS",
            help="Fit instead the full covariance of this template, for --background full.",
        ),
    ] = None,
    windows: Annotated[
        int | None,
        typer.Option(metavar="N", help="Windows to sample for --shape.  [default: as a search]"),
    ] = None,
    force: ForceOption = False,
    threads: ThreadsOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Fit the collection's own background statistics, for searches to use from now on."""
    sides = None if shape is None else _parse_shape(shape)
    with stopping_at_once("Stopped. The index is as it was."), progress_bar() as progress:
        from lookalike.api import Index

        opened = Index(location, threads=threads, scheduler=scheduler)
        opened.fit_background(
            pictures,
            feature=feature,
            export=export,
            force=force,
            shape=sides,
            windows=windows,
            progress=progress,
        )
    if sides:
        note(f"Searches of {opened.path} with --background full now use it for {shape} templates.")
    else:
        note(
            f"Searches of {opened.path} now use its own statistics, unless given --background"
            " generic."
        )


def _parse_shape(text: str) -> tuple[int, int]:
    if match := re.fullmatch(r"(\d{1,4})[x×,](\d{1,4})", text.lower()):
        return int(match[1]), int(match[2])
    raise LookalikeError(f"--shape is rows by columns of cells, such as 8x12; got {text!r}.")
