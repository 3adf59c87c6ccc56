import numpy as np
import pytest
import xarray as xr
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

import xshrink as xs
from tests.support import as_sparse, assert_close, correlated, labelled, ragged
from xshrink.blocks import items
from xshrink.models import kmeans


def blobs(n_genes, n_samples, count=3, separation=2.0, seed=0):
    rng, truth = np.random.default_rng(seed), np.arange(n_samples) % count
    x = correlated(n_genes, n_samples, seed) * 0.2 + rng.normal(size=(n_genes, n_samples))
    return (x + separation * rng.normal(size=(n_genes, count))[:, truth]).assign_coords(truth=("sample", truth))


def assert_follows_the_formula(model, x, covariance):
    for cluster in range(model.n_clusters):
        members = x[:, model.labels_.values == cluster]
        v = covariance(members) / (members.sizes["sample"] if model.covariance == "centroid" else 1)
        offset = (members.mean("sample") - x.mean("sample")).values
        diagonal = v.ndim == 1
        dimension = v.sum() / v.max() if diagonal else np.trace(v) / np.linalg.eigvalsh(v)[-1]
        factor = 1 - (dimension - 2) / (offset @ (offset / v if diagonal else np.linalg.solve(v, offset)))
        assert 0 < factor < 1
        assert_close(model.effective_dimensions_[cluster], dimension, 1e-9)
        assert_close(model.factors_[cluster], factor, 1e-9)
        assert_close(model.cluster_centers_[cluster], x.mean("sample") + factor * offset, 1e-9)
    distances = ((x - model.cluster_centers_) ** 2).sum("gene")
    assert distances.argmin("cluster").values.tolist() == model.labels_.values.tolist()
    assert model.inertia_ == pytest.approx(distances.min("cluster").sum().item())
    assert model.score(x) == pytest.approx(-model.inertia_)


def shrunken(members):
    return xs.shrink_covariance(members).covariance().sel(members["gene"]).values


@pytest.mark.parametrize("covariance", ["observation", "centroid"])
@pytest.mark.parametrize(
    ("shape", "estimate"), [((8, 90), np.cov), ((70, 300), np.cov), ((30, 45), shrunken), ((150, 30), shrunken)]
)
def test_centres_follow_bocks_formula(shape, estimate, covariance):
    x = blobs(*shape)
    model = xs.ShrinkageKMeans(3, covariance=covariance, n_init=3).fit(x)
    assert adjusted_rand_score(x["truth"], model.labels_) == 1
    assert_follows_the_formula(model, x, estimate)


def test_dependent_genes_make_a_large_cluster_singular():
    x = blobs(8, 90)
    x[0] = x[1] - x[2]
    assert_follows_the_formula(xs.ShrinkageKMeans(3).fit(x), x, shrunken)


def test_updating_covariances_gives_what_recomputing_them_does(monkeypatch):
    x = blobs(70, 900, separation=0.25)
    x[0] = np.arange(900) == 5  # varies in one cluster, and must be seen as constant in the others
    for values in (x[1:], x):
        wanted = xs.ShrinkageKMeans(4, n_init=2, tol=0).fit(values)
        with monkeypatch.context() as patch:
            patch.setattr(items, "_WORTH_THREADS", 0)
            assert_same_fit(xs.ShrinkageKMeans(4, n_init=2, tol=0).fit(values), wanted, values)
        assert wanted.n_iter_ > 5


def test_large_data_uses_the_diagonal():
    x = blobs(1000, 1000, separation=1)
    model = xs.ShrinkageKMeans(3, n_init=1).fit(x)
    assert_follows_the_formula(model, x, lambda members: xs.shrink_variance(members)["estimate"].values)


def test_shrinking_in_every_iteration_changes_the_assignment():
    x = blobs(20, 200, separation=0.6)
    model = xs.ShrinkageKMeans(3, covariance="observation", n_init=1, tol=0).fit(x)
    means = np.array([x.values[:, model.labels_ == cluster].mean(axis=1) for cluster in range(3)])
    by_means = ((x.values - means[:, :, None]) ** 2).sum(axis=1).argmin(axis=0)
    assert (by_means != model.labels_).any()
    assert (model.predict(x) == model.labels_).all()


def test_without_shrinkage_it_is_k_means():
    values = blobs(5, 90, separation=1).values.T
    ours, theirs = xs.ShrinkageKMeans(3, covariance=None).fit(values), KMeans(3, n_init=10, random_state=0).fit(values)
    assert ours.inertia_ == pytest.approx(theirs.inertia_)
    assert adjusted_rand_score(ours.labels_, theirs.labels_) == 1


@pytest.mark.parametrize("seed", range(12))
def test_no_cluster_is_empty_and_none_expands(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(rng.integers(8, 120), rng.choice([1, 2, 5, 30, 100]))).round(seed % 3 + 1)
    count = int(rng.integers(1, 8))
    model = xs.ShrinkageKMeans(count, covariance="observation", n_init=2, random_state=seed).fit(values)
    assert set(model.labels_) == set(range(count))
    assert ((model.factors_ >= 0) & (model.factors_ <= 1)).all()
    assert (model.factors_[model.effective_dimensions_ <= 2] == 1).all()
    assert model.predict(values).tolist() == model.labels_.tolist()


def assert_same_fit(model, wanted, x, tolerance=1e-8):
    assert model.labels_.sel(sample=x["sample"]).values.tolist() == wanted.labels_.values.tolist()
    assert_close(model.cluster_centers_.sel(gene=x["gene"]), wanted.cluster_centers_, tolerance)
    assert_close(model.effective_dimensions_, wanted.effective_dimensions_, tolerance)


