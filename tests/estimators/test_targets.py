import numpy as np
import pytest
from sklearn.covariance import OAS, LedoitWolf

import xshrink as xs
from tests.support import as_sparse, assert_close, correlated, expected, labelled, ragged, reference

TARGETS = ["A", "B", "C", "D", "F", "ledoit_wolf", "oas"]


def transcribed(values, target, shrinkage=None):
    """Schäfer and Strimmer's Table 2 and Appendix A with whole matrices, or scikit-learn."""
    if target in ("ledoit_wolf", "oas"):
        fitted = (LedoitWolf if target == "ledoit_wolf" else OAS)().fit(values.T)
        return fitted.covariance_, fitted.shrinkage_
    p, n = values.shape
    s, centred, off = np.cov(values), values - values.mean(axis=1, keepdims=True), ~np.eye(p, dtype=bool)
    u = centred[:, None] * centred
    u -= u.mean(axis=2, keepdims=True)
    noise, own, deviation = n / (n - 1) ** 3 * (u**2).sum(axis=2), np.diag(s), np.sqrt(np.diag(s))
    if target == "F":
        half = n / (n - 1) ** 3 * np.einsum("iik,ijk->ij", u, u) * deviation / deviation[:, None]
        mean = np.corrcoef(values)[off].mean()
        t, noise = np.where(off, mean * np.outer(deviation, deviation), s), (noise - mean * (half + half.T) / 2)[off]
    elif target == "D":
        t, noise = np.diag(own), noise[off]
    else:
        t = np.where(off, s[off].mean() if target == "C" else 0, 1 if target == "A" else own.mean())
    shrinkage = np.clip(noise.sum() / ((s - t) ** 2).sum(), 0, 1) if shrinkage is None else shrinkage
    return (1 - shrinkage) * s + shrinkage * t, shrinkage


def check_every_method(fitted, wanted, shrinkage, powers=(-0.5, 0, 2)):
    genes, precision, deviation = fitted.genes.index, np.linalg.inv(wanted), np.sqrt(np.diag(wanted))
    correlation, scale = wanted / np.outer(deviation, deviation), np.diag(precision) ** -0.5
    partial = 2 * np.eye(len(genes)) - precision * np.outer(scale, scale)
    assert_close(fitted.shrinkage, shrinkage)
    assert_close(fitted.variance(), deviation**2)
    assert_close(fitted.covariance().sel(genes), wanted)
    assert_close(fitted.correlation().sel(genes), correlation)
    assert_close(fitted.precision().sel(genes), precision)
    assert_close(fitted.partial_correlation().sel(genes), partial)
    assert_close(fitted.partial_variance(), scale**2)
    assert_close(fitted.solve(deviation), precision @ deviation)
    assert_close(fitted.log_determinant(), np.linalg.slogdet(wanted)[1])
    strongest = np.sort(np.abs(partial[np.triu_indices(len(genes), 1)]))[::-1][:5]
    assert_close(fitted.partial_correlation().network(top=5).edges["weight"].abs(), strongest[strongest > 1e-12])
    values, vectors = np.linalg.eigh(correlation)
    for a in powers:
        assert_close(fitted.correlation_power(a).sel(genes), vectors * values**a @ vectors.T)


def with_common(shape, share):
    """A share below 0 makes the mean covariance negative."""
    x = correlated(*shape)
    return x + share * x.mean("gene")


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("shape", [(25, 9), (8, 60)])
@pytest.mark.parametrize("share", [3, -0.8])
def test_every_method_follows_the_dense_formula(target, shape, share):
    x = with_common(shape, share)
    assert np.sign(np.triu(np.corrcoef(x), 1).sum()) == np.sign(share)
    check_every_method(xs.shrink_covariance(x, target=target), *transcribed(x.values, target))


@pytest.mark.parametrize("shrinkage", [0, 1e-4, 1])
@pytest.mark.parametrize("target", ["A", "C", "F"])
def test_a_given_shrinkage(target, shrinkage):
    x = correlated(8, 60)
    fitted = xs.shrink_covariance(x, target=target, shrinkage=shrinkage)
    check_every_method(fitted, *transcribed(x.values, target, shrinkage))
    assert fitted.variance_shrinkage == (0 if target == "F" else shrinkage)


@pytest.mark.parametrize("shape", [(70, 9), (9, 70)])
def test_chunks_sparsity_a_small_budget_and_a_store_change_nothing(shape, tmp_path, no_computing):
    x = with_common(shape, -0.8)
    with no_computing():
        fitted = xs.shrink_covariance(ragged(x), target="F")
        fitted.precision()
    with xs.set_options(memory="40kB"):
        check_every_method(fitted, *transcribed(x.values, "F"), powers=[-0.5])
    xs.save(xs.shrink_covariance(as_sparse(x), target="C"), tmp_path / "c.zarr")
    check_every_method(xs.load(tmp_path / "c.zarr"), *transcribed(x.values, "C"), powers=[])


