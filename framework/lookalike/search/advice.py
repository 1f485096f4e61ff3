"""What a user should know about a query whose results could otherwise be quietly poor."""

import os
import shlex
import subprocess
from collections.abc import Iterator

from lookalike.core.boxes import Box
from lookalike.core.traits import SMALLEST_MIN_SIZE
from lookalike.interfaces.view import Patch
from lookalike.store.snapshot import Snapshot

_SLACK = 0.8  # an object a little under the smallest size still fills most of a window


def advice_on(name: str, patch: Patch, snapshot: Snapshot) -> Iterator[str]:
    """Yield a line for each thing that is amiss."""
    traits, manifest, box = snapshot.feature.traits, snapshot.manifest, patch.box
    width, height = patch.picture.size
    if manifest.unfinished:
        yield f"The index {snapshot.root} is not finished, so hits may be missing or misjudged."
    if patch.example.box is not None:
        drawn = Box.of(patch.example.box)
        if box.width * box.height < 0.8 * drawn.width * drawn.height:
            yield (
                f"Query {name!r}: the box {drawn} runs off its {width}×{height} picture, so"
                f" {box} was"
                " used. A box is x,y,width,height, not two corners."
            )

    # A box says how large the object is in pictures like its own. A cut-out has only its pixels.
    length = max(box.width, box.height)
    resolves = traits.smallest_object * traits.cell / traits.scale(width, height, manifest.min_size)
    if box.width * box.height > width * height / 4:
        resolves = manifest.resolves
    if length < _SLACK * resolves:
        wanted = max(int(0.9 * length), SMALLEST_MIN_SIZE)
        words = [
            "lookalike",
            "index",
            str(snapshot.folder),
            "--index",
            str(snapshot.root),
            "--min-size",
            str(wanted),
        ]
        command = subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
        yield (
            f"Query {name!r} is {length:.0f} pixels across, and this index finds it only"
            " where it is at"
            f" least about {resolves:.0f}. To find it at its own size, run: {command}"
        )
