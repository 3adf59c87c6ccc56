import numpy as np
import pandas as pd
import pytest

import xshrink as xs
from tests.support import (
    DATA,
    as_sparse,
    assert_close,
    correlated,
    edge_set,
    expected,
    labelled,
    ragged,
    read_table,
    reference,
)
from xshrink.networks import empirical


def network(x, **options):
    return xs.partial_correlation_network(x, test="empirical", **options)


def check_against_genenet(edges, table):
    """``table`` has the strongest pairs, in GeneNet's columns."""
    found = edges.set_axis([frozenset(pair) for pair in edges[["source", "target"]].to_numpy()])
    found = found.loc[[frozenset(pair) for pair in table[["gene1", "gene2"]].to_numpy()]]
    assert_close(found["weight"], table["pcor"])
    assert_close(found[["p_value", "q_value"]], table[["pval", "qval"]], 1e-3)
    assert_close(1 - found[["local_fdr", "direction_local_fdr"]], table[["prob", "prob.dir"]], 4e-3)
    clear = (np.abs(table["prob.dir"] - 0.8) > 4e-3).to_numpy()  # R's optimiser stops early
    assert (found["directed"].to_numpy() == (table["prob.dir"] > 0.8))[clear].all()
    sources = table["gene1"].where(table["log.spvar"] > 0, table["gene2"]).to_numpy()
    assert (found["source"].to_numpy() == sources)[found["directed"].to_numpy()].all()


@pytest.mark.parametrize("case", ["ecoli_static", "arth800_static", "arth800_dynamic"])
def test_genenets_published_networks(case):
    x, wanted = reference(case.split("_")[0]), expected("genenet.json")[case]
    covariance = xs.shrink_covariance(x, weights=xs.time_weights(x) if "dynamic" in case else None)
    found = network(covariance, local_fdr=0.2, directions=True)
    assert len(found) == wanted["n_prob_above_0.8"]
    assert len(network(covariance)) == wanted["n_qval_below_0.05"]
    check_against_genenet(found.edges, expected(f"genenet.{case}").query("prob > 0.8"))
    null = found.summary["null"]
    assert null["cutoff"] == pytest.approx(wanted["edge_null"]["cutoff"], rel=1e-10)
    assert null["kappa"] == pytest.approx(wanted["edge_null"]["kappa"], rel=2e-5)
    assert null["null_proportion"] == pytest.approx(wanted["edge_null"]["eta0"], abs=1e-4)
    assert found.summary["direction_null"]["sd"] == pytest.approx(wanted["direction_null"]["sd"], rel=5e-4)
    if "static" in case:
        assert found.summary["pairs"]["directed"] == wanted["n_directed"]


def test_genenet_on_a_simulated_time_course():
    table, samples = read_table(DATA / "genenet/input.tsv", index_col=0), read_table(DATA / "genenet/samples.tsv")
    x = labelled(table.to_numpy(), table.index).assign_coords(time=("sample", samples["time"]))
    assert_close(xs.time_weights(x), samples["weight"])
    found = network(xs.shrink_covariance(x, weights=xs.time_weights(x)), fdr=1, directions=True)
    check_against_genenet(found.edges, read_table(DATA / "genenet/edges.tsv"))


def test_the_network_is_empty_where_genenet_crashes():
    x = reference("ecoli")
    found = network(xs.shrink_covariance(x, weights=xs.time_weights(x)), local_fdr=0.2, directions=True)
    assert (len(found), found.summary["shrinkage"]) == (0, 1)
    assert "shrinkage of 1" in found.summary["reason"]
    assert {"q_value", "local_fdr", "directed"} <= set(found.edges)


