"""A dask client, whose failures are explained and whose waits all end."""

# distributed is only partly annotated.
# mypy: disable-error-code="no-untyped-call, type-arg"

import asyncio
import logging
import time
import weakref
from collections.abc import Callable, Collection, Iterator
from concurrent import futures
from contextlib import contextmanager
from typing import Any

from distributed import Client, Future, KilledWorker
from distributed.comm.core import CommClosedError

from lookalike.compute.cluster.placement import Slot
from lookalike.compute.cluster.requirements import version
from lookalike.core.errors import LookalikeError

CONNECT_SECONDS = 3
PATIENCE_SECONDS = 10
"""How long a cluster may be without any worker."""
SILENCE_SECONDS = 60
"""How long a scheduler that we have reached may take to answer."""


class Task:
    """A call on a worker. Its result is fetched as soon as there is one."""

    def __init__(self, future: Future) -> None:
        self._future = future
        # A result can die with its worker, so it is the fetching that must be watched.
        self.fetched = asyncio.run_coroutine_threadsafe(
            self._fetch(), future.client.loop.asyncio_loop
        )

    async def _fetch(self) -> Any:
        try:
            return await self._future.client.gather(self._future, asynchronous=True)
        finally:
            self.release()

    def release(self) -> None:
        """Let the cluster forget it. That ends the fetching too, which others may share."""
        self._future.release()


class Connection:
    """Tasks prefer one worker. If that one dies, the scheduler gives them to another."""

    def __init__(self, scheduler: str | Client) -> None:
        if isinstance(scheduler, str):
            scheduler = _reach(scheduler)
            weakref.finalize(self, _close, scheduler)
        elif not isinstance(scheduler, Client):
            raise LookalikeError(
                f"A scheduler is an address or a distributed.Client; got {scheduler!r}."
            )
        if scheduler.asynchronous or not scheduler.scheduler or scheduler.status != "running":
            raise LookalikeError(
                "The distributed.Client is closed, disconnected or asynchronous. Give a running"
                " one, or its scheduler's address."
            )
        self._client, self._address = scheduler, scheduler.scheduler.address
        try:
            with self._explained():
                scheduler.run_on_scheduler(version)
        except ImportError as error:
            raise LookalikeError(
                f"The scheduler at {self._address} lacks lookalike. Install {version()} there."
            ) from error

    def slots(self) -> list[Slot]:
        """Return the workers' threads as they are now, having waited a little for a first one."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        with self._explained():
            while not (workers := self._client.sync(self._workers)):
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

    async def _workers(self) -> Any:
        # `scheduler_info` would give its last answer again if the scheduler had gone.
        scheduler: Any = self._client.scheduler
        try:
            return (await asyncio.wait_for(scheduler.identity(n_workers=-1), SILENCE_SECONDS))[
                "workers"
            ]
        except OSError as error:
            raise CommClosedError from error

    def ask(
        self, addresses: Collection[str], function: Callable[..., Any], *arguments: Any
    ) -> dict[str, Any]:
        """Return each of these workers' answer or error, without waiting for its tasks."""
        with self._explained():
            return dict(
                self._client.run(function, *arguments, workers=list(addresses), on_error="return")
            )

    def submit(self, address: str, function: Callable[..., Any], *arguments: Any) -> Future:
        """Start a call, whose result stays on the cluster."""
        with self._explained():
            future: Future = self._client.submit(
                function, *arguments, workers=[address], allow_other_workers=True, pure=False
            )
        return future

    def compute(self, graph: Any) -> Task:
        """Start on a dask collection."""
        with self._explained():
            return Task(self._client.compute(graph))

    def finished(self, tasks: Collection[Task]) -> list[Task]:
        """Return those that have ended, having waited up to a second for one."""
        done, _ = futures.wait([task.fetched for task in tasks], 1, futures.FIRST_COMPLETED)
        return [task for task in tasks if task.fetched in done]

    def result(self, task: Task) -> Any:
        """Wait for a task, for as long as there is any worker to do it."""
        try:
            while not self.finished([task]):
                self.slots()
            with self._explained():
                return task.fetched.result()
        finally:
            task.release()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except KilledWorker as error:
            raise LookalikeError(
                f"One task ended several workers, last {error.last_worker.address}. See its log,"
                " and give the workers a higher memory limit."
            ) from error
        except LookalikeError:
            raise
        except Exception as error:
            lost = isinstance(error, CommClosedError | futures.CancelledError)
            if not lost and self._client.status == "running":
                raise
            raise LookalikeError(
                f"Lost the connection to the scheduler at {self._address}. When it is back, run"
                " the command again."
            ) from error


class _Impatient(Client):
    def start(self, **options: Any) -> None:
        """dask's own timeout does not cover a port that accepts and is silent, as a dashboard's."""
        super().start(callback_timeout=CONNECT_SECONDS + 2, **options)


def _close(client: Client) -> None:
    """Close our own client, which would log a traceback if its scheduler has gone."""
    log = logging.getLogger("distributed.client")
    was, log.disabled = log.disabled, True
    try:
        if closing := client.close():  # garbage may be collected in the client's own thread
            client.loop.add_callback(lambda: closing)  # type: ignore[union-attr]
    finally:
        log.disabled = was


def _reach(address: str) -> Client:
    try:
        return _Impatient(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise LookalikeError(
            f"Cannot reach a dask scheduler at {address!r}. Give the address that"
            " `dask scheduler` printed, such as tcp://HOST:8786."
        ) from error
