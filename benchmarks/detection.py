"""Time a large batch of templates against torch's conv2d, on the same pyramids and threads.

    python benchmarks/detection.py INDEX [--pictures N] [--templates N] [--threads N]

The peer is given levels that are already decoded, and only computes responses. Ours is timed from
the index's bytes to each picture's best windows, scored in full, with the planning.
"""

import argparse
import time
from dataclasses import replace

import numpy as np
import torch

from lookalike import Index, Probe, Quota, Registry, Searcher
from lookalike.compute.execution import Execution
from lookalike.compute.threads import serial_blas, usable_cpus
from lookalike.interfaces.components import Components
from lookalike.search.background import ScannedBackground
from lookalike.search.probes import mirror_image
from lookalike.search.scanner import Scanner
from lookalike.statistics.selection import choose_statistics
from lookalike.store.scope import Scope
from peers import conv2d

SHAPE = (9, 13)
A_CLASS = 32
KEEP = 48


def fastest(work):
    """The better of two runs, since the first warms up."""
    times = []
    for _ in range(2):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("index")
    parser.add_argument("--pictures", type=int, default=64)
    parser.add_argument("--templates", type=int, default=256)
    parser.add_argument("--threads", type=int, default=usable_cpus())
    given = parser.parse_args()

    layer = Index(given.index).snapshots.read(Components.layer)
    statistics = choose_statistics(layer, "auto", Execution())
    exact, cascade = (Registry().resolve(Searcher, name) for name in ("exact", "cascade"))
    whole = Scanner(Scope(layer), exact, statistics, Execution(given.threads))
    rows = whole.scope.table[: given.pictures]
    scanner, background = whole.within(rows), ScannedBackground(whole, SHAPE)
    offsets = background.sample(given.templates) - background.gaussian.mean
    plain = list(map(background.calibrate, background.gaussian.solve(offsets, background.ridge)))
    paired = [
        side
        for template in plain[: len(plain) // 2]
        for side in (template, mirror_image(template, layer.mirror))
    ]

    levels = [
        np.ascontiguousarray(segment.grid(level, layer.traits.padding).transpose(2, 0, 1))
        for row in rows
        for segment in [layer.segments[row["segment"]]]
        for level in segment.levels_of(row["picture"])
    ]
    levels = [level for level in levels if np.all(np.subtract(level.shape[1:], SHAPE) >= 0)]
    weights = np.stack([template.weights for template in paired]).transpose(0, 3, 1, 2).copy()
    torch.set_num_threads(given.threads)
    times = {"torch conv2d": fastest(lambda: [conv2d(level, weights).size for level in levels])}
    for name, searcher, templates in (
        ("exact", exact, paired),
        ("exact, no mirror images", exact, plain),
        ("cascade", cascade, paired),
    ):
        probes = [Probe(each, at // A_CLASS, SHAPE) for at, each in enumerate(templates)]
        ours, quota = replace(scanner, searcher=searcher), Quota(KEEP, KEEP * len(rows))
        with serial_blas:
            times[name] = fastest(lambda: ours.best(probes, quota))  # noqa: B023

    print(f"{len(paired)} templates of {SHAPE}, {len(rows)} pictures, {given.threads} threads")
    for name, seconds in times.items():
        each = 1e6 * seconds / len(paired) / len(rows)
        print(
            f"{name:24} {each:6.1f} us a template a picture {times['torch conv2d'] / seconds:6.1f}x"
        )


if __name__ == "__main__":
    main()
