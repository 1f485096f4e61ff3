"""The built-in plugins. They arrive as anyone else's do."""

from lookalike import Plugin, hookimpl
from lookalike_plugins.features.dinov2 import Dinov2
from lookalike_plugins.features.hog import Hog
from lookalike_plugins.features.vlfeat import VlfeatHog
from lookalike_plugins.matchers.keypoints.matcher import Keypoints
from lookalike_plugins.matchers.owlvit.matcher import OwlVit
from lookalike_plugins.models.closed_forms import Balanced, Lda
from lookalike_plugins.models.efm import Efm
from lookalike_plugins.models.esvm import Esvm
from lookalike_plugins.models.similarity import Dot, Euclidean, WhitenedCosine, WhitenedEuclidean
from lookalike_plugins.models.whitening import Whitening
from lookalike_plugins.refiners.align.refiner import Align
from lookalike_plugins.refiners.outline.refiner import Outline
from lookalike_plugins.refiners.sam.refiner import Sam
from lookalike_plugins.refiners.texture import Texture
from lookalike_plugins.searchers.dense import Cascade, Exact
from lookalike_plugins.searchers.gpu import Torch
from lookalike_plugins.searchers.objectness.searcher import Objectness
from lookalike_plugins.searchers.reference import Reference


@hookimpl
def lookalike_plugins() -> list[type[Plugin]]:
    """Return the built-in plugins."""
    return [
        *(Hog, Dinov2, VlfeatHog),
        *(Whitening, Esvm, Balanced, Lda, Efm, Dot, Euclidean, WhitenedCosine, WhitenedEuclidean),
        *(Keypoints, OwlVit),
        *(Texture, Outline, Align, Sam),
        *(Cascade, Exact, Torch, Reference, Objectness),
    ]
