"""Where one call does its work, and whom it tells of its progress."""

from dataclasses import dataclass
from pathlib import Path

from lookalike.compute.runners import Runner, Threads
from lookalike.core.progress import Progress, silent


@dataclass(frozen=True)
class Execution:
    """This computer's threads, and any cluster. On a worker it is one silent thread."""

    threads: int = 1
    progress: Progress = silent
    cluster: Runner | None = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Execution, ()

    def runner(self, inside_index: Path | None = None) -> Runner:
        """Return the cluster or else the threads, having checked that workers see an index."""
        runner = (self.cluster or Threads(self.threads)).for_job()
        runner.require(index=inside_index)
        return runner
