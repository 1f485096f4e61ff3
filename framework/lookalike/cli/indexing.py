"""The commands that write to an index."""

import time
from pathlib import Path
from typing import Annotated

import typer

from lookalike.cli.console import IndexOption, ThreadsOption, counted, note, progress_bar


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
        bool, typer.Option("--rebuild", help="Start afresh, whatever the index holds.")
    ] = False,
    threads: ThreadsOption = None,
) -> None:
    """Index a folder of pictures, or bring its index up to date."""
    from lookalike.api import Index

    started = time.monotonic()
    with progress_bar() as progress:
        built = Index.build(
            folder,
            location,
            feature=feature,
            min_size=min_size,
            rebuild=rebuild,
            threads=threads,
            progress=progress,
        )
    changes = built.changes
    for name, cause in sorted(changes.skipped.items()):
        note(f"Skipped {name}: {cause}")
    if changes.repaired:
        note(f"Repaired {counted(changes.repaired, 'damaged segment')}.")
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
    threads: ThreadsOption = None,
) -> None:
    """Fit the collection's own background statistics, for searches to use from now on."""
    from lookalike.api import Index

    opened = Index(location, threads=threads)
    with progress_bar() as progress:
        opened.fit_background(pictures, export=export, progress=progress)
    note(
        f"Searches of {opened.path} now use its own statistics, unless given --background generic."
    )
