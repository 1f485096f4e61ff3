"""A small indexed collection that plugins are tried on."""

import atexit
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

import numpy as np

from lookalike.api import Index
from lookalike.core.arrays import Bytes, Floats
from lookalike.core.queries import Example, Query
from lookalike.core.traits import Traits
from lookalike.interfaces.feature import Feature
from lookalike.interfaces.matcher import Matcher
from lookalike.search.pipeline import Search
from lookalike.search.settings import Options, Settings
from lookalike.testing.pictures import FACE, QUERY, Planted, scene
from lookalike.testing.promises import require

QUERIES = (
    Query([Example(QUERY, FACE)], name="tall"),
    Query([Example(QUERY, (20, 330, 300, 110))], name="wide"),
)


class Testbed:
    """Planted pictures, with a thumbnail and a strip among them, in a temporary folder."""

    def __init__(self, feature: Feature | str = "hog", add: Sequence[Matcher] = ()) -> None:
        folder = Path(tempfile.mkdtemp(prefix="lookalike-"))
        # Not sooner: Windows deletes no file while an index has it mapped.
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        self.planted = Planted.make(folder / "pictures", plain=6)
        scene(7, (20, 16)).save(self.planted.folder / "thumbnail.png")
        scene(8, (500, 12)).save(self.planted.folder / "strip.png")
        self.index = Index.build(self.planted.folder, folder / "index", feature=feature, add=add)

    def start(self, **options: Unpack[Options]) -> Search:
        """Return a search in which no model takes a planted object for a negative."""
        settings = replace(
            Settings(**options), top=len(self.planted.truth), negatives_exclude="face*"
        )
        snapshots = self.index.snapshots
        return snapshots.read(lambda now: Search(now, settings, snapshots.execution()))

    def take_offline(self) -> None:
        """Move the pictures to where the index does not look."""
        self.planted.folder.rename(self.planted.folder.with_name("away"))

    def require_finds(self, share: float, **options: Unpack[Options]) -> None:
        """Require that the first hits box this share of the planted objects."""
        found = len(self.planted.found(self.start(**options).run(QUERIES[:1])))
        every = len(self.planted.truth)
        require(found >= share * every, f"it found {found} of {every}")


@dataclass(frozen=True)
class Tints(Feature):
    """A cell's mean colour: unlike HOG in every size."""

    name = "tints"

    @property
    def traits(self) -> Traits:
        return Traits(5, 3, template_cells=30, smallest_object=5, picture_cells=600, padding=0)

    def cells(self, pixels: Bytes) -> Floats:
        blocks = pixels.reshape(len(pixels) // 5, 5, -1, 5, 3)
        return np.asarray(blocks.mean(axis=(1, 3)) / 255, np.float32)
