"""The `serve` command."""

import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from lookalike.cli.console import IndexOption, ThreadsOption, counted, note

if TYPE_CHECKING:
    from lookalike.web.server import Server

PortOption = Annotated[
    int | None, typer.Option(metavar="N", help="[default: 8765, or any that is free]")
]
OpenOption = Annotated[
    bool, typer.Option("--open/--no-open", help="Open a browser, if run from a terminal.")
]


def serve(
    location: IndexOption = None,
    port: PortOption = None,
    host: Annotated[
        str,
        typer.Option(metavar="ADDRESS", help="Any other address needs the token that is printed."),
    ] = "127.0.0.1",
    browser: OpenOption = True,
    previews: Annotated[
        int, typer.Option(metavar="MB", min=0, help="Disk space for previews. 0 keeps none.")
    ] = 2000,
    threads: ThreadsOption = None,
) -> None:
    """Open a page on which to draw boxes, and see what they find."""
    from lookalike.api import Index
    from lookalike.web.server import Server

    run_server(Server(Index(location, threads=threads), host, port, previews * 10**6), browser)


def run_server(server: "Server", browser: bool) -> None:
    """Print the page's address, and serve it until interrupted."""
    note(f"Serving {counted(len(server.service.index), 'picture')}. Press Ctrl+C to stop. Open:")
    print(server.url, flush=True)
    if server.token:
        note("Whoever has that address sees every picture, and the connection is not encrypted.")
    elif browser and sys.stdout.isatty():  # a token would show in the list of processes
        typer.launch(server.url)
    with suppress(KeyboardInterrupt):
        server.run()
