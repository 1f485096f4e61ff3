"""The `catalogue` command."""

from pathlib import Path
from typing import Annotated

import typer

from lookalike.cli.console import IndexOption, counted, note
from lookalike.core.errors import LookalikeError
from lookalike.output.names import printable


def catalogue(
    table: Annotated[
        Path | None,
        typer.Argument(
            metavar="[FILE.csv]",
            help="A row for each file, with any columns. It replaces any that was joined before."
            " Without it, the columns are listed.",
        ),
    ] = None,
    location: IndexOption = None,
    key: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The one that names the files.  [default: found]"),
    ] = None,
    day_first: Annotated[
        bool | None,
        typer.Option(
            help="How to read 01/02/1850.  [default: as its column tells]", show_default=False
        ),
    ] = None,
    drop: Annotated[bool, typer.Option("--drop", help="Take the catalogue data out.")] = False,
) -> None:
    """Join shelfmarks, dates, links or any other data to the pictures."""
    from lookalike.api import Index
    from lookalike.formats.catalogue import drop_catalogue, join_catalogue
    from lookalike.formats.tables import aligned

    if (drop and table) or (key and not table):
        raise LookalikeError("Give a file, with any --key, or else --drop.")
    index = Index(location)
    if drop:
        drop_catalogue(index)
    joined = join_catalogue(index, table, key=key, day_first=day_first) if table else None
    if (held := index.catalogue) is None:
        note(f"{index.path} has no catalogue data.")
        return
    rows = [("column", "holds", "values", "such as")]
    for each in held.columns:
        example = held.text(each, each.texts // 2)
        rows.append((each.name, each.kind, f"{each.texts - 1:,}", example[:60]))
    print("\n".join(aligned([list(map(printable, row)) for row in rows])))
    if joined:
        for line in joined.problems:
            note(f"Left out {line}")
        for line in joined.notes:
            note(f"Note: {line}")
        note(
            f"Joined {joined.rows - len(joined.problems):,} of {counted(joined.rows, 'row')} by"
            f" {joined.key!r}, to {joined.pictures:,} of {counted(len(index), 'picture')}."
        )
