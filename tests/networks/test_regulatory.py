import numpy as np
import pytest
from scipy import stats

import xshrink as xs
from tests.support import as_sparse, assert_close, correlated, labelled, ragged


def transcribed(values, regulators):
    """One inverse for each target."""
    p, n = values.shape
    scores = stats.norm.ppf((stats.rankdata(values, axis=1) - 3 / 8) / (n + 1 / 4))
    shrunk, a = 0.02 * np.corrcoef(scores) + 0.98 * np.eye(p), np.zeros((p, p))
    for target in range(p):
        given = [gene for gene in regulators if gene != target]
        inverse = np.linalg.inv(shrunk[np.ix_([target, *given], [target, *given])])
        partial = np.abs(inverse[0, 1:]) / np.sqrt(inverse[0, 0] * np.diag(inverse)[1:])
        a[given, target] = partial if target in regulators else partial / np.sqrt(1 - partial**2)
    t = (a[regulators] ** 4).mean(axis=0) ** 0.25
    hubs = a * ((a / t) ** 4).mean(axis=1, keepdims=True) ** 0.5 / np.sqrt(t)
    inverse = np.linalg.inv(0.3 * np.corrcoef(values) + 0.7 * np.eye(p))
    partial = np.abs(inverse) / np.sqrt(np.outer(np.diag(inverse), np.diag(inverse))) * (1 - np.eye(p))
    contrast = partial / np.outer(partial.mean(axis=0), partial.mean(axis=0)) * np.isin(range(p), regulators)
    hubs, contrast = (np.maximum(view, view.T) for view in (hubs, contrast))
    return len(regulators) * (p - 1) * (hubs / hubs[regulators].sum() + 0.5 * contrast / contrast[regulators].sum())


@pytest.mark.parametrize("shape", [(40, 12), (12, 40), (36, 34), (34, 36)])
@pytest.mark.parametrize("some", [False, True])
def test_scores_follow_the_formula_within_and_beyond_the_budget(shape, some, no_computing, monkeypatch):
    monkeypatch.setattr("xshrink.blocks.sweep.TILE_SIDE", 11)  # several tiles in a task
    x, rows = correlated(*shape), [1, 4, 5, 9, 11] if some else list(range(shape[0]))
    genes, wanted = x["gene"].values, transcribed(x.values, rows)
    regulators = genes[rows][::-1] if some else None
    assert_close(xs.regulatory_scores(x, regulators=regulators).sel(genes), wanted)
    with xs.set_options(memory="30kB"):
        with no_computing():
            lazy = xs.regulatory_scores(ragged(x).T, regulators=regulators)
        assert_close(lazy.sel(genes), wanted)


def test_constant_genes_order_sparsity_and_units_do_not_matter(tmp_path):
    x = correlated(20, 15).clip(min=4) - 4
    x = x[(x.std("sample") > 0).values]
    genes = x["gene"].values
    padded = labelled(np.vstack([x * 1e-6, np.zeros((2, 15))]), [*genes, "flat", "level"])[::-1, ::-1]
    xs.save(xs.regulatory_scores(as_sparse(padded), regulators=[*genes[:4], "flat"]), tmp_path / "scores.zarr")
    scores = xs.load(tmp_path / "scores.zarr")
    assert_close(scores.sel(genes), transcribed(x.values, [0, 1, 2, 3]))
    assert not scores.sel(["flat", "level"], genes).any()
    assert not len(xs.regulatory_scores(padded, regulators="flat").network(top=5))


def test_on_a_cluster(client):
    x = correlated(30, 12)
    scores = xs.regulatory_scores(ragged(x), regulators=x["gene"][:6])
    assert_close(scores.sel(x["gene"]), transcribed(x.values, list(range(6))))


def test_covariates_uncover_the_planted_edges():
    x = xs.simulate(100, 120, n_groups=1).compute()
    batch = np.arange(120) % 2
    x = (x + np.outer(np.random.default_rng(0).normal(size=100), batch)).assign_coords(batch=("sample", batch))
    plain, adjusted = (xs.regulatory_scores(x, covariates=c).score(xs.planted_edges(x)) for c in (None, "batch"))
    assert adjusted["aupr"] > max(0.8, plain["aupr"] + 0.1)


@pytest.mark.parametrize("bad", [np.nan, -np.inf])
def test_values_that_are_not_finite_are_refused(bad):
    x = correlated(10, 6)
    x[3, 2] = bad
    with pytest.raises(ValueError, match="g00003"):
        xs.regulatory_scores(x).network(top=3)
