"""An index's pictures, numbered in a seeded order, as each task of a discovery sees them."""

from functools import cached_property
from typing import Any, cast

import numpy as np

from lookalike.compute.execution import Execution
from lookalike.core.arrays import Ints, Table
from lookalike.core.candidates import picture_keys
from lookalike.core.errors import LookalikeError
from lookalike.interfaces.components import Component, Components
from lookalike.interfaces.matcher import Matcher
from lookalike.interfaces.registry import Registry
from lookalike.pictures.identity import may_hold
from lookalike.search.duplicates import Duplicates
from lookalike.search.hits import Key, Place, places_of
from lookalike.search.originals import Originals
from lookalike.search.pipeline import Search
from lookalike.search.settings import Settings
from lookalike.store.layer import sent
from lookalike.store.scope import Scope
from lookalike.store.snapshot import Snapshot


class Collection:
    """A picture's number depends on its content and the seed, and not on names or segments."""

    def __init__(self, components: Components, seed: int) -> None:
        if not (isinstance(seed, int | np.integer) and 0 <= seed < 2**63):
            raise LookalikeError(f"`seed=` is a whole number from 0; got {seed!r}.")
        self.components, self.seed, self.scope = components, seed, Scope(components.layer())
        self.originals, self.pictures = Originals(self.scope), self.scope.shuffled(seed)
        self.sizes = self.scope.layer.sizes(self.pictures)
        self.keys: list[Key] = self.pictures[["segment", "picture"]].tolist()
        self._keys = picture_keys(self.pictures)
        self._order = np.argsort(self._keys)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return sent(_opened, self.components.snapshot, self.plugins, self.seed)

    @property
    def plugins(self) -> list[Component]:
        """Those of the index that a discovery uses."""
        return [self.components.feature(), *filter(None, [self.matcher])]

    def numbers(self, rows: Table) -> Ints:
        """Return the numbers of the pictures that some rows name."""
        return np.asarray(
            self._order[np.searchsorted(self._keys, picture_keys(rows), sorter=self._order)]
        )

    def files(self, picture: int) -> list[Place]:
        """Return those that show a picture, by name."""
        return places_of(self.scope, *self.keys[picture])

    def missing(self, pictures: Ints) -> Ints:
        """Return those of some pictures whose files are away, replaced or not to be read."""
        places = (self.files(each)[0] for each in pictures)
        return pictures[[not may_hold(place.path, place.content) for place in places]]

    @cached_property
    def matcher(self) -> Matcher | None:
        """The index's first that finds correspondences."""
        held = (cast(Matcher, self.components.plugin(n)) for n in self.components.names(Matcher))
        return next((each for each in held if each.corresponds), None)

    @cached_property
    def search(self) -> Search:
        """For every copy that the matcher finds, on the caller's own thread."""
        settings = Settings(len(self.scope), using=[cast(Matcher, self.matcher).name], mirror=False)
        return Search(self.components, settings, Execution())

    @cached_property
    def duplicates(self) -> Duplicates:
        """The judge of them."""
        return Duplicates(self.scope, self.originals)


def _opened(snapshot: Snapshot, plugins: list[Component], seed: int) -> Collection:
    return Collection(Components(snapshot, Registry(), plugins), seed)
