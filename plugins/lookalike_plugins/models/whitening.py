"""The Gaussian approximation of Gharbi, Malisiewicz, Paris and Durand (2012)."""

from dataclasses import dataclass

import numpy as np

from lookalike import Background, Floats, Model, Template, View, option

_SLACK = 0.3


@dataclass(frozen=True)
class Whitening(Model):
    """Looks for what sets the query apart from pictures in general. The one to use."""

    name = "whitening"
    refinable = True

    ridge: float | None = option(
        None, "the regularisation; by default, the feature's", low=1e-4, high=1e6
    )
    form: str = option("ridge", "how it is applied", choices=("ridge", "tikhonov"))
    luck: float = option(1.3, "how much of a level's best by chance is taken off", low=0, high=10)

    def fit(self, query: View, background: Background) -> Template:
        gaussian, positives = background.gaussian, query.positives()
        offsets = np.concatenate([positives, query.negatives()]) - gaussian.mean
        normals = gaussian.solve(
            offsets, self.ridge or background.ridge, tikhonov=self.form == "tikhonov"
        )
        return background.calibrate(blend(normals, offsets, len(positives)), self.luck)


def blend(normals: Floats, offsets: Floats, positives: int) -> Floats:
    """Return one template for several examples, of which the first are the positive ones.

    It is ridge regression in whitened space, from the examples' directions to 1 for a positive
    and 0, like the background, for a negative. One positive alone gives its own normal.
    """
    products = normals.reshape(len(normals), -1) @ offsets.reshape(len(offsets), -1).T
    lengths = np.sqrt(np.maximum(np.diag(products), 1e-12))
    cosines = products / np.outer(lengths, lengths)
    wanted = np.arange(len(normals)) < positives
    shares = np.linalg.solve(cosines + _SLACK * np.eye(len(normals)), wanted) / lengths
    return np.tensordot(shares.astype(np.float32), normals, 1)
