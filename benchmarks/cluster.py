"""Jobs several times the cluster's memory, on real ``dask worker`` processes of 1 GB and one thread each.

It writes about 25 GB under the temporary directory. Each job has fresh workers and a fresh client, whose peak
resident memory is reported.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

import xshrink as xs
from benchmarks import harness
from tests.faults.processes import Cluster

CLIENT = """
import json, os, time
from distributed import Client
import xshrink as xs
from benchmarks.harness import own_peak_memory

with Client(scheduler_file={file!r}) as client:
    client.wait_for_workers({workers})
    {warm_up}
    before, start = client.run(os.getpid), time.perf_counter()
    {job}
    seconds = time.perf_counter() - start
    survived = client.run(os.getpid) == before
    print(json.dumps([seconds, own_peak_memory(), max(client.run(own_peak_memory).values()), survived]))
"""
WARM_UP = "w = xs.simulate(6000, 500); xs.partial_correlation_network(w); xs.aracne(w); del w"


def measure(name, job, folder, workers=2, warm_up="pass"):
    with tempfile.TemporaryDirectory() as own, Cluster(own) as cluster:
        for _ in range(workers):
            cluster.add_worker("1GB")
        code = CLIENT.format(file=cluster.file, workers=workers, job=job, warm_up=warm_up)
        environment = os.environ | {"PYTHONPATH": str(harness.ROOT)}
        done = subprocess.run([sys.executable, "-c", code], cwd=folder, env=environment, capture_output=True, text=True)
        if done.returncode:
            print(f"{name}: FAILED\n{done.stderr[-1500:]}", flush=True)
            return np.nan
    seconds, client, worker, survived = json.loads(done.stdout.splitlines()[-1])
    fate = "no worker killed" if survived else "WORKER KILLED"
    harness.at_most(f"{name}: {seconds:.3g} s, {fate}, worker {worker:.2f} GB, client", client, 1, " GB")
    return seconds


def sample_major():
    with tempfile.TemporaryDirectory() as folder:
        x = xs.simulate(20_000, 100_000, n_groups=4)
        xs.save(x.chunk(gene=-1).T, f"{folder}/x.zarr")
        counts = "(2 ** xs.load('x.zarr')).round()"
        jobs = {
            "differential expression": "xs.differential_expression(xs.load('x.zarr'), 'group').compute()",
            "log_cpm, saved": f"xs.save(xs.log_cpm({counts}).astype('float32'), 'cpm.zarr')",
            "shrunken centroids with 10-fold tuning": "xs.NearestShrunkenCentroids().fit(xs.load('x.zarr'), 'group')",
            "k-means, one start": "xs.ShrinkageKMeans(4, n_init=1).fit(xs.load('x.zarr'))",
        }
        for name, job in jobs.items():
            measure(f"20,000 x 100,000, {name}", job, folder)


def networks(shape, folder, **options):
    path = "{}x{}.zarr".format(*shape)
    if not Path(folder, path).exists():
        xs.save(xs.simulate(*shape, n_groups=1), f"{folder}/{path}")
    where = "{:,} x {:,}".format(*shape) + (f" on {options['workers']} worker(s)" if "workers" in options else "")
    methods = ("partial_correlation_network", "aracne")
    return np.array([measure(f"{where}, {m}", f"xs.{m}(xs.load('{path}'))", folder, **options) for m in methods])


def many_genes():
    with tempfile.TemporaryDirectory() as folder:
        small, large = networks((6_000, 1_000), folder), networks((60_000, 1_000), folder)
        for name, growth in zip(("partial correlations", "ARACNE"), large / small, strict=True):
            harness.at_most(f"{name}, time at ten times the genes", growth, 100, "x")
        job = "xs.save(xs.shrink_covariance(xs.load('60000x1000.zarr')[:30_000]).partial_correlation(), 'm.zarr')"
        measure("a saved 30,000 x 30,000 matrix", job, folder)


def both_large():
    with tempfile.TemporaryDirectory() as folder:
        xs.save(xs.simulate(16_000, 14_000, n_groups=1), f"{folder}/x.zarr")
        job = "x = xs.load('x.zarr'); assert len(xs.partial_correlation_network(x)) >= len(xs.planted_edges(x))"
        measure("16,000 x 14,000, partial_correlation_network", job, folder)


def write_cells(path, n_cells, n_genes=20_000, stored=500, step=20_000):
    """Counts in CSR form, with one stored value in each run of 40 genes. A cell's kind doubles some genes."""
    import anndata

    rng, run = np.random.default_rng(0), n_genes // stored
    kinds = np.arange(n_cells) % 10
    obs = pd.DataFrame({"kind": pd.Categorical(kinds.astype(str))}, index=[f"cell{k}" for k in range(n_cells)])
    anndata.AnnData(obs=obs, var=pd.DataFrame(index=[f"G{k}" for k in range(n_genes)])).write_h5ad(path)
    with h5py.File(path, "a") as file:
        group = file.create_group("X")
        group.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": (n_cells, n_genes)})
        group["indptr"] = np.arange(n_cells + 1) * stored
        data, indices = (
            group.create_dataset(name, n_cells * stored, kind) for name, kind in [("data", "f4"), ("indices", "i4")]
        )
        for start in range(0, n_cells, step):
            genes = np.arange(stored, dtype=np.int32) * run + rng.integers(0, run, (step, stored), np.int32)
            counts = rng.integers(1, 4, genes.shape, np.int8) << (genes % 200 == kinds[start : start + step, None])
            span = slice(start * stored, (start + step) * stored)
            data[span], indices[span] = counts.ravel(), genes.ravel()


def many_cells():
    read = "xs.log_normalize(xs.read_expression('cells.h5ad'))"
    top = f"xs.filter_genes({read}, top=2000)"
    jobs = {
        "differential expression": f"xs.differential_expression({read}, 'kind').compute()",
        "top 2,000 genes, partial_correlation_network": f"xs.partial_correlation_network({top})",
        "top 2,000 genes, aracne": f"xs.aracne({top})",
    }
    seconds = []
    for n_cells in (100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as folder:
            write_cells(f"{folder}/cells.h5ad", n_cells)
            seconds.append(
                [measure(f"sparse h5ad of {n_cells:,} cells, {name}", job, folder) for name, job in jobs.items()]
            )
    for name, growth in zip(jobs, np.divide(seconds[1], seconds[0]), strict=True):
        harness.at_most(f"{name}, time at ten times the cells", growth, 10, "x")


def scaling():
    """The client and the scheduler need cores of their own for this to be fair."""
    counts = [count for count in (1, 2, 4, 8) if count <= max(2, os.cpu_count() - 2)]
    with tempfile.TemporaryDirectory() as folder:
        seconds = [networks((40_000, 1_000), folder, workers=count, warm_up=WARM_UP) for count in counts]
    for name, gain in zip(("partial correlations", "ARACNE"), seconds[0] / seconds[1], strict=True):
        harness.at_least(f"{name}, two workers against one", gain, 1.8, "x")


if __name__ == "__main__":
    harness.run_sections(sample_major, many_genes, both_large, many_cells, scaling)
