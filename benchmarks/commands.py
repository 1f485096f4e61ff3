"""What a user waits for: each command from cold, and a search from Python when warm.

    python benchmarks/commands.py PICTURE INDEX [INDEX ...] [--first]

PICTURE is at least 480×320. With --first, the first demo after installing is timed too.
"""

import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import typer

from lookalike import Index, LookalikeWarning
from timing import seconds

BOXES = {"small": "200,120,80,80", "large": "20,20,440,290", "thin": "20,140,440,50"}


def command(*words, repeats=1, **options):
    line = [sys.executable, "-m", "lookalike", *map(str, words)]
    return seconds(
        lambda: subprocess.run(line, check=True, capture_output=True, **options), repeats
    )


def main(picture: Path, indexes: list[Path], first: bool = False) -> None:
    warnings.simplefilter("ignore", LookalikeWarning)
    print(
        "| Feature | Pictures | Warm: small, large, thin box | `search` | `info` | `index`,"
        " unchanged |"
    )
    print("|---" * 6 + "|")
    for path in indexes:
        index, about = Index(path), Index(path).info()
        warm = [
            seconds(lambda box=box, index=index: index.search(picture, box), 5)
            for box in BOXES.values()
        ]
        cold = [
            command("search", picture, "--box", BOXES["large"], "--index", path),
            command("info", "--index", path),
            command("index", about.folder, "--index", path),
        ]
        cells = [
            ", ".join(f"{1e3 * each:.0f}" for each in warm) + " ms",
            *(f"{each:.2f} s" for each in cold),
        ]
        print(f"| `{about.feature}` | {about.pictures:,} |", " | ".join(cells), "|", flush=True)
    for words in (["--help"], ["plugins"]):
        print(f"lookalike {words[0]}: {command(*words, repeats=3):.2f} s")
    if first:
        with tempfile.TemporaryDirectory() as work:
            fresh = os.environ | {"NUMBA_CACHE_DIR": work}
            for name in ("first", "second"):
                print(
                    f"The {name} demo:"
                    f" {command('demo', '--folder', Path(work, name), env=fresh):.1f} s"
                )


if __name__ == "__main__":
    typer.run(main)
