"""A query's template, opened up for figures and explanations."""

from dataclasses import dataclass

import numpy as np

from lookalike.core.arrays import Floats
from lookalike.core.hits import Hit
from lookalike.core.queries import Example
from lookalike.interfaces.background import Background
from lookalike.interfaces.feature import Feature
from lookalike.interfaces.template import Template
from lookalike.interfaces.view import View
from lookalike.store.codec import Codec


@dataclass(frozen=True, eq=False)
class Examination:
    """What a search makes of a query, upright and at the usual size.

    Windows and weights are in principal channels; times `codec.basis.T`, in the feature's own.
    """

    view: View
    template: Template
    background: Background
    feature: Feature
    codec: Codec

    def contributions(self, hit: Hit) -> Floats:
        """Return what each cell adds to a hit's response, over what an average cell would.

        The (rows, columns) cells face the way the query does. They are worked out from the
        hit's pixels, so their sum is near the response that the index gave, and not equal to it.
        """
        window, mean = self.view.window(Example.of(hit)), self.background.gaussian.mean
        gains = self.template.weights * (window - mean) - self.template.norm * (window**2 - mean**2)
        return np.asarray(gains.sum(axis=2))
