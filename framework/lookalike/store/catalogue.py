"""A user's table of shelfmarks, dates and the like, stored by column and mapped.

A cell is the rank of its text among its column's distinct texts, so a search reads only the cells
of its hits, and a filter works on the distinct texts and then on whole arrays.
"""

import hashlib
import json
import zlib
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lookalike.core.arrays import Arrays, Bytes, Doubles, Ints
from lookalike.core.errors import DamageError, LookalikeError
from lookalike.core.hits import Hit, Hits
from lookalike.output.names import FIELD_PREFIX
from lookalike.pictures.identity import digest_in
from lookalike.store.bundles import read_bundle, write_bundle
from lookalike.store.contents import Page, contents_of, pages_of
from lookalike.store.files import FileList
from lookalike.store.manifest import Manifest
from lookalike.store.values import Kind, Reading, folded, natural

NO_ROW = -1


class Column(NamedTuple):
    """One of a catalogue's fields."""

    name: str
    kind: Kind
    style: str
    """As in `Reading`."""
    first: int
    """Where its distinct texts start among all. The first is the empty one."""
    texts: int
    number: int


class Key(NamedTuple):
    """What a row says that it is about."""

    file: str
    page: int
    """0 for all."""


class Catalogue:
    """The table, and the row of each indexed page."""

    def __init__(self, root: Path, manifest: Manifest) -> None:
        self._root, self._manifest = root, manifest
        self._table, about = _read(root / str(manifest.catalogue))
        self._links, self._starts = _read(root / str(manifest.links))
        self._checksums = about["crc32"], self._starts.pop("crc32")
        self.columns = [Column(*each) for each in about["columns"]]
        self.source: str = about["source"]
        """The name of the file that it came from."""
        self.fingerprint: str = about["fingerprint"]

    def __len__(self) -> int:
        return len(self._table["pages"])

    def column(self, name: str) -> Column:
        """Return a column by its name, in any letter case."""
        for spelling in (folded(name.strip()), folded(name.strip()).removeprefix(FIELD_PREFIX)):
            if found := [each for each in self.columns if folded(each.name) == spelling]:
                return found[0]
        names = ", ".join(each.name for each in self.columns)
        raise LookalikeError(f"The catalogue has no column {name!r}. It has {names}.")

    def text(self, column: Column, rank: int) -> str:
        """Return one of a column's distinct texts."""
        return self._texts(column.first + rank, column.first + rank + 1)

    def values(self, column: Column, limit: int | None = None) -> list[str]:
        """Return a column's distinct texts in natural order, from the empty one."""
        count = column.texts if limit is None else min(limit, column.texts)
        return self._texts(column.first, column.first + count).split("\0")

    def _texts(self, start: int, stop: int) -> str:
        starts = self._table["starts"]
        return str(self._table["text"][starts[start] : starts[stop] - 1].data, "utf-8", "replace")

    def spans(self, column: Column) -> Doubles:
        """Return the `Span` of each distinct text, which is NaN if it has none."""
        return np.asarray(self._table["spans"][column.first : column.first + column.texts])

    def ranks(self, column: Column, rows: Ints) -> Ints:
        """Return which distinct text some rows have."""
        return np.where(rows == NO_ROW, 0, self._table["ranks"][column.number][rows])

    def fields(self, row: int) -> dict[str, str]:
        """Return a row's text by column. `NO_ROW` has every column, empty."""
        ranks = self._table["ranks"][:, row].tolist()
        return {
            each.name: "" if row == NO_ROW else self.text(each, rank)
            for each, rank in zip(self.columns, ranks, strict=True)
        }

    def described(self, hits: Hits) -> Hits:
        """Return hits from anywhere, such as labels, with the fields that their files have now."""
        digests = [digest_in(hit.content)[0] if hit.content else 0 for hit in hits]
        rows = defaultdict[tuple[int, int], dict[str, int]](dict)
        for number, entry in enumerate(self._manifest.segments):
            files = FileList(self._root / entry.files)
            contents = contents_of(self._root, entry, files)
            for at in np.flatnonzero(np.isin(contents[:, 0], digests)).tolist():
                digest, _, page = contents[at].tolist()
                rows[digest, page][files.file(at).name] = self.rows(number)[at]

        def fields(hit: Hit, digest: int) -> dict[str, str]:
            copies = rows[digest, hit.page]
            return self.fields(copies.get(hit.image, copies[min(copies)]) if copies else NO_ROW)

        pairs = zip(hits, digests, strict=True)
        return hits.with_hits(replace(hit, fields=fields(hit, digest)) for hit, digest in pairs)

    def rows(self, segment: int) -> Ints:
        """Return the catalogue's row for each row of a segment's files."""
        entry = self._manifest.segments[segment]
        if (start := self._starts.get(entry.files)) is None:
            return self._followed[entry.files]
        return np.asarray(self._links["rows"][start : start + entry.pages])

    @cached_property
    def _followed(self) -> dict[str, Ints]:
        """The rows while an update is under way, which links its pages only as it ends."""
        segments = self._manifest.segments
        pages = [page for each in segments for page in pages_of(self._root, each)]
        rows = np.array(follow(self.links(), pages)[0], np.int64)
        parts = np.split(rows, np.cumsum([each.pages for each in segments]))
        return {each.files: part for each, part in zip(segments, parts, strict=False)}

    @property
    def is_linked(self) -> bool:
        """Whether the links were made for the files that the index has now."""
        return self._starts.keys() == {each.files for each in self._manifest.segments}

    def links(self) -> dict[Page, int]:
        """Return the row of each page that there was, including those that have since gone."""
        digests, pages = self._links["contents"].T.tolist()
        known = map(Page, _split(self._links["names"]), digests, pages)
        return dict(zip(known, self._links["rows"].tolist(), strict=False))

    def keys(self) -> list[Key]:
        """Return each row's."""
        return list(map(Key, _split(self._table["keys"]), self._table["pages"].tolist()))

    def check(self) -> None:
        """Read all of it, and raise if it is not as it was written."""
        if self._checksums != (_checksum(self._table), _checksum(self._links)):
            raise _damage(self._root)


