"""The command line. A command parses, calls the library and prints, and imports only as it runs."""

import gc
import io
import os
import sys
from typing import Annotated, cast

import typer

from lookalike.cli import (
    background,
    demo,
    detect,
    evaluate,
    explain,
    index,
    info,
    plugins,
    search,
    serve,
)
from lookalike.cli.console import note, show_notices
from lookalike.core.errors import LookalikeError

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (
    demo.demo,
    index.index,
    search.search,
    serve.serve,
    explain.explain,
    evaluate.evaluate,
    background.background,
    info.info,
    plugins.plugins,
):
    app.command()(_command)
app.add_typer(detect.app, name="detect")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"lookalike {version('lookalike')}")
        raise typer.Exit


@app.callback()
def _lookalike(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Draw a box round something in one picture, and find it all through a collection."""


def main() -> None:
    """Run a command. A user's mistake ends in one line, and a bug in its traceback."""
    # Imports make many objects and little garbage, and our own threads do the parallel work.
    gc.set_threshold(100_000)
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    # Like the results. Windows would otherwise give a pipe a code page that lacks most names.
    cast(io.TextIOWrapper, sys.stdout).reconfigure(encoding="utf-8")
    show_notices()
    try:
        app(prog_name="lookalike", windows_expand_args=False)  # a glob is for --include to match
    except LookalikeError as error:
        note(f"Error: {error}")
        sys.exit(1)
    finally:
        gc.freeze()  # spares the interpreter a last collection on its way out
