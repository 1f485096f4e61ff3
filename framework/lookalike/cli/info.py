"""The `info` command."""

import dataclasses
import json
from typing import TYPE_CHECKING, Annotated

import typer

from lookalike.cli.console import IndexOption, counted
from lookalike.core.errors import LookalikeError
from lookalike.output.names import printable

if TYPE_CHECKING:
    from lookalike.store.info import FolderInfo


def _folder_line(folder: "FolderInfo") -> str:
    where = f"{folder.path}{'' if folder.present else ' (not found)'}"
    count = counted(folder.pictures, "picture")
    return f"{folder.label}: {where}, {count}" if folder.label else where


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
    lines: dict[str, str | list[str]] = {
        "Index": f"{about.path} (format {about.format})",
        "Folder": list(map(_folder_line, about.folders)),
        "Pictures": f"{about.pictures:,}",
        "Size": f"{about.bytes / 1e6:,.1f} MB, {each / 1e3:,.0f} KB a picture",
        "Feature": f"{about.feature}:{options}".rstrip(":"),
        "Also holds": ", ".join([*about.features[1:], *about.matchers]) or "nothing",
        "Resolves": f"objects {about.resolves:.0f} pixels across, in the median picture",
        "Background": about.background,
        "Catalogue": ", ".join(about.catalogue) or "none",
        "Fingerprint": about.fingerprint,
        "Skipped": f"{len(about.skipped):,}",
    }
    for label, value in lines.items():
        for number, line in enumerate([value] if isinstance(value, str) else value):
            print(f"{'' if number else label:<11} {printable(line)}")
    for name, cause in sorted(about.skipped.items()):
        print(printable(f"  {name}: {cause}"))
