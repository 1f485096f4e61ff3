"""Measure what `owlvit`'s shortlist keeps, as a SIMULATION of larger collections.

    python benchmarks/regions.py INDEX [--skip N] [--words WORD ...]

The index's pictures, but for the first N, stand for a sample of a larger collection. A query reads
the share of the lists that it would there, and its shortlist is the same share of the pictures.
The figure is how often that holds the picture that scores best in full. Examples are stored
regions, whose own pictures are left out. With `--words`, the network's text tower is loaded.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from lookalike import Box, Brief, Index, Specimen, Stored
from lookalike.store.postings import InvertedFile, Source
from lookalike.store.rows import SHOWN, Rows

EXAMPLES = 200


def measure(matcher, rows, file, plans, pictures):
    """Plans come with their own pictures."""
    share, kept = len(rows.sizes) / pictures, []
    for plan, own in plans:
        scores = np.maximum.reduceat(plan.log_odds(dict(rows.columns)), rows.starts[:-1])
        visit = matcher.visit(plan, int(rows.starts[-1] / share))
        votes = matcher.vote(visit, file.lists(visit))
        scores[own], votes[own] = -np.inf, 0
        rank = np.count_nonzero(votes >= votes[scores.argmax()])
        kept.append(rank <= max(matcher.shortlist * share, 1))
    return f"{sum(kept)} of {len(kept)}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("index", type=Path)
    parser.add_argument("--skip", type=int, default=0)
    parser.add_argument("--words", nargs="+", default=[])
    arguments = parser.parse_args()
    components = Index(arguments.index).snapshots.open()
    matcher, bundles = components.plugin("owlvit"), components.snapshot.rows("owlvit").values()
    vocabulary = matcher.fit(iter(()))
    described = [each for b in bundles for each in b.described(range(len(b.headers)))]
    described = [
        {k: v for k, v in each.items() if k != SHOWN} for each in described[arguments.skip :]
    ]
    random, examples = np.random.default_rng(0), []
    for own in random.choice(len(described), EXAMPLES, replace=False):
        stored = Stored(described[own], Box(*described[own]["box"][random.integers(3)].tolist()))
        brief = Brief([Specimen(None, lambda stored=stored: stored)])
        examples.append((matcher.interpret(brief, vocabulary), [own]))
    words = [(matcher.interpret(Brief([], text=w), vocabulary), []) for w in arguments.words]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = Rows.of(described, np.ones((len(described), 2)))
        source = Source.of("rows", rows, matcher.post(rows, vocabulary), rows.starts[1:])
        file = InvertedFile(folder / InvertedFile.write(folder, [source], source.bundles))
        print("| As if of | Examples | Words |\n|---|---|---|")
        for pictures in (10_000, 30_000, 100_000):
            cells = (measure(matcher, rows, file, plans, pictures) for plans in (examples, words))
            print(f"| {pictures:,} |", " | ".join(cells), "|")
