"""Pictures of features, templates and the background. Each figure is a matplotlib `Figure`."""

from lookalike.figures.cells import glyphs
from lookalike.figures.covariance import Spectrum, uniqueness
from lookalike.figures.explanation import Explanation, mean_window
from lookalike.figures.files import save_figure, save_figures
from lookalike.figures.separation import Cloud, clouds, periphery

__all__ = [
    "Cloud",
    "Explanation",
    "Spectrum",
    "clouds",
    "glyphs",
    "mean_window",
    "periphery",
    "save_figure",
    "save_figures",
    "uniqueness",
]
