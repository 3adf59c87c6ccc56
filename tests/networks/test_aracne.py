import sys

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

import xshrink as xs
from tests.plain_information import information, positions, quantile_codes, unpruned
from tests.support import as_sparse, assert_close, correlated, edge_set, expected, labelled, ragged, reference
from xshrink.blocks.plan import Plan

KINDS = {
    "gaussian": lambda rng, shape: rng.normal(size=shape),
    "heavy tails": lambda rng, shape: rng.standard_cauchy(shape),
    "skewed": lambda rng, shape: rng.lognormal(0, 3, shape),
    "counts": lambda rng, shape: (
        (1.0 + rng.poisson(2, shape)) * (rng.random(shape) > rng.uniform(0.5, 0.98, (shape[0], 1)))
    ),
}


def independent(kind, n_genes, n_samples, seed):
    rng, kinds = np.random.default_rng(seed), list(KINDS) if kind == "mix" else [kind]
    x = labelled(np.vstack([KINDS[name](rng, (n_genes // len(kinds), n_samples)) for name in kinds]))
    return x.assign_coords(
        batch=("sample", rng.choice(list("abc"), n_samples)), age=("sample", rng.gamma(2, 1, n_samples))
    )


def sparse_cohort():
    x = correlated(40, 150)
    x = np.round(x - x.median("sample")).clip(min=0)
    x[7] = 0
    return x.assign_coords(batch=("sample", ["a", "b"] * 75), age=("sample", np.arange(150) % 37))


def assert_same(found, wanted):
    assert len(wanted)
    pd.testing.assert_frame_equal(found.edges, wanted.edges, rtol=1e-10, atol=0)
    assert found.summary == wanted.summary


def test_ecoli_has_286_edges_in_any_order_and_chunking():
    x, rng = reference("ecoli"), np.random.default_rng(0)
    wanted = expected("parmigene.ecoli").rename(columns={"gene1": "source", "gene2": "target"})
    shuffled = x[rng.permutation(102), rng.permutation(9)]
    networks = [
        xs.aracne(form, bins=16, binning="pooled", target="uniform", fdr=None)
        for form in (x, shuffled, ragged(shuffled).T)
    ]
    assert len(networks[0]) == 286
    assert edge_set(networks[0].edges) == edge_set(wanted[wanted["aracne_a_0"] > 0])
    assert_same(networks[1], networks[0])
    assert_same(networks[2], networks[0])


@pytest.mark.parametrize("regulators", [None, [1, 5, 6, 20, 39]])
def test_edges_follow_the_definitions(regulators):
    x = sparse_cohort()
    names, values = regulators and x["gene"].values[regulators], information(quantile_codes(x.values, 5), 5)
    everything = xs.aracne(x, regulators=names, fdr=None, tolerance=0.1)
    assert positions(everything) == unpruned(values, tolerance=0.1, regulators=regulators)
    found = xs.aracne(x, regulators=names, tolerance=0.1)
    assert found.summary["pairs"]["unpruned"] == len(everything)
    assert found.summary["constant_genes"] == 1
    assert list(found.edges) == ["source", "target", "weight", "p_value", "q_value", "correlation"]
    assert set() < positions(found) <= positions(everything)
    assert found.edges["p_value"].max() <= 0.05 * len(found) / found.summary["pairs"]["varying"]
    i, j = (x.indexes["gene"].get_indexer(found.edges[end]) for end in ("source", "target"))
    assert regulators is None or set(i) <= set(regulators)
    assert_close(found.edges["weight"], values[i, j], 1e-13)
    assert_close(found.edges["correlation"], [spearmanr(x[a], x[b]).statistic for a, b in zip(i, j, strict=True)])


def test_a_low_guess_of_the_number_of_edges_changes_nothing(monkeypatch):
    x = correlated(60, 80)
    wanted = xs.aracne(x, tolerance=0.5)
    monkeypatch.setattr(sys.modules["xshrink.networks.aracne"], "_EXPECTED_EDGES", 1e-3)
    assert_same(xs.aracne(x, tolerance=0.5), wanted)


@pytest.mark.parametrize("options", [{}, {"resamples": 3}, {"covariates": ["batch", "age"]}])
def test_one_answer_in_any_order_storage_and_budget(options):
    x, rng = sparse_cohort(), np.random.default_rng(0)
    wanted, shuffled = xs.aracne(x, **options), x[rng.permutation(40), rng.permutation(150)]
    for form in (shuffled, as_sparse(shuffled, "csc"), ragged(x)):
        assert_same(xs.aracne(form, **options), wanted)
    with xs.set_options(memory="150kB"):
        assert_same(xs.aracne(as_sparse(shuffled, "csc", (40, 50)), **options), wanted)


def test_the_coding_of_categories_changes_no_edge():
    x = sparse_cohort().assign_coords(site=("sample", np.repeat(list("pqr"), 50)))
    wanted = xs.aracne(x, covariates=["site", "batch"])
    assert_same(xs.aracne(x[:, ::-1], covariates=["site", "batch"]), wanted)  # another level comes first
    pd.testing.assert_frame_equal(xs.aracne(x, covariates=["batch", "site"]).edges, wanted.edges, rtol=1e-10)


@pytest.mark.parametrize("resident", [0, 10**8])
def test_a_cluster_gives_the_same_network(request, monkeypatch, resident):
    x = sparse_cohort()
    settings = [{}, {"regulators": x["gene"].values[::3], "resamples": 2}]
    wanted = [xs.aracne(x, **options) for options in settings]
    request.getfixturevalue("client")
    monkeypatch.setattr(Plan, "resident_bytes", resident)  # with no room, every operand goes to scratch
    monkeypatch.setattr(Plan, "panel_rows", lambda *_: 16)
    for options, network in zip(settings, wanted, strict=True):
        assert_same(xs.aracne(as_sparse(x, "csc", (40, 50)), **options), network)


@pytest.mark.parametrize("covariates", [None, ["batch", "age"]])
@pytest.mark.parametrize("kind", [*KINDS, "mix"])
def test_independent_genes_give_an_empty_network(kind, covariates):
    networks = [xs.aracne(independent(kind, 120, 200, seed), covariates=covariates) for seed in range(10)]
    empty = [network for network in networks if not len(network)]
    assert len(empty) >= 9
    assert "significant" in empty[0].summary["reason"]


def test_quadratic_circular_and_sparse_dependences_are_found():
    x, rng = independent("mix", 200, 500, 0), np.random.default_rng(1)
    angle, active = rng.uniform(0, 2 * np.pi, 500), rng.random(500) < 0.05
    x[1] = x[0] ** 2 + rng.normal(0, 0.7, 500)
    x[2:4] = np.array([np.sin(angle), np.cos(angle)]) + rng.normal(0, 0.15, (2, 500))
    x[4:6] = rng.poisson(np.where(active, 2, 0.01), (2, 500))
    assert positions(xs.aracne(x)) == {frozenset(pair) for pair in [(0, 1), (2, 3), (4, 5)]}


@pytest.mark.parametrize(("covariate", "kind"), [("batch", "gaussian"), ("batch", "counts"), ("age", "gaussian")])
def test_a_covariate_that_matters_is_removed(covariate, kind):
    x = independent(kind, 60, 400, 0)
    x[1] = x[0] + 0.2 * x[1]
    shift = 3 * (x["age"] if covariate == "age" else x["batch"] == "a")
    x = x + shift
    assert len(xs.aracne(x)) > 20
    assert positions(xs.aracne(x, covariates=covariate)) == {frozenset((0, 1))}


def test_support_is_the_share_of_the_subsamples_that_have_an_edge():
    x, counts = sparse_cohort(), {}
    codes = labelled(quantile_codes(x.values, 5))
    for number in range(4):
        drawn = np.random.default_rng((3, number)).permutation(150)[:95]
        for pair in unpruned(information(codes.values[:, drawn], 5)):
            counts[pair] = counts.get(pair, 0) + 1
    found = xs.aracne(x, resamples=4, seed=3, min_support=0.75, fdr=None)
    i, j = (x.indexes["gene"].get_indexer(found.edges[end]).tolist() for end in ("source", "target"))
    support = dict(zip(map(frozenset, zip(i, j, strict=True)), found.edges["support"], strict=True))
    assert support == {pair: count / 4 for pair, count in counts.items() if count >= 3}
    assert_close(found.edges["weight"], information(codes.values, 5)[i, j])


@pytest.mark.parametrize("options", [{}, {"resamples": 2}, {"fdr": None}])
@pytest.mark.parametrize("values", [np.ones((4, 9)), np.arange(9.0)[None]])
def test_nothing_to_connect_gives_an_explained_empty_network(values, options):
    found = xs.aracne(labelled(values), **options)
    assert not len(found)
    assert found.summary["reason"]


@pytest.mark.parametrize(
    "options", [{"fdr": 0}, {"tolerance": 2}, {"resamples": -1}, {"min_support": 50}, {"seed": None}]
)
def test_bad_settings_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        xs.aracne(correlated(3, 9), **options)


@pytest.mark.parametrize("effect", ["curved", "on counts"])
def test_a_number_is_removed_whatever_the_shape_of_its_effect(effect):
    rng = np.random.default_rng(0)
    age, noise = rng.normal(size=2000), rng.normal(size=(80, 2000))
    noise[1] = noise[0]
    rates = np.exp(rng.normal(1, 1, (80, 1)) + age + noise * (np.arange(80) < 2)[:, None])
    values = noise + age**2 if effect == "curved" else np.log1p(rng.poisson(rates))
    found = positions(xs.aracne(labelled(values), covariates=age))
    assert frozenset((0, 1)) in found
    assert len(found) <= 2


@pytest.mark.parametrize("others", [["batch"], ["age", "weight"]])
def test_depth_is_removed_among_other_covariates(others):
    rng = np.random.default_rng(1)
    table = {name: rng.normal(size=1000) for name in ("depth", "age", "weight")}
    table["batch"] = rng.integers(0, 10, 1000).astype(str)
    x = labelled(np.log1p(rng.poisson(np.exp(0.8 * table["depth"]) * rng.uniform(0.2, 3, (60, 1)))))
    x = x.assign_coords({name: ("sample", values) for name, values in table.items()})
    assert len(xs.aracne(x, covariates=["depth", *others], tolerance=1)) <= 1
