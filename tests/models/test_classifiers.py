import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray as xr
from sklearn.base import clone
from sklearn.metrics import f1_score, log_loss, roc_auc_score
from sklearn.model_selection import LeaveOneOut, StratifiedKFold, cross_val_predict

import xshrink as xs
from tests.support import as_sparse, assert_close, correlated, ragged

MODELS = [
    xs.NearestShrunkenCentroids(cv=3),
    xs.RegularizedLDA([0, 0.7], cv=3),
    xs.RegularizedLDA([0, 0.7], target="diagonal", cv=3),
    xs.ShrinkageLDA(n_genes=[2, 6], cv=3),
    xs.ShrinkageLDA(diagonal=True, n_genes="cv", cv=3),
]
SHAPES = [(40, 21), (9, 33)]


@pytest.fixture(params=MODELS, ids=["centroids", "identity", "diagonal", "lda", "dda"])
def model(request):
    return clone(request.param)


def cohort(n_genes=40, n_samples=21, seed=0):
    x, classes = correlated(n_genes, n_samples, seed), np.array([0, 1, 2, 0, 1])[np.arange(n_samples) % 5]
    x[:5] += 2.5 * np.random.default_rng(seed).normal(size=(5, 3))[:, classes]
    symbols = [f"S{number}" for number in range(n_genes)]
    return x.assign_coords(kind=("sample", np.array(list("abc"), object)[classes]), symbol=("gene", symbols))


