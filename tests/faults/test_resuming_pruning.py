import itertools
import os
import sys
from collections import Counter

import dask
import pandas as pd
import pytest

import xshrink as xs
from tests.faults.processes import process, wait_until
from tests.support import correlated
from xshrink.blocks import consumers, levels, pruning, sweep
from xshrink.networks import aracne

STEPS = {"_from_diagonal": levels, "_against_regulators": levels, "_prune_panel": pruning, "with_samples": aracne}
X = correlated(40, 60)
REGULATORS = list(X["gene"].values[::4])


class Tasks(Counter):
    """Counts the steps that run, and interrupts once ``left`` of them have."""

    left = float("inf")

    def counting(self, name, real):
        def counted(*arguments):
            self.left -= 1
            if self.left == -1:
                raise KeyboardInterrupt
            self[name] += 1
            return real(*arguments)

        return counted


@pytest.fixture
def tasks(monkeypatch):
    ran = Tasks()
    for name, module in STEPS.items():
        monkeypatch.setattr(module, name, ran.counting(name, getattr(module, name)))
    return ran


@pytest.fixture
def settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with xs.set_options(memory="20kB", scratch="scratch", checkpoint="kept"), dask.config.set(num_workers=1):
        yield


def undisturbed(job):
    with xs.set_options(checkpoint=None):
        return job()


def assert_same(found, wanted):
    pd.testing.assert_frame_equal(found.edges, wanted.edges, rtol=1e-12)
    assert found.summary == wanted.summary


@pytest.mark.parametrize("share", [0.3, 0.8])
@pytest.mark.parametrize(
    "job",
    [
        lambda: xs.aracne(X),
        lambda: xs.aracne(X, regulators=REGULATORS, resamples=2),
        lambda: xs.mutual_information(X).clr().prune(),
    ],
)
def test_interrupted_pruning_resumes(job, share, settings, tasks):
    wanted, whole = undisturbed(job), tasks.total()
    assert len(wanted)
    assert whole >= 16
    tasks.clear()
    tasks.left = finished = int(share * whole)
    with pytest.raises(KeyboardInterrupt):
        job()
    tasks.clear()
    assert_same(job(), wanted)
    assert tasks.total() - (whole - finished) <= min(2, 0.2 * finished)
    tasks.clear()
    assert_same(job(), wanted)
    assert not tasks


def test_a_killed_process_is_resumed_by_another(tmp_path, settings, tasks):
    job = "xs.aracne(xs.simulate(32, 60), resamples=2, fdr=0.2)"
    script = f"""
import itertools, pathlib, time, xshrink as xs
from xshrink.blocks import pruning
count, real = itertools.count(), pruning._prune_panel
pruning._prune_panel = lambda *a: real(*a) if next(count) < 13 else (pathlib.Path("stalled").touch(), time.sleep(600))
xs.set_options(memory="20kB", scratch="scratch", checkpoint="kept")
{job}"""
    with process([sys.executable, "-c", script], tmp_path / "log", env=os.environ | {"DASK_NUM_WORKERS": "1"}):
        wait_until((tmp_path / "stalled").exists)
    found, resumed = eval(job), Counter(tasks)
    tasks.clear()
    assert_same(found, undisturbed(lambda: eval(job)))
    assert tasks == {"with_samples": 2, "_from_diagonal": 16, "_prune_panel": 16}
    assert 3 <= resumed.pop("_prune_panel") <= 4
    assert resumed == {"with_samples": 1}


def test_no_work_is_taken_from_other_data_or_settings(settings, tasks):
    x = X[:24]
    changed, renamed = x.copy(), x.assign_coords(sample=x["sample"].values[::-1])
    changed[23] = x[0]
    keywords = [{}, {"fdr": None}, {"fdr": 0.5}, {"tolerance": 0.2}, {"shrinkage": 0}, {"bins": 3}]
    keywords += [{"regulators": REGULATORS[:3]}, {"regulators": REGULATORS[1:4]}]
    jobs = [(x, more | {"resamples": count}) for more, count in itertools.product(keywords, (None, 1))]
    jobs += [(changed, {}), (changed, {"resamples": 1}), (renamed, {"resamples": 1}), (x, {"resamples": 1, "seed": 1})]
    with xs.set_options(memory=None):
        for data, more in jobs:
            tasks.clear()
            found = xs.aracne(data, **more)
            assert tasks["_prune_panel"]
            assert_same(found, undisturbed(lambda data=data, more=more: xs.aracne(data, **more)))
        matrix = xs.mutual_information(x)
        assert len(matrix.prune()) > len(matrix.prune(threshold=0.2))


def test_a_store_that_was_replaced_is_other_data(settings):
    for x in (X[:20], X[:20] * X[20:40].values):
        xs.save(matrix := xs.mutual_information(x), "mi.zarr", overwrite=True)
        assert_same(xs.load("mi.zarr").prune(), undisturbed(matrix.prune))


def test_a_refused_job_leaves_no_short_answer(settings, monkeypatch):
    matrix = xs.mutual_information(X, shrinkage=0)
    wanted = undisturbed(lambda: matrix.prune(tolerance=1))
    with monkeypatch.context() as patched:
        patched.setattr(consumers, "_ALWAYS_FITS", 0)
        patched.setattr(pruning, "_BATCH", 1)
        with pytest.raises(MemoryError, match="edges"):
            matrix.prune(tolerance=1)
    assert_same(matrix.prune(tolerance=1), wanted)


def test_damaged_stripes_are_made_again_and_finished_ones_deleted(tmp_path, settings, tasks):
    wanted, tasks.left = undisturbed(lambda: xs.aracne(X)), 4
    with pytest.raises(KeyboardInterrupt):
        xs.aracne(X)
    stripes = sorted(tmp_path.glob("kept/*/*"))
    stripes[0].write_bytes(stripes[0].read_bytes()[:-40])
    stripes[1].write_bytes(b"")
    assert_same(xs.aracne(X), wanted)
    assert not any(path.exists() for path in stripes)


@pytest.mark.parametrize("make", [xs.regulatory_scores, lambda x: xs.mutual_information(x).clr()])
def test_the_order_in_which_tasks_finish_changes_no_fingerprint(make, monkeypatch):
    with xs.set_options(memory="50kB"):
        wanted, real = make(X).tiled().fingerprint(), sweep.stream
        monkeypatch.setattr(sweep, "stream", lambda *arguments: reversed(list(real(*arguments))))
        assert make(X).tiled().fingerprint() == wanted


def test_workers_keep_and_reuse_stripes(client, tmp_path, monkeypatch):
    wanted = xs.aracne(X)
    with xs.set_options(memory="100kB", checkpoint=tmp_path):
        with monkeypatch.context() as patched:
            patched.setattr(pruning, "_Job", None)  # fails once the sweep is over
            with pytest.raises(TypeError):
                xs.aracne(X)
        assert len(list(tmp_path.glob("*/*"))) > 1
        monkeypatch.setattr(levels, "_from_diagonal", None)
        assert_same(xs.aracne(X), wanted)
