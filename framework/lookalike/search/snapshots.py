"""Follow an index through its updates."""

import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from lookalike.compute.execution import Execution
from lookalike.compute.runners import Runner
from lookalike.compute.threads import Result
from lookalike.core.errors import DamageError
from lookalike.core.progress import Progress, silent
from lookalike.interfaces.components import Component, Components
from lookalike.interfaces.registry import Registry
from lookalike.store import manifest
from lookalike.store.snapshot import Snapshot


class Snapshots:
    """Gives the framework's own parts an index's newest snapshot, and the means to work on it.

    given : plugins that the registry may not have
    """

    def __init__(
        self,
        root: Path,
        registry: Registry,
        threads: int,
        cluster: Runner | None,
        given: Sequence[Component] = (),
    ) -> None:
        self._root, self._registry, self._given = root, registry, given
        self._threads, self._cluster = threads, cluster
        self._opening, self._seen = threading.Lock(), self._version()
        self._current = self.open()

    def open(self, earlier: Snapshot | None = None) -> Components:
        """Return the index as it is now, for the caller alone."""
        return Components(Snapshot(self._root, earlier), self._registry, self._given)

    def read(self, job: Callable[[Components], Result]) -> Result:
        """Run a job on the newest snapshot, and again if an update deletes bundles under it."""
        while True:
            with self._opening:
                version = self._version()
                if version != self._seen:
                    self._current, self._seen = self.open(self._current.snapshot), version
                current = self._current
            try:
                return job(current)
            except DamageError:
                if self._version() == version:
                    raise

    def execution(self, progress: Progress = silent) -> Execution:
        """Return the index's threads and cluster, for a call that reports to `progress`."""
        return Execution(self._threads, progress, self._cluster)

    def _version(self) -> tuple[int, ...] | None:
        try:
            status = (self._root / manifest.FILE).stat()
        except OSError:
            return None
        return status.st_ino, status.st_mtime_ns, status.st_size
