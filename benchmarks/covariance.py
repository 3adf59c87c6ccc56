"""Partial-correlation networks against the bare matrix product, GeneNet, corpcor and CorALS."""

import tempfile

import numpy as np

import xshrink as xs
from benchmarks import harness


def cohort(n_genes, n_samples, seed=11):
    """Planted edges under five strong shared factors, as in real tissue."""
    rng = np.random.default_rng(seed)
    x = xs.simulate(n_genes, n_samples, seed=seed).compute().astype(float)
    return x + rng.normal(size=(n_genes, 5)) @ rng.normal(size=(5, n_samples)) / 4


def upper_triangle(values):
    """The bare float32 products, in the faster of two tile sizes."""
    single = np.asarray(values, np.float32)

    def tiles(side):
        out = np.empty((side, side), np.float32)
        for i in range(0, len(single), side):
            for j in range(i, len(single), side):
                a, b = single[i : i + side], single[j : j + side]
                np.matmul(a, b.T, out=out[: len(a), : len(b)])

    return min(harness.best_of(lambda side=side: tiles(side)) for side in (1000, 2000))


def floor():
    x = cohort(20_000, 500)
    bare = upper_triangle(x.values)
    whole = harness.best_of(lambda: xs.partial_correlation_network(x))
    harness.within("network, 20,000 x 500", whole, "float32 products", bare, 4)
    top = harness.best_of(lambda: xs.shrink_covariance(x).partial_correlation().network(top=200_000))
    harness.within("fit and network(top=200,000), 20,000 x 500", top, "float32 products", bare, 2.5)


def peers():
    x = cohort(5_000, 128)
    genenet = "network.test.edges(ggm.estimate.pcor(x, verbose = FALSE), plot = FALSE, verbose = FALSE)"
    theirs = harness.time_r(x.values.T, "library(GeneNet)", genenet)
    harness.faster(
        "network, 5,000 x 128", harness.best_of(lambda: xs.partial_correlation_network(x)), "GeneNet", theirs, 100
    )

    x = cohort(12_625, 128)
    theirs = harness.time_r(x.values.T, "library(corpcor)", "pcor.shrink(x, verbose = FALSE)")
    ours = harness.best_of(lambda: xs.shrink_covariance(x).partial_correlation().sel(x["gene"]))
    harness.faster("all partial correlations in memory, 12,625 x 128", ours, "corpcor", theirs, 20)

    count = 12_625 * 12_624 // 2000
    ours = harness.best_of(lambda: xs.shrink_covariance(x, shrinkage=0).correlation().network(top=count))
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/x.npy", x.values.T)
        code = f"""
import os, time, numpy as np
from corals.correlation.topk.default import cor_topk
x = np.load("{folder}/x.npy")
cor_topk(x[:, :500], k=0.001, n_jobs=os.cpu_count())
start = time.perf_counter()
cor_topk(x, k=0.001, n_jobs=os.cpu_count())
print(time.perf_counter() - start)"""
        harness.faster(
            "top 0.1% of correlations, 12,625 x 128", ours, "CorALS", harness.time_python_peer("corals", code), 10
        )


def selection():
    x = xs.simulate(60_000, 500)
    matrix, genes = xs.shrink_covariance(x).partial_correlation(), x["gene"].values
    adjacent, scattered = (
        harness.best_of(lambda some=some: matrix.sel(some), 50) for some in (genes[:20], genes[::3000])
    )
    harness.within("sel of 20 scattered genes of 60,000", scattered, "20 adjacent", adjacent, 3)


def memory():
    with tempfile.TemporaryDirectory() as folder:
        xs.save(xs.simulate(60_000, 500).astype(float), f"{folder}/x.zarr")
        peak = harness.peak_memory(f"import xshrink as xs; xs.partial_correlation_network(xs.load('{folder}/x.zarr'))")
    harness.at_most("peak memory, 60,000 x 500 from Zarr to a network", peak, 1.5, " GB")


if __name__ == "__main__":
    harness.run_sections(floor, peers, selection, memory)
