import numpy as np
import pytest
import xarray as xr
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks
from tqdm import tqdm

import xshrink as xs
from tests.support import as_sparse, assert_close, labelled

ALL = [xs.ShrinkageLDA(), xs.NearestShrunkenCentroids(), xs.RegularizedLDA(), xs.ShrinkageKMeans()]


@parametrize_with_checks(ALL)
def test_scikit_learns_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # without it, one check is skipped
    check(estimator)


@pytest.mark.parametrize("model", ALL, ids=repr)
def test_column_names_are_checked_as_in_scikit_learn(model):
    check_dataframe_column_names_consistency(type(model).__name__, model)


@pytest.mark.parametrize(
    ("model", "name", "choices", "best"),
    [
        (xs.ShrinkageLDA(), "shrinkage", [1e-6, 0.9], 0.9),
        (xs.NearestShrunkenCentroids(), "threshold", [100, 1], 1),
        (xs.RegularizedLDA(0.2), "delta", [100, 0.5], 0.5),
        (xs.ShrinkageKMeans(n_init=2), "n_clusters", [1, 2], 2),
    ],
)
def test_pipelines_and_grid_searches(model, name, choices, best):
    y = np.arange(60) % 2
    values = np.random.default_rng(0).normal(size=(60, 38)) + np.outer(y, np.arange(38) < 12) * 1.5
    pipeline = make_pipeline(StandardScaler(), model)
    search = GridSearchCV(pipeline, {f"{pipeline.steps[1][0]}__{name}": choices}, cv=3).fit(values, y)
    assert list(search.best_params_.values()) == [best]


@pytest.mark.parametrize(
    "model", [xs.ShrinkageLDA(n_genes=10), xs.NearestShrunkenCentroids(cv=3), xs.RegularizedLDA([0.3], cv=3)], ids=repr
)
def test_shuffled_labels_give_chance(model):
    rng = np.random.default_rng(0)
    values = xs.simulate(500, 40).values.T
    accuracy = [xs.cross_validate(model, values, rng.permutation(40) % 2, cv=4)["accuracy"] for _ in range(6)]
    assert 0.4 < np.mean(accuracy) < 0.6  # with selection outside the folds it is above 0.8


def test_each_sample_is_predicted_by_a_model_tuned_without_it():
    x = xs.simulate(100, 30, n_groups=3).compute()
    model = xs.NearestShrunkenCentroids(cv=3)
    result = xs.cross_validate(model, x, "group", cv=5)
    assert not hasattr(model, "coef_")
    counts = xr.zeros_like(result["selection_frequency"])
    for fold in range(5):
        held = (result["fold"] == fold).values
        assert x["group"][held].to_series().value_counts().tolist() == [2, 2, 2]
        model.fit(x[:, ~held], "group")
        assert_close(result["probability"][held], model.predict_proba(x[:, held]))
        counts.loc[model.selected_genes_] += 1
    assert_close(result["selection_frequency"], counts / 5)
    assert result["accuracy"] == np.mean(result["predicted"].values == x["group"].values)
    assert result["group_annotation"].values.tolist() == x["group"].values.tolist()
    again = xs.cross_validate(model, x[::-1, ::-1].chunk(sample=20), "group", cv=5)
    xr.testing.assert_allclose(again.sortby(["sample", "gene"]), result)
    frame = xs.cross_validate(model, x.T.to_pandas()[::-1], x["group"].values[::-1], cv=5)
    assert_close(frame["probability"].sel(sample=x["sample"].values), result["probability"])


@pytest.mark.parametrize(
    "model",
    [
        xs.ShrinkageLDA(),
        xs.ShrinkageLDA(n_genes=[3, 20], cv=3, scoring="f1_macro"),
        xs.ShrinkageLDA(diagonal=True, n_genes="cv", cv=3),
        xs.NearestShrunkenCentroids(cv=KFold(3), scoring="balanced_accuracy"),
        xs.RegularizedLDA([0.2, 0.8], cv=3),
    ],
    ids=repr,
)
@pytest.mark.parametrize("n_genes", [12, 80])
def test_every_fold_equals_a_fit_on_a_copy_of_its_training_set(model, n_genes):
    x = xs.simulate(n_genes, 36, n_groups=3).compute()
    x["group"][5] = "Ab"  # sorts between the others, and is missing from one training set
    for data, memory in (x, None), (as_sparse(x, "csc"), None), (x.chunk(gene=30, sample=20), "60kB"):
        with xs.set_options(memory=memory):
            result = xs.cross_validate(model, data, "group", cv=3)
        for fold in range(3):
            held = (result["fold"] == fold).values
            fitted = clone(model).fit(x[:, ~held], "group")
            wanted = fitted.predict_proba(x[:, held]).reindex(group=result["group"], fill_value=0)
            assert_close(result["probability"][held], wanted, 1e-8)
            assert result["predicted"][held].values.tolist() == fitted.predict(x[:, held]).values.tolist()


