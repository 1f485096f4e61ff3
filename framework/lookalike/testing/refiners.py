"""What a Refiner promises."""

import numpy as np

from lookalike.compute.threads import serial_blas
from lookalike.core.arrays import Doubles, Table
from lookalike.core.candidates import CANDIDATE, picture_keys
from lookalike.interfaces.refiner import Refiner
from lookalike.interfaces.registry import Registry
from lookalike.testing.promises import check_plugin, check_steady, promise, require, require_finite
from lookalike.testing.testbed import QUERIES, Testbed, Tints


def check_refiner(refiner: Refiner | str) -> None:
    """Raise `BrokenPromiseError` unless a refiner, or the installed one so named, is sound."""
    plugin = Registry().resolve(Refiner, refiner)
    check_plugin(plugin)
    with promise(plugin, "`demand` asks for at least the pictures that are wanted"):
        demand = plugin.demand(50)
        require(demand.pictures >= 50 and demand.windows >= 1, f"got {demand} for the best 50")
    testbed = Testbed()
    with serial_blas:
        search = testbed.start(refiners=[])
        route, batch = search.dense[0], list(search.prepare(QUERIES))
        fitted = [each.fitted[0] for each in batch]
        windows = route.scan(fitted, [set()] * len(batch), plugin.demand(search.settings.top))
        given = [route.judge(*pair) for pair in zip(fitted, windows, strict=True)]

        def refine(
            copy: Refiner, case: int, rows: slice = slice(None), apart: bool = False
        ) -> Doubles:
            plan, candidates = copy.plan(fitted[case].context), given[case][rows]
            return _numbers(copy.refine(plan, candidates.copy(), apart), candidates)

        with promise(plugin, "`refine` returns its own candidates, with finite scores and boxes"):
            for case in range(len(given)):
                refine(plugin, case)
        with promise(plugin, "`refine` takes a single candidate, and further matches in a picture"):
            refine(plugin, 0, slice(1))
            refine(plugin, 0, apart=True)
        check_steady(plugin, "refine", refine, len(given))
    with promise(plugin, "it works with any feature"):
        Testbed(Tints()).start(refiners=[plugin]).run(QUERIES)
    with promise(plugin, "a search with it finds at least half of some planted objects"):
        testbed.require_finds(0.5, refiners=[plugin])
    with promise(plugin, "it works when `pixels` gives None, as the originals are offline"):
        testbed.take_offline()
        search = testbed.start(refiners=[plugin])
        require(search.run(QUERIES[:1]), "it left no hit")


def _numbers(refined: Table, given: Table) -> Doubles:
    """Return the scores and boxes of the candidates that are kept, having checked them."""
    require(getattr(refined, "dtype", None) == CANDIDATE, f"got a {type(refined).__name__}")
    require(np.isin(picture_keys(refined), picture_keys(given)).all(), "got another picture")
    kept = refined[refined["score"] != -np.inf]
    require_finite(numbers := np.column_stack([kept["score"], kept["box"]]))
    require((kept["box"][:, 2:] > 0).all(), "got an empty box")
    return numbers
