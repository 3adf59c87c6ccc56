import numpy as np
import pandas as pd
import pytest

import xshrink as xs
from tests.support import assert_close, correlated, edge_set, labelled


def with_twins(n_genes=90, n_samples=15):
    """Shuffled genes, of which several are copies (so that pairs tie) and one is constant."""
    x = correlated(n_genes, n_samples)
    x[10:16], x[20] = x.values[0], 1.5
    return x[np.random.default_rng(0).permutation(n_genes)]


def all_pairs(x, shrinkage=0.2):
    """Every non-zero pair from both sides, strongest first and then by label."""
    values = x.values - x.values.mean(axis=1, keepdims=True)
    unit = values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-9)
    names = pd.Index(x["gene"].values)
    table = pd.DataFrame((1 - shrinkage) * unit @ unit.T, names.rename("source"), names.rename("target"))
    pairs = table.stack().rename("weight").reset_index().query("source != target and abs(weight) > 1e-9")
    pairs = pairs.assign(weakness=-pairs["weight"].abs().round(10)).sort_values(["weakness", "source", "target"])
    return pairs.drop(columns="weakness").reset_index(drop=True)


def assert_same_table(actual, wanted):
    pd.testing.assert_frame_equal(actual, wanted.reset_index(drop=True), check_dtype=False, rtol=0, atol=1e-12)


@pytest.fixture(params=["one tile", "many tiles", "scratch", "cluster"])
def matrix(request):
    if request.param == "cluster":
        request.getfixturevalue("client")
    with xs.set_options(memory={"one tile": None, "scratch": "20kB"}.get(request.param, "100kB")):
        yield xs.shrink_covariance(with_twins(), shrinkage=0.2).correlation()


def test_networks_equal_sorting_every_pair(matrix):
    pairs = all_pairs(with_twins()).query("source < target")
    for top in (5, 30, 10**6):  # 5 cuts through the 21 tied pairs of twins
        assert_same_table(matrix.network(top=top).edges, pairs[:top])
    threshold = abs(pairs["weight"].iloc[200])
    assert_same_table(matrix.network(threshold=threshold).edges, pairs[pairs["weight"].abs() >= threshold - 1e-12])
    assert len(matrix.network(threshold=0.7999, top=100)) == 21


def test_regulators_are_sources_and_each_pair_comes_once(matrix):
    regulators = ["g00077", "g00012", "g00040"]
    pairs = all_pairs(with_twins()).query("source in @regulators and (target not in @regulators or source < target)")
    edges = matrix.network(threshold=0, regulators=regulators).edges
    assert sorted(zip(edges["source"], edges["target"], strict=True)) == sorted(
        zip(pairs["source"], pairs["target"], strict=True)
    )


def test_neighbors_equal_sorting_every_row(matrix):
    wanted = all_pairs(with_twins()).groupby("source").head(4).set_axis(["gene", "neighbor", "weight"], axis=1)
    wanted = wanted.assign(rank=wanted.groupby("gene").cumcount() + 1).sort_values(["gene", "rank"])
    assert_same_table(matrix.neighbors(4).sort_values(["gene", "rank"], ignore_index=True), wanted)
    some = ["g00011", "g00020", "g00050"]
    assert_same_table(matrix.neighbors(4, genes=some), wanted.query("gene in @some"))


def test_parquet_holds_the_same_edges(matrix, tmp_path):
    count = matrix.to_parquet(tmp_path / "edges.parquet", threshold=0.4)
    streamed, edges = pd.read_parquet(tmp_path / "edges.parquet"), matrix.network(threshold=0.4).edges
    assert count == len(edges) > 0
    assert_same_table(*(table.sort_values(["source", "target"], ignore_index=True) for table in (streamed, edges)))
    with pytest.raises(FileExistsError):
        matrix.to_parquet(tmp_path / "edges.parquet")
    assert [path.name for path in tmp_path.iterdir()] == ["edges.parquet"]


def test_the_lazy_array_equals_sel(matrix):
    whole, genes = matrix.to_xarray(), ["g00003", "g00080", "g00041"]
    assert whole.chunks is not None
    assert_close(whole.sel(gene_0=genes, gene_1=genes[:2]), matrix.sel(genes, genes[:2]), 1e-14)
    assert matrix.to_xarray("float32").values.dtype == np.float32


def test_close_calls_are_settled_in_float64():
    rng = np.random.default_rng(0)
    x = labelled(rng.normal(size=50) + 1e-4 * rng.normal(size=(1300, 50)))  # all correlations within 1e-7 of 1
    exact = np.corrcoef(x)
    np.fill_diagonal(exact, 0)
    matrix = xs.shrink_covariance(x, shrinkage=0).correlation()
    assert_close(matrix.network(top=50).edges["weight"], np.sort(exact, axis=None)[:-101:-2], 3e-12)
    assert_close(matrix.neighbors(2)["weight"], np.sort(exact)[:, :-3:-1].ravel(), 3e-12)


def test_several_tiles_within_a_task_give_the_same_partners():
    x = correlated(9000, 12)
    exact = np.corrcoef(x[::300], x)[:30, 30:]
    exact[np.arange(30), np.arange(0, 9000, 300)] = 0
    neighbors = xs.shrink_covariance(x, shrinkage=0).correlation().neighbors(3)
    assert_close(neighbors["weight"].abs().to_numpy().reshape(-1, 3)[::300], np.sort(abs(exact))[:, :-4:-1])


def test_annotations_reach_both_sides_and_the_network():
    x = correlated(4, 9).assign_coords(symbol=("gene", list("wxyz")))
    matrix = xs.shrink_covariance(x, shrinkage=0.1).correlation()
    block = matrix.sel(["g00002"], ["g00000", "g00003"])
    assert (block["symbol_0"].values.tolist(), block["symbol_1"].values.tolist()) == (["y"], ["w", "z"])
    network = matrix.network(top=2)
    graph = network.to_networkx()
    assert graph.nodes["g00001"] == {"symbol": "x"}
    assert set(map(frozenset, graph.edges)) == edge_set(network.edges)
    whole, sparse = matrix.sel(x["gene"]).values, network.to_sparse().toarray()
    assert np.count_nonzero(sparse) == 4
    assert_close(sparse[sparse != 0], whole[sparse != 0])


def test_an_empty_network_says_why():
    network = xs.shrink_covariance(correlated(9, 30), shrinkage=1).partial_correlation().network(top=5)
    assert list(network.edges) == ["source", "target", "weight"]
    assert "Every pair's value is 0" in repr(network)


def test_requests_that_cannot_be_met_are_refused():
    matrix = xs.shrink_covariance(correlated(700, 9), shrinkage=0.1).correlation()
    with pytest.raises(KeyError, match="No gene is labelled 'TP53'"):
        matrix.sel(["g00001", "TP53"])
    with pytest.raises(ValueError, match=r"threshold=0\.3"):
        matrix.network()
    with xs.set_options(memory="2MB"):
        for options in ({"top": 200_000}, {"threshold": 0}):
            with pytest.raises(MemoryError, match=r"edges, and the memory budget holds 100,000.*to_parquet"):
                matrix.network(**options)
