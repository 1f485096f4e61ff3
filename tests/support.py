"""What many tests need."""

import subprocess
import sys

from lookalike.pictures.reading import open_pages
from lookalike.testing.pictures import FACE, QUERY, SCENES, Planted, photo, plant, scene

__all__ = ["FACE", "QUERY", "SCENES", "Planted", "photo", "plant", "scene"]


def run(*words, **options):
    """Run the command line in a new process."""
    command = [sys.executable, "-m", "lookalike", *map(str, words)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=False, **options)


def read_pages(source, scale=None):
    with open_pages(source) as pages:
        return [pages.read(page, scale) for page in range(1, pages.count + 1)]


def picture_size(source, page=1):
    with open_pages(source) as pages:
        return pages.size(page)
