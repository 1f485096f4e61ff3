"""Run on dask.distributed. Only `connect` loads it."""

import importlib.util
from typing import TYPE_CHECKING, TypeAlias

from lookalike.compute.runners import Runner
from lookalike.core.errors import LookalikeError

if TYPE_CHECKING:
    from distributed import Client

Scheduler: TypeAlias = "str | Client | Runner | None"


def connect(scheduler: Scheduler) -> Runner | None:
    """Return the runner for a scheduler's address or a `distributed.Client`, if there is one."""
    if scheduler is None or isinstance(scheduler, Runner):
        return scheduler
    if not importlib.util.find_spec("distributed"):
        raise LookalikeError(
            "`scheduler=` needs the extra `cluster`. In lookalike's source folder, run:"
            ' pip install ".[cluster]"'
        )
    from lookalike.compute.cluster.runner import Cluster

    return Cluster(scheduler)
