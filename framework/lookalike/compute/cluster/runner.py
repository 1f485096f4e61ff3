"""The runner whose threads are the workers of a dask scheduler."""

import copy
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, Self

import cloudpickle  # type: ignore[import-untyped]
from distributed import Client, Future

from lookalike.compute.cluster import tasks
from lookalike.compute.cluster.connection import Connection, Task
from lookalike.compute.cluster.placement import Slot, place
from lookalike.compute.cluster.requirements import Need, needs_of, refusal, unmet, version
from lookalike.compute.runners import Batcher, Home, Installed, Merge, Runner
from lookalike.compute.threads import Item, Result
from lookalike.core.progress import Progress, silent

_ITEMS_A_TASK = 1024  # a few seconds of scanning, or a few segments' pictures to choose from


class _TaskGroup:
    """One function's tasks.

    kept : whether each worker keeps the function for its next task, which costs a round trip
    """

    def __init__(
        self, connection: Connection, needs: Sequence[Need], work: object, kept: bool
    ) -> None:
        self._connection, self._kept = connection, kept
        self._pickled = needs, cloudpickle.dumps(work)
        self._sent: dict[str, Future[Any]] = {}
        self._listed, self._slots = time.monotonic(), connection.slots()
        self.running: dict[Task, tuple[Slot, int]] = {}
        """Oldest first, with where each was sent and how many items it has."""

    @property
    def slots(self) -> list[Slot]:
        """The workers' threads, as they were within the last second."""
        if time.monotonic() - self._listed > 1:
            self._slots, self._listed = self._connection.slots(), time.monotonic()
        return self._slots

    def start(
        self, slot: Slot, function: Callable[..., Any], items: object, count: int = 1
    ) -> None:
        submit, address = self._connection.submit, slot.address
        if self._kept and address not in self._sent:
            self._sent[address] = submit(address, tasks.PickledWork, *self._pickled)
        pickled = self._sent[address] if self._kept else tasks.PickledWork(*self._pickled)
        future = submit(address, function, pickled, cloudpickle.dumps(items))
        self.running[Task(future)] = slot, count

    def take(self, task: Task | None = None) -> tuple[Any, int]:
        """Return the result of a task, by default the oldest, and how many items it had."""
        task = task or next(iter(self.running))
        _, count = self.running.pop(task)
        return self._connection.result(task), count

    def close(self) -> None:
        for task in self.running:
            task.release()
        for future in self._sent.values():
            future.release()  # type: ignore[no-untyped-call]


class Cluster(Runner):
    """Chooses which worker does what."""

    def __init__(self, scheduler: str | Client) -> None:
        self._connection = Connection(scheduler)
        self._met = defaultdict[str, set[Need]](set)
        """By worker, for all jobs."""
        self._needs: tuple[Need, ...] = ()

    @property
    def slots(self) -> int:
        return len(self._connection.slots())

    def for_job(self) -> Self:
        runner = copy.copy(self)
        runner._needs = ()
        return runner

    def require(
        self,
        plugins: Sequence[Installed] = (),
        *,
        index: Path | None = None,
        file: Path | None = None,
        writable: Path | None = None,
    ) -> None:
        needs = list(needs_of(plugins, index, file, writable))
        names = {
            slot.address: slot.name
            for slot in self._connection.slots()
            if not self._met[slot.address].issuperset(needs)
        }
        answers = self._connection.ask(names, unmet, needs) if names else {}
        culprits = defaultdict(list)
        for address, answer in sorted(answers.items()):
            if answer is None:
                self._met[address].update(needs)
            elif not isinstance(answer, OSError):  # one that has just died gets no work anyway
                broken = f"cannot run lookalike ({answer!r}). Install {version()} there."
                complaint = answer if isinstance(answer, str) else broken
                culprits[complaint].append((names[address], address))
        for complaint, workers in culprits.items():
            raise refusal(complaint, workers)
        self._needs = tuple(dict.fromkeys([*self._needs, *needs]))

    def _task_group(self, work: object, *, kept: bool = True) -> closing[_TaskGroup]:
        return closing(_TaskGroup(self._connection, self._needs, work, kept))

    def stream(
        self,
        work: Callable[[Item], Result],
        waiting: deque[Item],
        ahead: int,
        home: Home[Item] | None = None,
    ) -> Generator[Result, None, None]:
        with self._task_group(work) as group:
            while waiting or group.running:
                running = group.running.items()
                busy = Counter(slot for task, (slot, _) in running if not task.fetched.done())
                while waiting and len(group.running) < ahead:
                    item, slots = waiting.popleft(), group.slots
                    slot = (
                        place([home(item)], slots)[0] if home else min(slots, key=busy.__getitem__)
                    )
                    group.start(slot, tasks.call, item)
                    busy[slot] += 1
                yield group.take()[0]

    def reduce(
        self,
        work: Callable[[Item], Result],
        merge: Merge[Result],
        items: Sequence[Item],
        home: Home[Item],
        progress: Progress = silent,
        stage: str = "",
    ) -> Result:
        def results(group: _TaskGroup) -> Iterator[Result]:
            # One task for each thread: none waits in a queue, from which another would take it.
            shares, done = defaultdict[Slot, list[Item]](list), 0
            for item, slot in zip(items, place(list(map(home, items)), group.slots), strict=True):
                shares[slot].append(item)
            for start in range(0, max(map(len, shares.values()), default=0), _ITEMS_A_TASK):
                for slot, share in shares.items():
                    if some := share[start : start + _ITEMS_A_TASK]:
                        group.start(slot, tasks.reduce, some, len(some))
                while group.running:
                    progress(stage, done, len(items))
                    result, count = group.take()
                    yield result
                    done += count
            progress(stage, done, len(items))

        with self._task_group((work, merge), kept=False) as group:
            return merge(results(group))

    def batches(
        self,
        work: Batcher[Item, Result],
        items: Sequence[Item],
        least: int,
        progress: Progress,
        stage: str,
    ) -> Generator[Result, None, None]:
        # A task makes one batch and hands back its other items, for whichever thread is free.
        waiting, done = deque(items), 0

        def deal(group: _TaskGroup) -> None:
            busy = {slot for slot, _ in group.running.values()}
            free = [slot for slot in group.slots if slot not in busy]
            while waiting and free:
                even = -(-len(waiting) // len(free))
                count = min(max(even, least), len(waiting), _ITEMS_A_TASK)
                share = [waiting.popleft() for _ in range(count)]
                group.start(free.pop(), tasks.first_batch, share, count)

        with self._task_group(work) as group:
            while waiting or group.running:
                deal(group)
                out = sum(count for _, count in group.running.values())
                progress(stage, done, done + out + len(waiting))
                ended = [group.take(task)[0] for task in self._connection.finished(group.running)]
                for _, left in ended:
                    waiting.extendleft(reversed(left))
                deal(group)  # so that no worker waits for our caller
                for batch, _ in ended:
                    yield batch.result
                    done += batch.items
        progress(stage, done, done)

    def compute(self, graph: Any, progress: Progress, stage: str) -> Any:
        progress(stage, 0, 1)
        value = self._connection.result(self._connection.compute(graph))
        progress(stage, 1, 1)
        return value
