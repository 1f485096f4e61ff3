"""Describe indexed pictures for the components that lack them, and compute nothing else."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import NamedTuple

from lookalike.compute.runners import Runner
from lookalike.compute.threads import serial_blas
from lookalike.core.arrays import Arrays
from lookalike.core.errors import PictureError
from lookalike.core.progress import Progress
from lookalike.indexing.encoder import Encoder
from lookalike.indexing.reconciler import Changes
from lookalike.indexing.writer import LiveSegment, Writer
from lookalike.pictures.identity import content_id
from lookalike.pictures.reader import open_pages

_PAGES_A_TASK = 8


class _Gap(NamedTuple):
    """A picture of a segment, and the components that it lacks."""

    picture: int
    page: int
    names: list[str]


class _Task(NamedTuple):
    """Some pages of one file."""

    file: str
    content: str
    gaps: list[_Gap]


def complete(
    writer: Writer, encoder: Encoder, runner: Runner, changes: Changes, progress: Progress
) -> None:
    """Give each segment the bundles that it lacks. A picture that is away is left for next time."""
    waiting = [(each, tasks) for each in writer.segments if (tasks := [*_tasks(each, encoder)])]
    done, total = 0, sum(len(task.gaps) for _, tasks in waiting for task in tasks)
    for segment, tasks in waiting:
        described = defaultdict[str, dict[int, Arrays]](dict)
        stream = runner.stream(partial(_describe, encoder), deque(tasks), 2 * runner.slots)
        with serial_blas, closing(stream) as results:
            for task, result in zip(tasks, results, strict=True):
                if isinstance(result, str):
                    changes.skipped.setdefault(task.file, result)
                else:
                    changes.completed += len(result)
                    for gap, by_name in zip(task.gaps, result, strict=True):
                        for name, arrays in by_name.items():
                            described[name][gap.picture] = arrays
                progress("Indexing", done := done + len(task.gaps), total)
        for name, pictures in described.items():
            writer.fill(segment, name, pictures)
        writer.commit_if_due()
    gaps = (gap for each, _ in waiting for task in _tasks(each, encoder) for gap in task.gaps)
    lacking = Counter(name for gap in gaps for name in gap.names)
    for entry in writer.manifest.components:
        entry.lacking = lacking[entry.name]


def _tasks(segment: LiveSegment, encoder: Encoder) -> Iterator[_Task]:
    held = {name: bundle.held for name, bundle in segment.bundles.items()}
    if held.keys() >= encoder.describers.keys() and all(each.all() for each in held.values()):
        return
    files, by_file = {picture: file for file, picture in segment.pages.values()}, defaultdict(list)
    for picture, file in files.items():
        content = segment.headers[picture].content
        if names := [n for n in encoder.describers if n not in held or not held[n][picture]]:
            key = file.name, content_id(content.digest, file.size)
            by_file[key].append(_Gap(picture, content.page, names))
    for (name, identity), gaps in by_file.items():
        for start in range(0, len(gaps), _PAGES_A_TASK):
            yield _Task(name, identity, gaps[start : start + _PAGES_A_TASK])


def _describe(encoder: Encoder, task: _Task) -> list[dict[str, Arrays]] | str:
    """Return each page's arrays by component, or else why the file cannot be read."""
    try:
        with open_pages(encoder.folders / task.file, task.content) as document:
            return [encoder.describe(document, gap.page, gap.names) for gap in task.gaps]
    except PictureError as error:
        return error.cause
