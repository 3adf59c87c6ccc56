"""False and true edges of the conditional test at fdr=0.05, beside its dense statement in ../shared."""

import runpy
from collections import defaultdict

import numpy as np
import xarray as xr

import xshrink as xs
from benchmarks import harness
from tests.networks.graphs import found_pairs, random_graph

SEEDS = 40


def found_in(values):
    return found_pairs(xs.partial_correlation_network(xr.DataArray(values, dims=("gene", "sample"))))


def false_share(found, truth):
    return len(found - truth) / max(1, len(found))


def report(cases):
    """``cases(rng)`` yields names, values and true edges. The slow dense statement runs on the first seed."""
    dense = runpy.run_path(str(harness.SHARED / "sketches/conditional_test.py"))["conditional_edges"]
    shares, first = defaultdict(list), {}
    for seed in range(SEEDS):
        for name, values, truth in cases(np.random.default_rng(seed)):
            found = found_in(values)
            shares[name].append(false_share(found, truth))
            if seed == 0:
                theirs = dense(values)
                first[name] = (
                    f"first seed {len(found & truth)} of {len(truth)} true; "
                    f"dense {len(theirs & truth)} true, {false_share(theirs, truth):.1%} false"
                )
    for name, values in shares.items():
        harness.at_most(f"{name} ({first[name]}), mean false", 100 * np.mean(values), 5, "%")


def hard_cases():
    report(runpy.run_path(str(harness.SHARED / "sketches/conditional_test.py"))["cases"])


def random_graphs():
    def cases(rng):
        for p, n in [(300, 50), (300, 200), (300, 1000), (1000, 100), (2000, 50), (2000, 200), (2000, 1000)]:
            for degree in (1, 2, 4):
                yield f"{p} genes, {n} samples, degree {degree}", *random_graph(p, n, rng, degree)

    report(cases)


if __name__ == "__main__":
    harness.run_sections(hard_cases, random_graphs)
