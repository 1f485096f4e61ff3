"""What a Model promises."""

from dataclasses import replace

import numpy as np

from lookalike.compute.threads import serial_blas
from lookalike.core.arrays import Doubles
from lookalike.core.queries import Example
from lookalike.interfaces.background import Background
from lookalike.interfaces.model import Model
from lookalike.interfaces.registry import Registry
from lookalike.interfaces.template import Template
from lookalike.search.examination import Examination
from lookalike.testing.pictures import FACE, QUERY
from lookalike.testing.promises import (
    check_plugin,
    check_steady,
    promise,
    require,
    require_finite,
    require_same,
    shipped,
)
from lookalike.testing.testbed import QUERIES, Testbed, Tints

_WINDOWS = 8


def check_model(model: Model | str) -> None:
    """Raise `BrokenPromiseError` unless a model, or the installed one so named, is sound."""
    plugin = Registry().resolve(Model, model)
    check_plugin(plugin)
    testbed, unusual = Testbed(), Testbed(Tints())
    search = testbed.start()
    marked = QUERIES[0].with_feedback(
        [Example(QUERY, FACE.scaled(1.05, 1.05))], QUERIES[1].positives
    )
    with serial_blas:
        cases = [search.examine(query) for query in QUERIES]
        background = cases[0].background
        with promise(plugin, "`fit` returns a finite Template of (*query.shape, channels)"):
            template, _ = (_fitted(plugin, case) for case in cases)
        with promise(plugin, "`fit` takes several positive and negative examples"):
            _fitted(plugin, search.examine(marked))
        with promise(plugin, "it works with any feature"):
            _fitted(plugin, unusual.start().examine(QUERIES[0]))

        def fit(copy: Model, case: int) -> Doubles:
            return _numbers(copy.fit(cases[case].view, cases[case].background))

        check_steady(plugin, "fit", fit, len(cases))
        _check_scores(plugin, template, background)
    with promise(plugin, "a search with it finds at least half of some planted objects"):
        testbed.require_finds(0.5, model=plugin)


def _numbers(template: Template) -> Doubles:
    return np.append(template.weights, [template.bias, template.norm, template.target or 0])


def _fitted(model: Model, case: Examination) -> Template:
    """Return the model's template, having checked it."""
    template = model.fit(case.view, case.background)
    require(isinstance(template, Template), f"got a {type(template).__name__}")
    shape, wanted = template.weights.shape, case.template.weights.shape
    require(shape == wanted, f"got weights of shape {shape}, not {wanted}")
    require_finite(_numbers(template))
    require(template.norm >= 0, f"its norm is {template.norm}, which is under 0")
    return replace(template, weights=template.weights.astype(np.float32))


def _check_scores(model: Model, template: Template, background: Background) -> None:
    with promise(model, "a template with `luck`, as a `refinable` model's must be, is calibrated"):
        require(template.luck is not None or not model.refinable, "its luck is None")
        if template.luck is not None:
            gaussian, weights = background.gaussian, template.weights
            mean = np.vdot(weights, gaussian.mean) + template.bias
            spread = np.sqrt(np.vdot(weights, gaussian.dot(weights)))
            require(
                abs(mean) < 1 and 0.5 < spread < 2,
                f"the background scores {mean:.3g} ± {spread:.3g}, not 0 ± 1",
            )
    with promise(model, "its template can be pickled, for a cluster"):
        copy = shipped(template)
    if template.rescore and copy.rescore:
        windows = background.sample(_WINDOWS)
        with promise(model, "`rescore` returns a finite score for each window"):
            scores = template.rescore(windows.copy())
            require(scores.shape == (len(windows),), f"got {scores.shape} for {len(windows)}")
            require_finite(scores)
        with promise(model, "`rescore` scores a window the same, whichever others come with it"):
            require_same(scores, [copy.rescore(window[np.newaxis])[0] for window in windows])
