import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import xshrink as xs
from tests.support import assert_close, correlated, labelled, ragged, read_table, shared


def example(n_genes=40, n_known=90):
    x = correlated(n_genes, 12)
    x[3], x[4] = 1.0, x[5].values  # a constant gene and twins make ties
    genes = x["gene"].values
    ends = np.vstack([np.random.default_rng(1).integers(0, n_genes, (n_known, 2)), [[1, 2], [2, 1], [3, 7], [4, 9]]])
    return x, pd.DataFrame({"regulator": genes[ends[:, 0]], "target": genes[ends[:, 1]]})


def dense_scores(strength, genes, known, regulators):
    truth = np.zeros(strength.shape, bool)
    truth[tuple(genes.get_indexer(known.iloc[:, end]) for end in (0, 1))] = True
    starts = genes.isin(genes if regulators is None else regulators)
    scored = starts[:, None] & ~np.eye(len(genes), dtype=bool)
    if "source" in known:
        truth, scored = truth | truth.T, np.triu(scored | scored.T)
    truth, strength = truth[scored], np.abs(strength[scored]).round(11)
    k, cut = truth.sum(), np.sort(strength)[-truth.sum()]
    hits = truth[strength > cut].sum() + (k - (strength > cut).sum()) * truth[strength == cut].mean()
    curves = [average_precision_score(truth, strength), roc_auc_score(truth, strength)]
    return [*curves, hits / k, truth.mean(), k, k, len(truth)]


@pytest.mark.parametrize("first", ["regulator", "source"])
@pytest.mark.parametrize("regulators", [None, slice(1, 30, 2)])
def test_matrices_and_networks_score_as_in_scikit_learn(first, regulators, monkeypatch):
    monkeypatch.setattr("xshrink.blocks.sweep.TILE_SIDE", 11)  # several tiles in a task
    x, known = example()
    known, genes = known.rename(columns={"regulator": first}), x.get_index("gene")
    regulators = None if regulators is None else genes[regulators]
    matrix = xs.shrink_covariance(x).correlation()
    wanted = dense_scores(matrix.sel(genes).values, genes, known, regulators)
    assert_close(matrix.score(known, regulators=regulators), wanted)
    with xs.set_options(memory="20kB"):
        tiled = xs.shrink_covariance(ragged(x)).correlation()
        assert_close(tiled.score(known, regulators=regulators), wanted)

    network = matrix.network(top=60, regulators=regulators)
    wanted = dense_scores(network.to_sparse().toarray(), genes, known, regulators)
    assert_close(network.score(known)[:7], wanted)


def test_a_cluster_gives_the_same_scores(client):
    x, known = example()
    matrix, genes = xs.shrink_covariance(ragged(x)).correlation(), x.get_index("gene")
    assert_close(matrix.score(known), dense_scores(matrix.sel(genes).values, genes, known, None))


def test_precision_and_recall_of_a_network():
    matrix = xs.shrink_covariance(correlated(20, 30)).correlation()
    scores = matrix.network(top=10).score(matrix.network(top=4), k=5)
    assert scores[["aupr", "auroc", "precision_at_k", "precision", "recall"]].tolist() == [1, 1, 0.8, 0.4, 1]
    empty = matrix.network(threshold=2).score([("g00001", "g00000")])
    assert_close(empty[["aupr", "auroc", "precision", "recall"]], [1 / 190, 0.5, np.nan, 0])


def test_unusable_known_edges_are_named():
    matrix = xs.shrink_covariance(correlated(5, 9)).correlation()
    with pytest.warns(UserWarning, match="1 of 2 known edges"):
        assert matrix.score([("g00000", "g00001"), ("g00000", "TP53")])["known"] == 1
    with pytest.raises(ValueError, match=r"None of the 1 known.*'TP53'"):
        matrix.score([("TP53", "MDM2")])
    with pytest.raises(ValueError, match="'regulator' and 'target'"):
        matrix.score(pd.DataFrame(columns=["a", "b", "c"]))
    with pytest.raises(ValueError, match="k must be"):
        matrix.score([("g00000", "g00001")], k=0)


@pytest.mark.parametrize(("name", "published"), [("dream4_net1", [0.134, 0.714]), ("ecoli_m3d", [0.052, 0.555])])
def test_the_published_baselines_are_reproduced(name, published):
    table = read_table(shared(f"benchmarks/{name}_expression.tsv.gz"), index_col=0)
    known = read_table(shared(f"benchmarks/{name}_edges.tsv.gz"))
    matrix = xs.shrink_covariance(labelled(table.to_numpy(), table.index)).partial_correlation()
    scores = matrix.score(known, regulators=known["regulator"] if name == "ecoli_m3d" else None)
    assert_close(scores[["aupr", "auroc"]], published, 5e-4)
