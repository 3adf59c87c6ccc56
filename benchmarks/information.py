"""Speed, memory and calibration of mutual information, pruning and ARACNE."""

import os
import subprocess
import sys
import time

import dask
import numpy as np
import xarray as xr
from scipy.stats import random_table

import xshrink as xs
from benchmarks import harness
from xshrink.kernels.dependence import independence_p_values

AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi2,+popcnt"}


def cohort(n_genes, n_samples, factors=8):
    """Genes whose variance is mostly that of a few shared factors."""
    rng = np.random.default_rng(0)
    values = rng.standard_normal((n_genes, factors), np.float32) @ rng.standard_normal((factors, n_samples), np.float32)
    return labelled(values + rng.standard_normal(values.shape, np.float32))


def labelled(values):
    return xr.DataArray(values, dims=("gene", "sample"), coords={"gene": np.arange(len(values))})


def seconds(function):
    return harness.best_of(function, repeats=1, warm_up=False)


def kernel():
    """One core. The sweep screens in float32, and gives its strongest 1,000 pairs in float64."""
    sys.path.insert(0, str(harness.SHARED / "sketches"))
    sys.dont_write_bytecode = True
    from mi_tile import plain_tile

    avx2 = os.environ.get("NUMBA_CPU_NAME") == "haswell"
    for n_genes, n, bins, target in [(8192, 500, 8, 10 if avx2 else 20), (2048, 10_000, 16, 4)]:
        matrix = xs.mutual_information(cohort(n_genes, n), bins=bins)
        measure, genes = matrix.tiled().measure, np.arange(1024)
        block = matrix.tiled().operand.take(genes)
        codes, out = np.ascontiguousarray(block[:, :-1]), np.empty((32, len(genes)))
        plain = harness.best_of(lambda: plain_tile(codes[:32], codes, bins, out)) / out.size  # noqa: B023

        def per_pair(make):
            sides = lambda: (measure.prepare(block, genes) for _ in range(2))  # noqa: B023, E731
            return harness.best_of(lambda: make(*sides())) / len(genes) ** 2  # noqa: B023

        job = f"A pair of {n:,} samples in {bins} bins{', AVX2' * avx2}"
        exact = per_pair(measure.tile)
        swept = per_pair(measure.screen) if measure.screen_error else exact
        harness.faster(f"{job}, in a tile as sweeps make it", swept, "plain_tile", plain, target)
        with dask.config.set(num_workers=1):
            whole = harness.best_of(lambda: matrix.network(top=1000), 1) / (n_genes * (n_genes - 1) / 2)  # noqa: B023
        print(f"  {plain / whole:.3g}x in a whole sweep; {plain / exact:.3g}x with every value in float64")


def without_avx512():
    subprocess.run([sys.executable, "-m", "benchmarks.information", "kernel"], env=os.environ | AVX2, check=True)


def infotheo():
    x = cohort(4096, 500)
    setup = "library(infotheo); d <- discretize(t(x), nbins = 8)"
    theirs = harness.time_r(x.values[:200], setup, 'mutinformation(d, method = "shrink")') / (200 * 199 / 2)
    with dask.config.set(num_workers=1):
        ours = harness.best_of(lambda: xs.mutual_information(x).network(top=1000)) / (4096 * 4095 / 2)
    harness.faster("A pair of 500 samples on one core, with binning", ours, "infotheo", theirs, 500)


def pruning():
    matrix = xs.mutual_information(cohort(2000, 500))
    values = matrix.to_xarray().values * (1 - np.eye(2000))
    theirs = harness.time_r(np.maximum(values, values.T), "library(parmigene)", "aracne.m(x, 0.15)")
    for tolerance in (0, 0.15):
        ours = harness.best_of(lambda: matrix.prune(tolerance=tolerance))  # noqa: B023
        harness.faster(f"Pruning 2,000 genes at tolerance {tolerance}, with their MI", ours, "parmigene", theirs, 50)


