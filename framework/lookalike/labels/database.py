"""The SQLite file: rows that each say one thing of one box, and the steps that changed them."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

from lookalike.core.errors import LookalikeError
from lookalike.core.folders import Folders

FORMAT = 1
_APPLICATION = int.from_bytes(b"LKLB")
_STEPS_KEPT = 1000
_PATIENCE = 60  # seconds to wait for another writer

_SAME_ROW = "(label, content, page, box, kind) = (?, ?, ?, ?, ?)"

_SCHEMA = f"""
CREATE TABLE rows (
    label TEXT, content TEXT, page INTEGER, box TEXT, kind TEXT, facts TEXT,
    UNIQUE (content, page, label, box, kind)
);
CREATE INDEX rows_by_kind ON rows (kind, label);
CREATE TABLE steps (
    id INTEGER PRIMARY KEY AUTOINCREMENT, author TEXT, undone INTEGER, added TEXT, removed TEXT
);
CREATE TABLE files (content TEXT, name TEXT, step INTEGER, data BLOB, PRIMARY KEY (content, name));
CREATE TABLE about (revision INTEGER, folder BLOB);
INSERT INTO about VALUES (0, x'');
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT}
"""

Kind = Literal["right", "wrong", "complete", "query"]


class Row(NamedTuple):
    """A label's box, a wrong match, a picture that has all its boxes, or its query."""

    label: str
    content: str
    page: int
    box: str
    kind: Kind
    facts: str
    """JSON, of all that does not tell rows apart."""


class Transaction:
    """One view of the file. What it adds and removes is one step, which can be undone."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.sql = connection.execute
        self._added, self._removed = dict[Row, None](), dict[Row, None]()

    def rows(self, *kinds: Kind, **columns: object) -> list[Row]:
        """Return the rows of these kinds and values, oldest first. None is any value."""
        given = {name: value for name, value in columns.items() if value is not None}
        where = "".join(f" AND {name} = :{name}" for name in given)
        # With a plus, a picture's few rows are not sought among all those of a kind.
        kind = "+kind" if "content" in given else "kind"
        among = ", ".join(f"'{each}'" for each in kinds)
        found = self.sql(
            f"SELECT * FROM rows WHERE {kind} IN ({among}){where} ORDER BY rowid", given
        )
        return list(map(Row._make, found))

    def add(self, row: Row) -> None:
        """Add a row, in place of any that differs only in its facts."""
        self.remove([row])
        self.sql("INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?)", row)
        self._note(row, self._added, self._removed)

    def remove(self, rows: Iterable[Row]) -> None:
        """Remove rows, whatever their facts."""
        for row in rows:
            for old in self.sql(f"SELECT * FROM rows WHERE {_SAME_ROW}", row[:5]).fetchall():
                self.sql(f"DELETE FROM rows WHERE {_SAME_ROW}", row[:5])
                self._note(Row(*old), self._removed, self._added)

    @staticmethod
    def _note(row: Row, done: dict[Row, None], opposite: dict[Row, None]) -> None:
        if row in opposite:
            del opposite[row]
        else:
            done[row] = None

    def amend(self, old: Row, new: Row) -> None:
        """Put one row in another's place, in past steps too. This is no step of its own."""
        self.sql(
            f"UPDATE rows SET box = ?, facts = ? WHERE {_SAME_ROW}", (new.box, new.facts, *old[:5])
        )
        self.sql(
            "UPDATE steps SET added = replace(added, :old, :new),"
            " removed = replace(removed, :old, :new)"
            " WHERE instr(added, :old) OR instr(removed, :old)",
            {"old": json.dumps(old), "new": json.dumps(new)},
        )

    def keep_file(self, content: str, name: str, data: bytes) -> None:
        """Keep a query's picture, for as long as a row, or a step that can be undone, needs it."""
        key = content, name
        if not self.sql("SELECT 1 FROM files WHERE (content, name) = (?, ?)", key).fetchone():
            self.sql("INSERT INTO files VALUES (?, ?, NULL, ?)", (*key, data))

    def revision(self) -> int:
        """Return how many times the file has been written to."""
        return int(self.sql("SELECT revision FROM about").fetchone()[0])

    def next_step(self, author: str | None, undone: bool) -> Any:
        """Return the step that would be undone, or if `undone` redone. None is any author."""
        return self.sql(
            "SELECT id FROM steps WHERE undone = ? AND author = coalesce(?, author)"
            f" ORDER BY id {'ASC' if undone else 'DESC'} LIMIT 1",
            (undone, author),
        ).fetchone()

    def reverse(self, author: str | None, undone: bool) -> bool:
        """Undo the `next_step`, or redo it. Return whether there was one."""
        if not (step := self.next_step(author, undone)):
            return False
        texts = self.sql("SELECT added, removed FROM steps WHERE id = ?", step).fetchone()
        going, coming = (map(Row._make, json.loads(text)) for text in texts[:: -1 if undone else 1])
        self.remove(going)
        for row in coming:
            self.add(row)
        self.sql("UPDATE steps SET undone = ? WHERE id = ?", (not undone, *step))
        self._added, self._removed = {}, {}
        return True

    def finish(self, author: str, folders: Folders) -> None:
        """Record the step, and let go of what is too old to undo."""
        self.sql("UPDATE about SET revision = revision + 1, folder = ?", (folders.encode(),))
        if not (self._added or self._removed):
            return
        self.sql("DELETE FROM steps WHERE undone AND author = ?", (author,))
        texts = json.dumps(list(self._added)), json.dumps(list(self._removed))
        step = self.sql("INSERT INTO steps VALUES (NULL, ?, 0, ?, ?)", (author, *texts)).lastrowid
        oldest = (step or 0) - _STEPS_KEPT
        self.sql("DELETE FROM steps WHERE id <= ?", (oldest,))
        for row in (*self._added, *self._removed):
            if row.kind == "query":
                self.sql("UPDATE files SET step = ? WHERE content = ?", (step, row.content))
        self.sql(
            "DELETE FROM files WHERE content NOT IN (SELECT content FROM rows WHERE kind = 'query')"
            " AND step <= ?",
            (oldest,),
        )


@contextmanager
def transaction(path: Path, *, writing: bool = False) -> Iterator[Transaction]:
    """Give a view that no one else changes. Once it ends, its own changes are on the disk.

    Only writing makes the file. Its rollback journal, unlike a write-ahead log, leaves one file
    that is whole at rest, and works on a network drive.
    """
    try:
        if writing:
            path.parent.mkdir(parents=True, exist_ok=True)
        place = path if writing or path.exists() else ":memory:"
        with closing(sqlite3.connect(place, _PATIENCE, isolation_level=None)) as connection:
            connection.execute("PRAGMA synchronous = EXTRA")
            connection.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
            _prepare(connection, path)
            yield Transaction(connection)
            if writing:
                connection.execute("COMMIT")
    except (sqlite3.DatabaseError, PermissionError) as error:
        action = "save to" if writing else "read"
        raise LookalikeError(f"Cannot {action} the labels in {path}: {error}.") from error


def _prepare(connection: sqlite3.Connection, path: Path) -> None:
    application, format, schema = (
        connection.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("application_id", "user_version", "schema_version")
    )
    if not schema:
        for statement in _SCHEMA.split(";"):
            connection.execute(statement)
    elif application != _APPLICATION:
        raise LookalikeError(f"{path} is another program's database. Move it away.")
    elif format > FORMAT:
        raise LookalikeError(
            f"{path} has format {format}, and this lookalike reads {FORMAT}. Upgrade lookalike."
        )
