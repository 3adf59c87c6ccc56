"""The memory plan: how large a block may be, given the workers and their budget."""

import math
import time
from dataclasses import dataclass
from typing import Any

import dask
import dask.base
import dask.local
import dask.system

from xshrink.blocks.options import option
from xshrink.blocks.progress import progress_bar

_WORKER_SHARE, _MACHINE_SHARE = 0.4, 0.25
PANEL_UNIT = 512  # panels are multiples or power-of-two parts of this, so tiles cover whole stored chunks
_LONGEST_PANEL = 2048
_LARGEST_PANEL = 64 * 2**20


def active_client() -> Any:
    """The ``distributed.Client`` that Dask would compute on, or None."""
    owner = getattr(dask.base.get_scheduler(), "__self__", None)
    return owner if hasattr(owner, "scheduler_info") else None


def workers_of(client: Any) -> dict[str, Any]:
    """The workers by address, once there is one."""
    with progress_bar("Waiting for a worker", None) as bar:
        while not (workers := client.scheduler_info(n_workers=-1)["workers"]):
            time.sleep(0.1)
            bar.update(0)
    return dict(workers)


def local_threads() -> int:
    if dask.base.get_scheduler() is dask.local.get_sync:
        return 1
    return int(dask.config.get("num_workers", None) or dask.system.CPU_COUNT)


@dataclass(frozen=True)
class Plan:
    """Half of a worker's budget holds operands between passes; its threads share the other half."""

    budget: int
    threads: int
    workers: int

    @property
    def slots(self) -> int:
        return self.threads * self.workers

    @property
    def resident_bytes(self) -> int:
        return self.budget // 2

    @property
    def task_bytes(self) -> int:
        return self.budget // 2 // self.threads

    def block_rows(self, row_bytes: int) -> int:
        """Rows in a block that leaves a task room for a second block and for copies of both."""
        return max(1, min(self.task_bytes // 6, _LARGEST_PANEL) // max(row_bytes, 1))

    def panel_rows(self, n_rows: int, row_bytes: int) -> int:
        """Rows in a panel, such that any two panels make a tile that fits a task."""
        tile = math.isqrt(self.task_bytes // 24)
        # Enough tiles to share out, if they are worth a task. The workers have no say, so that checkpoints match.
        shared_out = max(PANEL_UNIT, n_rows // 9)
        most = max(1, min(_LONGEST_PANEL, tile, shared_out, self.block_rows(row_bytes)))
        unit = min(PANEL_UNIT, 1 << most.bit_length() - 1)
        return max(n_rows, 1) if n_rows <= most else most // unit * unit


def current_plan(*, wait: bool = True) -> Plan:
    """The plan for the active cluster or for threads. Without ``wait``, a cluster with no worker yet is ignored."""
    from distributed.system import MEMORY_LIMIT

    client = active_client()
    if client is None or not (wait or client.nthreads()):
        return Plan(option("memory") or int(_MACHINE_SHARE * MEMORY_LIMIT), local_threads(), 1)
    workers = list(workers_of(client).values())
    limit = min(worker["memory_limit"] or MEMORY_LIMIT / len(workers) for worker in workers)
    threads = max(worker["nthreads"] for worker in workers)
    return Plan(option("memory") or int(_WORKER_SHARE * limit), threads, len(workers))
