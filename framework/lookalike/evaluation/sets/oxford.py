"""Read Oxford Buildings: a query, good, ok and junk file for each query."""

import re
from pathlib import Path

from lookalike.core.boxes import Box
from lookalike.core.queries import Example, Query
from lookalike.evaluation.sets.fields import blaming, lines_of
from lookalike.evaluation.sets.folders import NoPicturesError, matching, picture_folder, subfolders
from lookalike.evaluation.sets.labelled import LabelledQuery, LabelledSet, shortfall

_PREFIX = "oxc1_"
# No file lists the distractors or the queries, so only their published numbers show a gap.
_PUBLISHED = {"pictures": 5062, "queries": 55}


def recognises(path: Path) -> bool:
    """Whether a folder has a query's file."""
    return bool(_query_files(path))


def _query_files(path: Path) -> list[Path]:
    return sorted(matching(path, "*_query.txt")) or sorted(matching(path, "*/*_query.txt"))


def read(path: Path, images: Path | None) -> LabelledSet:
    """Return the set, without its missing pictures and the queries that are cut from them."""
    folder, find = picture_folder(images, [*subfolders(path, "images", "oxbuild_images"), path])
    files = _query_files(path)
    queries, absent, named, published = [], [], set[str](), False
    tags = set[tuple[str, str]]()
    for file in files:
        name = file.name[: -len("_query.txt")]
        words = _words(file)
        with blaming(file):
            if len(words) != 5:
                raise ValueError(f"expected a name and four corners; got {' '.join(words)!r}")
            left, top, right, bottom = map(float, words[1:])
            box = Box.of((left, top, right - left, bottom - top))
        published |= words[0].startswith(_PREFIX)
        judged = {}
        for grade in ("good", "ok", "junk"):
            stems = _words(listed := file.with_name(f"{name}_{grade}.txt"))
            with blaming(listed):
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
        raise NoPicturesError(folder, None)
    gaps = shortfall(absent, len(files), "queries' pictures")
    gaps += shortfall((stem for stem in named if not find(stem)), len(named), "judged pictures")
    for things, count in (("pictures", len(find.images)), ("queries", len(files))):
        if published and count < _PUBLISHED[things]:
            gaps += (f"{count:,} of the {_PUBLISHED[things]:,} published {things} are here.",)
    return LabelledSet(
        path, "oxford", folder, find.images, (), tuple(queries), gaps=gaps, tags=tuple(sorted(tags))
    )


def _words(file: Path) -> list[str]:
    return " ".join(lines_of(file)).split()
