"""The commands that write to an index."""

import os
import re
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from lookalike.cli.console import (
    IndexOption,
    SchedulerOption,
    ThreadsOption,
    counted,
    note,
    progress_bar,
)
from lookalike.core.errors import LookalikeError

_WIPE_BAR = "\r\x1b[2K\x1b[?25h"  # clears the line, and shows the cursor again


@contextmanager
def _stopping_at_once(message: str) -> Iterator[None]:
    """End on Ctrl-C without waiting for a compiler or a huge scan. The index survives any kill."""

    def stop(number: int, frame: object) -> None:
        os.write(2, f"{_WIPE_BAR if sys.stderr.isatty() else ''}{message}\n".encode())
        os._exit(130)

    usual = signal.getsignal(signal.SIGINT)
    if usual is signal.default_int_handler:  # a job in the background ignores Ctrl-C
        signal.signal(signal.SIGINT, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)


def index(
    folder: Annotated[
        Path, typer.Argument(help="The pictures, in any sub-folders. It is only read.")
    ],
    location: IndexOption = None,
    feature: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="How to describe pictures.  [default: the index's, or hog]"
        ),
    ] = None,
    min_size: Annotated[
        int | None,
        typer.Option(
            metavar="PIXELS", help="Find objects this small. It is remembered, and 0 forgets it."
        ),
    ] = None,
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="Compute everything anew, from any folder.")
    ] = False,
    threads: ThreadsOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Index a folder of pictures, or bring its index up to date."""
    started = time.monotonic()
    stopped = "Stopped. Run the same command again to carry on."
    with _stopping_at_once(stopped), progress_bar() as progress:
        from lookalike.api import Index

        built = Index.build(
            folder,
            location,
            feature=feature,
            min_size=min_size,
            rebuild=rebuild,
            threads=threads,
            scheduler=scheduler,
            progress=progress,
        )
    changes = built.changes
    for name, cause in sorted(changes.skipped.items()):
        note(f"Skipped {name}: {cause}")
    if changes.repaired:
        note(f"Repaired {counted(changes.repaired, 'damaged part')} of the index.")
    counts = {
        "new": changes.added,
        "renamed or copied": changes.reused,
        "unchanged": changes.unchanged,
        "removed": changes.removed,
        "skipped": len(changes.skipped),
    }
    summary = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    note(
        f"{built.path} holds {counted(len(built), 'picture')}: {summary}, in"
        f" {time.monotonic() - started:.1f} s."
    )


def background(
    location: IndexOption = None,
    pictures: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="Pictures to sample.  [default: enough for five million cells]"
        ),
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
    threads: ThreadsOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Fit the collection's own background statistics, for searches to use from now on."""
    sides = None if shape is None else _parse_shape(shape)
    with _stopping_at_once("Stopped. The index is as it was."), progress_bar() as progress:
        from lookalike.api import Index

        opened = Index(location, threads=threads, scheduler=scheduler)
        opened.fit_background(
            pictures, export=export, shape=sides, windows=windows, progress=progress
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
