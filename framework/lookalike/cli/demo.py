"""The `demo` command."""

from pathlib import Path
from typing import Annotated

import typer

from lookalike.cli.console import ForceOption, counted, note, progress_bar
from lookalike.cli.search import deliver
from lookalike.cli.serve import OpenOption, PortOption, run_server
from lookalike.output import writer


def demo(
    folder: Annotated[Path, typer.Option(metavar="DIR", help="Where to put its files.")] = Path(
        "lookalike-demo"
    ),
    serve: Annotated[
        bool, typer.Option("--serve", help="Open a page on which to draw your own boxes.")
    ] = False,
    port: PortOption = None,
    browser: OpenOption = True,
    force: ForceOption = False,
) -> None:
    """Try it on some photographs that are installed already."""
    sheet = folder / "hits.png"
    if not serve:
        writer.check_file(sheet, force=force)

    from lookalike.demo import build_demo

    with progress_bar() as progress:
        index, queries = build_demo(folder, progress)
    if serve:
        from lookalike.web.server import Server

        run_server(Server(index, port=port), browser)
        return
    with progress_bar() as progress:
        hits = index.search(queries, top=4, per_image=4, min_score=4.0, progress=progress)
    note(f"Searched {counted(len(index), 'picture')} for: {', '.join(hits.queries)}.")
    deliver(hits, queries, None, "table")
    deliver(hits, queries, sheet, "sheet", force)
    note(f"Saved a picture of the hits as {sheet}. Next: lookalike index YOUR_FOLDER")
