"""Time `dinov2` against a plain transformers loop, and its scan against `hog`'s.

    python benchmarks/network.py SET [--pictures N] [--hog INDEX --dinov2 INDEX]

SET holds gallery/ and queries.csv. The two indexes, if given, are of its gallery.
"""

import argparse
import shutil
import tempfile
import warnings
from pathlib import Path

import numpy as np
import torch
import transformers
from PIL import Image

import lookalike
from lookalike.compute.threads import serial_blas
from lookalike_plugins.features.dinov2 import Dinov2
from lookalike_plugins.features.dinov2.checkpoint import locate
from stages import search_of
from timing import seconds


def plain_loop(model, files, traits):
    for path in files:
        image = Image.open(path).convert("RGB")
        rows, columns = traits.shapes(*image.size)[0]
        pixels = np.asarray(image.resize((columns * traits.cell, rows * traits.cell))) / 255
        values = torch.tensor((pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).float()
        with torch.inference_mode():
            model(values.permute(2, 0, 1)[None].to(model.device)).last_hidden_state.cpu().numpy()


def indexing(files):
    """Both are warm. Ours adds pictures to an index that has its codec, and stores them."""
    feature, first, rest = Dinov2(), files[:128], files[128:]
    device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
    model = transformers.AutoModel.from_pretrained(locate(feature.model)).to(device)
    plain_loop(model, first[:3], feature.traits)
    theirs = seconds(lambda: plain_loop(model, rest, feature.traits)) / len(rest)
    with tempfile.TemporaryDirectory() as work:
        for some in (first, rest):
            for path in some:
                shutil.copyfile(path, Path(work, path.name))
            took = seconds(
                lambda: lookalike.Index.build(work, Path(work, "index"), feature=feature)
            )
    ours = took / len(rest)
    print(
        f"Indexing on {device}: {1e3 * ours:.1f} ms a picture, against {1e3 * theirs:.1f}:"
        f" {theirs / ours:.2f}×"
    )


def searching(name, index, queries):
    search = search_of(index)
    scanner, fitted = search.dense[0].scanner, [search.context(query) for query in queries]
    jobs = {
        "scan": lambda: [scanner.best(each.probes, scanner.quota(20), 1) for each in fitted],
        "plain search": lambda: [index.search(query, refine=False) for query in queries],
        "with the second look": lambda: [index.search(query) for query in queries],
    }
    times = [
        f"{what} {1e3 * min(seconds(job) for _ in range(2)) / len(queries):.0f} ms"
        for what, job in jobs.items()
    ]
    print(f"{name}, {index.info().bytes / len(index) / 1e3:.0f} KB a picture:", ", ".join(times))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("set", type=Path)
    parser.add_argument("--pictures", type=int, default=120, help="how many to time indexing on")
    parser.add_argument("--hog", type=Path)
    parser.add_argument("--dinov2", type=Path)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", lookalike.LookalikeWarning)
    if arguments.pictures:
        indexing(sorted((arguments.set / "gallery").iterdir())[: 128 + arguments.pictures])
    for name in ("hog", "dinov2"):
        if path := getattr(arguments, name):
            queries = lookalike.read_queries(arguments.set / "queries.csv").queries()
            with serial_blas:
                searching(name, lookalike.Index(path), queries[::10])
