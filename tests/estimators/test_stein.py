import numpy as np
import pandas as pd
import pytest
import xarray as xr

import xshrink as xs
from tests.support import as_sparse, assert_close, correlated, ragged


def draws(mean, deviations=1.0):
    return mean + deviations * np.random.default_rng(0).normal(size=(100_000, len(mean)))


def risk(x, mean, **options):
    return ((xs.james_stein(x, **options)["estimate"].values - mean) ** 2).sum(axis=1).mean()


@pytest.mark.parametrize("size", [0, 0.5, 1.5])
def test_the_risk_follows_steins_formula_and_the_positive_part_is_lower(size):
    mean = np.full(10, size)
    x = draws(mean)
    basic = risk(x, mean, positive_part=False)
    assert basic == pytest.approx(10 - 64 * (1 / (x**2).sum(axis=1)).mean(), abs=0.06)
    assert risk(x, mean) <= basic < 9
    assert size > 1 or risk(x, mean) < basic - 0.1


def test_bocks_form_gains_only_above_two_effective_dimensions():
    mean = np.full(6, 0.5)
    for variances, gains in (([3, 3, 2, 2, 1, 1], True), ([10, 1, 1, 1, 1, 1], False)):
        x = draws(mean, np.sqrt(variances))
        raw = ((x - mean) ** 2).sum(axis=1).mean()
        shrunk = risk(x, mean, covariance=variances, positive_part=False)
        assert shrunk < 0.7 * raw if gains else shrunk == raw


@pytest.mark.parametrize(("df", "allowance"), [(None, 1), (20, 20 / 15)])
def test_a_labelled_matrix_and_target_follow_the_formula(df, allowance, no_computing):
    rng, genes = np.random.default_rng(1), list("hgfedcba")
    matrix, values, target = np.cov(rng.normal(size=(8, 60))), rng.normal(0, 2, 8), rng.normal(size=8)
    dimension, d = np.trace(matrix) / np.linalg.eigvalsh(matrix)[-1], values - target
    shrinkage = allowance * (dimension - 2) / (d @ np.linalg.solve(matrix, d))
    assert 0 < shrinkage < 1
    covariance = pd.DataFrame(matrix, genes, genes).sort_index()
    estimate = xr.DataArray(values, coords={"gene": genes}).chunk(3)
    with no_computing():
        result = xs.james_stein(estimate, covariance=covariance, target=pd.Series(target, genes).sort_index(), df=df)
    assert_close(result["estimate"], values - shrinkage * d)
    assert_close([result["shrinkage"], result["effective_dimension"]], [shrinkage, dimension])


def test_the_constant_the_mean_as_target_and_an_estimated_variance():
    x = np.array([1.0, 2, 3, 4, 10])
    assert_close(xs.james_stein(x, constant=13)["estimate"], 0.9 * x)
    assert_close(xs.james_stein(x, constant=260, positive_part=False)["estimate"], -x)
    assert_close(xs.james_stein(x, constant=260)["estimate"], 0 * x)
    assert_close(xs.james_stein(x, target="mean")["estimate"], 4 + (1 - 2 / 50) * (x - 4))
    assert_close(xs.james_stein(x, covariance=8, n_samples=4, df=6)["shrinkage"], 3 * 6 / 8 * 2 / 130)
    assert_close(xs.james_stein(x, target=x, positive_part=False)["estimate"], x)
    assert_close(xs.james_stein(x[:1])["estimate"], x[:1])


def test_other_dims_hold_separate_problems():
    x = correlated(9, 4).assign_coords(shrinkage=("gene", np.arange(9)))
    result = xs.james_stein(x, target=x.mean("sample"))
    assert result["estimate"].dims == x.dims
    assert "shrinkage_annotation" in result.coords
    assert_close(result["estimate"][:, 2], xs.james_stein(x[:, 2], target=x.mean("sample"))["estimate"])


