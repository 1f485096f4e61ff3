"""The runner whose threads are the workers of a dask scheduler."""

# distributed is only partly annotated.
# mypy: disable-error-code="no-untyped-call, type-arg"

import asyncio
import pickle
import time
import weakref
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError, wait
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
from distributed import Client, Future, KilledWorker
from distributed.comm.core import CommClosedError

from lookalike.cluster.checking import Need, needs_of, unmet, version
from lookalike.cluster.placing import Slot, place
from lookalike.errors import LookalikeError
from lookalike.plugin import Plugin
from lookalike.progress import Item, Progress, Result, serial_blas, silent
from lookalike.runners import Home, Merge, Runner

CONNECT_SECONDS = 3
PATIENCE_SECONDS = 10
"""How long a cluster may be without any worker."""
_ITEMS_A_TASK = 1024  # a few seconds of scanning, after which a search can report or stop


def _call(work: Callable[[Item], Result], item: Item) -> Result:
    with serial_blas:
        return work(item)


def _reduce(functions: bytes, items: bytes) -> Any:
    work, merge = pickle.loads(functions)
    return _call(merge, map(work, pickle.loads(items)))


class Cluster(Runner):
    """Tasks prefer one worker. If that one dies, the scheduler gives them to another."""

    pages_a_task = 32

    def __init__(self, scheduler: str | Client) -> None:
        if isinstance(scheduler, str):
            try:
                scheduler = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
            except (OSError, ValueError, TypeError, RuntimeError) as error:
                raise LookalikeError(
                    f"Cannot reach a dask scheduler at {scheduler!r}. Give the address that"
                    " `dask scheduler` printed, such as tcp://HOST:8786."
                ) from error
            weakref.finalize(self, scheduler.close)
        elif not isinstance(scheduler, Client):
            raise LookalikeError(
                f"A scheduler is an address or a distributed.Client; got {scheduler!r}."
            )
        self._client, self._address = scheduler, scheduler.scheduler and scheduler.scheduler.address
        self._version = version()
        self._met = defaultdict[str, set[Need]](set)
        """By worker."""
        try:
            with self._explained():
                scheduler.run_on_scheduler(version)
        except ImportError as error:
            raise LookalikeError(
                f"The scheduler at {self._address} lacks lookalike. Install {self._version} there."
            ) from error

    @property
    def slots(self) -> int:
        return len(self._slots())

    def require(
        self, plugins: Sequence[Plugin] = (), *, index: Path | None = None, file: Path | None = None
    ) -> None:
        needs = list(needs_of(plugins, index, file))
        names = {
            slot.address: slot.name
            for slot in self._slots()
            if not self._met[slot.address].issuperset(needs)
        }
        if not names:
            return
        with self._explained():
            answers = self._client.run(
                unmet, self._version, needs, workers=list(names), on_error="return"
            )
        culprits = defaultdict(list)
        for address, answer in sorted(answers.items()):
            if answer is None:
                self._met[address].update(needs)
            elif not isinstance(answer, OSError):  # one that has just died gets no work anyway
                broken = f"cannot run lookalike ({answer!r}). Install {self._version} there."
                name = address if names[address] == address else f"{names[address]} ({address})"
                culprits[answer if isinstance(answer, str) else broken].append(name)
        for complaint, (first, *others) in culprits.items():
            more = f" The same goes for {', '.join(others)}." if others else ""
            raise LookalikeError(f"The worker {first} {complaint}{more}")

    def stream(
        self,
        work: Callable[[Item], Result],
        waiting: deque[Item],
        ahead: int,
        home: Home[Item] | None = None,
    ) -> Generator[Result, None, None]:
        slots, listed, running = self._slots(), time.monotonic(), deque[tuple[str, Future]]()
        # Each worker unpacks `work` once, as a task of its own, so that none waits on another.
        packed, shared = cloudpickle.dumps(work), dict[str, Future]()
        try:
            while waiting or running:
                if time.monotonic() - listed > 1:
                    slots, listed = self._slots(), time.monotonic()
                threads = Counter(slot.address for slot in slots)
                busy = Counter(address for address, future in running if not future.done())
                while waiting and len(running) < ahead:
                    item, idlest = (
                        waiting.popleft(),
                        min(threads, key=lambda w: busy[w] / threads[w]),
                    )
                    address = place([home(item)], slots)[0].address if home else idlest
                    if address not in shared:
                        shared[address] = self._submit(address, pickle.loads, packed)
                    running.append((address, self._submit(address, _call, shared[address], item)))
                    busy[address] += 1
                yield self._result(running.popleft()[1])
        finally:
            for future in (*shared.values(), *(future for _, future in running)):
                future.release()

    def reduce(
        self,
        work: Callable[[Item], Result],
        merge: Merge[Result],
        items: Sequence[Item],
        home: Home[Item],
        progress: Progress = silent,
        stage: str = "",
    ) -> Result:
        # One task for each thread: none waits in a queue, from which another worker would take it.
        shares = defaultdict[Slot, list[Item]](list)
        for item, slot in zip(items, place(list(map(home, items)), self._slots()), strict=True):
            shares[slot].append(item)
        functions, running = cloudpickle.dumps((work, merge)), deque[tuple[int, Future]]()

        def results() -> Iterator[Result]:
            done = 0
            for start in range(0, max(map(len, shares.values()), default=0), _ITEMS_A_TASK):
                for slot, share in shares.items():
                    if some := share[start : start + _ITEMS_A_TASK]:
                        task = self._submit(slot.address, _reduce, functions, pickle.dumps(some))
                        running.append((len(some), task))
                while running:
                    progress(stage, done, len(items))
                    count, future = running.popleft()
                    yield self._result(future)
                    done += count
            progress(stage, done, len(items))

        try:
            return merge(results())
        finally:
            for _, future in running:
                future.release()

    def compute(self, graph: Any, progress: Progress, stage: str) -> Any:
        progress(stage, 0, 1)
        with self._explained():
            future = self._client.compute(graph)
        return self._result(future)

    def _slots(self) -> list[Slot]:
        """Return the workers' threads as they are now, having waited a little for a first one."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        with self._explained():
            while not (workers := self._client.scheduler_info(n_workers=-1)["workers"]):
                if time.monotonic() > deadline:
                    raise LookalikeError(
                        f"The scheduler at {self._address} has no workers. Start some with"
                        f" `dask worker {self._address}`."
                    )
                time.sleep(0.1)
        return [
            Slot(address, str(worker["name"]), thread)
            for address, worker in sorted(workers.items())
            for thread in range(worker["nthreads"])
        ]

    def _submit(self, address: str, function: Callable[..., Any], *arguments: Any) -> Future:
        with self._explained():
            future: Future = self._client.submit(
                function, *arguments, workers=[address], allow_other_workers=True, pure=False
            )
        return future

    def _result(self, future: Future) -> Any:
        """Wait for a task, for as long as there is any worker to do it."""
        # A result can die with its worker, so it is the fetching that must be watched.
        loop: Any = self._client.loop
        fetching = asyncio.run_coroutine_threadsafe(self._fetch(future), loop.asyncio_loop)
        try:
            with self._explained():
                while not wait([fetching], timeout=1).done:
                    self._slots()
                return fetching.result()
        finally:
            fetching.cancel()
            future.release()

    async def _fetch(self, future: Future) -> Any:
        return await self._client.gather(future, direct=True, asynchronous=True)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except KilledWorker as error:
            raise LookalikeError(
                f"One task ended several workers, last {error.last_worker.address}. See its log,"
                " and try a higher --memory-limit."
            ) from error
        except Exception as error:
            lost = isinstance(error, CommClosedError | CancelledError)
            if not lost and self._client.status == "running":
                raise
            raise LookalikeError(
                f"Lost the connection to the scheduler at {self._address}. When it is back, run"
                " the command again."
            ) from error
