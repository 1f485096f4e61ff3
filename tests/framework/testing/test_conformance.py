"""Our plugins keep their promises, and the kit names the one that a wrong plugin breaks."""

import importlib.util
import os
import subprocess
import sys
import threading
import time
from dataclasses import replace

import numpy as np
import pytest

from lookalike import LookalikeError, Quota, Registry, Template, make_windows, testing
from lookalike_plugins.features.hog import MIRROR, Hog
from lookalike_plugins.models.whitening import Whitening
from lookalike_plugins.searchers.dense import Exact

OURS = [
    (offer.plugin.kind, offer.plugin.name)
    for offer in Registry().offers()
    if offer.package == "lookalike"
]
VARIANTS = [("feature", "vlfeat-hog:variant=dalaltriggs"), ("model", "whitening:form=tikhonov")]


def check(kind, plugin):
    getattr(testing, f"check_{kind}")(plugin)


@pytest.mark.parametrize(("kind", "spec"), OURS + VARIANTS)
def test_ours_conform(kind, spec):
    needs_torch = spec in ("dinov2", "owlvit", "sam", "torch") and os.environ.get("CI") != "true"
    if needs_torch and not importlib.util.find_spec("torch"):
        pytest.skip("needs the extra `deep`")
    quicker = {"owlvit": "owlvit:tokens=256", "sam": "sam:side=128"}
    check(kind, quicker.get(spec, spec))


def test_the_kit_needs_no_pytest():
    code = "import sys, lookalike.testing; sys.exit('pytest' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def altered(base, **members):
    return type("Wrong", (base,), {"name": "wrong", **members})()


def after(base, method, change):
    """A plugin whose method's result goes through `change`, along with the arguments."""
    inherited = getattr(base, method)
    return altered(base, **{method: lambda self, *given: change(inherited(self, *given), *given)})


def with_traits(**changes):
    return altered(Hog, traits=replace(Hog().traits, **changes))


def with_template(**changes):
    return after(Whitening, "fit", lambda template, *_: replace(template, **changes))


def with_column(name, change):
    def rewrite(windows, *given):
        windows[name] = change(windows[name], *given)
        return windows

    return after(Exact, "shortlist", rewrite)


def racing(base, method):
    """A plugin that keeps its argument on itself while it works."""

    def run(self, *given):
        vars(self)["given"] = given
        time.sleep(0.01)
        return getattr(base, method)(self, *self.given)

    return altered(base, **{method: run})


def locking(base, method):
    def run(self, *given):
        with vars(self).setdefault("lock", threading.Lock()):
            return getattr(base, method)(self, *given)

    return altered(base, **{method: run})


def noise(shape=None):
    return np.random.default_rng(next(SEEDS)).random(shape, np.float32)


def scribble(result, array):
    array //= 2
    return result


def reuse(cells, _):
    BUFFER[: cells.size] = cells.ravel()
    return BUFFER[: cells.size].reshape(cells.shape)


def holding_a_lock(template, *_):
    lock = threading.Lock()
    return replace(template, rescore=lambda windows: lock and windows.sum(axis=(1, 2, 3)))


def plan_with(change):
    def plan(self, batch):
        return Exact.plan(self, replace(batch, probes=list(map(change, batch.probes))))

    return altered(Exact, plan=plan)


def negated(probe):
    return replace(probe, template=replace(probe.template, weights=-probe.template.weights))


def refuse_norms(self, batch):
    if any(probe.template.norm for probe in batch.probes):
        raise LookalikeError("The searcher 'wrong' takes no distances. Use --searcher cascade.")
    return Exact.plan(self, batch)


