"""Fit the vocabulary that ships for the default model, from a folder of varied photographs.

python -m lookalike_plugins.matchers.owlvit.train FOLDER
"""

import sys
from pathlib import Path

import numpy as np

from lookalike import read_picture
from lookalike_plugins.matchers.owlvit.matcher import SHIPPED, OwlVit
from lookalike_plugins.matchers.owlvit.regions import fit_vocabulary

if __name__ == "__main__":
    pictures = map(read_picture, sorted(Path(sys.argv[1]).iterdir()))
    vocabulary = fit_vocabulary(OwlVit().regions(picture.pixels) for picture in pictures)
    np.savez_compressed(SHIPPED, allow_pickle=False, **vocabulary)