@pytest.mark.parametrize("shape", [(25, 9), (8, 60)])
def test_on_a_cluster(shape, client):
    x = with_common(shape, -0.8)
    check_every_method(xs.shrink_covariance(ragged(x), target="C"), *transcribed(x.values, "C"), powers=[0.5])


def test_the_inverse_stays_accurate_where_the_data_dwarf_the_target():
    x = correlated(8, 60) * 1e4
    precision = xs.shrink_covariance(x, target="A").precision().sel(x["gene"])
    assert_close(precision.values @ transcribed(x.values, "A")[0], np.eye(8))


def test_the_reference_intensities():
    published = {"A": 0.1780607249, "B": 0.1781826715, "C": 0.1805573013, "D": 0.1761385236, "F": 0.1765838084}
    for name, wanted in [
        ("ecoli", published),
        *((name, expected("sklearn.json")[name]) for name in ("ecoli", "khan2001")),
    ]:
        found = [xs.shrink_covariance(reference(name), target=target).shrinkage for target in wanted]
        assert_close(found, list(wanted.values()))


@pytest.mark.parametrize("target", TARGETS)
def test_the_error_is_below_the_sample_covariances(target):
    rng = np.random.default_rng(0)
    deviation, steps = rng.lognormal(0, 0.3, 60), np.abs(np.subtract.outer(range(60), range(60)))
    truth = (0.1 + 0.9 * 0.5**steps) * np.outer(deviation, deviation)
    for _ in range(3):
        x = labelled(np.linalg.cholesky(truth) @ rng.normal(size=(60, 20)))
        shrunk = xs.shrink_covariance(x, target=target).covariance().sel(x["gene"]).values
        assert ((shrunk - truth) ** 2).sum() < 0.6 * ((np.cov(x) - truth) ** 2).sum()


@pytest.mark.parametrize("shape", [(25, 12), (8, 60)])
def test_weights_and_covariates_reach_the_sample_covariance(shape):
    x, weights = correlated(*shape), np.arange(shape[1]) % 3 + 1.0
    options = {"weights": weights, "covariates": [np.arange(shape[1]) ** 2.0]}
    plain = xs.shrink_covariance(x, shrinkage=0, variance_shrinkage=0, **options).covariance().sel(x["gene"]).values
    fitted = xs.shrink_covariance(x, target="B", **options)
    wanted = (1 - fitted.shrinkage) * plain + fitted.shrinkage * np.diag(plain).mean() * np.eye(len(plain))
    assert_close(fitted.covariance().sel(x["gene"]), wanted)
    # On standardised genes, D is the default target.
    unit = x / np.sqrt(np.diag(np.cov(x, aweights=weights)))[:, None]
    assert_close(*(xs.shrink_covariance(unit, target=t, weights=weights).shrinkage for t in ("D", "correlation")))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("shape", [(25, 9), (8, 60)])
def test_a_constant_gene_has_no_partner(target, shape):
    x = with_common(shape, 3)
    x[2] = 7.3
    fitted = xs.shrink_covariance(x, target=target)
    for matrix in fitted.correlation(), fitted.partial_correlation(), fitted.correlation_power(-0.5):
        assert_close(matrix.sel(x["gene"][2], x["gene"])[0], np.arange(shape[0]) == 2)
    flat = xs.shrink_covariance(x * 0, target=target)
    assert_close(flat.partial_correlation().sel(x["gene"]), np.eye(shape[0]))


def test_what_cannot_be_done_is_refused_with_a_reason():
    x = correlated(70, 9)
    for options, reason in [({"target": "E"}, "rank 1"), ({"target": "G"}, "one of")]:
        with pytest.raises(ValueError, match=reason):
            xs.shrink_covariance(x, **options)
    with pytest.raises(ValueError, match="one intensity"):
        xs.shrink_covariance(x, target="B", variance_shrinkage=0.5)
    with pytest.raises(ValueError, match="conditional test"):
        xs.partial_correlation_network(xs.shrink_covariance(x, target="B"))
    centred = xs.shrink_covariance(x - x.mean("gene"), target="C")
    assert centred.log_determinant() == -np.inf
    with pytest.raises(ValueError, match="every sample is centred"):
        centred.precision().sel("g00000")
    with xs.set_options(memory="40kB"):
        with pytest.raises(MemoryError, match="not a diagonal plus low rank"):
            xs.shrink_covariance(x, target="B").correlation_power(0.5).sel("g00000")
        with pytest.raises(MemoryError, match="smaller side"):
            xs.shrink_covariance(correlated(40, 50), target="B").log_determinant()


def test_target_d_and_any_covariance_work_beyond_the_budget():
    x = correlated(40, 50)
    with xs.set_options(memory="40kB"):
        assert_close(
            xs.shrink_covariance(x, target="D").solve(x[:, 0]), np.linalg.solve(transcribed(x.values, "D")[0], x[:, 0])
        )
        assert_close(xs.shrink_covariance(x, target="F").covariance().sel(x["gene"]), transcribed(x.values, "F")[0])