SEEDS = iter(range(10**6))  # unlike itertools.count, Python 3.14 can pickle it
BUFFER = np.empty(100_000, np.float32)
WRONG = [
    ("its name is its own", altered(Hog, name="hog")),
    ("channel once", with_traits(mirror=(0,) * 31)),
    ("ridge is 0", with_traits(ridge=0)),
    ("multiple of four", with_traits(precise_channels=6)),
    ("one to a channel", with_traits(orientations=(0, 90))),
    ("returns float32.*got float64", after(Hog, "cells", lambda cells, _: cells.astype(float))),
    (r"got \(8, 14, 31\), not \(9, 14, 31\)", after(Hog, "cells", lambda cells, _: cells[1:])),
    ("only reads its pixels", after(Hog, "cells", scribble)),
    ("a new array each time", after(Hog, "cells", reuse)),
    ("one row or column", after(Hog, "cells", lambda cells, _: cells.squeeze())),
    ("finite", after(Hog, "cells", lambda cells, pixels: cells * (1 if pixels.any() else np.nan))),
    ("`cells` gives the same", after(Hog, "cells", lambda cells, _: cells + noise(cells.shape))),
    ("`cells` can be called from several threads", racing(Hog, "cells")),
    ("pickled", locking(Hog, "cells")),
    ("`pyramid` returns", after(Hog, "pyramid", lambda grids, *_: grids[::-1])),
    ("traits.mirror", with_traits(mirror=tuple(range(31)))),
    (r"wrong for channels \[27, 28\]", with_traits(mirror=(*MIRROR[:27], 27, 28, *MIRROR[29:]))),
    ("its identity", altered(Hog, identity=property(lambda self: str(next(SEEDS))))),
    ("finds at least half", after(Hog, "cells", lambda cells, _: 0 * cells)),
    ("got a ndarray", after(Whitening, "fit", lambda template, *_: template.weights)),
    ("got weights of shape", with_template(weights=np.ones((10, 10, 16), np.float32))),
    ("got NaN", with_template(bias=np.nan)),
    ("under 0", with_template(norm=-1)),
    (
        "several positive and negative",
        after(Whitening, "fit", lambda made, query, _: [made][len(query.positives()) - 1]),
    ),
    (
        "any feature",
        after(Whitening, "fit", lambda made, query, _: Template(np.ones((*query.shape, 16)))),
    ),
    (
        "read-only",
        after(Whitening, "fit", lambda made, _, them: scribble(made, them.gaussian.mean)),
    ),
    ("`fit` gives the same", after(Whitening, "fit", lambda made, *_: replace(made, bias=noise()))),
    ("`fit` can be called from several threads", racing(Whitening, "fit")),
    ("calibrated: the background scores", with_template(bias=50)),
    ("calibrated: its luck is None", with_template(luck=None)),
    ("its template can be pickled", after(Whitening, "fit", holding_a_lock)),
    ("a finite score for each", with_template(rescore=lambda windows: windows.sum(axis=3))),
    (
        "whichever others",
        with_template(rescore=lambda windows: windows.sum(axis=(1, 2, 3)).cumsum()),
    ),
    (
        "finds at least half.*found [01] of 4",
        after(Whitening, "fit", lambda made, _, them: them.calibrate(-made.weights)),
    ),
    ("`quota`", altered(Exact, quota=lambda *_: Quota(1, 10))),
    ("`prepare` makes.*NotImplementedError", altered(Exact, prepares="nothing")),
    (
        "`prepare` gives the same",
        altered(Exact, prepares="noise", prepare=lambda *_: noise((2, 3))),
    ),
    ("got a list", after(Exact, "shortlist", lambda windows, *_: list(windows))),
    ("some other picture", with_column("level", lambda levels, *_: 0)),
    ("unknown probe", with_column("probe", lambda probes, *_: probes + 100)),
    ("overhangs by", with_column("x", lambda x, *_: 8 * x)),
    ("probe.levels", plan_with(lambda probe: replace(probe, levels=1000))),
    ("`shortlist` can be called from several threads", racing(Exact, "shortlist")),
    ("the other pictures", with_column("score", lambda scores, *given: scores + len(given[2]))),
    (
        "the other queries",
        with_column("score", lambda scores, plan, *_: scores + len(plan.batch.probes)),
    ),
    ("`population`", altered(Exact, population=lambda *_: make_windows(0, -1, 0, 0, [0]))),
    ("finds all of the planted", plan_with(negated)),
    ("with a `norm`", plan_with(lambda probe: negated(probe) if probe.template.norm else probe)),
]


@pytest.mark.parametrize(("broken", "plugin"), WRONG, ids=[words for words, _ in WRONG])
def test_a_failure_names_the_broken_promise(broken, plugin):
    with pytest.raises(testing.BrokenPromiseError, match=broken) as caught:
        check(plugin.kind, plugin)
    opening = f"The {plugin.kind} {plugin.name!r} breaks the promise that "
    assert str(caught.value).startswith(opening)
    assert "\n" not in str(caught.value)


def test_a_searcher_may_refuse_a_form_of_template():
    check("searcher", altered(Exact, plan=refuse_norms))
