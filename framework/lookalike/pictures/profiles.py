"""Apply an embedded colour profile, where it matters to what is seen."""

import io
import itertools
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from PIL import Image

Correction = Callable[[Image.Image], Image.Image]

_NOTICEABLE = 20
"""The mean change to middling colours, of 255. Adobe RGB makes 11, and ProPhoto 30."""
_GREYS = np.arange(256)
_MIDDLING = (64, 128, 192)


def correction(profile: object, gamma: float | None, mode: str) -> Correction | None:
    """Return what brings a picture in this mode to sRGB, or None if it is near enough.

    The profile decides. Without one, PNG's `gamma` does. One that is damaged, or is meant for
    another mode, is ignored, as viewers do.
    """
    if profile and isinstance(profile, bytes):
        return _from_profile(profile, mode)
    if gamma and mode != "CMYK":
        return _from_curve(np.rint(255 * (_GREYS / 255) ** (1 / (2.2 * gamma))))
    return None


@lru_cache(maxsize=16)
def _from_profile(profile: bytes, mode: str) -> Correction | None:
    from PIL import ImageCms

    space = {b"GRAY": "L", b"RGB ": "RGB", b"CMYK": "CMYK"}.get(profile[16:20])
    if space is None or (space == "CMYK") != (mode == "CMYK") or (space, mode) == ("RGB", "L"):
        return None
    try:
        srgb = ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(io.BytesIO(profile), srgb, space, "RGB")
    except ImageCms.PyCMSError:
        return None
    if space == "L":
        greys = transform.apply(Image.fromarray(_GREYS.astype(np.uint8)[np.newaxis]))
        return _from_curve(np.asarray(greys)[0, :, 1])
    if space == "RGB":
        colours = np.array([list(itertools.product(_MIDDLING, repeat=3))], np.uint8)
        changed = np.asarray(transform.apply(Image.fromarray(colours)), int)
        if np.abs(changed - colours).mean() < _NOTICEABLE:
            return None
    return transform.apply


def _from_curve(curve: np.ndarray) -> Correction | None:
    if np.abs(curve - _GREYS)[list(_MIDDLING)].mean() < _NOTICEABLE:
        return None
    return lambda image: image.point(curve.astype(int).tolist() * len(image.getbands()))
