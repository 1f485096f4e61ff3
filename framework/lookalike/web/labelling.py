"""The page's side of the labels: steps that name pictures by id, and what it shows of them."""

import io
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

from lookalike.core.boxes import Box
from lookalike.core.errors import LookalikeError
from lookalike.core.hits import Hit
from lookalike.core.marks import Mark, picture_of
from lookalike.labels.annotations import Annotations, is_unnamed, label_name
from lookalike.output.writer import write_zip
from lookalike.store.files import Version
from lookalike.web import responses, uploads
from lookalike.web.collection import Collection, Entry, UnknownPictureError, key_of
from lookalike.web.requests import HitReference, LabelChange, MarkReference, UrlParameters
from lookalike.web.responses import Json
from lookalike.web.service import SearchService
from lookalike.web.snapping import SnapQueue


class LabelService:
    """Reads and changes the labels of a service's index."""

    def __init__(self, service: SearchService, snaps: SnapQueue) -> None:
        self._service, self._labels, self._snaps = service, service.labels, snaps

    def revision(self) -> int:
        """Return a number that changes whenever the labels do."""
        with self._labels.reading() as now:
            return now.transaction.revision()

    def change(self, change: LabelChange, author: str) -> str:
        """Make a step, and return the label that its marks have."""
        query = None
        with suppress(UnknownPictureError):  # the marks matter more than their query
            query = change.query and self._service.entry(change.query.id)
        tightened = change.tighten and self._tightened(change.tighten)  # before others must wait
        with self._labels.step(author) as step:
            label = change.label and label_name(change.label)
            if change.history:
                before = step.tallies()
                step.transaction.reverse(author, undone=change.history == "redo")
                if label in before and label not in (after := step.tallies()):  # as by a rename
                    label = min(after.keys() - before.keys(), default=label)
            if change.right or change.wrong or change.drawn:
                label = label or step.unused_name()
            removed = [_saved(step, reference) for reference in change.remove]
            step.remove(removed)
            new = [Mark(self._service.hit(each, label), True) for each in change.right]
            step.mark([*new, *(Mark(self._service.hit(hit, label), False) for hit in change.wrong)])
            if change.drawn:
                new.append(_corrected(self._service.hit(change.drawn, label), removed))
                step.add(new[-1:])
            waiting = [mark for mark in new if change.snap and self._waits(step, mark)]
            if tightened and not step.correct(*tightened):
                raise LookalikeError("That object has another box already.")
            if query and change.query:
                data = query.origin if isinstance(query.origin, bytes) else None
                step.set_query(_in(query, label, Box.of(change.query.box)), data)
            for id, complete in change.complete.items():
                whole = self._service.hit(HitReference(id, [0, 0, 1, 1]), label)
                step.reopen(picture_of(whole))
                step.complete(whole, step.classes() if complete else [])
            if change.forget:
                step.delete(label)
            if change.rename:
                step.rename(label, change.rename)
        self._snaps.later(waiting)
        return label_name(change.rename) if change.rename else label

    def _waits(self, step: Annotations, mark: Mark) -> bool:
        """Snap a new mark at once if that has been worked out, or else return True."""
        if snapped := self._snaps.known(mark):
            step.correct(mark, snapped)
        return not (snapped or mark.hit.mask)

    def _tightened(self, reference: MarkReference) -> tuple[Mark, Hit]:
        with self._labels.reading() as now:
            mark = _saved(now, reference)
        snapped = self._snaps.now(Mark(replace(mark.hit, verified=False), True))
        if not snapped.mask:
            raise LookalikeError("No object fills that box. Draw it closer round one.")
        return mark, snapped

    def view(self, url: UrlParameters) -> Json:
        """Describe all the labels briefly, and one label and one picture in full."""
        label, collection = url.label.strip() and label_name(url.label), self._service.collection()
        with self._labels.reading() as now:
            classes, checked, steps = set(now.classes()), now.checked(), now.transaction
            picture = None
            with suppress(UnknownPictureError):
                entry = collection.entry(url.picture)
                key = entry.content, entry.page
                marks = [
                    _mark(now, collection, each) for each in now.marks(picture=key) if each.right
                ]
                unchecked = sorted(classes - checked.get(key, classes))
                picture = {"id": url.picture, "marks": marks, "unchecked": unchecked}
            return {
                "revision": steps.revision(),
                "labels": [{"name": name} | each._asdict() for name, each in now.tallies().items()],
                "label": label,
                "unnamed": is_unnamed(label),
                "marks": [_mark(now, collection, mark) for mark in now.marks(label)],
                "query": next((_query(now, each) for each in now.hits("query", label)), None),
                "complete": [key_of(*key) for key, had in checked.items() if had >= classes],
                "picture": picture,
                "snapping": len(self._snaps),
                "undo": bool(steps.next_step(url.author, undone=False)),
                "redo": bool(steps.next_step(url.author, undone=True)),
            }

    def export(self, format: str, incomplete: bool) -> tuple[bytes, list[str]]:
        """Return every label as a zipped set, or as a table, and notes."""
        export = self._labels.export()
        if waiting := len(self._snaps):
            export.notes.append(f"Snapping has yet to reach {waiting:,} of the boxes.")
        if format == "csv":
            return export.table(), export.notes
        write_zip(packed := io.BytesIO(), export.dataset(incomplete))
        return packed.getvalue(), export.notes


def _saved(step: Annotations, reference: MarkReference) -> Mark:
    """Return the mark that a client means, although it may have been snapped meanwhile."""
    box = tuple(reference.box)
    marks = [m for m in step.marks(reference.label) if key_of(*picture_of(m.hit)) in reference.id]
    exact = (mark for mark in marks if mark.hit.box == box)
    for mark in chain(exact, (mark for mark in marks if mark.origin == box and not mark.by_hand)):
        return mark
    raise LookalikeError("That box has been changed elsewhere. It is now shown as it is saved.")


def _corrected(hit: Hit, removed: list[Mark]) -> Mark:
    """Return a drawn box as a mark. A correction faces as its match did, and still covers it."""
    if not removed:
        return Mark(hit, True, by_hand=True)
    old = removed[0].hit
    if old.box == hit.box:  # only its label changes
        return removed[0]._replace(hit=replace(old, query=hit.query))
    how = replace(hit, score=old.score, mirrored=old.mirrored, angle=old.angle)
    return Mark(how, True, removed[0].origin or old.box, by_hand=True)


def _in(entry: Entry, label: str, box: Box) -> Hit:
    name = entry.file.name
    return Hit(label, name, box, 0, Path(name), entry.size, entry.page, content=entry.content)


def _query(now: Annotations, hit: Hit) -> Json:
    is_kept = (hit.content, hit.image) in now.files()
    id = uploads.id_of(hit.content, hit.image, hit.page) if is_kept else key_of(*picture_of(hit))
    return {"id": id, "box": hit.box}


def _mark(now: Annotations, collection: Collection, mark: Mark) -> Json:
    """A mark whose picture has left the collection is listed too, since it is kept."""
    hit, (content, page) = mark.hit, picture_of(mark.hit)
    file = Version(hit.image, 0, 0, 0)
    gone = Entry(key_of(content, page), file, content, page, page, hit.size, collection.folders)
    return responses.hit(collection.entry_of(hit) or gone, hit) | {
        **responses.outline(hit),
        "by_hand": mark.by_hand,
        "label": hit.query,
        "right": mark.right,
        "origin": mark.origin,
        "also": now.rivals(hit) if mark.right else [],
    }
