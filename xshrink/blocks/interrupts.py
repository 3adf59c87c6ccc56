"""Keeping a local cluster alive through Ctrl-C."""

import signal
from typing import Any
from weakref import WeakSet

from distributed import LocalCluster, WorkerPlugin

_protected: WeakSet[Any] = WeakSet()


def protect_workers(client: Any) -> None:
    """Make an interrupt stop the job and not the workers.

    Jupyter and terminals signal the whole process group. A ``LocalCluster``'s workers would exit and not be
    restarted, and the next call would wait for them forever. They still end with the cluster or with this process.
    """
    cluster = client.cluster
    if isinstance(cluster, LocalCluster) and cluster.processes and cluster not in _protected:
        client.register_plugin(_IgnoreInterrupts(), name="xshrink-ignore-interrupts")
        _protected.add(cluster)


class _IgnoreInterrupts(WorkerPlugin):  # type: ignore[misc]
    def setup(self, worker: Any) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
