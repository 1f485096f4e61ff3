"""A detector as one .npz file: plain arrays, and a header of JSON."""

import io
import json
import math
import re
import zipfile
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lookalike.core.arrays import Ints
from lookalike.core.boxes import Box
from lookalike.core.errors import LookalikeError
from lookalike.detection.ensemble import Ensemble
from lookalike.detection.families import Family
from lookalike.detection.rescoring import Rescoring
from lookalike.evaluation.sets import LabelledBox
from lookalike.output import writer
from lookalike.output.receipts import zip_members
from lookalike.pictures.listing import plain_cause

FORMAT = 2
DAMAGED = (zipfile.BadZipFile, EOFError, KeyError, NotImplementedError, TypeError, ValueError)
"""What reading an .npz file may raise if it is not what we wrote."""
_HEADER = "lookalike-detector"
_PLAIN = ("feature", "identity", "searcher", "labels")
_ARRAYS = ("exemplars", "steps", "members", "weights")
_MEMBER = re.compile(rf"({_HEADER}|basis|mean|pictures|\d+\.({'|'.join(_ARRAYS)}|codes))\.npy")


@dataclass(frozen=True, eq=False)
class Contents:
    """All that a detector knows."""

    feature: str
    identity: str
    """The `spec` and `identity` of the feature that it was built with."""
    searcher: str
    """The one whose shortlists the rescoring was learnt on."""
    labels: list[str]
    objects: list[LabelledBox]
    """What `Family.exemplars` counts."""
    pictures: Ints
    """The digests of those that it was built from."""
    ensemble: Ensemble
    rescoring: Rescoring


def check_target(path: Path, *, force: bool = False, reading: Collection[Path] = ()) -> None:
    """Raise unless a detector can be written here."""
    writer.check_file(path, force=force, reading=reading, ours=_is_detector)


def _is_detector(path: Path) -> bool:
    """Whether a file holds a detector and nothing else, whichever computer it was built on."""
    members = zip_members(path)
    return f"{_HEADER}.npy" in members and all(map(_MEMBER.fullmatch, members))


def write(path: Path, contents: Contents, force: bool = False) -> None:
    """Replace the file in one step."""
    ensemble, rescoring = contents.ensemble, contents.rescoring
    header = {
        "format": FORMAT,
        **{key: getattr(contents, key) for key in (*_PLAIN, "objects")},
        "families": [(each.label, each.extent, each.levels) for each in ensemble.families],
        "floors": rescoring.floors.tolist(),
        "weights": [weights.tolist() for weights in rescoring.weights],
        "thresholds": rescoring.thresholds.tolist(),
    }
    arrays: dict[str, Any] = {
        f"{number}.{key}": getattr(family, key)
        for number, family in enumerate(ensemble.families)
        for key in _ARRAYS
    }
    for number, family in enumerate(ensemble.families):
        arrays[f"{number}.codes"] = _packed(family.codes)
    arrays[_HEADER] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    content = io.BytesIO()
    np.savez(
        content, basis=ensemble.basis, mean=ensemble.mean, pictures=contents.pictures, **arrays
    )
    writer.write_file(path, content.getvalue(), force=force, ours=_is_detector)


def read(path: Path) -> Contents:
    """Return what `write` wrote. Nothing is unpickled, and the archive's checksums are checked."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            header = json.loads(arrays[_HEADER].tobytes())
            if header["format"] != FORMAT:
                raise LookalikeError(
                    f"{path} is a detector of format {header['format']}, and this version reads"
                    f" {FORMAT}. Make it again with `lookalike detect build`."
                )
            families = []
            for number, (label, extent, levels) in enumerate(header["families"]):
                own = {key: arrays[f"{number}.{key}"] for key in _ARRAYS}
                shape = len(own["exemplars"]), *own["weights"].shape[1:]
                codes = _unpacked(arrays[f"{number}.codes"], shape)
                families.append(Family(label, tuple(extent), levels, codes=codes, **own))
            floors, thresholds, *weights = (
                np.array(values, np.float32)
                for values in (header["floors"], header["thresholds"], *header["weights"])
            )
            return Contents(
                **{key: header[key] for key in _PLAIN},
                objects=[
                    LabelledBox(image, Box(*box), *rest) for image, box, *rest in header["objects"]
                ],
                pictures=arrays["pictures"],
                ensemble=Ensemble(families, arrays["basis"], arrays["mean"]),
                rescoring=Rescoring(floors, weights, thresholds),
            )
    except OSError as error:
        raise LookalikeError(f"Cannot read {path}: {plain_cause(error)}. Check the path.") from None
    except DAMAGED:
        raise LookalikeError(
            f"{path} is not a detector, or is damaged. Make one with `lookalike detect build`."
        ) from None


def _packed(codes: NDArray[np.int8]) -> NDArray[np.int8]:
    """Return codes from -8 to 7, two to a byte."""
    first, second = np.resize(codes, (2, -(-codes.size // 2)))
    return np.asarray(first << 4 | second & 15)


def _unpacked(packed: NDArray[np.int8], shape: tuple[int, ...]) -> NDArray[np.int8]:
    return np.concatenate([packed >> 4, packed << 4 >> 4])[: math.prod(shape)].reshape(shape)
