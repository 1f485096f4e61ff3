"""The commands that describe an index, and what is installed."""

import dataclasses
import json
from typing import Annotated

import typer

from lookalike.cli.console import IndexOption, note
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
        "Resolves": f"objects {about.resolves:.0f} pixels across, in the median picture",
        "Background": about.background,
        "Skipped": f"{len(about.skipped):,}",
    }
    for label, value in lines.items():
        print(f"{label:<11} {printable(value)}")
    for name, cause in sorted(about.skipped.items()):
        print(printable(f"  {name}: {cause}"))


def plugins() -> None:
    """List the features, models and searchers, with their options."""
    from lookalike.interfaces.plugin import allowed
    from lookalike.interfaces.registry import Registry

    registry = Registry()
    for kind in ("feature", "model", "searcher"):
        print(f"{kind.capitalize()}s")
        for offer in registry.offers():
            if offer.plugin.kind == kind:
                heading = f"  {offer.plugin.name} ({offer.package}): {offer.summary}"
                print(printable(heading.removesuffix(": ")))
                for field in dataclasses.fields(offer.plugin):
                    setting, limits = f"{field.name}={field.default}", allowed(field)
                    about = f"{field.metadata.get('summary', '')} {limits and f'({limits})'}"
                    print(printable(f"      {setting:<22} {about.strip()}".rstrip()))
        print()
    for problem in registry.problems():
        note(problem)
