"""Fit the vocabulary that ships for the default model, from a folder of varied photographs.

python -m lookalike_plugins.matchers.owlvit.train FOLDER

The first pictures give the Gaussian, and all of them the inverted file's words.
"""

import sys
from pathlib import Path

import numpy as np

from lookalike import read_picture
from lookalike_plugins.matchers.owlvit.matcher import SHIPPED, OwlVit
from lookalike_plugins.matchers.owlvit.regions import fit_vocabulary
from lookalike_plugins.matchers.owlvit.screening import with_words

_FIRST = 350

if __name__ == "__main__":
    paths, matcher = sorted(Path(sys.argv[1]).iterdir()), OwlVit()
    vocabulary = fit_vocabulary(matcher.regions(read_picture(p).pixels) for p in paths[:_FIRST])
    described = [matcher.describe(read_picture(path), vocabulary, None) for path in paths]
    np.savez_compressed(SHIPPED, allow_pickle=False, **with_words(vocabulary, described))
