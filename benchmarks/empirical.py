"""The empirical null and the covariance targets.

python -m benchmarks.empirical [speed] [scale] [calibration] [targets]
"""

import numpy as np
import xarray as xr

import xshrink as xs
from benchmarks.harness import at_most, best_of, faster, peak_memory, run_sections, time_r
from xshrink.kernels.targets import TARGETS


def speed():
    x = xs.simulate(5000, 128, n_groups=1).compute()
    ours = best_of(lambda: xs.partial_correlation_network(x, test="empirical", local_fdr=0.2))
    test = "network.test.edges(ggm.estimate.pcor(x, verbose = FALSE), plot = FALSE, verbose = FALSE)"
    faster("Empirical test, 5,000 x 128", ours, "GeneNet", time_r(x.values.T, "library(GeneNet)", test), 100)


def scale():
    setup = "import xshrink as xs; xs.set_options(memory='400MB'); x = xs.simulate(60_000, 300, n_groups=1)\n"
    for job, code in {
        "Empirical test with directions": "xs.partial_correlation_network(x, test='empirical', directions=True)",
        "GeneMatrix.score": "xs.shrink_covariance(x).partial_correlation().score(xs.planted_edges(x))",
    }.items():
        at_most(f"{job}, 60,000 x 300, peak memory", peak_memory(setup + code), 1, " GB")


def calibration():
    """What q < 0.05 lets through. Only the last two lines have a target: the edges' rate is known to be higher."""
    for shape in (300, 50), (300, 200), (300, 1000), (2000, 200):
        cohorts = [xs.simulate(*shape, seed=seed, n_groups=1).compute() for seed in range(3)]
        for test in "empirical", "conditional":
            scores = [xs.partial_correlation_network(x, test=test).score(xs.planted_edges(x)) for x in cohorts]
            precision, recall = (np.mean([score[name] for score in scores]) for name in ("precision", "recall"))
            print(f"{shape[0]} x {shape[1]}, {test}: {1 - precision:.1%} of edges false, {recall:.1%} of true found")
    rng, changed = np.random.default_rng(0), np.arange(10_000) < 500
    for width in 1, 2:
        calls = [xs.empirical_null(width * rng.normal(4 * changed))["q_value"].values < 0.05 for _ in range(20)]
        false = np.mean([(~changed[call]).mean() for call in calls])
        at_most(f"False calls among z statistics whose null has sd {width}", false, 0.06)


def targets():
    """Squared error over the sample covariance's, for 100 genes and 20 samples."""
    rng, steps = np.random.default_rng(0), np.abs(np.subtract.outer(range(100), range(100)))
    deviation = rng.lognormal(0, 0.3, 100)
    for name, correlation in {"chain": 0.5**steps, "shared factor": np.where(steps, 0.3, 1)}.items():
        truth = correlation * np.outer(deviation, deviation)
        draws = [np.linalg.cholesky(truth) @ rng.normal(size=(100, 20)) for _ in range(50)]
        plain = np.sum([(np.cov(values) - truth) ** 2 for values in draws])
        for target in "correlation", *TARGETS:
            fits = (xs.shrink_covariance(xr.DataArray(v, dims=("gene", "sample")), target=target) for v in draws)
            error = np.sum([(fit.covariance().sel(range(100)).values - truth) ** 2 for fit in fits])
            at_most(f"Relative error of {target}, {name}", error / plain, 1)


if __name__ == "__main__":
    with xs.set_options(progress=False):
        run_sections(speed, scale, calibration, targets)
