"""Load exported networks in decoupler, pyviper and networkx, and recover planted regulator activity with them."""

import tempfile

import numpy as np
import pandas as pd
import xarray as xr

import xshrink as xs
from benchmarks.harness import at_least, at_most, time_python_peer

REGULATORS = ['TF "quoted"', "TF,comma", "TF<1>", "=TF", "TF β"]
TARGETS = 40

CONSUMERS = """
import os, warnings
warnings.simplefilter("ignore")
import anndata, decoupler, networkx, pandas as pd, pyviper
os.chdir({folder!r})
data = pd.read_csv("data.tsv", sep="\\t", index_col=0)
for name in {names!r}:
    regulons = pd.read_csv(f"{{name}}.decoupler.tsv", sep="\\t")
    decoupler.mt.ulm(data, regulons)[0].to_csv(f"{{name}}.decoupler.csv")
    interactome = pyviper.Interactome(name, f"{{name}}.pyviper.tsv")
    options = dict(min_targets=5, verbose=False, return_as_df=True)
    pyviper.viper(anndata.AnnData(data), interactome, **options).to_csv(f"{{name}}.pyviper.csv")
    graph = networkx.read_graphml(f"{{name}}.graphml")
    networkx.to_pandas_edgelist(graph).to_csv(f"{{name}}.networkx.csv")
    pd.Series(networkx.pagerank(graph, weight=None)).to_csv(f"{{name}}.pagerank.csv")
print(0)
"""


def cohort(n_samples=400):
    """Half of each regulator's targets are repressed, so that activity is lost unless the signs arrive."""
    rng = np.random.default_rng(0)
    activity = rng.normal(size=(len(REGULATORS), n_samples))
    effects = np.kron(np.eye(len(REGULATORS)), np.resize([1, -1], (TARGETS, 1)))
    targets = effects @ activity + rng.normal(size=(len(effects), n_samples))
    genes = REGULATORS + [f"target '{k}', <\"{k}\">" for k in range(len(targets))]
    coords = {"gene": genes, "sample": [f"s{k}" for k in range(n_samples)]}
    return xr.DataArray(np.vstack([activity, targets]), coords, ("gene", "sample"))


def pairs(edges):
    ends = edges[["source", "target"]].to_numpy()
    return dict(zip(map(frozenset, ends), edges["weight"], strict=True))


def main(folder):
    x = cohort()
    data = x.to_pandas().T
    data.to_csv(f"{folder}/data.tsv", sep="\t")
    networks = {
        "aracne": xs.aracne(x, regulators=REGULATORS),
        "partial_correlation": xs.partial_correlation_network(x, regulators=REGULATORS),
    }
    for name, network in networks.items():
        network.export(f"{folder}/{name}.graphml")
        for format in ("decoupler", "pyviper"):
            network.export(f"{folder}/{name}.{format}.tsv", format)
    time_python_peer("consumers", CONSUMERS.format(folder=folder, names=list(networks)))

    def result(name):
        return pd.read_csv(f"{folder}/{name}.csv", index_col=0, float_precision="round_trip")

    for name, network in networks.items():
        for consumer in ("decoupler", "pyviper"):
            agreement = result(f"{name}.{consumer}")[REGULATORS].corrwith(data[REGULATORS]).min(skipna=False)
            at_least(f"{name} in {consumer}: least correlation with the planted activity", agreement, 0.9)
        changed = pairs(result(f"{name}.networkx")).items() ^ pairs(network.edges).items()
        at_most(f"{name} in networkx: edges that differ, of {len(network)}", len(changed), 0)
        hubs = result(f"{name}.pagerank").iloc[:, 0].nlargest(len(REGULATORS)).index
        at_least(f"{name} in networkx: regulators among the 5 highest PageRanks", hubs.isin(REGULATORS).sum(), 5)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(temporary)
