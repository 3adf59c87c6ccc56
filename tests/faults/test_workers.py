import os
import signal
import subprocess
import sys

import pandas as pd
import pytest
from distributed import WorkerPlugin

import xshrink as xs
from tests.faults.processes import Cluster
from tests.support import assert_close, edge_set, read_table, shared
from xshrink.blocks.consumers import stream_above


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as started:
        started.add_worker()
        started.add_worker()
        yield started


class KillOnce(WorkerPlugin):
    """Kills the worker that starts the second task of each phase."""

    name = "kill-once"

    def __init__(self, phases, folder):
        self.phases, self.folder = phases, folder

    def transition(self, key, start, finish, **_):
        phase = next((phase for phase in self.phases if phase in str(key)), None)
        if phase and finish == "executing" and not self.first(f"{phase}.seen") and self.first(f"{phase}.killed"):
            os.kill(os.getpid(), signal.SIGKILL)

    def first(self, name):
        try:
            (self.folder / name).touch(exist_ok=False)
        except FileExistsError:
            return False
        return True


@pytest.mark.parametrize("name", ["reference/data/singh2002.tsv.gz", "benchmarks/ecoli_m3d_expression.tsv.gz"])
def test_the_command_gives_the_same_edges_on_a_scheduler(name, cluster, tmp_path):
    command = [sys.executable, "-m", "xshrink", "network", shared(name), "-o", "edges.tsv", "--scheduler", cluster.file]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    wanted = xs.partial_correlation_network(xs.read_expression(shared(name))).edges
    assert f"{len(wanted):,} edges" in done.stdout
    assert edge_set(read_table(tmp_path / "edges.tsv")) == edge_set(wanted)


def test_a_worker_killed_in_each_phase_changes_nothing(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = xs.simulate(600, 100).chunk(gene=200)
    wanted = xs.partial_correlation_network(x).edges
    phases = ["make", "correlating", "screening_partial", "testing_edges", "saving"]
    with cluster.connect() as client, xs.set_options(memory="3MB"):
        client.register_plugin(KillOnce(phases, tmp_path))
        covariance = xs.shrink_covariance(x)
        edges = xs.partial_correlation_network(covariance).edges
        xs.save(covariance.correlation(), "relative.zarr")
        client.unregister_worker_plugin("kill-once")
    assert {path.stem for path in tmp_path.glob("*.killed")} == set(phases)
    pd.testing.assert_frame_equal(edges, wanted)
    assert_close(xs.load("relative.zarr").to_xarray(), xs.shrink_covariance(x).correlation().to_xarray())


def test_a_matrix_outlives_a_restart(cluster):
    matrix = xs.shrink_covariance(xs.simulate(90, 20)).correlation()
    with cluster.connect() as client:
        before = matrix.network(top=9).edges
        client.restart()
        pd.testing.assert_frame_equal(matrix.network(top=9).edges, before)


def test_a_worker_added_midway_takes_part(cluster):
    x = xs.simulate(900, 30)
    wanted = len(xs.shrink_covariance(x, shrinkage=0.1).correlation().network(threshold=0.5))
    with cluster.connect() as client, xs.set_options(memory="2MB"):
        before = set(client.nthreads())
        parts = stream_above(xs.shrink_covariance(x, shrinkage=0.1).correlation().tiled(), 0.5)
        found = len(next(parts).value)
        cluster.add_worker()
        client.wait_for_workers(3, timeout=120)
        found += sum(len(part.value) for part in parts)
        executed = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert found == wanted
    assert [count > 0 for address, count in executed.items() if address not in before] == [True]
