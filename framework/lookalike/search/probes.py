"""Fit a query's templates: each size, turn and mirror image that the search asks for."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from lookalike.core.arrays import Floats
from lookalike.core.errors import LookalikeError
from lookalike.interfaces.model import Model
from lookalike.interfaces.searcher import Probe
from lookalike.interfaces.template import Template
from lookalike.interfaces.view import View
from lookalike.search.background import ScannedBackground
from lookalike.search.scanner import Scanner

_LEVELS_A_SIZE = 3


def fit_probes(
    view: View, model: Model, scanner: Scanner, angles: Sequence[float], mirror: bool
) -> list[Probe]:
    """Return the probes of query 0, given its plain view."""
    matrix = scanner.layer.mirror
    angles = list(dict.fromkeys(float(angle) % 360 for angle in angles))
    fitted: dict[float, list[Probe]] = {}

    def fit(angle: float, mirrored: bool) -> list[Probe]:
        return [
            Probe(_checked(model, sized, scanner), 0, sized.extent, mirrored, angle, levels)
            for sized, levels in _sizes(replace(view, angle=angle, mirrored=mirrored), scanner)
        ]

    def plain(angle: float) -> list[Probe]:
        if angle not in fitted:
            fitted[angle] = fit(angle, False)
        return fitted[angle]

    probes = []
    for angle in angles:
        probes += plain(angle)
        # Mirroring and then turning is turning the other way and then mirroring.
        if mirror and matrix is not None:
            probes += [
                replace(
                    probe, template=mirror_image(probe.template, matrix), mirrored=True, angle=angle
                )
                for probe in plain(-angle % 360)
            ]
        elif mirror:
            probes += fit(angle, True)
    return probes


def _sizes(view: View, scanner: Scanner) -> Iterator[tuple[View, int]]:
    """Yield the usual template, and smaller ones for objects that are too small for it.

    A template that is n levels smaller than the last, tried on the n finest levels, carries the
    range of scales on downwards, as far as the smallest object that the index resolves.
    """
    traits = scanner.layer.traits
    yield view, Probe.levels
    missing = round(traits.levels_per_octave * math.log2(max(view.extent) / traits.smallest_object))
    if missing > 0 and traits.smaller_template:
        depths = np.linspace(0, missing, math.ceil(missing / _LEVELS_A_SIZE) + 1).round().tolist()
        for above, depth in itertools.pairwise(depths):
            yield replace(view, size=2 ** (-depth / traits.levels_per_octave)), int(depth - above)


def _checked(model: Model, view: View, scanner: Scanner) -> Template:
    template = model.fit(view, ScannedBackground(scanner, view.shape))
    wanted = (*view.shape, scanner.layer.codec.channels)
    if template.weights.shape != wanted or not np.isfinite(template.weights).all():
        raise LookalikeError(
            f"The model {model.name!r} gave weights of shape {template.weights.shape};"
            f" they must be finite, and of shape {wanted}."
        )
    return replace(template, weights=np.ascontiguousarray(template.weights, dtype=np.float32))


def mirror_image(template: Template, matrix: Floats) -> Template:
    """Return the template that scores a window as this one scores the window's mirror image."""
    rescore = template.rescore
    return replace(
        template,
        weights=template.weights[:, ::-1] @ matrix.T,
        rescore=rescore and (lambda windows: rescore(windows[:, :, ::-1] @ matrix)),
    )
