"""The command line. A command parses, calls the library and prints, and imports only as it runs."""

import errno
import gc
import io
import os
import sys
from typing import Annotated, cast

import typer

from lookalike.cli import (
    background,
    catalogue,
    demo,
    detect,
    discover,
    evaluate,
    explain,
    index,
    info,
    labels,
    plugins,
    repeat,
    search,
    serve,
)
from lookalike.cli.console import Command, note, show_notices
from lookalike.core.errors import LookalikeError
from lookalike.pictures.listing import plain_cause

_CANNOT_WRITE = (errno.EPIPE, errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EBADF)

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (
    demo.demo,
    index.index,
    catalogue.catalogue,
    search.search,
    repeat.repeat,
    discover.discover,
    serve.serve,
    explain.explain,
    evaluate.evaluate,
    background.background,
    info.info,
    plugins.plugins,
):
    app.command(cls=Command)(_command)
app.add_typer(labels.app, name="labels")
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
    if sys.stdout is None:  # closed by the shell, which matters only to a command that prints
        sys.stdout = os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    # Like the results. Windows would otherwise give a pipe a code page that lacks most names.
    cast(io.TextIOWrapper, sys.stdout).reconfigure(encoding="utf-8")
    show_notices()
    try:
        try:
            app(prog_name="lookalike", windows_expand_args=False)  # a glob is for --include
        finally:
            sys.stdout.flush()
    except OSError as error:
        if error.errno not in _CANNOT_WRITE:
            raise
        # What is still in the buffer would fail again as Python ends.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if error.errno != errno.EPIPE:  # there the reader, such as `head`, has seen enough
            note(f"Error: Cannot write {error.filename or 'the output'}: {plain_cause(error)}.")
        sys.exit(1)
    except LookalikeError as error:
        note(f"Error: {error}")
        sys.exit(1)
    finally:
        gc.freeze()  # spares the interpreter a last collection on its way out
