"""Data with known regulatory edges, and the forest that the network methods are compared with."""

import time
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from benchmarks.harness import SHARED

SEARCHED = ["dream4_net1", "dream4_net2", "dream4_net3", "ecoli_m3d"]
HELD_OUT = ["dream4_net4", "dream4_net5", "kinetic"]  # not scored until the recipe of regulatory_scores was fixed
TREES = 300


class Case(NamedTuple):
    x: xr.DataArray
    known: pd.DataFrame
    regulators: list | None


def case(name):
    if name == "kinetic":
        return kinetic()
    table = pd.read_csv(SHARED / f"benchmarks/{name}_expression.tsv.gz", sep="\t", index_col=0)
    known = pd.read_csv(SHARED / f"benchmarks/{name}_edges.tsv.gz", sep="\t")
    regulators = sorted(set(known["regulator"])) if name == "ecoli_m3d" else None
    return Case(_labelled(table.to_numpy(), table.index), known, regulators)


def kinetic(n_genes=300, n_regulators=40, n_samples=200, seed=2718):
    """Log steady states of Hill kinetics, with hubs, unseen regulator activity, hidden factors and noise."""
    rng = np.random.default_rng(seed)
    genes = np.array([f"g{gene:03}" for gene in range(n_genes)], object)
    reach, hidden = rng.pareto(1.5, n_regulators) + 0.2, rng.normal(size=(3, n_samples))
    level, activity, edges = np.zeros((n_genes, n_samples)), np.zeros((n_regulators, n_samples)), []
    for gene in range(n_genes):
        earlier = min(gene, n_regulators)
        count = min(earlier, rng.poisson(0.8) + (gene >= n_regulators))
        level[gene] = rng.normal(0, 0.4, n_samples) + rng.normal(0, 0.15, 3) @ hidden
        for parent in rng.choice(earlier, count, False, reach[:earlier] / reach[:earlier].sum()) if count else ():
            slope = rng.uniform(1, 4) * rng.choice([-1, 1])
            bound = 1 / (1 + np.exp(-slope * (activity[parent] - rng.normal(0, 0.3))))
            level[gene] += np.log(rng.uniform(0.1, 0.5) + bound)
            edges.append((genes[parent], genes[gene]))
        if gene < n_regulators:
            activity[gene] = level[gene] - level[gene].mean() + rng.normal(0, 0.3, n_samples)
    x = _labelled(level + rng.normal(0, 0.25, level.shape), genes)
    return Case(x, pd.DataFrame(edges, columns=["regulator", "target"]), list(genes[:n_regulators]))


def forest(data, trees=TREES):
    """GENIE3's scheme: the variance that each regulator explains in a forest for each standardised gene.

    Gives regulators x genes, which is not symmetric, and the CPU seconds that it took on one core.
    """
    from sklearn.ensemble import RandomForestRegressor

    start, genes = time.process_time(), data.x.get_index("gene")
    values = ((data.x - data.x.mean("sample")) / data.x.std("sample")).values
    rows = np.arange(len(genes)) if data.regulators is None else genes.get_indexer(data.regulators)
    scores = np.zeros((len(rows), len(genes)))
    for gene in range(len(genes)):
        model = RandomForestRegressor(trees, max_features="sqrt", random_state=gene)
        scores[rows != gene, gene] = model.fit(values[rows[rows != gene]].T, values[gene]).feature_importances_
    return scores, time.process_time() - start


def kept_forest(name, folder):
    """The forest's scores and seconds, grown only if ``folder`` does not have them."""
    path = folder / f"forest.{name}.npz"
    if not path.exists():
        scores, seconds = forest(case(name))
        folder.mkdir(parents=True, exist_ok=True)
        np.savez(path, scores=scores, seconds=seconds)
    with np.load(path) as kept:
        return kept["scores"], float(kept["seconds"])


def _labelled(values, genes):
    return xr.DataArray(values, dims=("gene", "sample"), coords={"gene": np.array(genes, object)})
