"""The features and matchers that made an index, found again and checked to be unchanged."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from lookalike.core.errors import LookalikeError
from lookalike.interfaces.feature import Feature
from lookalike.interfaces.matcher import Matcher
from lookalike.interfaces.plugin import suggest
from lookalike.interfaces.registry import Registry
from lookalike.store.layer import Layer
from lookalike.store.manifest import ComponentEntry
from lookalike.store.snapshot import Snapshot

Component = Feature | Matcher
"""A plugin that stores something for every picture."""
KINDS: dict[str, type[Component]] = {"feature": Feature, "matcher": Matcher}

AFRESH = "Make another index with `path=`, or start this one afresh with `rebuild=True`."


def entry_for(plugin: Component) -> ComponentEntry:
    """Return what a manifest records of a plugin."""
    geometry = plugin.traits.geometry if isinstance(plugin, Feature) else {}
    options = dataclasses.asdict(plugin)
    return ComponentEntry(plugin.kind, plugin.name, options, plugin.identity, plugin.spec, geometry)


def resolve_component(spec: "str | Component", registry: Registry) -> Component:
    """Return the feature or matcher that a name and any options ask for."""
    if isinstance(spec, Feature | Matcher):
        return spec
    name = str(spec).partition(":")[0].strip().lower()
    kind = next((kind for kind in KINDS.values() if registry.has(kind, name)), None)
    if kind is None and isinstance(spec, str):
        known = [offer.plugin.name for offer in registry.offers() if offer.plugin.kind in KINDS]
        raise LookalikeError(
            f"No feature or matcher named {name!r}.{suggest(name, known)}"
            " Run `lookalike plugins` to list them."
        )
    return registry.resolve(kind or Feature, spec)


def plugin_of(
    root: Path, entry: ComponentEntry, registry: Registry, given: Sequence[Component] = ()
) -> Component:
    """Return the plugin that an entry records: one of those given, or else the registry's."""
    plugin = next((each for each in given if each.name == entry.name), None)
    if plugin and not _is_recorded(plugin := laid_out(plugin, entry), entry):
        options = ",".join(f"{name}={value}" for name, value in entry.options.items())
        raise LookalikeError(
            f"{root} was made with the {entry.kind} {f'{entry.name}:{options}'!r}, not"
            f" {plugin.spec!r}. {AFRESH}"
        )
    try:
        plugin = plugin or laid_out(
            registry.create(KINDS[entry.kind], entry.name, entry.options), entry
        )
    except LookalikeError as error:
        raise LookalikeError(f"{root} needs the {entry.kind} {entry.name!r}. {error}") from error
    now = entry_for(plugin)
    before, after = ({"identity": each.identity, **(each.geometry or {})} for each in (entry, now))
    for key, value in before.items():
        if after.get(key, value) != value:
            raise LookalikeError(
                f"The {entry.kind} {entry.name!r} has changed since {root} was made (its {key},"
                f" from {value!r} to {after[key]!r}). {AFRESH}"
            )
    return plugin


def _recorded(plugin: Component, entry: ComponentEntry) -> dict[str, Any]:
    """Return an entry's options, with any that are newer than the index."""
    return {**_defaults(plugin), **_layout(plugin), **entry.options}


def _is_recorded(plugin: Component, entry: ComponentEntry) -> bool:
    return (plugin.kind, dataclasses.asdict(plugin)) == (entry.kind, _recorded(plugin, entry))


def laid_out(plugin: Component, entry: ComponentEntry) -> Component:
    """Return a plugin with the index's own value for each option of layout that it left alone."""
    recorded, defaults = _recorded(plugin, entry), _defaults(plugin)
    kept = {
        name: recorded[name]
        for name in _layout(plugin)
        if getattr(plugin, name) == defaults[name] != recorded[name]
    }
    return dataclasses.replace(plugin, **kept) if kept else plugin


def _defaults(plugin: Component) -> dict[str, Any]:
    return {field.name: field.default for field in dataclasses.fields(plugin)}


def _layout(plugin: Component) -> Mapping[str, object]:
    return plugin.layout if isinstance(plugin, Feature) else {}


class Components:
    """A snapshot with its plugins. Each is found when it is first needed.

    given : plugins to use in place of the registry's
    """

    def __init__(
        self, snapshot: Snapshot, registry: Registry, given: Sequence[Component] = ()
    ) -> None:
        self.snapshot, self.registry, self._given = snapshot, registry, given
        self._plugins: dict[str, Component] = {}
        self._layers: dict[str, Layer] = {}

    def names(self, kind: type[Component] | None = None) -> list[str]:
        """Return the names of those of one kind, or of all. The first is always a feature's."""
        kinds = [kind.kind] if kind else KINDS
        return [each.name for each in self.snapshot.manifest.components if each.kind in kinds]

    def plugin(self, name: str) -> Component:
        """Return a feature or a matcher."""
        if name not in self._plugins:
            root, entry = self.snapshot.root, self.snapshot.manifest.component(name)
            self._plugins[name] = plugin_of(root, entry, self.registry, self._given)
        return self._plugins[name]

    def feature(self, name: str | None = None) -> Feature:
        """Return a feature: by default, the first."""
        held = self.names(Feature)
        if name is not None and name not in held:
            raise LookalikeError(
                f"{self.snapshot.root} lacks the feature {name!r}; it has {', '.join(held)}."
                f" Index its folder with `add={name!r}`."
            )
        return cast(Feature, self.plugin(name or held[0]))

    def layer(self, name: str | None = None) -> Layer:
        """Return a feature's cells: by default, the first's."""
        feature = self.feature(name)
        if feature.name not in self._layers:
            self._layers.setdefault(feature.name, Layer(self.snapshot, feature))
        return self._layers[feature.name]