@pytest.mark.parametrize("shape", [(60, 8), (12, 14)])
def test_a_shrunk_covariance_acts_as_its_matrix(shape, no_computing):
    x = correlated(*shape)
    mean = x.mean("sample").roll(gene=3, roll_coords=True)
    with no_computing():
        result = xs.james_stein(
            mean, covariance=xs.shrink_covariance(ragged(x), shrinkage=0.8), target="mean", n_samples=8
        )
    matrix = xs.shrink_covariance(x, shrinkage=0.8).covariance().sel(x["gene"])
    wanted = xs.james_stein(mean, covariance=matrix / 8, target="mean")
    assert 0 < wanted["shrinkage"] < 1
    xr.testing.assert_allclose(result.compute(), wanted, rtol=1e-8)


def test_a_shrunk_covariance_on_a_cluster(client):
    x = correlated(12, 8)
    lazy, plain = (xs.james_stein(y.mean("sample"), covariance=xs.shrink_covariance(y)) for y in (x.chunk(gene=6), x))
    xr.testing.assert_allclose(lazy.compute(), plain)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariance": np.ones((3, 3))}, "positive definite"),
        ({"covariance": np.tri(3)}, "symmetric"),
        ({"covariance": np.eye(2)}, "must be 3 x 3"),
        ({"covariance": [1, 0, 1]}, "above 0"),
        ({"target": [1, 2]}, "target has 2 entries"),
        ({"target": np.nan}, "must be finite"),
        ({"target": "median"}, "must be one of"),
        ({"constant": -1}, "not negative"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        xs.james_stein([1, 2, 3], **options)


def test_shrink_uses_the_optimal_intensity_on_the_entries_present(no_computing):
    estimate = xr.DataArray([[3.0, -1, np.nan], [1.1, 1, 1]], coords={"group": ["a", "b"], "gene": list("xyz")})
    variance = pd.Series([9, 0.5, 1.5], list("zyx"))
    with no_computing():
        result = xs.shrink(estimate.chunk(1), 1, variance, dim="gene")
    assert_close(result["shrinkage"], [0.25, 1])
    assert_close(result["estimate"], [[2.5, -0.5, np.nan], [1, 1, 1]])
    assert_close(xs.shrink(estimate, 1, 0.1)["shrinkage"], 0.5 / 8.01)
    with pytest.raises(ValueError, match="must not be negative"):
        xs.shrink(estimate, 0, -1)


@pytest.mark.parametrize("way", [ragged, as_sparse])
def test_means_follow_the_formula(way, no_computing):
    x = correlated(20, 12)
    x[0, :2], x[1] = np.nan, np.nan
    with no_computing():
        result = xs.shrink_mean(way(x))
    table = x.to_pandas().T
    means = table.mean()
    shrinkage = (table.sem() ** 2).sum() / ((means - means.mean()) ** 2).sum()
    assert_close([result["shrinkage"], result["target"]], [shrinkage, means.mean()])
    assert_close(result["estimate"], means + shrinkage * (means.mean() - means))


def test_group_means_get_about_the_best_intensity():
    rng, sizes = np.random.default_rng(0), [4, 8, 1]
    truth = rng.normal(8, 2, (5000, 1)) + rng.normal(0, 0.5, (5000, 3))
    x = xr.DataArray(np.repeat(truth, sizes, axis=1) + rng.normal(size=(5000, 13)), dims=("gene", "sample"))
    group = np.repeat(["a", "b", None], sizes)

    def error(shrinkage):
        return ((xs.shrink_mean(x, group, shrinkage=shrinkage)["estimate"].values - truth.T[:2]) ** 2).mean()

    result = xs.shrink_mean(x, group)
    assert result.n_unlabelled == 1
    assert_close(result["target"], x[:, :12].mean("sample"))
    assert error(None) < 1.005 * min(map(error, np.linspace(0, 1, 11))) < 0.85 * error(0)


def test_whole_results_given_for_arrays_are_named():
    x = correlated(8, 12)
    means, variances = x.mean("sample"), xs.shrink_variance(x)
    cases = {
        "estimate is a Dataset.*'estimate', 'shrinkage'": {"estimate": variances},
        "covariance is a Dataset": {"covariance": variances},
        "target is a Dataset": {"target": variances},
        "GeneMatrix.*shrink_covariance": {"covariance": xs.shrink_covariance(x).covariance()},
        "n_samples must be": {"n_samples": None},
    }
    for message, options in cases.items():
        with pytest.raises(ValueError, match=message):
            xs.james_stein(**{"estimate": means, **options})
