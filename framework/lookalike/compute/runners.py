"""Where work on pictures and segments is done: on this computer's threads, or on a cluster."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Generic, NamedTuple, Protocol, Self

from lookalike.compute.threads import Item, Result, parallel, serial_blas
from lookalike.core.progress import Progress, silent

Home = Callable[[Item], str]
"""Names the segment that an item reads, so that it can go to where that segment is warm."""
Merge = Callable[[Iterable[Result]], Result]
Step = Callable[[int, int], None]
"""Called with the items done, and the items in all."""


class Installed(Protocol):
    """A plugin that workers need. If it has an `identity`, theirs must have the same."""

    @property
    def kind(self) -> str: ...

    @property
    def name(self) -> str: ...


class Completed(NamedTuple, Generic[Result]):
    """The one result of a batch of items, and how many they were."""

    result: Result
    items: int


Batcher = Callable[[deque[Item], "Threads", Step], Generator[Completed[Result], None, None]]
"""Takes items from a queue, to which it may add, and yields batches until none is left."""


class Runner(ABC):
    """Calls a function on many items. The function, items and results must suit cloudpickle."""

    @property
    @abstractmethod
    def slots(self) -> int:
        """How many items are worked on at once."""

    def for_job(self) -> Self:
        """Return a runner on the same threads or workers, of which nothing is required yet."""
        return self

    def require(  # noqa: B027 - threads have whatever their caller has
        self,
        plugins: Sequence[Installed] = (),
        *,
        index: Path | None = None,
        file: Path | None = None,
        writable: Path | None = None,
    ) -> None:
        """Refuse to start, or go on, unless every worker has these plugins and sees these paths.

        index, file : something directly inside an index, and one of a collection's files
        writable : a folder to which tasks write
        """

    @abstractmethod
    def stream(
        self,
        work: Callable[[Item], Result],
        waiting: deque[Item],
        ahead: int,
        home: Home[Item] | None = None,
    ) -> Generator[Result, None, None]:
        """Take items, up to `ahead` at once, and yield their results in order. More may join."""

    @abstractmethod
    def reduce(
        self,
        work: Callable[[Item], Result],
        merge: Merge[Result],
        items: Sequence[Item],
        home: Home[Item],
        progress: Progress = silent,
        stage: str = "",
    ) -> Result:
        """Return the items' results, merged in any order and grouping, near where they arise."""

    @abstractmethod
    def batches(
        self,
        work: Batcher[Item, Result],
        items: Sequence[Item],
        least: int,
        progress: Progress,
        stage: str,
    ) -> Generator[Result, None, None]:
        """Yield the results of batches that cover all the items, in any order.

        least : how many items are worth handing to a worker
        """

    @abstractmethod
    def compute(self, graph: Any, progress: Progress, stage: str) -> Any:
        """Return the value of a dask collection."""

    def map(
        self,
        work: Callable[[Item], Result],
        items: Sequence[Item],
        progress: Progress = silent,
        stage: str = "",
        home: Home[Item] | None = None,
    ) -> Iterator[Result]:
        """Yield each item's result in order."""
        for done, result in enumerate(self.stream(work, deque(items), 8 * self.slots, home), 1):
            progress(stage, done, len(items))
            yield result


@dataclass(frozen=True)
class Threads(Runner):
    """The threads of this process."""

    count: int

    @property
    def slots(self) -> int:
        return self.count

    def stream(
        self,
        work: Callable[[Item], Result],
        waiting: deque[Item],
        ahead: int,
        home: Home[Item] | None = None,
    ) -> Generator[Result, None, None]:
        pool, running = ThreadPoolExecutor(self.count), deque[Future[Result]]()
        try:
            while waiting or running:
                while waiting and len(running) < ahead:
                    running.append(pool.submit(work, waiting.popleft()))
                yield running.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)

    def reduce(
        self,
        work: Callable[[Item], Result],
        merge: Merge[Result],
        items: Sequence[Item],
        home: Home[Item],
        progress: Progress = silent,
        stage: str = "",
    ) -> Result:
        return merge(parallel(work, items, self.count, progress, stage))

    def batches(
        self,
        work: Batcher[Item, Result],
        items: Sequence[Item],
        least: int,
        progress: Progress,
        stage: str,
    ) -> Generator[Result, None, None]:
        with closing(work(deque(items), self, partial(progress, stage))) as batches:
            yield from (batch.result for batch in batches)

    def compute(self, graph: Any, progress: Progress, stage: str) -> Any:
        def report(key: Any, result: Any, tasks: Any, state: Any, worker: Any) -> None:
            left = sum(len(state[group]) for group in ("ready", "waiting", "running"))
            progress(stage, len(state["finished"]), len(state["finished"]) + left)

        with serial_blas:
            callbacks = [(None, None, None, report, None)]  # the fourth is called after each task
            return graph.compute(scheduler="threads", num_workers=self.count, callbacks=callbacks)


@dataclass(frozen=True)
class Inline(Threads):
    """The caller's own thread. It takes nothing ahead, so a stopped stream loses no item."""

    count: int = 1

    def stream(
        self,
        work: Callable[[Item], Result],
        waiting: deque[Item],
        ahead: int,
        home: Home[Item] | None = None,
    ) -> Generator[Result, None, None]:
        while waiting:
            yield work(waiting.popleft())
