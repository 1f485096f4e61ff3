"""Real `dask scheduler` and `dask worker` processes on loopback, and plugins that upset them."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from index_support import Shades, pattern
from lookalike import Index
from lookalike_plugins.searchers.dense import Exact

distributed = pytest.importorskip("distributed")
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def die_if_doomed():
    """End the worker named 'doomed' without a word, in the middle of its task."""
    if os.environ.get("WORKER") == "doomed":
        os._exit(1)


@dataclass(frozen=True)
class FatalShades(Shades):
    def cells(self, pixels):
        die_if_doomed()
        return super().cells(pixels)


@dataclass(frozen=True)
class FatalExact(Exact):
    def shortlist(self, plan, segment, pictures):
        die_if_doomed()
        return super().shortlist(plan, segment, pictures)


@dataclass(frozen=True)
class GatedShades(Shades):
    """A worker that reaches pattern 20 waits for as long as the gate exists."""

    gate: str = ""

    def cells(self, pixels):
        if "WORKER" in os.environ and np.array_equal(pixels, pattern(20)):
            Path(f"{self.gate}.reached").touch()
            until(lambda: not Path(self.gate).exists())
        return super().cells(pixels)


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextmanager
def dask(*words, **options):
    command = [sys.executable, "-m", "dask", *map(str, words), *LOOPBACK]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.kill()


class Farm:
    def __init__(self, stack, folder):
        self.folder, file = folder, folder / "scheduler.json"
        self.scheduler = stack.enter_context(
            dask("scheduler", "--port", 0, "--scheduler-file", file)
        )
        until(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]
        self.client = stack.enter_context(distributed.Client(self.address, set_as_default=False))

    def names(self):
        workers = self.client.scheduler_info(n_workers=-1)["workers"]
        return {worker["name"]: address for address, worker in workers.items()}

    def wait(self, name, present):
        until(lambda: (name in self.names()) == present)

    @contextmanager
    def worker(self, name, *, sees_tests=True):
        paths = [os.environ.get("PYTHONPATH"), sees_tests and str(Path(__file__).parent)]
        changes = {"PYTHONPATH": os.pathsep.join(filter(None, paths)), "WORKER": name}
        words = "--name", name, "--nthreads", 1, "--no-nanny", "--local-directory", self.folder
        with dask("worker", self.address, *words, env=os.environ | changes, cwd=self.folder) as it:
            self.wait(name, True)
            yield it
        if self.scheduler.poll() is None:
            self.wait(name, False)


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    with ExitStack() as stack:
        made = Farm(stack, tmp_path_factory.mktemp("farm"))
        for name in ("one", "two"):
            stack.enter_context(made.worker(name))
        yield made


def on(scheduler, index):
    return Index(index.path, registry=index.registry, scheduler=scheduler)