def test_a_subclass_is_fitted_by_its_own_methods():
    class Renamed(xs.ShrinkageLDA):
        pass

    class Contrary(xs.ShrinkageLDA):
        def predict(self, x):
            return self.classes_[self.predict_proba(x).argmin(axis=1)]

    x = xs.simulate(100, 30).compute()
    plain, renamed, contrary = (
        xs.cross_validate(kind(), x, "group", cv=3) for kind in (xs.ShrinkageLDA, Renamed, Contrary)
    )
    xr.testing.assert_identical(renamed, plain)
    assert (contrary["predicted"] != plain["predicted"]).all()


def test_an_error_in_a_fold_leaves_no_progress_bar_open():
    with xs.set_options(progress=True), pytest.raises(ValueError, match="cv must be") as kept:
        xs.cross_validate(xs.NearestShrunkenCentroids(cv=1), xs.simulate(50, 30).compute(), "group", cv=3)
    assert kept.traceback  # a notebook keeps it too, and with it every frame
    assert "Folds" not in [bar.desc for bar in tqdm._instances if not bar.disable]


def patients():
    """Four near copies of each of 20 patients, whose classes mean nothing."""
    rng, patient = np.random.default_rng(0), np.arange(80) // 4
    x = labelled(rng.normal(size=(200, 20))[:, patient] + 0.1 * rng.normal(size=(200, 80)))
    return x.assign_coords(patient=("sample", patient), kind=("sample", patient % 2))


def test_groups_keep_a_patient_in_one_fold():
    x, model = patients(), xs.NearestShrunkenCentroids([0], cv=4)
    assert xs.cross_validate(model, x, "kind", cv=5)["accuracy"] > 0.95
    result = xs.cross_validate(model, x, "kind", groups="patient", cv=5)
    table = result[["fold", "observed"]].to_dataframe()
    assert result["accuracy"] < 0.7
    assert (table.groupby("patient")["fold"].nunique() == 1).all()
    assert (table.groupby(["fold", "observed"]).size() == 8).all()
    assert model.fit(x, "kind").cv_results_["error"].item() < 0.05
    assert model.fit(x, "kind", groups="patient").cv_results_["error"].item() > 0.3


@pytest.mark.parametrize(
    "model",
    [
        xs.NearestShrunkenCentroids(cv=GroupKFold(2)),
        make_pipeline(StandardScaler(), xs.NearestShrunkenCentroids(cv=GroupKFold(2))),
        GridSearchCV(SVC(), {"C": [1]}, cv=GroupKFold(2)),
    ],
)
def test_groups_reach_the_inner_folds(model):
    assert xs.cross_validate(model, patients(), "kind", groups="patient", cv=2)["accuracy"] < 0.75
    with pytest.raises(ValueError, match="groups"):
        xs.cross_validate(model, patients(), "kind", cv=2)


def test_a_class_of_one_is_counted_as_an_error():
    x = xs.simulate(100, 21).compute()
    x["group"][0] = "rare"
    result = xs.cross_validate(xs.ShrinkageLDA(), x, "group", cv=3)
    assert result["probability"].sel(group="rare")[0] == 0
    assert result["balanced_accuracy"] <= 2 / 3


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (xs.ShrinkageKMeans(), {}, "must be a classifier"),
        (xs.ShrinkageLDA, {}, "must be a classifier"),
        (xs.ShrinkageLDA(), {"cv": ShuffleSplit(3, random_state=0)}, "exactly once"),
        (
            xs.ShrinkageLDA(),
            {"cv": list(KFold(3).split(range(80))), "groups": "patient"},
            "one group in different folds",
        ),
        (xs.ShrinkageLDA(), {"groups": [1] * 80}, "at least 2 groups"),
        (xs.ShrinkageLDA(), {"groups": "kind"}, "only the class"),
    ],
)
def test_bad_input_names_its_cause(model, options, message):
    with pytest.raises(ValueError, match=message):
        xs.cross_validate(model, patients(), "kind", **options)


def test_lazy_data_beyond_the_budget_is_not_loaded_for_a_foreign_model(no_computing):
    with xs.set_options(memory="20kB"), no_computing(), pytest.raises(MemoryError, match="needs the data whole"):
        xs.cross_validate(SVC(), xs.simulate(300, 40), "group")