@pytest.mark.parametrize("mode", ["full", "diagonal", "subset"])
@pytest.mark.parametrize("shape", [(9, 100), (90, 24), (30, 45)])
def test_order_chunks_storage_and_budget_change_nothing(shape, mode, monkeypatch):
    if mode == "diagonal":
        monkeypatch.setattr(kmeans, "_DIAGONAL_FROM", 5)
    if mode == "subset":
        monkeypatch.setattr(kmeans, "_TRIAL_VALUES", 1)
        monkeypatch.setattr(kmeans, "_TRIAL_MEMBERS", 3)
    x = blobs(*shape, separation=1).clip(0)
    x[3] = 7.3
    rng = np.random.default_rng(0)

    def fit(data):
        return xs.ShrinkageKMeans(3, n_init=1).fit(data)

    wanted = fit(x)
    for other in (x.isel({dim: rng.permutation(size) for dim, size in x.sizes.items()}).T, ragged(x), as_sparse(x)):
        assert_same_fit(fit(other), wanted, x)
        assert (wanted.predict(other) == wanted.labels_).all()
    with xs.set_options(memory=10_000):
        assert_same_fit(fit(x), wanted, x)
        assert_same_fit(fit(as_sparse(x, chunks=(50, 40))), wanted, x)


def test_a_cluster_gives_the_same_answer(client):
    x = blobs(12, 60)
    wanted = xs.ShrinkageKMeans(3, n_init=1).fit(x)
    with xs.set_options(memory=10_000):
        assert_same_fit(xs.ShrinkageKMeans(3, n_init=1).fit(ragged(x, pieces=2)), wanted, x)


def test_offsets_and_constant_genes_do_no_harm(no_computing):
    x = (blobs(8, 90) * 64).round() / 64
    padded = xr.concat([x, (x[:1] * 0 + 7.3).assign_coords(gene=["constant"])], "gene")
    with no_computing():
        wanted, model = xs.ShrinkageKMeans(3).fit(x), xs.ShrinkageKMeans(3).fit(padded + 1e8)
    assert (model.labels_ == wanted.labels_).all()
    assert_close(model.factors_, wanted.factors_, 1e-7)


def test_genes_are_clustered_as_samples_are(tmp_path):
    x = blobs(8, 40)
    turned = x.rename(gene="sample", sample="gene")
    model, wanted = xs.ShrinkageKMeans(3, "gene").fit(turned), xs.ShrinkageKMeans(3).fit(x)
    assert model.cluster_centers_.dims == ("cluster", "sample")
    assert model.labels_["truth"].dims == ("gene",)
    assert_close(model.cluster_centers_, wanted.cluster_centers_)
    xs.save(model, tmp_path / "model")
    loaded = xs.load(tmp_path / "model")
    xr.testing.assert_identical(loaded.result_, model.result_)
    xr.testing.assert_equal(loaded.predict(turned[::-1]), model.labels_)
    with pytest.raises(ValueError, match="lacks 1 of the 8 samples"):
        loaded.predict(turned[1:])


def test_new_data_may_have_other_genes_too():
    x = blobs(9, 40)
    model = xs.ShrinkageKMeans(3).fit(x[1:])
    x[0] = np.nan
    xr.testing.assert_equal(model.predict(x[::-1]), model.labels_)
    x[4, 2] = np.inf
    with pytest.raises(ValueError, match=r"1 gene.*'g00004'"):
        model.predict(x)


def test_as_many_clusters_as_items():
    model = xs.ShrinkageKMeans(5).fit(blobs(4, 5))
    assert sorted(model.labels_.values) == [0, 1, 2, 3, 4]
    assert model.inertia_ == 0


def test_running_out_of_iterations_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        xs.ShrinkageKMeans(4, n_init=1, max_iter=1).fit(blobs(3, 200, separation=0))


@pytest.mark.parametrize(
    ("options", "x", "message"),
    [
        ({"n_clusters": 6}, blobs(4, 5), "n_clusters is 6, but x has only 5 sample"),
        ({"n_clusters": 3}, labelled(np.tile([[0.1, 0.7], [1.3, 2.9]], 5)), "fewer of the 10 samples .* distinct"),
        ({"n_clusters": 2}, labelled(np.ones((3, 4))), "distinct"),
        ({"n_clusters": 2, "dim": "gene"}, labelled(np.array([[0, 1], [2, np.nan], [1, 1]])), "'g00001'.*impute"),
        ({"dim": "gene"}, np.eye(9), "transpose"),
        ({"dim": "cell"}, np.eye(9), "dim must be one of"),
        ({"covariance": "V"}, np.eye(9), "'observation', 'centroid'"),
        ({"n_clusters": 0}, np.eye(9), "n_clusters must be"),
        ({"tol": -1}, np.eye(9), "tol must be"),
    ],
)
def test_bad_input_names_its_cause(options, x, message):
    with pytest.raises(ValueError, match=message):
        xs.ShrinkageKMeans(**options).fit(x)


@pytest.mark.parametrize("offset", [0, 1e8])
@pytest.mark.parametrize("covariance", [None, "centroid"])
def test_sparse_data_that_is_read_in_blocks_gives_the_same_clusters(offset, covariance):
    x = correlated(12, 90)
    x = x.where(x > 5, 0)
    x[0] += offset
    wanted = xs.ShrinkageKMeans(3, covariance=covariance, n_init=2).fit(x)
    with xs.set_options(memory="10kB"):
        found = xs.ShrinkageKMeans(3, covariance=covariance, n_init=2).fit(as_sparse(x, "csc"))
    assert (found.labels_ == wanted.labels_).all()
    assert_close(found.inertia_, wanted.inertia_, 1e-8)
