"""What catalogue data costs at scale: joining it, following an update, and a cold look-up.

python benchmarks/catalogue.py FOLDER [ROWS]

It makes an index of one tiny picture under ROWS names, so that only the catalogue is measured.
"""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

import lookalike
from lookalike.indexing.links import relink
from lookalike.store.files import Version, write_file_list
from lookalike.store.manifest import read_manifest, write_manifest

COLD = """
import sys, time
from pathlib import Path
from lookalike.store.snapshot import Snapshot
snapshot = Snapshot(Path(sys.argv[1]))
started = time.process_time()
catalogue = snapshot.catalogue
if sys.argv[2]:
    from lookalike.store.conditions import Conditions
    Conditions(catalogue, [sys.argv[2]]).passing(0)
[catalogue.fields(row) for row in catalogue.rows(0)[:: len(catalogue) // 20]]
print(time.process_time() - started)
"""


def name_files(root: Path, names: list[str]) -> None:
    manifest = read_manifest(root)
    rows = [(Version(name, 1, 1, 1), 0) for name in names]
    manifest.segments[0].files, manifest.segments[0].pages = write_file_list(root, rows), len(rows)
    write_manifest(root, manifest)


def main(folder: Path, count: int) -> None:
    (folder / "pictures").mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    Image.fromarray(random.integers(0, 256, (96, 96), np.uint8)).save(folder / "pictures/0.png")
    index = lookalike.Index.build(folder / "pictures", folder / "index", feature="hog")
    names = [f"volume {n // 200}/{n % 200:04}.tif" for n in range(count)]
    name_files(index.path, names)
    with (folder / "catalogue.csv").open("w") as file:
        file.write("file,shelfmark,date,title\n")
        for n, name in enumerate(names):
            day = f"{1700 + n % 199}-{1 + n % 12:02}-{1 + n % 27:02}"
            file.write(f"{name},MS {n // 200} f. {n % 200},{day},Letter {n % 5000}\n")

    started = time.process_time()
    joined = lookalike.join_catalogue(index, folder / "catalogue.csv")
    print(f"Joining {joined.pictures:,} rows: {time.process_time() - started:.1f} s of CPU")
    for where in ("", "date=1750..1760", "shelfmark=MS 7 f. 3", "shelfmark~f. 19"):
        words = [sys.executable, "-c", COLD, str(index.path), where]
        took = float(subprocess.run(words, capture_output=True, check=True).stdout)
        print(f"Fields of 20 hits in a new process, {where or 'no filter'}: {took * 1e3:.0f} ms")
    name_files(index.path, [*names, "new.tif"])
    started = time.process_time()
    list(relink(index.path, read_manifest(index.path), index.folders))
    print(f"Following an update that adds a file: {time.process_time() - started:.1f} s of CPU")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 1_000_000)
