"""The way in to an index's labels."""

import hashlib
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import platformdirs

from lookalike.api import Index, PathLike, default_location
from lookalike.core.errors import LookalikeError, LookalikeWarning
from lookalike.core.folders import Folders
from lookalike.core.hits import Hit, Hits
from lookalike.core.marks import Mark, picture_of
from lookalike.core.progress import Progress, silent
from lookalike.core.queries import Example, Query
from lookalike.formats.originals import located
from lookalike.interfaces.refiner import Refiner
from lookalike.labels.annotations import Annotations, Tally
from lookalike.labels.database import transaction
from lookalike.labels.exports import Export
from lookalike.output import writer
from lookalike.pictures.identity import holds
from lookalike.search.snapping import USUAL, Snapper


class Labels:
    """An index's labelled boxes. They are kept beside it, and so outlive it.

    Threads and processes can share them. Each change is one step, which `undo` takes back.

    index : an `Index`, or where one is or was; by default as for `Index`
    """

    def __init__(self, index: Index | PathLike | None = None) -> None:
        if isinstance(index, Index):
            self._index: Index | None = index
            self.path = _location(index.path)
            """The SQLite file."""
            return
        place = Path(default_location() if index is None else index).expanduser().resolve()
        self.path = _location(place)
        try:
            self._index = Index(place)
        except LookalikeError:
            if not self.path.exists():
                raise
            self._index = None

    def __repr__(self) -> str:
        return f"<Labels in {str(self.path)!r}>"

    @contextmanager
    def reading(self) -> Iterator[Annotations]:
        """Give the labels as they are at one moment."""
        with self._opened(writing=False) as annotations:
            yield annotations

    @contextmanager
    def step(self, author: str = "") -> Iterator[Annotations]:
        """Give the labels to change. All the changes are on the disk when it ends, or none is."""
        with self._opened(writing=True) as annotations:
            yield annotations
            annotations.transaction.finish(author, annotations.folders)

    @contextmanager
    def _opened(self, writing: bool) -> Iterator[Annotations]:
        folders = None
        with suppress(LookalikeError):  # the index has gone
            folders = None if self._index is None else self._index.folders
        with transaction(self.path, writing=writing) as opened:
            (last_known,) = opened.sql("SELECT folder FROM about").fetchone()
            yield Annotations(opened, folders or Folders.decode(last_known))

    def tallies(self) -> dict[str, Tally]:
        """Return how many boxes, pictures and wrong matches each label has."""
        with self.reading() as now:
            return now.tallies()

    def boxes(self, label: str | None = None) -> Hits:
        """Return every box, or one label's, as hits whose `query` is their label."""
        with self.reading() as now:
            hits = now.hits("right", label and now.known(label))
        return self._current(Hits(sorted(hits, key=lambda hit: hit.query)))

    def conflicts(self) -> Hits:
        """Return the boxes whose object has another label too."""
        with self.reading() as now:
            hits = [hit for hit in now.hits("right") if now.rivals(hit)]
        return self._current(Hits(hits))

    def _current(self, hits: Hits) -> Hits:
        """Return hits with the names and the catalogue data that their files have now."""
        hits = located(hits)
        with suppress(LookalikeError):  # labels outlive their index
            if self._index is not None and self._index.catalogue:
                return self._index.catalogue.described(hits)
        return hits

    def query(self, label: str) -> Query:
        """Return the query for a label's next round, with other labels' boxes as negatives."""
        with self.reading() as now:
            label = now.known(label)
            lessons, asked = now.lessons(label), now.hits("query", label)[-1:]
            data = now.file(asked[0].content) if asked else None
        first = [Example(data, asked[0].box, asked[0].page)] if data else _present(asked)
        right, wrong = map(_present, lessons)
        return Query([*first, *right], wrong, label)

    def mark(self, label: str, right: Iterable[Hit] = (), wrong: Iterable[Hit] = ()) -> None:
        """Save hits as a label's boxes, and others as not. Each replaces any mark on its match."""
        with self.step() as step:
            for hits, verdict in ((right, True), (wrong, False)):
                step.mark(Mark(replace(hit, query=label), verdict) for hit in hits)

    def remove(self, boxes: Iterable[Hit]) -> None:
        """Remove some of the `boxes`."""
        with self.step() as step:
            step.remove(Mark(hit, True) for hit in boxes)

    def complete(self, hits: Iterable[Hit], complete: bool = True) -> None:
        """Say whether these hits' pictures have a box on every object of the present labels."""
        with self.step() as step:
            labels = step.classes() if complete else []
            for hit in hits:
                step.reopen(picture_of(hit))
                step.complete(hit, labels)

    def snap(
        self,
        label: str | None = None,
        refiner: str | Refiner = USUAL,
        *,
        move: str = "found",
        progress: Progress = silent,
    ) -> Hits:
        """Give a mask to each box that has none, or to one label's, and return those that got one.

        It is one step. If it is interrupted, the masks that were made are kept.

        move : which boxes then close round their masks: those that a search 'found', 'all' with
            those that were drawn or imported, or 'none'. A verified copy's never does.
        """
        if move not in ("found", "all", "none"):
            raise LookalikeError(f"`move=` is found, all or none; got {move!r}.")
        with self.reading() as now:
            marks = now.marks(label and now.known(label))
        marks = [mark for mark in marks if mark.right and not mark.hit.mask]
        hits = located(Hits(mark.hit for mark in marks))
        kept = [move == "none" or (move == "found" and mark.by_hand) for mark in marks]
        registry, threads = (
            (None, None) if self._index is None else (self._index.registry, self._index.threads)
        )
        snapper, made = Snapper(refiner, registry, threads), dict[int, Hit]()
        try:
            for place, hit in snapper.each(hits, kept, progress):
                made[place] = hit
        finally:
            if made:
                with self.step() as step:
                    made = {
                        at: hit for at, hit in sorted(made.items()) if step.correct(marks[at], hit)
                    }
        return Hits(made.values(), notes=_warned(snapper.notes()))

    def rename(self, label: str, name: str) -> None:
        """Rename a label, or merge it into the one that has that name."""
        with self.step() as step:
            step.rename(label, name)

    def undo(self) -> bool:
        """Take back the newest step, whoever made it. Return whether there was one."""
        with self.step() as step:
            return step.transaction.reverse(None, undone=False)

    def load(
        self, path: PathLike, split: str | None = None, images: PathLike | None = None
    ) -> list[str]:
        """Add the labels of a marked CSV or of a set, and return notes on what was left out.

        split, images : as for `read_set`; by default every split
        """
        from lookalike.labels.imports import read_labels

        with self.reading() as now:
            folders = now.folders
        pictures = None if images is None else Path(images).expanduser()
        found = read_labels(Path(path).expanduser(), folders, split, pictures)
        with self.step() as step:
            step.add(found.marks)
            for hit in found.complete:
                step.complete(hit, [hit.query])
        return _warned(found.notes)

    def export(self, labels: Sequence[str] = ()) -> Export:
        """Return the labels, or only these, as they are now, ready to be written."""
        with self.reading() as now:
            return Export(now, [labels] if isinstance(labels, str) else labels, self._current)

    def save(
        self,
        path: PathLike,
        labels: Sequence[str] = (),
        *,
        incomplete: bool = False,
        force: bool = False,
    ) -> list[str]:
        """Write a set to a folder or a .zip, or a .csv. Return notes on what was left out.

        labels : only these
        incomplete : also put in the set the pictures that are not marked complete
        force : also replace a file that lookalike did not write, or that has been edited
        """
        output = Path(path).expanduser()
        export = self.export(labels)
        reading = [self.path, *export.folders.paths.values()]
        if output.suffix.lower() == ".csv":
            writer.write_file(output, export.table(), force=force, reading=reading)
        elif output.suffix.lower() == ".zip":
            pack = partial(writer.write_zip, files=export.dataset(incomplete))
            writer.write_file(output, pack, force=force, reading=reading)
        else:
            writer.write_folder(output, export.dataset(incomplete), force=force, reading=reading)
        return _warned(export.notes)


def _location(index: Path) -> Path:
    """Return the file beside an index or, where the user may not write, one of their own."""
    beside = index.with_name(f"{index.name}.labels.sqlite")
    name = f"{index.name}-{hashlib.sha256(os.fsencode(index)).hexdigest()[:16]}.labels.sqlite"
    own = platformdirs.user_data_path("lookalike") / name
    is_usable = beside.exists() or (os.access(index.parent, os.W_OK) and not own.exists())
    return beside if is_usable else own


def _present(hits: list[Hit]) -> list[Hit]:
    return [hit for hit in located(Hits(hits)) if holds(hit.path, hit.content)]


def _warned(notes: list[str]) -> list[str]:
    for note in notes:
        warnings.warn(note, LookalikeWarning, stacklevel=3)
    return notes
