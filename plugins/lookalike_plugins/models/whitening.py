"""The Gaussian approximation of Gharbi, Malisiewicz, Paris and Durand (2012)."""

from dataclasses import dataclass

from lookalike import Background, Model, Template, View, option


@dataclass(frozen=True)
class Whitening(Model):
    """w = S^-1 (q - mean): what sets the query apart from pictures in general."""

    name = "whitening"

    ridge: float | None = option(
        None, "the regularisation; by default, the feature's", low=1e-4, high=1e6
    )
    form: str = option("ridge", "how it is applied", choices=("ridge", "tikhonov"))
    luck: float = option(1.0, "how much of a level's best by chance is taken off", low=0, high=10)

    def fit(self, query: View, background: Background) -> Template:
        gaussian = background.gaussian
        offset = query.positives().mean(axis=0) - gaussian.mean
        ridge = self.ridge or background.ridge
        return background.calibrate(
            gaussian.solve(offset, ridge, tikhonov=self.form == "tikhonov"), self.luck
        )
