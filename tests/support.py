"""What many tests need."""

import shutil
import subprocess
import sys
from pathlib import Path

from lookalike.pictures.reader import open_pages
from lookalike.testing.pictures import FACE, QUERY, SCENES, Planted, photo, plant, scene

__all__ = ["FACE", "QUERY", "SCENES", "Planted", "photo", "plant", "scene"]

TESTS = Path(__file__).parent
ROOT = TESTS.parent


def run(*words, **options):
    """Run the command line in a new process."""
    command = [sys.executable, "-m", "lookalike", *map(str, words)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=False, **options)


def write_queries(folder):
    shutil.copy(QUERY, folder / "query.png")
    file = folder / "queries.csv"
    file.write_text(f"query,image,x,y,width,height,label\nface,query.png,{FACE},face\n")
    return file


def write_set(folder, planted):
    """Write the planted pictures as a labelled set, in the objects layout."""
    shutil.copytree(planted.folder, folder / "gallery")
    write_queries(folder)
    rows = [f"{name},{box},face\n" for name, box in planted.truth.items()]
    (folder / "truth.csv").write_text("image,x,y,width,height,label\n" + "".join(rows))


def read_pages(source, scale=None):
    with open_pages(source) as pages:
        return [pages.read(page, scale) for page in range(1, pages.count + 1)]


def picture_size(source, page=1):
    with open_pages(source) as pages:
        return pages.size(page)
