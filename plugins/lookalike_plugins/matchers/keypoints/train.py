"""Learn the vocabulary from photographs, and from generated print and line art."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from PIL import Image, ImageOps
from scipy.linalg import eigh
from scipy.spatial import KDTree
from scipy.stats import ortho_group
from sklearn.cluster import KMeans

from lookalike import Arrays, Bytes, Doubles, Floats, read_picture

from .budget import Budget
from .descriptors import MIRROR
from .extraction import Features, extract, find_peaks
from .specimens import line_art_specimen, print_specimen
from .vocabulary import BRANCHES, DIMENSIONS, Vectors, packed, project

PAIRED_EVERY = 4
"""One picture in so many is also seen warped."""
RIDGE = 0.3
"""Added to the variance between views, as a share of its mean."""


def train(pictures: Iterable[Bytes], seed: int = 0) -> Arrays:
    """Return a vocabulary for these RGB pictures, which need 100,000 keypoints or more in all."""
    random = np.random.default_rng(seed)
    described, changes = [], []
    for number, pixels in enumerate(pictures):
        features = _features(pixels)
        described.append(features.descriptors)
        if number % PAIRED_EVERY == 0:
            changes.append(_changes(pixels, features, random))
    descriptors = np.concatenate(described)
    descriptors[::2] = descriptors[::2, MIRROR]
    vocabulary = _projection(descriptors, np.concatenate(changes), random)
    return vocabulary | packed(_tree(project(descriptors, vocabulary), seed))


def _features(pixels: Bytes) -> Features:
    """Return the keypoints of the usual budget, in the picture's own pixels."""
    rows, columns, _ = pixels.shape
    height, width, usual, _ = Budget.of(columns, rows)
    features = extract(find_peaks(pixels, height, width), usual)
    features.frames[:, :3] *= columns / width
    return features


def _changes(pixels: Bytes, features: Features, random: np.random.Generator) -> Floats:
    """Return how descriptors change when the picture is squeezed, turned, shrunk and relit."""
    rows, columns, _ = pixels.shape
    first, second = (
        np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        for angle in random.uniform(0, 2 * np.pi, 2)
    )
    back = first @ np.diag([1, random.uniform(1, 1.6)]) @ second * random.uniform(0.8, 1.2)
    middle = np.array([columns, rows]) / 2
    shift = middle - back @ middle
    warped = Image.fromarray(pixels).transform(
        (columns, rows),
        Image.Transform.AFFINE,
        np.column_stack([back, shift]).ravel().tolist(),
        Image.Resampling.BICUBIC,
    )
    tones = (np.asarray(warped) / 255) ** np.exp(random.uniform(-0.5, 0.5))
    noisy = 255 * tones + random.normal(0, 3, (rows, columns, 1))
    frames, descriptors, _ = _features(noisy.clip(0, 255).astype(np.uint8))
    if not len(features.frames):
        return features.descriptors
    normals = np.column_stack([np.cos(frames[:, 3]), np.sin(frames[:, 3])]) @ np.linalg.inv(back)
    places, sigmas = frames[:, :2] @ back.T + shift, frames[:, 2] * np.sqrt(np.linalg.det(back))
    distances, nearest = KDTree(features.frames[:, :2]).query(places)
    _, _, own_sigmas, own_angles = features.frames[nearest].T
    same = (distances < sigmas) & (np.abs(np.log(sigmas / own_sigmas)) < 0.3)
    same &= np.cos(np.arctan2(normals[:, 1], normals[:, 0]) - own_angles) > np.cos(0.45)
    return np.asarray(descriptors[same] - features.descriptors[nearest[same]])


def _projection(descriptors: Floats, changes: Floats, random: np.random.Generator) -> Arrays:
    """Keep the axes along which keypoints differ most and their views least, and mix them."""
    within = changes.T.astype(np.float64) @ changes / len(changes)
    within += RIDGE * np.trace(within) / len(within) * np.eye(len(within))
    sample = random.permutation(len(descriptors))[:200_000]
    axes = eigh(np.cov(descriptors[sample].T), within)[1][:, -DIMENSIONS:]
    # A rotation evens out the variances, so that two bits suit every value.
    mixed = axes @ ortho_group.rvs(DIMENSIONS, random_state=random)
    mean = descriptors.mean(axis=0, dtype=np.float64)
    return {"mean": mean.astype(np.float32), "projection": mixed.astype(np.float32)}


def _tree(vectors: Vectors, seed: int) -> Doubles:
    def clusters(points: Vectors) -> KMeans:
        return KMeans(BRANCHES, init="random", n_init=1, max_iter=20, random_state=seed).fit(
            points.astype(np.float32)
        )

    root = clusters(vectors[:: 1 + len(vectors) // 200_000])
    branches = root.predict(vectors.astype(np.float32))
    nodes = [root, *(clusters(vectors[branches == branch]) for branch in range(BRANCHES))]
    return np.stack([node.cluster_centers_ for node in nodes])


def main(
    photographs: Annotated[Path, typer.Argument(exists=True, help="A folder of JPEG files.")],
    fonts: Annotated[Path, typer.Argument(exists=True, help="A folder of TrueType fonts.")],
    output: Annotated[Path, typer.Argument(dir_okay=False, help="The .npz file to write.")],
    count: Annotated[int, typer.Option(min=200, help="Pictures to learn from.")] = 1400,
    seed: int = 0,
) -> None:
    """Train on photographs, with a page of print and one of line art for every five of them."""
    paths, faces = sorted(photographs.rglob("*.jpg")), sorted(fonts.rglob("*.ttf"))
    if len(paths) < count or not faces:
        raise SystemExit(f"Give {count} photographs and a font; got {len(paths)} and {len(faces)}.")
    random = np.random.default_rng(seed)

    def picture(number: int) -> Bytes:
        if number % 7 == 5:
            return print_specimen(faces, random)
        if number % 7 == 6:
            return line_art_specimen(random)
        photograph = Image.fromarray(read_picture(paths[number]).pixels)
        return np.asarray(ImageOps.contain(photograph, (500, 500)))

    np.savez_compressed(output, allow_pickle=False, **train(map(picture, range(count)), seed))


if __name__ == "__main__":
    typer.run(main)
