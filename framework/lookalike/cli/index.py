"""The `index` command."""

import os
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

_WIPE_BAR = "\r\x1b[2K\x1b[?25h"  # clears the line, and shows the cursor again


@contextmanager
def stopping_at_once(message: str) -> Iterator[None]:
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
    folders: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="FOLDER...",
            help="The pictures, in any sub-folders. They are only read. To add a folder, name it"
            " beside one that the index has.  [default: those that it has]",
        ),
    ] = None,
    location: IndexOption = None,
    feature: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Hold this feature alone.  [default: what the index has, or hog and keypoints]",
        ),
    ] = None,
    add: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A further feature or matcher. May be repeated."),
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
    prune: Annotated[
        bool, typer.Option("--prune", help="Remove whole folders' pictures too, if they have gone.")
    ] = False,
    drop: Annotated[
        list[str] | None,
        typer.Option(metavar="FOLDER", help="Take this folder out of the index. May be repeated."),
    ] = None,
    threads: ThreadsOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Index folders of pictures, or bring their index up to date."""
    started = time.monotonic()
    stopped = "Stopped. Run the same command again to carry on."
    with stopping_at_once(stopped), progress_bar() as progress:
        from lookalike.api import Index

        built = Index.build(
            folders or (),
            location,
            feature=feature,
            add=add or (),
            min_size=min_size,
            rebuild=rebuild,
            prune=prune,
            drop=drop or (),
            threads=threads,
            scheduler=scheduler,
            progress=progress,
        )
    changes = built.changes
    for name, cause in sorted(changes.skipped.items()):
        note(f"Skipped {name}: {cause}")
    whole = changes.kept.keys() & changes.away
    for label in sorted(whole):
        note(
            f"Kept the {counted(changes.kept[label], 'picture')} of {built.folders / label}, which"
            " is away. If it has moved, name its new place. To let it go, give it to --drop."
        )
    if kept := {name: count for name, count in changes.kept.items() if name not in whole}:
        first, *others = sorted(kept)
        note(
            f"Kept {counted(sum(kept.values()), 'picture')} missing from"
            f" {built.folders / first}{f' and {len(others):,} more' if others else ''}, as a drive"
            " may not be mounted. If you deleted them, run this again with --prune."
        )
    for line in changes.notes:
        note(f"Note: {line}")
    if changes.repaired:
        note(f"Repaired {counted(changes.repaired, 'damaged part')} of the index.")
    counts = {
        "new": changes.added,
        "renamed or copied": changes.reused,
        "unchanged": changes.unchanged,
        "described further": changes.completed,
        "kept": sum(changes.kept.values()),
        "removed": changes.removed,
        "skipped": len(changes.skipped),
    }
    summary = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    note(
        f"{built.path} holds {counted(len(built), 'picture')}: {summary}, in"
        f" {time.monotonic() - started:.1f} s."
    )
