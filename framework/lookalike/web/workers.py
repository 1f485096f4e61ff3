"""Run blocking work for a request, and stop it if the client hangs up."""

import asyncio
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request

from lookalike.core.progress import Progress

Result = TypeVar("Result")


def lower_priority() -> None:
    """Let this thread, and any that it starts, have only the CPU time that others leave."""
    if sys.platform == "linux":  # elsewhere, a priority is the whole process's
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), 19)


class WorkerPool:
    """A few threads. Further jobs wait their turn, so memory does not grow with the clients."""

    def __init__(self, threads: int) -> None:
        self._pool = ThreadPoolExecutor(threads)
        self.progress: dict[str, tuple[str, int, int]] = {}
        """How far each job has got, by the `ticket` in its request's URL."""

    async def run(self, request: Request, job: Callable[[Progress], Result]) -> Result:
        """Return a job's result. The request's body must have been read."""
        ticket, over = request.query_params.get("ticket", ""), threading.Event()

        def report(stage: str, done: int, total: int) -> None:
            if over.is_set():
                raise CancelledError
            self.progress[ticket] = stage, done, total

        def work() -> Result:
            try:
                return job(report)
            finally:
                self.progress.pop(ticket, None)

        try:
            return await outcome(request, self._pool.submit(work))
        finally:
            over.set()


async def outcome(request: Request, job: Future[Result]) -> Result:
    """Return a job's result, or cancel it if the client hangs up first."""
    result, hang_up = asyncio.wrap_future(job), asyncio.ensure_future(_hang_up(request))
    try:
        either: list[asyncio.Future[Any]] = [result, hang_up]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not result.done():
            raise ClientDisconnect
        return result.result()
    finally:
        result.cancel()
        hang_up.cancel()


async def _hang_up(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
