"""Preparing counts, against edgeR and scanpy. Sections: accuracy, edger, scanpy."""

import subprocess

import numpy as np
import scipy.sparse
import xarray as xr

import xshrink as xs
from benchmarks.harness import SYSTEM_R, at_most, best_of, faster, run_sections, time_python_peer, time_r
from xshrink.kernels.sparse import SparseBlock

SCANPY = """
import time, warnings, anndata, numpy as np, scanpy as sc, scipy.sparse
warnings.simplefilter("ignore")
counts = anndata.AnnData(scipy.sparse.load_npz("{folder}/x.npz"))
counts.obs["donor"] = (np.arange(counts.n_obs) % 50).astype(str)
counts.obs["donor"] = counts.obs["donor"].astype("category")
def normalize(a):
    sc.pp.normalize_total(a)
    sc.pp.log1p(a)
times = []
for _ in range(3):
    a = counts.copy()
    {setup}
    start = time.perf_counter()
    {timed}
    times.append(time.perf_counter() - start)
{after}
print(min(times))
"""


def labelled(values, dims=("gene", "sample")):
    names = {dim: [f"{dim}{k}" for k in range(size)] for dim, size in zip(dims, values.shape, strict=True)}
    return xr.DataArray(values, names, dims)


def bulk(n_genes, n_samples, level=3):
    rng = np.random.default_rng(0)
    means = rng.lognormal(level, 2, (n_genes, 1)) * rng.lognormal(0, 0.3, n_samples)
    return labelled(rng.poisson(means * rng.gamma(5, 0.2, means.shape)).astype(np.int32))


def cells(n_genes, n_cells):
    """Cells x genes as CSR, 5% of it stored, as in an AnnData."""
    rng = np.random.default_rng(0)
    draw = {"rng": rng, "format": "csr", "dtype": np.float32, "data_sampler": lambda size: rng.geometric(0.5, size)}
    parts = [scipy.sparse.random_array((1000, n_genes), density=0.05, **draw) for _ in range(n_cells // 1000)]
    x = labelled(SparseBlock(scipy.sparse.vstack(parts, format="csr")), ("sample", "gene"))
    return x.assign_coords(donor=("sample", np.arange(n_cells) % 50))


def in_scanpy(x, folder, timed, setup="pass", after=""):
    scipy.sparse.save_npz(f"{folder}/x.npz", scipy.sparse.csr_matrix(x.data.matrix), compressed=False)
    return time_python_peer("scanpy", SCANPY.format(folder=folder, setup=setup, timed=timed, after=after))


def accuracy(folder):
    for name, x in {"deep": bulk(20_000, 40), "shallow": bulk(20_000, 40, -1), "empty": bulk(5000, 200, -6)}.items():
        x.values.T.astype(float).tofile(f"{folder}/x")
        code = f"""suppressMessages(library(edgeR))
            y <- DGEList(matrix(readBin("x", "double", {x.size}), {len(x)}))
            writeBin(c(cpm(y, log = TRUE), cpm(calcNormFactors(y), log = TRUE)), "y")"""
        subprocess.run([SYSTEM_R, "-e", code], cwd=folder, check=True)
        for tmm, theirs in zip((False, True), np.fromfile(f"{folder}/y").reshape(2, *x.T.shape), strict=True):
            error = np.abs(xs.log_cpm(x, tmm=tmm).values.T - theirs).max()
            at_most(f"log_cpm, {name} libraries, tmm={tmm}: largest difference from edgeR", error, 1e-8)
    x = cells(2000, 2000).astype(np.float64)
    in_scanpy(x, folder, "normalize(a)", after=f"np.save('{folder}/y.npy', a.X.toarray())")
    error = np.abs(xs.log_normalize(x).values - np.load(f"{folder}/y.npy")).max()
    at_most("log_normalize: largest difference from scanpy", error, 1e-8)


def edger():
    x = bulk(20_000, 1000)
    for tmm, call in {False: "cpm(x, log = TRUE)", True: "cpm(calcNormFactors(DGEList(x)), log = TRUE)"}.items():
        ours = best_of(lambda tmm=tmm: xs.log_cpm(x, tmm=tmm))
        faster(f"log_cpm, 20,000 x 1,000, tmm={tmm}", ours, "edgeR", time_r(x, "library(edgeR)", call, SYSTEM_R), 2)


def scanpy(folder):
    x = cells(20_000, 40_000)
    logs = xs.log_normalize(x)
    variable = "sc.pp.highly_variable_genes(a, n_top_genes=2000, subset=True)"
    for job, ours, setup, theirs in [
        ("log_normalize", lambda: xs.log_normalize(x), "pass", "normalize(a)"),
        (
            "expressed genes",
            lambda: xs.filter_genes(x, min_samples=2000),
            "pass",
            "sc.pp.filter_genes(a, min_cells=2000)",
        ),
        ("top genes", lambda: xs.filter_genes(logs, top=2000, adjust_for_mean=True), "normalize(a)", variable),
        ("pseudobulk", lambda: xs.pseudobulk(x, "donor"), "pass", "sc.get.aggregate(a, 'donor', 'sum')"),
    ]:
        faster(f"{job}, sparse 20,000 x 40,000", best_of(ours), "scanpy", in_scanpy(x, folder, theirs, setup), 2)


if __name__ == "__main__":
    run_sections(accuracy, edger, scanpy)
