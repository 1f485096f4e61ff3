"""Rough votes from the index's inverted files, which choose the pictures that are scored in full.

A region's word is the nearest of some centres, and its code the signs of what that leaves of its
leading channels. Its tag has the three other things that a score needs, in a few bits each.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lookalike import Arrays, Flags, Floats, Ints, Lists, Postings, Visit, kernel
from lookalike_plugins.matchers.owlvit.query import Plan
from lookalike_plugins.matchers.owlvit.regions import Space, standard_vectors, unit

BUDGET = 400_000
"""The postings that a query reads, if words are equally common."""
_LEAST_LISTS = 8
_MOST_WORDS, _REGIONS_A_WORD = 1024, 16
_CHANNELS, _SIGNS = 192, 64
"""The leading channels that a centre has, and that a code has."""
_LEVELS = {"shift": 64, "objectness": 32, "length": 32}
_LEAST_VOTE = 1000  # added to log-odds, so that every vote is above 0


def with_words(vocabulary: Arrays, pictures: Sequence[Arrays]) -> Arrays:
    """Return a vocabulary with what an inverted file needs, fitted to some pictures' rows."""
    from sklearn.cluster import KMeans

    space = Space(vocabulary)
    columns = {name: np.concatenate([each[name] for each in pictures]) for name in pictures[0]}
    vectors, gains = standard_vectors(columns)[:, -_CHANNELS:], space.gains[-_CHANNELS:]
    count = min(max(len(vectors) // _REGIONS_A_WORD, 1), _MOST_WORDS)
    means = KMeans(count, init="random", n_init=1, max_iter=15, random_state=0)
    words = means.fit_predict(unit(vectors * gains))
    centres = np.zeros((count, vectors.shape[1]), np.float32)
    np.add.at(centres, words, vectors)
    centres /= np.bincount(words, minlength=count)[:, np.newaxis] + 1
    spreads = np.abs(vectors - centres[words]).mean(axis=0)[-_SIGNS:]
    fitted = {"centres": centres.astype(np.float16), "spreads": spreads}
    tagged = _coded(columns, fitted, space)[2]
    for name, count in _LEVELS.items():
        fitted[f"{name}_levels"] = np.quantile(tagged[name], (np.arange(count) + 0.5) / count)
    return vocabulary | fitted | {"usual_scale": np.median(columns["scale"], keepdims=True)}


def _coded(columns: Arrays, vocabulary: Arrays, space: Space) -> tuple[Ints, Flags, Arrays]:
    """Return rows' words, their residuals' signs, and what their tags stand for."""
    centres, spreads = vocabulary["centres"].astype(np.float32), vocabulary["spreads"]
    vectors, gains = standard_vectors(columns)[:, -_CHANNELS:], space.gains[-_CHANNELS:]
    words = np.argmax(vectors * gains @ unit(centres * gains).T, axis=1)
    decoded = centres[words]
    signs = vectors[:, -_SIGNS:] > decoded[:, -_SIGNS:]
    decoded[:, -_SIGNS:] += np.where(signs, spreads, -spreads)
    return words, signs, {**columns, "length": np.linalg.norm(decoded * gains, axis=1)}


def postings_of(columns: Arrays, vocabulary: Arrays) -> Postings:
    """Return a posting for each row."""
    words, signs, tagged = _coded(columns, vocabulary, Space(vocabulary))
    codes = np.zeros((len(words), _SIGNS), np.bool_)
    codes[:, : signs.shape[1]] = signs
    levels = ((vocabulary[f"{name}_levels"], tagged[name]) for name in _LEVELS)
    parts = [np.searchsorted((own[1:] + own[:-1]) / 2, values) for own, values in levels]
    tags = np.ravel_multi_index(parts, tuple(_LEVELS.values()))
    packed = np.packbits(codes, axis=1, bitorder="little").view(np.uint64)[:, 0]
    return Postings(words.astype(np.uint16), packed, tags.astype(np.uint16))


class _Estimate(NamedTuple):
    """A posting's log-odds are (its list's base + its code's entries) * factor + offset."""

    bases: Floats
    tables: Floats
    """(8, 256): by byte of a code."""
    factors: Floats
    """By the last part of a tag."""
    offsets: Floats
    """By the rest of it."""


def visit_of(plan: Plan, postings: int) -> Visit:
    """Return the lists to read, in an index with so many postings. Negatives play no part."""
    vocabulary, gains = plan.vocabulary, plan.gains[-_CHANNELS:]
    centres, spreads = vocabulary["centres"].astype(np.float32), vocabulary["spreads"]
    shifts, objectness, lengths = (vocabulary[f"{name}_levels"] for name in _LEVELS)
    usual = np.median(lengths)
    weights, offsets = plan.linear(usual, objectness, shifts[:, np.newaxis])
    weights = weights[-_CHANNELS:]
    bases = centres @ weights
    nearness = bases / (np.linalg.norm(centres * gains, axis=1) + 1e-6)
    count = max(int(BUDGET / max(postings, 1) * len(centres)), _LEAST_LISTS)
    words = np.sort(np.argsort(-nearness, kind="stable")[:count])
    steps = np.zeros(_SIGNS)
    steps[: len(spreads)] = weights[-_SIGNS:] * spreads
    signs = 2 * (np.arange(256) >> np.arange(8)[:, np.newaxis] & 1) - 1
    factors = usual / lengths if plan.words is None else np.ones(len(lengths))
    parts = bases[words], steps.reshape(8, 8) @ signs, factors, offsets.ravel() + _LEAST_VOTE
    return Visit(words, np.zeros_like(words), 0, _Estimate(*(p.astype(np.float32) for p in parts)))


@kernel
def votes_of(estimate: _Estimate, lists: Lists) -> Floats:
    """Return each picture's best estimate."""
    votes, lengths = np.zeros(lists.picture_count, np.float32), len(estimate.factors)
    codes = lists.codes.view(np.uint8)
    for word in range(len(lists.starts)):
        for at in range(lists.starts[word], lists.stops[word]):
            total, tag, picture = estimate.bases[word], lists.tags[at], lists.pictures[at]
            for byte in range(8):
                total += estimate.tables[byte, codes[8 * at + byte]]
            vote = total * estimate.factors[tag % lengths] + estimate.offsets[tag // lengths]
            votes[picture] = max(votes[picture], vote)
    return votes