def follow(known: Mapping[Page, int], pages: Sequence[Page]) -> tuple[list[int], dict[Page, int]]:
    """Return each page's row, and the rows of the known pages that have gone.

    A row stays with a file's bytes if it is renamed, and with its name if it is edited.
    """
    left, rows = dict(known), [NO_ROW] * len(pages)
    waiting = []
    for at, page in enumerate(pages):
        if page in left:
            rows[at] = left.pop(page)
        else:
            waiting.append(at)
    waiting.sort(key=pages.__getitem__)  # identical files that are all renamed keep their order
    likenesses: list[Callable[[Page], object]] = [lambda p: p[1:], lambda p: (p.name, p.page)]
    for likeness in likenesses:
        alike, unmatched = defaultdict[object, deque[Page]](deque), []
        for page in sorted(left):
            alike[likeness(page)].append(page)
        for at in waiting:
            if former := alike.get(likeness(pages[at])):
                rows[at] = left.pop(former.popleft())
            else:
                unmatched.append(at)
        waiting = unmatched
    return rows, {page: row for page, row in left.items() if row != NO_ROW}


def write_table(
    root: Path,
    source: str,
    keys: Sequence[Key],
    columns: Mapping[str, tuple[Reading, Sequence[str]]],
) -> str:
    """Store each column's cells, and return the bundle's name."""
    texts, ranks, described = list[str](), [], list[Column]()
    spans = []
    for name, (reading, cells) in columns.items():
        distinct = sorted(sorted({"", *cells}), key=natural)
        rank = {text: at for at, text in enumerate(distinct)}
        ranks.append(np.fromiter(map(rank.__getitem__, cells), np.int32, len(cells)))
        spans.append(np.full((len(distinct), 2), np.nan))
        if reading.kind != "text":
            spans[-1][:] = [reading.span(text) or (np.nan, np.nan) for text in distinct]
        described.append(Column(name, *reading, len(texts), len(distinct), len(described)))
        texts += distinct
    text = _joined(texts)
    arrays: Arrays = {
        "text": text,
        "starts": np.concatenate([[0], np.flatnonzero(text == 0) + 1]),
        "spans": np.concatenate(spans),
        "ranks": np.stack(ranks),
        "keys": _joined(key.file for key in keys),
        "pages": np.array([key.page for key in keys], np.int32),
    }
    digest = hashlib.sha256(json.dumps(list(columns)).encode())
    for key in ("text", "ranks", "keys", "pages"):
        digest.update(arrays[key].tobytes())
    about = {"source": source, "fingerprint": digest.hexdigest()[:32], "columns": described}
    return _write(root, "catalogue", arrays, about)


def write_links(root: Path, manifest: Manifest, links: Mapping[Page, int]) -> str:
    """Store the rows of a manifest's pages, in its order, and then of any that have gone."""
    arrays: Arrays = {
        "rows": np.fromiter(links.values(), np.int32, len(links)),
        "contents": np.array([page[1:] for page in links], np.int64).reshape(-1, 2),
        "names": _joined(page.name for page in links),
    }
    starts = np.cumsum([0, *(each.pages for each in manifest.segments)]).tolist()
    by_list = {each.files: start for each, start in zip(manifest.segments, starts, strict=False)}
    return _write(root, "links", arrays, by_list)


def _write(root: Path, kind: str, arrays: Arrays, about: Mapping[str, object]) -> str:
    text = json.dumps({**about, "crc32": _checksum(arrays)}).encode()
    return write_bundle(root, kind, arrays | {"json": np.frombuffer(text, np.uint8)}, mapped=arrays)


def _read(bundle: Path) -> tuple[Arrays, dict[str, Any]]:
    try:
        arrays = read_bundle(bundle)
    except DamageError as error:
        raise _damage(bundle.parent) from error
    return arrays, json.loads(arrays.pop("json").tobytes())


def _checksum(arrays: Arrays) -> list[int]:
    return [zlib.crc32(np.ascontiguousarray(arrays[key]).data) for key in sorted(arrays)]


def _damage(root: Path) -> DamageError:
    return DamageError(
        f"The catalogue in {root} is damaged. Join it again with `lookalike catalogue FILE.csv`."
    )


def _joined(texts: Iterable[str]) -> Bytes:
    return np.frombuffer("\0".join([*texts, ""]).encode(errors="surrogateescape"), np.uint8)


def _split(joined: Bytes) -> list[str]:
    return str(joined.data, "utf-8", "surrogateescape").split("\0")[:-1]
