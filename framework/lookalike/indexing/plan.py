"""Where an update starts from: the index, an interrupted fresh start, or nothing."""

import copy
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from lookalike.core.errors import DamageError, LookalikeError
from lookalike.core.traits import SMALLEST_MIN_SIZE
from lookalike.interfaces.components import AFRESH, KINDS, Component, entry_for, plugin_of
from lookalike.interfaces.feature import Feature
from lookalike.interfaces.matcher import Matcher
from lookalike.interfaces.registry import Registry
from lookalike.store import previews
from lookalike.store.manifest import (
    DRAFT,
    SPARE,
    ComponentEntry,
    FolderEntry,
    Manifest,
    is_vacant,
    read_manifest,
)


def default_components(registry: Registry) -> list[Component]:
    """Return what a new index holds, unless a feature is named."""
    return [registry.resolve(Feature, "hog"), registry.resolve(Matcher, "keypoints")]


@dataclass(frozen=True)
class Request:
    """What `Index.build` was asked for."""

    folders: Sequence[Path]
    drop: Sequence[str]
    root: Path
    feature: Feature | None
    add: Sequence[Component]
    min_size: int | None
    rebuild: bool
    prune: bool
    registry: Registry

    def __post_init__(self) -> None:
        if self.min_size and self.min_size < SMALLEST_MIN_SIZE:
            raise LookalikeError(
                f"`min_size=` is at least {SMALLEST_MIN_SIZE} pixels; got {self.min_size}."
            )
        if self.root in self.folders:
            raise LookalikeError(
                f"The index needs a folder of its own, not {self.root}. Change `path=`."
            )
        names = [plugin.name for plugin in dict.fromkeys(self.plugins)]
        if twice := [name for name in names if names.count(name) > 1]:
            raise LookalikeError(
                f"An index holds only one plugin named {twice[0]!r}. Make another with `path=`."
            )

    @property
    def plugins(self) -> list[Component]:
        """Those that it names."""
        return [*filter(None, [self.feature]), *self.add]


class UpdatePlan(NamedTuple):
    """The manifest to work on, and its plugins in order."""

    manifest: Manifest
    plugins: list[Component]


def find_manifest(root: Path) -> tuple[Manifest | None, bool]:
    """Return the manifest or its spare, if either is whole, and whether it was damaged.

    It refuses a place that is not ours to write to.
    """
    if is_vacant(root):
        return None, False
    with suppress(DamageError):
        return read_manifest(root), False
    with suppress(DamageError):
        return read_manifest(root, SPARE), True
    return None, True


def make_plan(
    request: Request, shown: Manifest | None, folders: list[FolderEntry], *, all_at_hand: bool
) -> UpdatePlan:
    """Return where to start, given the manifest that searches see and if every drive is here."""
    plan = shown and _resume_draft(request, shown, folders, all_at_hand)
    if not plan and shown and shown.segments and not request.rebuild:
        plan = _carry_on(request, copy.deepcopy(shown))
    manifest, plugins = plan or _start_afresh(request, shown)
    for plugin in request.add:
        if plugin.name not in manifest.vocabularies:
            manifest.components.append(entry_for(plugin))
            plugins.append(plugin)
    refined = any(isinstance(each, Matcher) and each.refinement != "none" for each in plugins)
    if refined and previews.NAME not in manifest.vocabularies:
        manifest.components.append(ComponentEntry("previews", previews.NAME))
    manifest.folders = folders
    if request.min_size not in (None, manifest.min_size or 0):
        manifest.min_size = request.min_size or None
        for entry in manifest.components:
            entry.background_pages = 0
    return UpdatePlan(manifest, plugins)


def _resume_draft(
    request: Request, shown: Manifest, folders: list[FolderEntry], all_at_hand: bool
) -> UpdatePlan | None:
    """Return an interrupted fresh start or addition, unless something else is now asked for."""
    with suppress(LookalikeError):
        draft = read_manifest(request.root, DRAFT)
        alike = draft.folders == folders
        alike &= request.min_size in (None, draft.min_size or 0)
        afresh = draft.components[0].vocabulary != shown.components[0].vocabulary
        added = draft.vocabularies.keys() - {*shown.vocabularies, previews.NAME}
        asked = not request.rebuild and added <= {plugin.name for plugin in request.add}
        # A fresh start would lose the pictures that are away.
        if alike and (all_at_hand if afresh else asked):
            return _carry_on(request, draft)
    (request.root / DRAFT).unlink(missing_ok=True)
    return None


def _carry_on(request: Request, manifest: Manifest) -> UpdatePlan:
    """Return a manifest's plugins, having checked that any feature asked for is among them."""
    root, feature = request.root, request.feature
    if feature and feature.name not in manifest.vocabularies:
        raise LookalikeError(
            f"{root} was made with the feature {manifest.components[0].name!r}, not"
            f" {feature.spec!r}. To hold both, give `add={feature.spec!r}`. {AFRESH}"
        )
    entries = (entry for entry in manifest.components if entry.kind in KINDS)
    return UpdatePlan(
        manifest, [plugin_of(root, e, request.registry, request.plugins) for e in entries]
    )


def _start_afresh(request: Request, shown: Manifest | None) -> UpdatePlan:
    """Return an empty manifest. It keeps what the user chose for the one that it replaces."""
    registry, added = request.registry, {plugin.name: plugin for plugin in request.add}
    plugins: list[Component]
    if request.feature:
        plugins = [request.feature]
    elif shown:
        entries = [entry for entry in shown.components if entry.kind in KINDS]
        try:
            plugins = [
                added.get(e.name) or registry.resolve(KINDS[e.kind], e.spec) for e in entries
            ]
        except LookalikeError as error:
            raise LookalikeError(f"{error} Choose the index's feature with `feature=`.") from error
    else:
        plugins = [added.get(plugin.name, plugin) for plugin in default_components(registry)]
    manifest = Manifest([], list(map(entry_for, plugins)))
    manifest.min_size = shown.min_size if shown else None
    return UpdatePlan(manifest, plugins)
