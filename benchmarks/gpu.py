"""Time the searcher `torch` against loops of `conv2d` over the same levels on the same device.

    python benchmarks/gpu.py [--pictures N]

The pictures are crops of the demo's photographs. The loops are given decoded levels that are
already on the device, and find only each level's best score, with no boxes.
"""

import argparse
import statistics
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import lookalike
from lookalike.compute.threads import serial_blas
from lookalike.demo import sample_pictures
from lookalike.interfaces.components import Components
from lookalike_plugins.devices import best_device
from stages import search_of

BOXES = {"square": (160, 50, 150, 150), "thin": (20, 200, 400, 110)}


def make_pictures(folder, count):
    sources = [Image.open(path).convert("RGB") for path in sample_pictures()]

    def make(number):
        random, source = np.random.default_rng(number), sources[number % len(sources)]
        left, top, right, bottom = random.uniform(0, 0.3, 4) * np.tile(source.size, 2)
        size = np.roll([500, random.integers(300, 400)], number % 3 == 0).tolist()
        box = left, top, source.width - right, source.height - bottom
        source.resize(size, Image.Resampling.BILINEAR, box).save(folder / f"{number}.jpg")

    with ThreadPoolExecutor() as pool:
        list(pool.map(make, range(count)))


def milliseconds(job, repeats=7):
    """The median, after a first run. Every job ends by fetching its result from the device."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        job()
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times[1:])


def conv2d_loop(levels, probes, like):
    """`levels` are pairs of a depth and (n, channels, rows, columns)."""
    sizes = defaultdict(list)
    for probe in probes:
        sizes[probe.template.shape, probe.levels].append(probe.template.weights)
    best = []
    for ((rows, columns), reach), weights in sizes.items():
        filters = torch.tensor(np.stack(weights)).permute(0, 3, 1, 2).to(like)
        for depth, level in levels:
            if depth < reach and level.shape[2] >= rows and level.shape[3] >= columns:
                best.append(torch.nn.functional.conv2d(level, filters).amax((1, 2, 3)))
    return torch.cat(best).cpu()


@torch.inference_mode()
def compare(index):
    device, layer = best_device(), index.snapshots.read(Components.layer)
    like = torch.zeros(0, device=device, dtype=torch.float if device.type == "cpu" else torch.half)
    single = [
        (depth, torch.tensor(segment.grid(level, 1)).to(like)[None].permute(0, 3, 1, 2))
        for segment in layer.segments.values()
        for picture in range(len(segment.pictures))
        for depth, level in enumerate(segment.levels_of(picture))
    ]
    alike = defaultdict(list)
    for depth, level in single:
        alike[depth, level.shape].append(level)
    stacked = [(depth, torch.cat(levels)) for (depth, _), levels in alike.items()]

    def scanner(searcher):
        fresh = search_of(index, searcher=searcher).dense[0].scanner
        return lambda probes: fresh.best(probes, fresh.quota(20), 1)

    name = torch.cuda.get_device_name() if device.type == "cuda" else device
    print(f"{len(index):,} pictures, {name}, {index.threads} threads, torch {torch.__version__}")
    fitter = search_of(index)
    for label, box in BOXES.items():
        query = lookalike.Query([lookalike.Example(sample_pictures()[0], box)])
        probes = fitter.context(query).probes
        jobs = {name: scanner(name) for name in ("torch:gigabytes=0", "torch", "exact", "cascade")}
        jobs["conv2d, level by level"] = lambda probes: conv2d_loop(single, probes, like)
        jobs["conv2d, equal levels stacked"] = lambda probes: conv2d_loop(stacked, probes, like)
        with serial_blas:
            times = {
                what: milliseconds(lambda j=job, p=probes: j(p), 5) for what, job in jobs.items()
            }
        for what, taken in times.items():
            print(f"{label:7} {what:30} {taken:8.1f} ms {taken / times['torch']:7.1f}×")
        ours, wanted = (
            index.search(query, top=20, searcher=searcher, refine=False, include="*00.jpg")
            for searcher in ("torch", "reference")
        )
        print(f"{label:7} the same hits as `reference`: {ours == wanted}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pictures", type=int, default=5000)
    with tempfile.TemporaryDirectory() as work:
        (folder := Path(work, "pictures")).mkdir()
        make_pictures(folder, parser.parse_args().pictures)
        compare(lookalike.Index.build(folder, Path(work, "index")))
