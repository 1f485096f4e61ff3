"""Read Oxford Buildings: a query, good, ok and junk file for each query."""

import re
from pathlib import Path

from lookalike.core.boxes import Box
from lookalike.core.errors import LookalikeError
from lookalike.core.queries import Example, Query
from lookalike.evaluation.sets import (
    Finder,
    LabelledQuery,
    LabelledSet,
    blaming,
    picture_folder,
    shortfall,
)

_PREFIX = "oxc1_"
# No file lists the distractors or the queries, so only their published numbers show a gap.
_PUBLISHED = {"pictures": 5062, "queries": 55}


def query_files(path: Path) -> list[Path]:
    """Return the queries' files, which are in the folder or one below it."""
    return sorted(path.glob("[!.]*_query.txt")) or sorted(path.glob("*/[!.]*_query.txt"))


def read_oxford(path: Path, images: Path | None) -> LabelledSet:
    """Return the set, without its missing pictures and the queries that are cut from them."""
    folder = picture_folder(images, None, [path / "images", path / "oxbuild_images", path])
    find, files = Finder.of(folder), query_files(path)
    queries, absent, named, published = [], [], set[str](), False
    tags = set[tuple[str, str]]()
    for file in files:
        name = file.name.removesuffix("_query.txt")
        with blaming(file):
            words = _words(file)
            if len(words) != 5:
                raise ValueError(f"expected a name and four corners; got {' '.join(words)!r}")
            left, top, right, bottom = map(float, words[1:])
            box = Box.of((left, top, right - left, bottom - top))
        published |= words[0].startswith(_PREFIX)
        judged = {}
        for grade in ("good", "ok", "junk"):
            with blaming(listed := file.with_name(f"{name}_{grade}.txt")):
                stems = _words(listed)
                judged[grade] = frozenset(filter(None, map(find, stems)))
            named.update(stems)
        landmark, relevant = re.sub(r"_\d+$", "", name), judged["good"] | judged["ok"]
        tags.update((image, landmark) for image in relevant)
        if image := find(words[0].removeprefix(_PREFIX)):
            query = Query([Example(folder / image, box)], name=name)
            queries.append(LabelledQuery(query, landmark, image, relevant, judged["junk"]))
        else:
            absent.append(name)
    if not queries:
        raise LookalikeError(
            f"No query's picture is in {folder}. Name the pictures' folder with --images."
        )
    gaps = shortfall(absent, len(files), "queries' pictures")
    gaps += shortfall((stem for stem in named if not find(stem)), len(named), "judged pictures")
    for things, count in (("pictures", len(find.images)), ("queries", len(files))):
        if published and count < _PUBLISHED[things]:
            gaps += (f"{count:,} of the {_PUBLISHED[things]:,} published {things} are here.",)
    return LabelledSet(
        path, "oxford", folder, find.images, (), tuple(queries), gaps=gaps, tags=tuple(sorted(tags))
    )


def _words(file: Path) -> list[str]:
    return file.read_text(encoding="utf-8-sig").split()
