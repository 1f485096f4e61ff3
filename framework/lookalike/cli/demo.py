"""The `demo` command."""

from pathlib import Path
from typing import Annotated

import typer

from lookalike.cli.console import counted, note, progress_bar
from lookalike.cli.searching import deliver


def demo(
    folder: Annotated[Path, typer.Option(metavar="DIR", help="Where to put its files.")] = Path(
        "lookalike-demo"
    ),
) -> None:
    """Index some photographs that are installed already, search them, and draw the hits."""
    from lookalike.samples import build_demo

    with progress_bar() as progress:
        index, queries = build_demo(folder, progress)
        hits = index.search(queries, top=4, per_image=4, min_score=4.0, progress=progress)
    note(f"Searched {counted(len(index), 'picture')} for: {', '.join(hits.queries)}.")
    deliver(hits, queries, None, "table")
    deliver(hits, queries, folder / "hits.png", "sheet")
    note(f"Saved a picture of the hits as {folder / 'hits.png'}. Next: lookalike index YOUR_FOLDER")
