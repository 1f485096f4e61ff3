"""Find the pages that a catalogue's rows are about, however they spell a file's name."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple
from urllib.parse import unquote

from lookalike.core.folders import Folders
from lookalike.pictures.formats import SUFFIXES
from lookalike.store.catalogue import NO_ROW, Key
from lookalike.store.contents import Page
from lookalike.store.values import folded

_URL = re.compile(r"(?i)(file|https?)://")
_NO_FILE = "matches no file"


def parts_of(key: str) -> list[str]:
    """Return the folders and the file that a cell names."""
    key = key.removeprefix("=").strip('"') if key.endswith('"') else key
    if _URL.match(key):
        key = unquote(key.partition("://")[2])
    return [part for part in key.replace("\\", "/").split("/") if part not in ("", ".")] or [""]


def stem_of(name: str) -> str:
    """Return a file's name less a picture's extension, and the zeros that a spreadsheet drops."""
    stem, dot, suffix = folded(name).rpartition(".")
    stem = stem if dot + suffix in SUFFIXES else stem + dot + suffix
    return stem.lstrip("0") or "0" if stem.isdecimal() else stem


class _Found(NamedTuple):
    files: Sequence[str]
    closeness: tuple[int, ...] = ()
    elsewhere: tuple[str, ...] = ()
    """The folders that the key starts with and the files are not in, as on another computer."""


class _Namesakes:
    """Files whose paths end alike, to a depth of so many folders."""

    def __init__(self, files: list[str], folders: Folders, depth: int = 0) -> None:
        self.files, self._folders, self.depth = files, folders, depth

    @cached_property
    def whole(self) -> list[str]:
        """Those of which that is all the path inside their folder."""
        return [f for f in self.files if self._folders.split(f)[1].count("/") <= self.depth]

    @cached_property
    def parents(self) -> dict[str, "_Namesakes"]:
        """By the next folder up, or its label."""
        groups = defaultdict(list)
        for file in self.files:
            label, inside = self._folders.split(file)
            paths = ([*self._folders.paths[label].parts, *inside.split("/")], file.split("/"))
            at = self.depth + 2
            for name in {folded(path[-at]) for path in paths if len(path) >= at}:
                groups[name.strip("/\\")].append(file)
        return {n: _Namesakes(some, self._folders, self.depth + 1) for n, some in groups.items()}


class _Files:
    """A collection's files, by the ways in which they may be named."""

    def __init__(self, pages: Iterable[Page], folders: Folders) -> None:
        self._folders, self._digests = folders, {page.name: page.digest for page in pages}
        self._groups: dict[Callable[[str], str], dict[str, list[str]]] = {}
        self._namesakes: dict[tuple[object, str], _Namesakes] = {}

    @cached_property
    def _folder_names(self) -> set[str]:
        holders = {name.rpartition("/")[0] for name in self._digests}
        names = {part for holder in holders for part in holder.split("/")}
        return set(map(folded, names | {path.name for path in self._folders.paths.values()}))

    def find(self, key: str) -> _Found:
        """Return the files that a key fits best. Letter case counts first, then the extension."""
        if key in self._digests:
            return _Found([key], (key.count("/"), 1, 0))
        *above, name = parts_of(key)
        above, best = list(map(folded, above)), _Found([])
        for looseness, spelling in enumerate((str, folded, stem_of)):
            if group := self._named(spelling, spelling(name)):
                while group.depth < len(above) and above[-1 - group.depth] in group.parents:
                    group = group.parents[above[-1 - group.depth]]
                if not (rest := above[: len(above) - group.depth]):
                    return _Found(group.whole or group.files, (group.depth, 1, -looseness))
                closeness = group.depth, 0, -looseness
                fits = group.whole and rest[-1] not in self._folder_names
                if fits and closeness > best.closeness:
                    best = _Found(group.whole, closeness, tuple(rest))
        return best

    def _named(self, spelling: Callable[[str], str], name: str) -> _Namesakes | None:
        if spelling not in self._groups:
            groups = self._groups[spelling] = defaultdict[str, list[str]](list)
            for file in self._digests:
                groups[spelling(file.rpartition("/")[2])].append(file)
        files = self._groups[spelling].get(name)
        if not files or len(files) == 1:
            return _Namesakes(files, self._folders) if files else None
        return self._namesakes.setdefault((spelling, name), _Namesakes(files, self._folders))

    def rival(self, files: Sequence[str]) -> str | None:
        """Return a file that is not the first, a copy of it, or it in another format."""
        first = files[0]
        digest, stem = self._digests[first], first.rpartition(".")[0]
        others = (f for f in files if self._digests[f] != digest and f.rpartition(".")[0] != stem)
        return next(others, None)


class Matches(NamedTuple):
    """What a catalogue's keys are about."""

    rows: list[int]
    """By page."""
    faults: dict[int, str]
    """Why each row that no page has is left out."""
    repeats: dict[int, int]
    """For each row that names the same page as an earlier one, that one."""


def match(keys: Sequence[Key], pages: Sequence[Page], folders: Folders) -> Matches:
    """Return the row of each page. A key that fits different pictures is given to none."""
    files, counts = _Files(pages, folders), Counter(page.name for page in pages if page.page > 1)
    faults, found = dict[int, str](), dict[int, _Found]()
    for row, key in enumerate(keys):
        each = files.find(key.file)
        if not each.files:
            faults[row] = _NO_FILE
        elif len(each.files) > 1 and (rival := files.rival(each.files)):
            faults[row] = f"could be {each.files[0]} or {rival}; give its folder too"
        else:
            found[row] = each

    claims = defaultdict[tuple[str, int], list[int]](list)
    for row, each in found.items():
        for file in each.files:
            # Beside a file of one page, a number is that of the page in its book.
            claims[file, keys[row].page if file in counts else 0].append(row)
    foreign = _foreign(found, claims.values())
    best, repeats = dict[tuple[str, int], int](), dict[int, int]()
    for place, rows in claims.items():
        if rows := [row for row in rows if found[row].elsewhere not in foreign]:
            first = best[place] = max(rows, key=lambda row: found[row].closeness)
            alike = (row for row in rows if found[row].closeness == found[first].closeness)
            repeats.update((row, first) for row in alike if row != first)
    by_page = [best.get((n, page), best.get((n, 0), NO_ROW)) for n, _, page in pages]
    used = {*by_page, *(row for (_, page), row in best.items() if not page)}
    for row in found.keys() - used - repeats.keys():
        lacks_page = keys[row].page and found[row].files[0] in counts
        faults[row] = f"has no page {keys[row].page}" if lacks_page else _NO_FILE
    return Matches(by_page, faults, {r: first for r, first in repeats.items() if r not in used})


def _foreign(found: dict[int, _Found], claims: Iterable[list[int]]) -> set[tuple[str, ...]]:
    """Return the starts of paths that lead to some other folder, as its files have rows already."""
    total, contested = Counter[tuple[str, ...]](), Counter[tuple[str, ...]]()
    for rows in claims:
        for row in rows:
            if start := found[row].elsewhere:
                total[start] += 1
                rivals = (found[other] for other in rows[:8] if found[other].elsewhere != start)
                contested[start] += any(each.closeness >= found[row].closeness for each in rivals)
    return {start for start, count in total.items() if 2 * contested[start] >= count}