def assert_same_fit(model, other, x, tolerance=1e-9):
    pd.testing.assert_frame_equal(model.cv_results_, other.cv_results_, rtol=1000 * tolerance)
    assert model.selected_genes_.tolist() == other.selected_genes_.tolist()
    assert_close(model.coef_.sel(gene=x["gene"]), other.coef_.sel(gene=x["gene"]), tolerance)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_error_curve_is_that_of_separate_fits_on_each_training_set(model, shape):
    x = cohort(*shape)
    values, y, folds = x.values.T, x["kind"].values, StratifiedKFold(3, shuffle=True, random_state=1)
    curve = model.set_params(cv=folds).fit(x, "kind").cv_results_
    for point in curve.iloc[:: 1 + len(curve) // 4].to_dict("records"):
        tuned = ["n_genes"] if isinstance(model, xs.ShrinkageLDA) else set(point) & set(model.get_params())
        fixed = clone(model).set_params(**{name: point[name] for name in tuned})
        probability = cross_val_predict(fixed, values, y, cv=folds, method="predict_proba")
        assert point["error"] == pytest.approx(np.mean(model.classes_[probability.argmax(axis=1)] != y))
        assert point["log_loss"] == pytest.approx(log_loss(y, probability))
        assert point["n_genes"] == len(fixed.fit(values, y).selected_genes_)
    best = curve[curve["error"] == curve["error"].min()]
    assert curve["n_genes"][curve["chosen"]].item() == best["n_genes"].min() == len(model.selected_genes_)


@pytest.mark.parametrize("shape", SHAPES)
def test_order_chunks_and_storage_change_nothing(model, shape):
    x = cohort(*shape)
    x = x.where(x > 3, 0)
    wanted, rng = clone(model).fit(x, "kind"), np.random.default_rng(0)
    shuffled = x.isel({dim: rng.permutation(size) for dim, size in x.sizes.items()})
    for other in (shuffled.T, ragged(x, pieces=2), as_sparse(x, "csc", chunks=(25, 20))):
        assert_same_fit(model.fit(other, "kind"), wanted, x)
        assert_close(wanted.class_scores(other).sel(sample=x["sample"]), wanted.class_scores(x))


@pytest.mark.parametrize("shape", [(40, 21), (20, 33)])
def test_a_tiny_budget_changes_nothing(model, shape):
    x = cohort(*shape)
    if model.get_params().get("diagonal") is False:
        model.set_params(n_genes=[6], shrinkage=0.9)  # in blocks, a root of less shrunken correlations is slow
    wanted = clone(model.set_params(cv=2)).fit(x, "kind")
    with xs.set_options(memory=10_000):
        assert_same_fit(model.fit(x, "kind"), wanted, x, 1e-8)


def test_a_cluster_gives_the_same_answer(client):
    x = cohort()
    for model in (MODELS[0], xs.RegularizedLDA(0.5, cv=2), xs.ShrinkageLDA(n_genes=[5], cv=2)):
        lazy = clone(model).fit(ragged(x, pieces=2), "kind")
        plain = clone(model).fit(x, "kind")
        assert_same_fit(lazy, plain, x)
        assert_close(lazy.predict_proba(ragged(x, 1, pieces=2)), plain.predict_proba(x))


@pytest.mark.parametrize(("model", "reads"), [(MODELS[0], 2), (MODELS[4], 2), (xs.ShrinkageLDA(diagonal=True), 1)])
def test_the_data_is_read_at_most_twice(model, reads):
    x, seen = cohort().T.chunk(sample=7, gene=20), []
    x = x.copy(data=x.data.map_blocks(lambda block: seen.append(1) or block, meta=np.empty((0, 0))))
    clone(model).fit(x, "kind").predict(x)
    assert len(seen) == 6 * (reads + 1)


def test_an_offset_does_no_harm(model, no_computing):
    x = (cohort() * 64).round() / 64
    with no_computing():
        moved, plain = clone(model).fit(x + 1e8, "kind"), model.fit(x, "kind")
        assert_close(moved.class_scores(x + 1e8), plain.class_scores(x), 1e-5)


def test_labelled_and_plain_input_agree(model):
    x = cohort()
    values, y = x.values.T, x["kind"].values
    labelled = clone(model).fit(x, x["kind"].to_series()[::-1])
    for given in (values, scipy.sparse.csr_array(values), x.T.chunk(sample=9).data):
        plain = clone(model).fit(given, y)
        assert_close(plain.predict_proba(given), labelled.predict_proba(x))
        assert x["gene"].values[plain.selected_genes_].tolist() == labelled.selected_genes_.tolist()
    assert_close(values @ plain.coef_.T + plain.intercept_, plain.decision_function(values))
    assert labelled.coef_["symbol"].values.tolist() == x["symbol"].values.tolist()
    assert labelled.predict(x)["kind"].values.tolist() == y.tolist()
    assert labelled.score(x, "kind") == plain.score(values, y) == np.mean(plain.predict(values) == y)
    assert labelled.predict(x.T.to_pandas().iloc[:, ::-1]).tolist() == plain.predict(values).tolist()


def test_new_data_needs_only_the_selected_genes():
    x = cohort()
    model = xs.NearestShrunkenCentroids(1.5).fit(x, "kind")
    first, wanted = model.selected_genes_[0], model.predict_proba(x)
    assert 1 < len(model.selected_genes_) < 10
    xr.testing.assert_allclose(model.predict_proba(x.sel(gene=model.selected_genes_)), wanted)
    xr.testing.assert_allclose(model.predict_proba(x.where(x["gene"].isin(model.selected_genes_))), wanted)
    assert_close(model.predict_proba(x.sel(sample="s00002")), wanted[[2]])
    with pytest.raises(ValueError, match=f"lacks 1 of the .* genes that this model uses: '{first}'"):
        model.predict(x.drop_sel(gene=first))
    for bad in (np.nan, np.inf):
        with pytest.raises(ValueError, match=f"'{first}'.*impute"):
            model.predict(x.where(x["gene"] != first, bad))
        with pytest.raises(ValueError, match=f"'{first}'.*impute"):
            clone(model).fit(x.where((x["gene"] != first) | (x["sample"] != "s00003"), bad), "kind")


def test_a_model_without_genes_predicts_the_largest_class():
    x = cohort()
    model = xs.NearestShrunkenCentroids(100).fit(x, "kind")
    assert model.selected_genes_.empty
    assert_close(model.predict_proba(x)[0], np.array([9, 8, 4]) / 21)


@pytest.mark.parametrize("shape", SHAPES)
def test_constant_genes_and_a_class_of_one_work(model, shape):
    x = cohort(*shape)
    x[6], x[7] = 7.3, 0
    x["kind"][4] = "lonely"
    model.fit(x, "kind")
    assert model.classes_.tolist() == ["a", "b", "c", "lonely"]
    assert not model.coef_[:, 6:8].any()
    assert not model.importance_[6:8].any()
    assert np.isfinite(model.cv_results_.to_numpy(float)).all()
    assert (model.cv_results_["error"] >= 1 / shape[1]).all()
    assert_close(model.predict_proba(x).sum("group"), 1)


def test_three_samples_and_wholly_constant_data_work(model):
    x = cohort()[:, [0, 1, 3]]
    assert_close(model.fit(x, "kind").predict_proba(x).sum("group"), 1)
    assert model.fit(cohort() * 0 + 7.3, "kind").selected_genes_.empty


def test_save_and_load(model, tmp_path):
    x = cohort()
    for name, data, y in [("labelled", x, "kind"), ("frame", x.T.to_pandas(), x["kind"].values == "a")]:
        xs.save(model.fit(data, y), tmp_path / name)
        loaded = xs.load(tmp_path / name)
        assert loaded.get_params() == model.get_params()
        xr.testing.assert_identical(loaded.result_, model.result_)
        np.testing.assert_array_equal(loaded.predict(data), model.predict(data))
        assert type(loaded.coef_) is type(model.coef_)


def test_a_model_tuned_by_a_splitter_can_be_saved(tmp_path):
    x = cohort()
    model = xs.NearestShrunkenCentroids(np.array([0.5, 1]), cv=LeaveOneOut()).fit(x, "kind")
    xs.save(model, tmp_path / "model")
    xr.testing.assert_identical(xs.load(tmp_path / "model").predict_proba(x), model.predict_proba(x))


@pytest.mark.parametrize("scoring", ["balanced_accuracy", "neg_log_loss", "roc_auc", "f1"])
def test_scoring_is_scikit_learns_on_the_held_out_samples(scoring):
    x = cohort(30, 33)
    values, y, folds = x.values.T, (x["kind"] == "c").values.astype(int), StratifiedKFold(3)
    with xs.set_options(memory=60_000):
        curve = xs.NearestShrunkenCentroids([0.2, 1], cv=folds, scoring=scoring).fit(values, y).cv_results_
    for threshold, score in zip(curve["threshold"], curve["score"], strict=True):
        chance = cross_val_predict(xs.NearestShrunkenCentroids(threshold), values, y, cv=folds, method="predict_proba")
        called = chance.argmax(axis=1)
        wanted = {
            "balanced_accuracy": (called[y == 1].mean() + 1 - called[y == 0].mean()) / 2,
            "neg_log_loss": -log_loss(y, chance),
            "roc_auc": roc_auc_score(y, chance[:, 1]),
            "f1": f1_score(y, called),
        }
        assert score == pytest.approx(wanted[scoring])
    assert curve["score"][curve["chosen"]].item() == curve["score"].max()


def test_tied_genes_are_selected_by_label():
    x = cohort()
    x[20] = x[30] = x.sel(gene=xs.ShrinkageLDA().fit(x, "kind").selected_genes_[0]) + 9 * (x["kind"] == "a")
    assert xs.ShrinkageLDA(n_genes=1).fit(x[::-1], "kind").selected_genes_.tolist() == ["g00020"]


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (xs.ShrinkageLDA(), "diagnosis", "no such annotation"),
        (xs.ShrinkageLDA(), ["a"] * 21, "at least 2 classes"),
        (xs.ShrinkageLDA(), list(range(21)), "has one sample"),
        (xs.ShrinkageLDA(), ["a", "b", None] * 7, "no value for the samples 's00002'"),
        (xs.ShrinkageLDA(), ["a", "b", 3] * 7, "mixes kinds"),
        (xs.ShrinkageLDA(), np.arange(21) / 7, "continuous"),
        (xs.ShrinkageLDA(shrinkage=0), "kind", "no inverse"),
        (xs.ShrinkageLDA(shrinkage=0.5, diagonal=True), "kind", "Leave shrinkage unset"),
        (xs.ShrinkageLDA(n_genes=0), "kind", "n_genes must be a whole number"),
        (xs.ShrinkageLDA(n_genes="all"), "kind", "'cv'"),
        (xs.NearestShrunkenCentroids(-1), "kind", "threshold must be a number, 0 or more"),
        (xs.NearestShrunkenCentroids(cv=1), "kind", "cv must be"),
        (xs.NearestShrunkenCentroids(scoring="best"), "kind", "scoring"),
        (xs.RegularizedLDA(1), "kind", "alpha must be a number, from 0 to below 1"),
        (xs.RegularizedLDA(target="R"), "kind", "'identity', 'diagonal'"),
    ],
)
def test_bad_input_names_its_cause(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(cohort(), y)


@pytest.mark.parametrize("fixed", [xs.NearestShrunkenCentroids(0.5), xs.ShrinkageLDA(), xs.RegularizedLDA(0.5, 0.1)])
def test_a_majority_of_constant_genes_changes_nothing(fixed):
    x = cohort(90)
    x[40:] = 0
    x[0] = 5.0 * (x["kind"] == "a")  # a perfect marker, with no variance within classes
    padded, bare = (clone(fixed).fit(values, "kind") for values in (x, x[:40]))
    assert_close(padded.predict_log_proba(x), bare.predict_log_proba(x))
    assert x["gene"].values[0] in padded.selected_genes_


def test_empty_text_is_no_class():
    x = cohort()
    with pytest.raises(ValueError, match="y has no value for the samples"):
        xs.ShrinkageLDA().fit(x, x["kind"].where(x["kind"] != "c", ""))


def test_classes_in_another_order_than_a_frames_rows_get_a_warning():
    x = cohort()
    frame, y = x.to_pandas().T, x["kind"].to_series()
    xs.ShrinkageLDA().fit(frame, y)
    with pytest.warns(UserWarning, match=r"another order.*y\.loc\[x\.index\]"):
        xs.ShrinkageLDA().fit(frame, y[::-1])


def test_an_outlier_in_one_fold_does_not_spoil_the_scatter_of_the_others():
    x, folds = cohort(9, 33), StratifiedKFold(3)
    x[0, 0] = 1e9
    model, values, y = xs.RegularizedLDA(0.7, [0, 0.1], target="diagonal", cv=folds), x.values.T, x["kind"].values
    probability = cross_val_predict(clone(model).set_params(delta=0), values, y, cv=folds, method="predict_proba")
    assert model.fit(values, y).cv_results_["log_loss"][0] == pytest.approx(log_loss(y, probability))


def test_sums_over_blocks_of_genes_in_memory_equal_those_of_the_whole(model, monkeypatch):
    x = cohort(1200, 21)
    wanted = clone(model).fit(x, "kind")
    for module in ("reduce", "projection"):
        monkeypatch.setattr(f"xshrink.blocks.{module}.TASK_VALUES", 6000)
    for other in (x, as_sparse(x), as_sparse(x, "csc")):
        assert_same_fit(model.fit(other, "kind"), wanted, x)
