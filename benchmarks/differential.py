"""Differential expression: ``python -m benchmarks.differential [calibration] [cells] [limma] [scanpy] [zarr]``."""

import tempfile

import numpy as np
import pandas as pd
import scipy.sparse
import xarray as xr

import xshrink as xs
from benchmarks import harness
from xshrink.kernels.sparse import SparseBlock

DIMS = ("gene", "sample")
SCANPY = """
import time, anndata, numpy, pandas, scanpy, scipy.sparse
data = anndata.AnnData(scipy.sparse.load_npz("{folder}/x.npz"))
data.obs["group"] = pandas.Categorical(numpy.load("{folder}/group.npy").astype(str))
times = []
for _ in range(3):
    start = time.perf_counter()
    scanpy.tl.rank_genes_groups(data, "group", method="t-test")
    times.append(time.perf_counter() - start)
print(min(times))
"""


def calibration():
    rng = np.random.default_rng(0)
    rates = rng.lognormal(3, 2, (4000, 1)) * rng.lognormal(0, 0.3, 100)
    counts = rng.poisson(rates * rng.gamma(5, 0.2, rates.shape))
    data = {
        name: xs.read_expression(harness.SHARED / f"reference/data/{name}.tsv.gz") for name in ("singh2002", "khan2001")
    }
    data["log counts"] = xs.log_cpm(xr.DataArray(counts, dims=DIMS))
    for name, x in data.items():
        for a, b in [(4, 4), (8, 23), (40, 40)]:
            group = np.repeat(["a", "b", ""], [a, b, x.sizes["sample"] - a - b])
            p = np.array(
                [xs.differential_expression(x, rng.permutation(group), ("a", "b"))["p_value"] for _ in range(200)]
            )
            p, case = p[~np.isnan(p)], f"{name}, {a} and {b}"
            harness.at_most(f"{case}: p < 0.05", 100 * (p < 0.05).mean(), 6, "%")
            if a == b:
                harness.at_least(f"{case}: p < 0.05", 100 * (p < 0.05).mean(), 3.5, "%")
            harness.at_most(f"{case}: p < 0.001", 100 * (p < 0.001).mean(), 0.2, "%")


def cells():
    rng, n_markers = np.random.default_rng(0), 20
    rates = rng.lognormal(-3, 1.8, (4000, 1)) * rng.lognormal(0, 0.4, 3000)

    def cohort(rates):
        counts = scipy.sparse.csc_array(rng.poisson(rates * rng.gamma(2, 0.5, rates.shape)))
        return xs.log_normalize(xr.DataArray(SparseBlock(counts), dims=DIMS))

    null = cohort(rates)
    batch = pd.DataFrame({"batch": np.array(list("uvw"))[np.arange(3000) % 3]})
    for size in (10, 30, 150):
        group = np.arange(3000) < size
        labellings = [rng.permutation(group) for _ in range(20)]
        for name, covariates in {"": None, ", with a batch": batch}.items():
            runs = [xs.differential_expression(null, g, (True, False), covariates=covariates) for g in labellings]
            calls = [int((run["q_value"] < 0.05).sum()) for run in runs]
            harness.at_most(f"{size} cells{name}: false calls in 20 relabellings {calls}", sum(calls), 0)
        planted = rates.copy()
        planted[:n_markers] = np.where(group, 6, 0.2)
        statistic = xs.differential_expression(cohort(planted), group, (True, False))["statistic"].values
        harness.at_least(
            f"{size} cells: markers in the top 20", (np.argsort(-statistic)[:n_markers] < n_markers).sum(), 19
        )


def limma():
    x = xs.simulate(20_000, 2_000).astype(float).compute()
    theirs = harness.time_r(
        x.values, "library(limma); d <- cbind(1, 0:1999 %% 2)", "eBayes(lmFit(x, d))", harness.SYSTEM_R
    )
    for method in ("shrinkage", "moderated"):
        ours = harness.best_of(lambda method=method: xs.differential_expression(x, "group", ("A", "B"), method=method))
        harness.faster(f"20,000 x 2,000, {method}", ours, "limma", theirs, 10)


def scanpy():
    import anndata

    rng, n_cells, n_genes, stored = np.random.default_rng(0), 50_000, 20_000, 1000
    genes = rng.integers(0, 20, (n_cells, stored), np.int32) + np.arange(0, n_genes, 20, dtype=np.int32)
    starts = np.arange(0, genes.size + 1, stored, dtype=np.int32)
    matrix = scipy.sparse.csr_matrix(
        (rng.random(genes.size, np.float32) + 0.5, genes.ravel(), starts), (n_cells, n_genes)
    )
    group = rng.integers(0, 20, n_cells)
    x = xs.read_expression(anndata.AnnData(matrix))
    ours = harness.best_of(lambda: xs.differential_expression(x, group).compute())
    with tempfile.TemporaryDirectory() as folder:
        scipy.sparse.save_npz(f"{folder}/x.npz", matrix, compressed=False)
        np.save(f"{folder}/group.npy", group)
        theirs = harness.time_python_peer("scanpy", SCANPY.format(folder=folder))
    harness.faster("50,000 cells x 20,000 genes, 20 groups", ours, "scanpy", theirs, 2)


def zarr():
    with tempfile.TemporaryDirectory() as folder:
        xs.save(xs.simulate(20_000, 20_000), f"{folder}/x.zarr")
        x = xs.load(f"{folder}/x.zarr")
        ours = harness.best_of(lambda: xs.differential_expression(x, "group", ("A", "B")).compute())
        harness.within("20,000 x 20,000 from Zarr", ours, "read and sum", harness.best_of(x.data.sum().compute), 1.3)


if __name__ == "__main__":
    harness.run_sections(calibration, cells, limma, scanpy, zarr)
