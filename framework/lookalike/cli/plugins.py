"""The `plugins` command."""

import dataclasses

from lookalike.cli.console import note
from lookalike.output.names import printable


def plugins() -> None:
    """List the plugins of each kind, with their options."""
    from lookalike.interfaces.plugin import allowed
    from lookalike.interfaces.registry import Registry

    registry = Registry()
    for kind in ("feature", "matcher", "model", "searcher", "refiner"):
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
