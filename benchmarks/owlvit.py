"""Time `owlvit` on one core: describing beside a plain transformers loop, and searching.

python benchmarks/owlvit.py INDEX [--pictures N]
"""

import argparse
import time

import torch
from PIL import Image
from transformers import OwlViTForObjectDetection, OwlViTImageProcessorPil

from lookalike import Index, Query, read_picture
from lookalike_plugins.matchers.owlvit.checkpoint import locate
from lookalike_plugins.matchers.owlvit.matcher import OwlVit


def report(label, work, items):
    """Print the median CPU time, without the first call's."""
    times = []
    for item in items:
        start = time.process_time()
        work(item)
        times.append(1000 * (time.process_time() - start))
    print(f"{label}: {sorted(times[1:])[(len(times) - 1) // 2]:.0f} ms", flush=True)


@torch.inference_mode()
def plain(path):
    pixels = processor(Image.open(path), return_tensors="pt")["pixel_values"]
    grid = network.image_embedder(pixels)[0]
    return network.box_predictor(grid.flatten(1, 2), grid), network.class_predictor(
        grid.flatten(1, 2)
    )


def ours(path):
    return matcher.describe(read_picture(path, scale=matcher.scale), vocabulary, None)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("index")
    parser.add_argument("--pictures", type=int, default=20)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    index, matcher = Index(arguments.index, threads=1), OwlVit()
    network = OwlViTForObjectDetection.from_pretrained(locate(matcher.model))
    processor, vocabulary = OwlViTImageProcessorPil(), matcher.fit(iter(()))
    hits = index.search(text="a dog", top=arguments.pictures)
    paths, marked = [hit.path for hit in hits], [Query([hit]) for hit in hits]
    report("plain float32 loop, a picture", plain, paths)
    report("owlvit, a picture", ours, paths)
    report("words", lambda _: index.search(text="a cat"), paths)
    report(
        "an indexed box, owlvit alone", lambda query: index.search(query, using="owlvit"), marked
    )
    report("an indexed box, all that the index holds", index.search, marked)
