"""What the papers' other linear models share."""

from abc import abstractmethod
from dataclasses import dataclass, replace

from lookalike import Background, Floats, Model, Template, View, option


def flat(windows: Floats) -> Floats:
    """Return (n, rows, columns, channels) windows as (n, d)."""
    return windows.reshape(len(windows), windows.shape[1] * windows.shape[2] * windows.shape[3])


@dataclass(frozen=True)
class Linear(Model):
    """Scores w . x in standard deviations of the background, so that sizes can be compared."""

    luck: float = option(0.0, "how much of a level's best by chance is taken off", low=0, high=10)

    @abstractmethod
    def weights(self, query: View, background: Background) -> Floats:
        """Return w, of any length."""

    def fit(self, query: View, background: Background) -> Template:
        template = background.calibrate(self.weights(query, background), self.luck)
        # With chance left in, a score cannot say by itself whether a window is a match.
        return template if self.luck else replace(template, luck=None)
