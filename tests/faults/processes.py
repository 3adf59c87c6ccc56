"""Real ``dask scheduler`` and ``dask worker`` processes, for tests and benchmarks."""

import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from distributed import Client

DASK = [sys.executable, "-m", "dask"]


@contextmanager
def process(command, log, **options):
    """A process group that ends with the block."""
    with open(log, "a") as output:
        started = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True, **options)
    try:
        yield started
    finally:
        if started.poll() is None:
            os.killpg(started.pid, signal.SIGKILL)
        started.wait()


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)


class Cluster(ExitStack):
    def __init__(self, folder, host="127.0.0.1"):
        super().__init__()
        self.folder, self.file = Path(folder), str(Path(folder) / "scheduler.json")
        address = ["--host", host, "--port", "0", "--no-dashboard", "--dashboard-address", f"{host}:0"]
        command = [*DASK, "scheduler", *address, "--scheduler-file", self.file]
        self.enter_context(process(command, self.folder / "scheduler.log"))
        self.workers = 0
        with ExitStack() as unless_started:
            unless_started.callback(self.close)
            wait_until(Path(self.file).exists)  # a Client would wait for it, but a command takes it for a typing error
            unless_started.pop_all()

    def add_worker(self, memory="1GB", host="127.0.0.1", prefix=()):
        """Each worker has its own working directory, so that a relative path would go wrong."""
        self.workers += 1
        own = self.folder / f"worker-{self.workers}"
        own.mkdir()
        limits = ["--nthreads", "1", "--memory-limit", memory, "--local-directory", str(own)]
        address = ["--scheduler-file", self.file, "--host", host, "--no-dashboard", "--dashboard-address", f"{host}:0"]
        path = {"PYTHONPATH": str(Path(__file__).parents[2])}
        command = [*prefix, *DASK, "worker", *limits, *address]
        self.enter_context(process(command, own / "log", cwd=own, env=os.environ | path))

    def connect(self):
        client = Client(scheduler_file=self.file, timeout="120s")
        client.wait_for_workers(self.workers, timeout=120)
        return client