def test_the_histogram_gives_genenets_edges(monkeypatch):
    monkeypatch.setattr(empirical, "_MOST_HELD", 0)
    found, table = network(reference("arth800"), local_fdr=0.2, directions=True), expected("genenet.arth800_static")
    assert found.summary["pairs"] == {"possible": 319600, "significant": 4363, "directed": 785}
    assert_close(found.edges["q_value"][:2000], table["qval"], 1e-4)
    assert_close(1 - found.edges["local_fdr"][:2000], table["prob"], 1e-4)


@pytest.fixture(scope="module")
def cohort():
    """Two twins are far better explained than any other gene, so their edges get arrows."""
    x = xs.simulate(150, 80, n_groups=1).compute().astype(float)
    x[[141, 142]] = x.values[0] + np.random.default_rng(0).normal(0, 0.05, (2, 80))
    return x


@pytest.mark.parametrize("most_held", [0, 2**19])
def test_order_storage_budget_and_constant_genes_change_nothing(cohort, most_held, monkeypatch):
    monkeypatch.setattr(empirical, "_MOST_HELD", most_held)
    options = {"local_fdr": 0.3, "directions": 0.7}
    wanted = network(cohort, **options)
    assert 0 < wanted.summary["pairs"]["directed"] < len(wanted)
    assert len(edge_set(wanted.edges) & edge_set(xs.planted_edges(cohort))) > 60
    padded = labelled(np.vstack([cohort, np.ones((60, 80))]), [*cohort["gene"].values, *map(str, range(60))])
    padded = padded[np.random.default_rng(0).permutation(210), ::-1]
    with xs.set_options(memory="1MB"):
        for x in ragged(padded), as_sparse(padded):
            pd.testing.assert_frame_equal(network(x, **options).edges, wanted.edges, rtol=1e-7)


def test_the_histogram_on_a_cluster(cohort, client, monkeypatch):
    exact = network(cohort, directions=True)
    monkeypatch.setattr(empirical, "_MOST_HELD", 0)
    found = network(ragged(cohort), directions=True)
    assert edge_set(found.edges) == edge_set(exact.edges)
    assert_close(found.edges["q_value"], exact.edges["q_value"], 2e-3)


def test_with_regulators_the_null_is_fitted_to_their_pairs(cohort):
    covariance, genes = xs.shrink_covariance(cohort, target="F"), cohort["gene"].values
    values = covariance.partial_correlation().sel(genes[:30], genes).values[np.triu_indices(30, 1, 150)]
    rates = xs.empirical_null(values, null="correlation")
    found = network(covariance, regulators=genes[:30])
    assert len(found) > 10
    assert_close(found.edges["q_value"], np.sort(rates["q_value"][rates["q_value"] < 0.05]))
    assert found.edges["source"].isin(genes[:30]).all()
    first = found.edges.iloc[0]
    assert_close(first["correlation"], np.corrcoef(cohort.sel(gene=[first["source"], first["target"]]))[0, 1])


def test_directions_serve_the_conditional_test_and_survive_a_store(cohort, tmp_path):
    found = xs.partial_correlation_network(cohort, directions=0.7)
    assert edge_set(found.edges) == edge_set(xs.partial_correlation_network(cohort).edges)
    arrows, share = found.edges.query("directed"), xs.shrink_covariance(cohort).partial_variance(standardized=True)
    assert len(arrows)
    assert (share.to_series()[arrows["source"]].to_numpy() > share.to_series()[arrows["target"]].to_numpy()).all()
    xs.save(found, tmp_path / "network.zarr")
    assert xs.load(tmp_path / "network.zarr").summary == found.summary


def test_few_genes_and_bad_options():
    assert "3 pair(s)" in network(correlated(3, 30), directions=True).summary["reason"]
    with pytest.warns(UserWarning, match="only 45 statistics"):
        network(correlated(10, 30))
    with pytest.raises(ValueError, match="test='empirical'"):
        xs.partial_correlation_network(correlated(5, 9), local_fdr=0.2)
    for name in "local_fdr", "directions":
        with pytest.raises(ValueError, match=f"{name} must be"):
            network(correlated(5, 9), **{name: 2})
