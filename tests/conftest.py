import dask
import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="session")
def local_cluster():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "memory_limit": "2GB",
        "dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(host="127.0.0.1", **options) as cluster:
        yield cluster


@pytest.fixture
def client(local_cluster):
    """A client of two worker processes, active for one test."""
    with Client(local_cluster) as active:
        yield active


@pytest.fixture
def no_computing():
    """A context in which starting any Dask computation fails the test."""

    def refuse(graph, keys, **options):
        pytest.fail("a Dask computation was started")

    return lambda: dask.config.set(scheduler=refuse)
