"""The `info` command."""

import dataclasses
import json
from typing import Annotated

import typer

from lookalike.cli.console import IndexOption
from lookalike.core.errors import LookalikeError
from lookalike.output.names import printable


def info(
    location: IndexOption = None,
    format: Annotated[str, typer.Option(metavar="table|json", help="How to print it.")] = "table",
) -> None:
    """Show what an index holds, and which files were skipped."""
    from lookalike.api import Index

    if format.lower() not in ("table", "json"):
        raise LookalikeError(f"--format is table or json; got {format!r}.")
    about = Index(location).info()
    if format.lower() == "json":
        print(json.dumps(dataclasses.asdict(about), indent=2, default=str))
        return
    options = ",".join(f"{name}={value}" for name, value in about.options.items())
    each = about.bytes / max(about.pictures, 1)
    lines = {
        "Index": f"{about.path} (format {about.format})",
        "Folder": f"{about.folder}{'' if about.folder.is_dir() else ' (not found)'}",
        "Pictures": f"{about.pictures:,}",
        "Size": f"{about.bytes / 1e6:,.1f} MB, {each / 1e3:,.0f} KB a picture",
        "Feature": f"{about.feature}:{options}".rstrip(":"),
        "Also holds": ", ".join([*about.features[1:], *about.matchers]) or "nothing",
        "Resolves": f"objects {about.resolves:.0f} pixels across, in the median picture",
        "Background": about.background,
        "Skipped": f"{len(about.skipped):,}",
    }
    for label, value in lines.items():
        print(f"{label:<11} {printable(value)}")
    for name, cause in sorted(about.skipped.items()):
        print(printable(f"  {name}: {cause}"))
