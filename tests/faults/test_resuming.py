import gc
import os
import resource
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import dask
import numpy as np
import pandas as pd
import pytest

import xshrink as xs
from tests.faults.processes import process, wait_until
from tests.support import assert_close, correlated
from xshrink.blocks import sweep

MATRIX = "xs.shrink_covariance(xs.simulate(320, 20), shrinkage=0.3).partial_correlation()"


@pytest.fixture
def tasks(monkeypatch):
    """Counts the sweep tasks that run."""
    ran, real = [], sweep._sweep_task
    monkeypatch.setattr(sweep, "_sweep_task", lambda *arguments: ran.append(1) or real(*arguments))
    return ran


def kill_midway(code, folder, progress):
    """Run code in a process that stalls after 100 tiles, and kill it there."""
    script = f"""
import itertools, time, xshrink as xs
from xshrink.blocks import sweep
count, real = itertools.count(), sweep._sweep_task
sweep._sweep_task = lambda *arguments: real(*arguments) if next(count) < 100 else time.sleep(600)
xs.set_options(memory="100kB", scratch="scratch", checkpoint="kept")
{code}"""
    with process(
        [sys.executable, "-c", script], folder / "log", cwd=folder, env=os.environ | {"DASK_NUM_WORKERS": "2"}
    ):
        wait_until(progress)


@pytest.fixture
def settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with xs.set_options(memory="100kB", scratch="scratch", checkpoint="kept"), dask.config.set(num_workers=2):
        yield


def test_a_killed_sweep_resumes_and_its_scratch_is_cleared(tmp_path, settings, tasks):
    kill_midway(f"{MATRIX}.network(top=500)", tmp_path, lambda: len(list(tmp_path.glob("kept/*/*"))) >= 98)
    assert list(tmp_path.glob("scratch/*"))
    next(tmp_path.glob("kept/*/*")).write_bytes(b"PK cut short")
    edges = eval(MATRIX).network(top=500).edges
    resumed = len(tasks)
    with xs.set_options(checkpoint=None):
        pd.testing.assert_frame_equal(edges, eval(MATRIX).network(top=500).edges)
    whole = len(tasks) - resumed
    assert resumed <= whole - 95
    gc.collect()
    assert not list(tmp_path.glob("scratch/*"))


def test_a_killed_save_never_opens_and_resumes(tmp_path, settings, tasks):
    kill_midway(f"xs.save({MATRIX}, 'm.zarr')", tmp_path, lambda: len(list(tmp_path.glob("m.zarr*/c/*/*"))) >= 174)
    for unfinished in [*tmp_path.glob("m.zarr*"), "m.zarr"]:
        with pytest.raises((ValueError, FileNotFoundError), match=r"not a finished|no store"):
            xs.load(unfinished)
    xs.save(eval(MATRIX), "m.zarr")
    assert len(tasks) <= 210 - 95
    assert [path.name for path in tmp_path.glob("m.zarr*")] == ["m.zarr"]
    with xs.set_options(memory=None):
        assert_close(xs.load("m.zarr").to_xarray(), eval(MATRIX).to_xarray())


def test_one_directory_serves_many_jobs_and_mixes_none(settings, tasks):
    x = correlated(70, 9)
    changed = x.copy()
    changed[69, 8] += 1e-6
    jobs = [
        lambda: xs.shrink_covariance(x).correlation().network(threshold=0.3),
        lambda: xs.shrink_covariance(x).correlation().network(threshold=0.4),
        lambda: xs.shrink_covariance(x).correlation().network(threshold=0.3, regulators=["g00001"]),
        lambda: xs.shrink_covariance(x).correlation().network(top=10),
        lambda: xs.shrink_covariance(x).correlation().network(top=20),
        lambda: xs.shrink_covariance(x).covariance().network(threshold=0.3),
        lambda: xs.shrink_covariance(x, shrinkage=0.01).correlation().network(threshold=0.3),
        lambda: xs.shrink_covariance(changed).correlation().network(threshold=0.3),
    ]
    with xs.set_options(checkpoint=None):
        wanted = [job().edges for job in jobs]
    for reused in (False, True):
        for job, edges in zip(jobs, wanted, strict=True):
            tasks.clear()
            pd.testing.assert_frame_equal(job().edges, edges, check_exact=True)
            assert bool(tasks) != reused


@contextmanager
def files_of_at_most(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_failing_disk_gives_an_error_and_keeps_the_old_store(tmp_path):
    path, old, large = tmp_path / "x.zarr", correlated(3, 4), correlated(3000, 200)
    xs.save(old, path)
    xs.shrink_covariance(large).correlation().neighbors(1)  # so that nothing compiles under the limit
    with files_of_at_most(100_000):
        with pytest.raises(OSError, match="too large"):
            xs.save(large, path, overwrite=True)
        with xs.set_options(memory="8MB", scratch=tmp_path), pytest.raises(OSError, match="a place with more room"):
            xs.partial_correlation_network(large)
    gc.collect()
    assert list(tmp_path.iterdir()) == [path]
    assert_close(xs.load(path), old)


@pytest.mark.parametrize("overwrite", [False, True])
def test_two_writers_leave_one_whole_store(overwrite, tmp_path):
    both = threading.Barrier(2)

    def write(value):
        x = correlated(4, 5) * 0 + value
        x = x.copy(data=x.chunk().data.map_blocks(lambda block: block + 0 * both.wait(60), meta=np.empty((0, 0))))
        try:
            xs.save(x, tmp_path / "x.zarr", overwrite=overwrite)
        except FileExistsError:
            return None
        return value

    with ThreadPoolExecutor(2) as pool:
        winners = set(pool.map(write, [1, 2])) - {None}
    assert overwrite or len(winners) == 1
    (stored,) = np.unique(xs.load(tmp_path / "x.zarr"))
    assert stored in winners
    assert [path.name for path in tmp_path.iterdir()] == ["x.zarr"]
