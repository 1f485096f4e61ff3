"""A method: its features, matchers, model, searcher and refiners, and how they are run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from lookalike.core.errors import LookalikeError
from lookalike.interfaces.components import Component, resolve_component
from lookalike.interfaces.feature import Feature
from lookalike.interfaces.model import Model
from lookalike.interfaces.plugin import suggest
from lookalike.interfaces.refiner import Refiner
from lookalike.interfaces.registry import Registry
from lookalike.interfaces.searcher import Searcher
from lookalike.search.settings import Options, Settings

NEGATIVES = ("training", "other-classes", "gallery")
_SWITCHES = ("mirror", "refine")
_LISTS = {"add": "add", "matcher": "add", "refiner": "refiners"}
"""The parts that may be repeated, and the fields that gather them."""
_KEYS = ("feature", "model", "searcher", *_LISTS, "background", *_SWITCHES, "negatives", "name")


@dataclass(frozen=True)
class Method:
    """One row of a comparison."""

    feature: str | Feature | None = None
    """That feature alone. By default, all that the index given holds, or a new one would."""
    model: str | Model = Settings.model
    searcher: str | Searcher = Settings.searcher
    background: str = Settings.background
    mirror: bool = Settings.mirror
    refine: bool = Settings.refine
    negatives: str = "training"
    """Where a model learns the background: the training split if the protocol has one, the same
    without pictures of the query's class, or the gallery."""
    name: str | None = None
    """What to call it, in place of its parts."""
    add: Sequence[str | Component] = ()
    """Further features and matchers."""
    refiners: Sequence[str | Refiner] | None = None
    """In order. By default, those that its features and matchers ask for."""

    def __post_init__(self) -> None:
        Settings(background=self.background)
        if self.negatives not in NEGATIVES:
            raise LookalikeError(
                f"negatives is one of {', '.join(NEGATIVES)}; got {self.negatives!r}."
            )

    def changed(self, words: str, registry: Registry) -> "Method":
        """Return this method with the parts that text such as 'efm objectness mirror=no' names."""
        changes: dict[str, Any] = {}
        for word in words.split():
            key, equals, value = word.partition("=")
            if not equals or ":" in key:
                key, value = _kind_of(word, registry), word
            if key not in _KEYS:
                raise LookalikeError(
                    f"A method has no part {key!r}.{suggest(key, _KEYS)}"
                    f" Its parts: {', '.join(_KEYS)}."
                )
            if key in _LISTS:
                changes[_LISTS[key]] = (*changes.get(_LISTS[key], ()), value)
                continue
            if key in changes:
                raise LookalikeError(
                    f"The method {words!r} has two values for {key}. Make two methods."
                )
            changes[key] = value
        for key in changes.keys() & _SWITCHES:
            if changes[key] not in ("yes", "no"):
                raise LookalikeError(f"{key} is yes or no; got {changes[key]!r}.")
            changes[key] = changes[key] == "yes"
        return replace(self, **changes)

    def components(self, usual: Sequence[Component], registry: Registry) -> list[Component]:
        """Return its features and matchers, given those that it has if it names no feature."""
        chosen = [registry.resolve(Feature, self.feature)] if self.feature else usual
        added = [resolve_component(each, registry) for each in self.add]
        return list({each.name: each for each in (*chosen, *added)}.values())

    def options(self, components: Sequence[Component], registry: Registry) -> Options:
        """Return how to search an index that holds its components, and perhaps others."""
        # A matcher that it has only by default stays out if no refiner can judge its proposals.
        refined = self.refine and (self.refiners or registry.resolve(Model, self.model).refinable)
        named = [resolve_component(each, registry) for each in self.add]
        used = [c for c in components if refined or isinstance(c, Feature) or c in named]
        return {
            "using": [each.name for each in used],
            "model": self.model,
            "searcher": self.searcher,
            "refiners": self.refiners,
            "background": self.background,
            "mirror": self.mirror,
            "refine": self.refine,
        }

    def title(self, components: Sequence[Component], registry: Registry) -> str:
        """Return its name, or words that `changed` would make it from. Its plugins must exist."""
        model = registry.resolve(Model, self.model)
        searcher = registry.resolve(Searcher, self.searcher)
        using = self.options(components, registry)["using"]
        first, *others = (each for each in components if each.name in using)
        words = [
            first.spec,
            *(f"add={e.spec}" if isinstance(e, Feature) else e.spec for e in others),
        ]
        words += [model.spec, searcher.spec]
        words += [registry.resolve(Refiner, each).spec for each in self.refiners or ()]
        words += [f"{key}=no" for key in _SWITCHES if not getattr(self, key)]
        for key in ("background", "negatives"):
            if getattr(self, key) != getattr(Method, key):
                words.append(f"{key}={getattr(self, key)}")
        return self.name or " ".join(words)


def _kind_of(spec: str, registry: Registry) -> str:
    name, plugins = spec.partition(":")[0].lower(), [offer.plugin for offer in registry.offers()]
    kinds = [plugin.kind for plugin in plugins if plugin.name.lower() == name]
    if len(kinds) > 1:
        raise LookalikeError(f"{name!r} is a {' and a '.join(kinds)}. Write {kinds[0]}={spec}.")
    if not kinds:
        raise LookalikeError(
            f"No plugin named {name!r}.{suggest(name, [plugin.name for plugin in plugins])}"
            " Run `lookalike plugins` to list them."
        )
    return kinds[0]
