"""From jobs to written segments: what indexing runs on threads, and on a cluster's workers."""

import time
from collections import deque
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

from lookalike.compute.runners import Completed, Step, Threads
from lookalike.compute.threads import serial_blas
from lookalike.indexing.encoder import Documents, Encoder
from lookalike.indexing.reconciler import Job, Outcome
from lookalike.indexing.staging import Bundles, Encoded, Staging

_AHEAD = 64  # pictures that keep the threads busy while a segment is written and committed


@dataclass
class _Filling:
    """The segment in progress."""

    outcomes: list[Outcome] = field(default_factory=list)
    pictures: list[Encoded] = field(default_factory=list)
    bytes: int = 0
    begun: float = field(default_factory=time.monotonic)

    def is_full(self, staging: Staging) -> bool:
        seconds = time.monotonic() - self.begun
        return self.bytes >= staging.most_bytes or seconds > staging.most_seconds


def fill_segments(
    encoder: Encoder, staging: Staging, waiting: deque[Job], threads: Threads, step: Step
) -> Generator[Completed[tuple[Bundles, list[Outcome]]], None, None]:
    """Encode pages, and yield each segment's written bundles with their outcomes.

    There are none if no page had to be computed. A file's further pages join `waiting`.
    """
    known, filling, done, total = staging.known(), _Filling(), 0, len(waiting)
    ahead = 2 * threads.count + (0 if encoder.min_size else _AHEAD)
    with serial_blas, closing(Documents(encoder.folders)) as documents:
        work = partial(encoder.attempt, known, documents)
        with closing(threads.stream(work, waiting, ahead)) as results:
            for outcome, encoded, further in results:
                staging.folder.stat()  # a task whose update has ended stops here
                waiting.extendleft(reversed(further))
                done, total = done + 1, total + len(further)
                filling.outcomes.append(outcome)
                if encoded and encoded.header.content not in known.added:
                    known.added.add(encoded.header.content)
                    filling.pictures.append(encoded)
                    filling.bytes += encoded.bytes
                if done == total or filling.is_full(staging):
                    written = staging.write(filling.pictures)
                    filling.pictures.clear()
                    yield Completed((written, filling.outcomes), len(filling.outcomes))
                    filling = _Filling()
                step(done, total)
