"""Find plugins, ours and everyone else's, through the `lookalike` entry-point group."""

import inspect
import re
import threading
import traceback
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import pluggy

from lookalike.core.errors import LookalikeError
from lookalike.interfaces.plugin import Plugin, flaw_in, shown, suggest

Kind = TypeVar("Kind", bound=Plugin)

_OURS = "lookalike"

hookimpl = pluggy.HookimplMarker("lookalike")


class _Hooks:
    @pluggy.HookspecMarker("lookalike")
    def lookalike_plugins(self) -> Iterable[type[Plugin]]:
        """Return the plugin classes that a package offers."""
        raise NotImplementedError


class Offer(NamedTuple):
    """A plugin class and the package that it came from."""

    plugin: type[Plugin]
    package: str

    @property
    def summary(self) -> str:
        """The first line of the class's docstring."""
        line = inspect.cleandoc(self.plugin.__doc__ or "").partition("\n")[0]
        # A dataclass that has no docstring is given its signature for one.
        return "" if line.startswith(f"{self.plugin.__name__}(") else line


class Registry:
    """The installed plugins, and any `extra` classes, by name.

    Packages are imported only until a name is found, ours first, so that a slow or broken one
    costs nothing to those who do not use it. A name belongs to the first that offers it: we, then
    `extra`, then the other packages in alphabetical order.
    """

    def __init__(self, extra: Iterable[type[Plugin]] = ()) -> None:
        self._offers: dict[tuple[str, str], Offer] = {}
        self._problems: list[str] = []
        self._lock = threading.Lock()
        self._waiting = sorted(
            ((_package(entry), entry) for entry in metadata.entry_points(group="lookalike")),
            key=lambda pair: (pair[0] != _OURS, pair[0].lower(), pair[1].name),
        )
        if not isinstance(extra, Iterable) or isinstance(extra, str):
            raise LookalikeError(
                f"Give a list of classes, as Registry([Mine]); got {shown(extra)}."
            )
        for plugin in extra:
            while self._waiting and self._waiting[0][0] == _OURS:
                self._load(*self._waiting.pop(0))
            if problem := self._add(plugin, getattr(plugin, "__module__", "")):
                raise LookalikeError(problem)

    def offers(self) -> list[Offer]:
        """Return every usable plugin."""
        self._load_until(None)
        return list(self._offers.values())

    def problems(self) -> list[str]:
        """Return a line for each package that failed to load, and each plugin that is ignored."""
        self._load_until(None)
        return list(self._problems)

    def has(self, kind: type[Plugin], name: str) -> bool:
        """Return whether there is a plugin of this kind and name."""
        self._load_until(key := (kind.kind, name.lower()))
        return key in self._offers

    def create(self, kind: type[Kind], name: str, options: Mapping[str, Any]) -> Kind:
        """Return the plugin of this kind and name, with these options."""
        key = kind.kind, name.lower()
        self._load_until(key)
        offer = self._offers.get(key)
        if offer is None or not issubclass(offer.plugin, kind):
            hint = suggest(key[1], [known for group, known in self._offers if group == kind.kind])
            raise LookalikeError(
                f"No {kind.kind} named {name!r}.{hint} Run `lookalike plugins` to list them"
                + (", and the packages that failed to load." if self._problems else ".")
                + ("" if hint else " To add one, install its package or use Registry([ItsClass]).")
            )
        return offer.plugin.configured(options)

    def resolve(self, kind: type[Kind], spec: "str | Kind") -> Kind:
        """Return the plugin that 'name' or 'name:option=value,...' asks for, or `spec` itself."""
        if isinstance(spec, kind):
            return spec
        if not isinstance(spec, str):
            raise LookalikeError(
                f"Expected a {kind.kind}'s name, or an instance of its class; got {shown(spec)}."
            )
        name, _, rest = spec.partition(":")
        options = {}
        for pair in filter(None, re.split(r",(?=\s*[\w-]+\s*=)", rest.strip())):
            key, equals, value = pair.partition("=")
            key = key.strip().lower().replace("-", "_")
            if not (key and equals):
                raise LookalikeError(f"Write options as NAME:option=value,...; got {spec!r}.")
            if key in options:
                raise LookalikeError(f"The option {key!r} is given twice in {spec!r}. Keep one.")
            options[key] = value.strip()
        return self.create(kind, name.strip(), options)

    def _load_until(self, key: tuple[str, str] | None) -> None:
        with self._lock:
            while self._waiting and key not in self._offers:
                self._load(*self._waiting.pop(0))

    def _load(self, package: str, entry: metadata.EntryPoint) -> None:
        manager = pluggy.PluginManager("lookalike")
        manager.add_hookspecs(_Hooks)
        try:
            manager.register(entry.load())
            manager.check_pending()
            answers = [list(plugins) for plugins in manager.hook.lookalike_plugins()]
        except (Exception, SystemExit) as error:  # a stranger's code must not break the others
            self._problems.append(f"{package} failed to load: {shown(error)}{_place(error, entry)}")
            return
        if not answers:
            self._problems.append(
                f"{package} offers nothing: {entry.value} needs a function `lookalike_plugins`,"
                " marked @hookimpl, that returns a list of classes."
            )
        for plugins in answers:
            for plugin in plugins:
                if problem := self._add(plugin, package):
                    self._problems.append(f"{package} has a plugin that is ignored. {problem}")

    def _add(self, plugin: type[Plugin], package: str) -> str | None:
        """Take a class in, or else return the reason not to."""
        if flaw := flaw_in(plugin):
            return flaw
        first = self._offers.setdefault((plugin.kind, plugin.name.lower()), Offer(plugin, package))
        if first.plugin is plugin:
            return None
        return (
            f"The class {plugin.__name__} needs another name:"
            f" {first.package} has the {plugin.kind} {plugin.name!r}."
        )


def _package(entry: metadata.EntryPoint) -> str:
    with suppress(KeyError, OSError):  # a damaged record has no name
        if entry.dist and (name := entry.dist.name):
            return name
    return entry.value


def _place(error: BaseException, entry: metadata.EntryPoint) -> str:
    """Return the last line of a package's own code that an error passed through, if any did."""
    top = re.split(r"[.:]", entry.value)[0]
    places = [
        f" in {Path(frame.f_code.co_filename).name}, line {line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").partition(".")[0] == top
    ]
    return places[-1] if places else ""
