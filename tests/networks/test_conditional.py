from functools import partial

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import xshrink as xs
from tests.networks.graphs import chain, found_pairs, random_graph
from tests.support import as_sparse, assert_close, edge_set, ragged, sketch
from xshrink.kernels.conditional import conditional_correlations


def network_of(values, **options):
    return xs.partial_correlation_network(xr.DataArray(values, dims=("gene", "sample")), **options)


def test_the_edges_are_those_of_the_dense_statement_on_its_hard_cases():
    dense = sketch("conditional_test")
    for name, values, _ in dense.cases(np.random.default_rng(1), p=220):
        assert found_pairs(network_of(values)) == dense.conditional_edges(values), name


def test_each_partial_correlation_equals_an_inverse():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(9, 40)) + rng.normal(size=40)
    values[2], values[6] = values[0] + 0.01 * values[2], values[3] + 0.01 * values[6]
    unit = values / np.linalg.norm(values, axis=1, keepdims=True)
    direction = np.linalg.svd(unit)[2][:1].T
    near = np.tile([1, -1, 2, 3, 4], (9, 1))
    others = np.arange(1, 9)
    marginal, conditional, given = conditional_correlations(unit, unit @ direction, near, np.zeros(8, int), others)
    correlation = unit @ unit.T
    assert_close(marginal, correlation[0, 1:])
    for k, other in enumerate(others):
        left = 1 - correlation**2
        genes = [0, other, *(g for g in (1, 2, 3, 4) if left[[0, other], g].min() > 0.02 * left[0, other] + 1e-10)]
        assert given[k] == len(genes) - 2
        for view, rows in enumerate((unit, unit - unit @ direction @ direction.T)):
            inverse = np.linalg.inv(rows[genes] @ rows[genes].T)
            assert_close(conditional[k, view], abs(inverse[0, 1]) / np.sqrt(inverse[0, 0] * inverse[1, 1]), 1e-8)


def test_two_genes_get_pearsons_test_with_the_covariates_counted():
    rng = np.random.default_rng(0)
    age, values = rng.normal(size=30), rng.uniform(size=(2, 30)).cumsum(axis=0)
    edge = network_of(values + age, covariates=pd.DataFrame({"age": age})).edges.iloc[0]
    inverse = np.linalg.inv(np.cov([*values, age]))
    r = -inverse[0, 1] / np.sqrt(inverse[0, 0] * inverse[1, 1])
    assert_close(edge["correlation"], r)
    assert edge["p_value"] == pytest.approx(2 * stats.t.sf(r * np.sqrt(27 / (1 - r * r)), 27), rel=1e-6)


@pytest.mark.parametrize(
    ("make", "n", "least"),
    [
        (chain, 200, 0.9),
        (random_graph, 100, 0.3),
        (random_graph, 600, 0.6),
        (partial(random_graph, degree=1), 100, 0.6),
    ],
)
def test_false_edges_stay_below_the_rate(make, n, least):
    rates, powers = [], []
    for seed in range(5):
        values, truth = make(300, n, np.random.default_rng(seed))
        found = found_pairs(network_of(values))
        rates.append(len(found - truth) / len(found))
        powers.append(len(found & truth) / len(truth))
    assert np.mean(rates) <= 0.05
    assert np.mean(powers) >= least


def test_samples_of_uneven_noise_make_no_edges():
    rngs = map(np.random.default_rng, (2, 22, 28, 32, 37, 46, 48))  # each gives a false edge if that is ignored
    assert not any(len(network_of(rng.normal(size=(2000, 200)) * rng.lognormal(0, 0.5, 200))) for rng in rngs)


def test_a_few_strong_pairs_are_found_among_20000_independent_genes():
    values = np.random.default_rng(0).normal(size=(20_000, 100))
    values[1:40:2] += 1.5 * values[0:40:2]
    assert found_pairs(network_of(values)) == {(g, g + 1) for g in range(0, 40, 2)}


@pytest.mark.parametrize("shape", [(150, 100), (60, 200)])
def test_copies_and_constant_genes_break_nothing(shape):
    values, truth = chain(*shape, np.random.default_rng(0))
    plain = network_of(values)
    pd.testing.assert_frame_equal(network_of(np.vstack([values, np.full((9, shape[1]), 7.3)])).edges, plain.edges)
    copied = network_of(np.vstack([values, values[:10], -values[:3]]))
    assert np.isfinite(copied.edges.iloc[:, 2:]).all(axis=None)
    original = np.r_[: shape[0], :10, :3]
    found = {tuple(sorted(original[list(pair)].tolist())) for pair in found_pairs(copied)}
    assert {(g, g) for g in range(10)} <= found
    assert len(found & truth) >= 0.9 * len(found_pairs(plain) & truth)
    assert len(found - truth) <= 10 + 0.05 * len(found)


@pytest.mark.parametrize("way", ["shuffled", "chunks", "sparse", "small budget", "cluster"])
@pytest.mark.parametrize("shape", [(200, 120), (60, 200)])
def test_one_answer(shape, way, request):
    rng, x = np.random.default_rng(0), xs.simulate(*shape).compute().astype(float)
    x = np.exp((x - x.mean("sample")) / 2) * (x > x.quantile(0.1, "sample")).values  # heavy tails, and zeros
    x[11] = x.values[0]
    wanted = xs.partial_correlation_network(x, covariates="group").edges
    if way == "cluster":
        request.getfixturevalue("client")
    given = {
        "shuffled": x[rng.permutation(shape[0]), rng.permutation(shape[1])].T,
        "sparse": as_sparse(x, "csc", (-1, 50)),
    }
    with xs.set_options(memory="600kB" if way in ("small budget", "cluster") else None):
        edges = xs.partial_correlation_network(given.get(way, ragged(x)), covariates="group").edges
    assert len(wanted) > 20
    pd.testing.assert_frame_equal(edges, wanted, rtol=1e-6, atol=1e-300)


def test_regulators_are_sources_and_only_their_pairs_count_as_tests():
    x, regulators = xs.simulate(100, 300), ["G009", "G011", "G012"]
    with pytest.warns(UserWarning, match="1 of 4 regulators are not among the genes: 'TP53'"):
        network = xs.partial_correlation_network(x, regulators=[*regulators, "TP53"], covariates="group")
    assert edge_set(network.edges) == {pair for pair in edge_set(xs.planted_edges(x)) if pair & set(regulators)}
    assert network.edges["source"].isin(regulators).all()
    assert network.summary["pairs"]["possible"] == 3 * 97 + 3
    with pytest.raises(ValueError, match=r"Regulators look like 'TP53' and genes like 'G001'"):
        xs.partial_correlation_network(x, regulators=["TP53"])


def test_the_weight_is_the_shrunken_partial_correlation_of_a_given_covariance():
    covariance = xs.shrink_covariance(xs.simulate(50, 90), weights=np.arange(90) % 3 + 1, shrinkage=0.3)
    edges = xs.partial_correlation_network(covariance).edges
    assert len(edges) > 5
    assert_close(edges["weight"], np.diag(covariance.partial_correlation().sel(edges["source"], edges["target"])))


@pytest.mark.parametrize("values", [np.ones((4, 9)), np.eye(1, 9), np.random.default_rng(0).normal(size=(30, 3))])
def test_an_empty_network_explains_itself(values):
    network = network_of(values)
    assert list(network.edges) == ["source", "target", "weight", "p_value", "q_value", "correlation"]
    assert len(network) == 0
    assert "pair" in network.summary["reason"]