def whole_call():
    x = cohort(20_000, 500)
    matrix = xs.mutual_information(x)
    xs.aracne(x[:600])
    sweep = harness.best_of(lambda: matrix.network(top=1000), repeats=1)
    harness.within("aracne, 20,000 x 500", harness.best_of(lambda: xs.aracne(x), 2, False), "one sweep", sweep, 3.5)
    code = "import xshrink as xs; from benchmarks.information import cohort; xs.aracne(cohort(20_000, 500))"
    harness.at_most("Its peak memory", harness.peak_memory(code), 2, " GB")


def regulators():
    x = cohort(30_000, 500)
    xs.aracne(x[:600], regulators=range(40), resamples=1)
    for resamples in (None, 100):
        start = time.process_time()
        wall = seconds(lambda: xs.aracne(x, regulators=range(2000), resamples=resamples))  # noqa: B023
        used = time.process_time() - start
        print(f"aracne, 30,000 x 500, 2,000 regulators, resamples={resamples}: {wall:.3g} s, {used:.3g} core-seconds")
    print("  SJARACNe's authors give 275 core-seconds for one such network, with a costlier estimator.")


def independent_genes(kind, shape, rng):
    if kind == "mix":
        kinds = ["Gaussian", "heavy-tailed", "counts"]
        return np.vstack([independent_genes(each, (shape[0] // 3, shape[1]), rng) for each in kinds])
    if kind == "counts":
        return (1.0 + rng.poisson(2, shape)) * (rng.random(shape) > rng.uniform(0.5, 0.98, (shape[0], 1)))
    return rng.normal(size=shape) if kind == "Gaussian" else rng.standard_t(2, shape)


def calibration(runs=30):
    for kind in ("Gaussian", "heavy-tailed", "counts", "mix"):
        for covariates in (None, ["batch", "age"]):
            empty = 0
            for seed in range(runs):
                rng, n = np.random.default_rng(seed), (50, 200, 500)[seed % 3]
                x = labelled(independent_genes(kind, (900, n), rng))
                x = x.assign_coords(batch=("sample", rng.choice(list("abc"), n)), age=("sample", rng.gamma(2, 1, n)))
                empty += not len(xs.aracne(x, covariates=covariates))
            harness.at_least(f"Empty networks of independent genes, {kind}, covariates {covariates}", empty / runs, 0.9)


def tails(size=2000, steps=30):
    """The true rate of tiny p-values, by splitting: each round keeps the most extreme tables and reshuffles them."""
    even, sparse = [63] * 4 + [62] * 4, [400, 50, 35, 15, 0, 0, 0, 0]
    for name, rows, columns in [("full", even, even), ("sparse and full", sparse, even), ("sparse", sparse, sparse)]:
        rng, rate, worst, level = np.random.default_rng(0), 1.0, 0.0, 1.0
        tables = random_table(rows, columns, seed=0).rvs(size, method="boyett").astype(np.int32)
        while level > 1e-11:
            p_values = independence_p_values(tables)
            level = np.quantile(p_values, 0.25)
            rate *= np.mean(p_values <= level)
            worst = max(worst, rate / level)
            tables = rng.choice(tables[p_values <= level], len(tables))
            for _ in range(steps):
                proposed = reshuffled(tables, np.count_nonzero(rows), np.count_nonzero(columns), rng)
                accepted = independence_p_values(proposed, cut=level) <= level
                tables[accepted] = proposed[accepted]
        print(f"{name} tables: true rate over p-value {rate / level:.2g} at p = {level:.1g}, at most {worst:.2g} above")


def reshuffled(tables, n_rows, n_columns, rng):
    """Draw one 2 x 2 part of each table again given its margins, which leaves the null distribution as it is."""
    tables, k = tables.copy(), np.arange(len(tables))
    (a, b), (c, d) = (rng.random((count, len(k))).argsort(axis=0)[:2] for count in (n_rows, n_columns))
    top, bottom = tables[k, a, c] + tables[k, a, d], tables[k, b, c] + tables[k, b, d]
    change = rng.hypergeometric(top, bottom, tables[k, a, c] + tables[k, b, c]) - tables[k, a, c]
    for row, column, sign in [(a, c, 1), (a, d, -1), (b, c, -1), (b, d, 1)]:
        tables[k, row, column] += sign * change
    return tables


if __name__ == "__main__":
    harness.run_sections(kernel, without_avx512, infotheo, pruning, whole_call, calibration, tails, regulators)
