"""Find plugins, ours and everyone else's, through the `lookalike` entry-point group."""

import re
import threading
from collections.abc import Iterable, Mapping
from importlib import metadata
from typing import Any, NamedTuple, TypeVar

import pluggy

from lookalike.errors import LookalikeError
from lookalike.plugin import Plugin, suggest

Kind = TypeVar("Kind", bound=Plugin)

hookimpl = pluggy.HookimplMarker("lookalike")


class _Hooks:
    @pluggy.HookspecMarker("lookalike")
    def lookalike_plugins(self) -> Iterable[type[Plugin]]:
        """Return the Feature, Model and Searcher classes that a package offers."""
        raise NotImplementedError


class Offer(NamedTuple):
    """A plugin class and the package that it came from."""

    plugin: type[Plugin]
    package: str


class Registry:
    """The installed plugins, and any `extra` classes, by name.

    Packages are imported only until a name is found, ours first, so that a slow or broken one
    costs nothing to those who do not use it.
    """

    def __init__(self, extra: Iterable[type[Plugin]] = ()) -> None:
        self._offers: dict[tuple[str, str], Offer] = {}
        self._problems: list[str] = []
        self._lock = threading.Lock()
        self._waiting = sorted(
            metadata.entry_points(group="lookalike"),
            key=lambda entry: (_package(entry) != "lookalike", _package(entry), entry.name),
        )
        for plugin in extra:
            self._add(plugin, plugin.__module__)

    def offers(self) -> list[Offer]:
        """Return every usable plugin."""
        self._load_until(None)
        return list(self._offers.values())

    def problems(self) -> list[str]:
        """Return a line for each package that failed to load, and each name taken twice."""
        self._load_until(None)
        return list(self._problems)

    def create(self, kind: type[Kind], name: str, options: Mapping[str, Any]) -> Kind:
        """Return the plugin of this kind and name, with these options."""
        self._load_until((kind.kind, name))
        offer = self._offers.get((kind.kind, name))
        if offer is None or not issubclass(offer.plugin, kind):
            hint = suggest(name, [known for group, known in self._offers if group == kind.kind])
            raise LookalikeError(
                f"No {kind.kind} named {name!r}.{hint} Run `lookalike plugins` to list them"
                + (", and the packages that failed to load." if self._problems else ".")
            )
        return offer.plugin.configured(options)

    def resolve(self, kind: type[Kind], spec: "str | Kind") -> Kind:
        """Return the plugin that 'name' or 'name:option=value,...' asks for, or `spec` itself."""
        if not isinstance(spec, str):
            if not isinstance(spec, kind):
                raise LookalikeError(f"Expected a {kind.kind} or its name; got {spec!r}.")
            return spec
        name, _, rest = spec.partition(":")
        options = {}
        for pair in filter(None, re.split(r",(?=\s*[\w-]+\s*=)", rest.strip())):
            key, equals, value = pair.partition("=")
            if not equals:
                raise LookalikeError(f"Write options as {name}:option=value; got {spec!r}.")
            options[key.strip().lower().replace("-", "_")] = value.strip()
        return self.create(kind, name.strip().lower(), options)

    def _load_until(self, key: tuple[str, str] | None) -> None:
        with self._lock:
            while self._waiting and key not in self._offers:
                entry = self._waiting.pop(0)
                manager = pluggy.PluginManager("lookalike")
                manager.add_hookspecs(_Hooks)
                try:
                    manager.register(entry.load())
                    manager.check_pending()
                    for plugins in manager.hook.lookalike_plugins():
                        for plugin in plugins:
                            self._add(plugin, _package(entry))
                except Exception as error:  # a stranger's code must not break the others
                    self._problems.append(f"{_package(entry)} failed to load: {error!r}")

    def _add(self, plugin: type[Plugin], package: str) -> None:
        first = self._offers.setdefault((plugin.kind, plugin.name.lower()), Offer(plugin, package))
        if first.plugin is not plugin:
            self._problems.append(
                f"{package} offers the {plugin.kind} {plugin.name!r}, which is ignored:"
                f" {first.package} has that name."
            )


def _package(entry: metadata.EntryPoint) -> str:
    return entry.dist.name if entry.dist else entry.module
