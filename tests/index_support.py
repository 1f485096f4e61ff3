"""Small generated pictures, a feature for them, and ways to compare indexes."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from lookalike import (
    Feature,
    Index,
    Matcher,
    Postings,
    Registry,
    Traits,
    Visit,
    make_candidates,
    option,
)
from lookalike.store.layer import Layer
from lookalike.store.manifest import read_manifest


@dataclass(frozen=True)
class Shades(Feature):
    """Each cell's mean colour and contrast. It ships no statistics.

    The stored version-1 index was made with it, so its cells must never change.
    """

    name = "shades"
    identity = "1"

    offset: float = option(0.0, "added to every value")

    @property
    def traits(self):
        sizes = {"template_cells": 16, "longest_side": 6, "smallest_object": 4}
        return Traits(4, 4, picture_cells=192, levels_per_octave=2, **sizes)

    def cells(self, pixels):
        blocks = pixels.reshape(len(pixels) // 4, 4, -1, 4, 3) / 255
        cells = np.dstack([blocks.mean(axis=(1, 3)), blocks.std(axis=(1, 3, 4))])
        return (cells + self.offset).astype(np.float32)


ASKED = []
"""The pictures that `Patches` has been asked about."""


def patch_words(pixels):
    """Each of the 48 patches' places, and a quarter of its range of red."""
    return (4 * np.arange(48) + pixels[::8, ::8, 0].ravel() // 64).astype(np.uint16)


@dataclass(frozen=True)
class Patches(Matcher):
    """A matcher with inverted files."""

    name = "patches"
    shortlist = 3

    def scale(self, width, height, min_size=None):
        return 1

    def describe(self, picture, vocabulary, min_size):
        return {"word": patch_words(picture.pixels)}

    def plan(self, examples, vocabulary):
        return patch_words(examples[0].pixels)

    def post(self, rows, vocabulary):
        words = rows.columns["word"]
        return Postings(words, np.zeros(len(words), np.uint64), words)

    def visit(self, plan, postings):
        return Visit(plan, np.zeros_like(plan))

    def propose(self, plan, rows, pictures, quota):
        ASKED.extend(pictures)
        votes = np.bincount(rows.pictures, np.isin(rows.columns["word"], plan))[pictures]
        return make_candidates(pictures, np.eye(2, 3) * rows.sizes[pictures, :, None], votes)


REGISTRY = Registry([Shades])


def pattern(seed):
    """A 64×48 patchwork that is the same in every version of every library."""
    values = [pow(48271, 1000 * seed + at + 9, 2**31 - 1) % 256 for at in range(6 * 8 * 3)]
    return Image.fromarray(np.uint8(values).reshape(6, 8, 3).repeat(8, 0).repeat(8, 1))


def put(path, *seeds):
    """Write one picture, or a TIFF of several. All the .ppm files have one size."""
    path.parent.mkdir(parents=True, exist_ok=True)
    first, *others = map(pattern, seeds)
    first.save(path, **({"save_all": True, "append_images": others} if others else {}))


def fill(folder, seeds):
    for seed in seeds:
        put(folder / f"{seed}.ppm", seed)
    return folder


def build(folder, root=None, **options):
    return Index.build(folder, root or folder.with_name("index"), registry=REGISTRY, **options)


def results(index, seed=1, **options):
    hits = index.search(pattern(seed), (8, 8, 40, 32), top=1000, searcher="exact", **options)
    return [(hit.image, hit.page, hit.box, hit.score) for hit in hits]


def layer_of(root):
    """The first feature's cells. Any kind of `Shades` stores them alike."""
    components = Index(root, registry=REGISTRY).snapshots.open()
    shades = components.names()[0] == "shades"
    return Layer(components.snapshot, Shades()) if shades else components.layer()


def cells(root):
    """Every page's stored cells, by name and page."""
    layer = layer_of(root)
    return {
        (file.name, segment.headers[at].content.page): segment.described([at])[0]["words"].tobytes()
        for number, segment in layer.segments.items()
        for file, at in layer.snapshot.files(number)
    }


def assert_clean(folder, root=None, **options):
    """The index is what a clean build gives, and holds no litter."""
    root = root or folder.with_name("index")
    clean = build(folder, folder.with_name("clean"), rebuild=True, **options)
    assert cells(root) == cells(clean.path)
    assert results(Index(root, registry=REGISTRY)) == results(clean)
    names = {path.name for path in root.iterdir()}
    assert names == read_manifest(root).bundles | {"zarr.json", "lookalike-writer"}


def contents(root):
    """Every file's bytes, but for the lock's."""
    files = (path for path in root.rglob("*") if path.is_file() and path.name != "lock")
    return {path: path.read_bytes() for path in files}


def stop_after(count):
    """A progress callback that interrupts the indexing."""

    def progress(stage, done, total):
        if stage == "Indexing" and done >= count:
            raise KeyboardInterrupt

    return progress
