"""What a user should know about a query whose results could otherwise be quietly poor."""

import math
import os
import shlex
import subprocess
from collections.abc import Iterator, Sequence

import numpy as np

from lookalike.core.arrays import Table
from lookalike.core.boxes import Box, overlaps
from lookalike.core.traits import SMALLEST_MIN_SIZE
from lookalike.interfaces.view import Patch
from lookalike.store.layer import Layer
from lookalike.store.snapshot import Snapshot

_ITSELF = 0.9  # the overlap of a match with the query's own box
_SLACK = 0.8  # an object a little under the smallest size still fills most of a window


def index_command(snapshot: Snapshot, *options: str) -> str:
    """Return the command that updates an index with these options."""
    folders = map(str, snapshot.folders.paths.values())
    words = ["lookalike", "index", *folders, "--index", str(snapshot.root), *options]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def advice_on(name: str, patch: Patch | None, layer: Layer, matches: Table) -> Iterator[str]:
    """Yield a line for each thing that is amiss."""
    if layer.snapshot.manifest.unfinished:
        yield f"{layer.snapshot.root} is not finished, so hits may be missing or misjudged."
    if patch is None:  # words
        return
    box, (width, height) = patch.box, patch.picture.size
    if patch.example.box is not None:
        drawn = Box.of(patch.example.box)
        if box.width * box.height < 0.8 * drawn.width * drawn.height:
            yield (
                f"Query {name!r}: the box {drawn} runs off its {width}×{height} picture, so {box}"
                " was used. A box is x,y,width,height, not two corners."
            )
    copies = matches["box"][matches["verified"]]
    if not (overlaps(copies, box) < _ITSELF).any():  # or else a matcher finds it, however small
        yield from _advice_on_size(name, box, patch.picture.size, layer)


def _advice_on_size(name: str, box: Box, size: tuple[int, int], layer: Layer) -> Iterator[str]:
    """A box says how large the thing is in pictures like its own. A cut-out has only its pixels."""
    traits, snapshot, length = layer.traits, layer.snapshot, max(box.width, box.height)
    is_cutout = box.width * box.height > math.prod(size) / 4

    def resolves(size: tuple[int, int], min_size: int | None) -> float:
        return traits.smallest_object * traits.cell / traits.scale(*size, min_size)

    if length >= _SLACK * (layer.entry.resolves if is_cutout else resolves(size, None)):
        return
    tables = [segment.pictures[["width", "height"]] for segment in layer.segments.values()]
    sizes = np.concatenate(tables).tolist()
    if is_cutout or size not in sizes:
        typical = sorted(sizes, key=math.prod)[len(sizes) // 2]
        if not is_cutout:  # it is taken to fill as much of the collection's pictures as of its own
            length *= math.sqrt(math.prod(typical) / math.prod(size))
        size = typical
    finds = resolves(size, snapshot.manifest.min_size)
    wanted = max(int(0.9 * length), SMALLEST_MIN_SIZE, math.ceil(traits.finest_size(*size)))
    if length >= _SLACK * finds:
        return
    opening = (
        f"Query {name!r} would be about {length:.0f} pixels across in the collection's"
        f" {size[0]}×{size[1]} pictures, where the dense scan finds it only from about {finds:.0f}."
    )
    if all(each.kind == "feature" for each in snapshot.manifest.components):
        opening += " Indexing with `add='keypoints'` finds its copies, however small."
    if length >= _SLACK * wanted:
        command = index_command(snapshot, "--min-size", str(wanted))
        yield f"{opening} To scan for it at that size, run: {command}"
    else:
        yield f"{opening} No index of them resolves less than {wanted}, so draw a larger box."


def advice_on_gaps(snapshot: Snapshot, using: Sequence[str]) -> Iterator[str]:
    """Yield a line for each feature or matcher in use that has not seen every picture."""
    for entry in map(snapshot.manifest.component, using):
        if entry.lacking:
            yield (
                f"{entry.name!r} did not search {entry.lacking:,} of the pictures, whose files were"
                " away when it was added. With their drive connected, run:"
                f" {index_command(snapshot)}"
            )
