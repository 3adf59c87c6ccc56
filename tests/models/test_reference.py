"""The classifiers against sda, pamr and rda."""

import numpy as np
import pytest
import xarray as xr

import xshrink as xs
from tests.support import DATA, assert_close, expected, read_table, reference


def columns(table, prefix):
    return table.filter(regex=f"^{prefix}").to_numpy()


def task(name, table):
    """All samples, and those that the reference was trained on."""
    x = reference(name.removesuffix("_odd"))
    return x, x.sel(sample=table["sample"][table["train"] == 1].unique().tolist())


@pytest.mark.parametrize("kind", ["lda", "dda"])
@pytest.mark.parametrize("name", ["khan2001", "singh2002", "singh2002_odd"])
def test_shrinkage_lda_matches_sda(name, kind):
    wanted, settings = expected(f"sda.{name}_{kind}.samples"), expected("sda.json")[f"{name}_{kind}"]
    x, train = task(name, wanted)
    model = xs.ShrinkageLDA(diagonal=kind == "dda").fit(train, "class")
    assert_close(model.class_scores(x), columns(wanted, "score_"), 1e-10)
    assert_close(model.predict_proba(x), columns(wanted, "posterior_"), 1e-7)
    assert model.predict(x).values.tolist() == wanted["predicted"].tolist()
    intensities = [model.shrinkage_, model.variance_shrinkage_, model.frequency_shrinkage_]
    assert_close(intensities, [settings[key] for key in ("lambda", "lambda.var", "lambda.freqs")])
    assert_close(model.priors_, settings["freqs"])
    assert_close(model.intercept_, settings["alpha"])
    if name != "singh2002_odd":
        ranking = expected(f"sda.{name}_{kind}.ranking")
        genes = ranking["gene"].tolist()
        assert model.selected_genes_.tolist() == genes
        assert_close(model.importance_.sel(gene=genes), ranking["score"])
        assert_close(model.cat_scores_.sel(gene=genes).T, columns(ranking, r"(cat|t)\."))
        assert_close(model.coef_.sel(gene=genes).T, columns(ranking, "beta_"))


def test_shrunken_centroids_match_pamr():
    samples, genes = expected("pamr.khan2001.samples"), expected("pamr.khan2001.genes")
    settings = expected("pamr.json")["khan2001"]
    x, train = task("khan2001", samples)
    curve = xs.NearestShrunkenCentroids().fit(train, "class").cv_results_
    assert_close(curve["threshold"], settings["threshold"])
    assert curve["n_genes"].tolist() == settings["n_genes"]
    for step, wanted in samples.groupby("step"):
        model = xs.NearestShrunkenCentroids(settings["threshold"][step - 1]).fit(train, "class")
        assert_close(model.predict_log_proba(x), np.log(columns(wanted, "posterior_")))
        assert model.predict(x).values.tolist() == wanted["predicted"].tolist()
        assert set(model.selected_genes_) == set(genes["gene"][genes["last_step"] >= step])
        if step == 15:
            assert_close(model.centroids_.T, columns(genes, "centroid_"))


@pytest.mark.parametrize(("target", "code"), [("identity", "S"), ("diagonal", "R")])
@pytest.mark.parametrize("name", ["khan2001", "brain_odd"])
def test_regularized_lda_matches_rda(name, target, code):
    table, settings = expected(f"rda.{name}_{code}"), expected("rda.json")[f"{name}_{code}"]
    x, train = task(name, table)
    curve = xs.RegularizedLDA(settings["alpha"], settings["delta"], target=target, cv=2).fit(train, "class").cv_results_
    assert curve["n_genes"].tolist() == np.ravel(settings["n_genes"]).tolist()
    for ((alpha, delta), wanted), count in zip(table.groupby(["alpha", "delta"]), curve["n_genes"], strict=True):
        model = xs.RegularizedLDA(alpha, delta, target=target).fit(train, "class")
        assert_close(model.class_scores(x), columns(wanted, "score_"), 1e-8)
        assert model.predict(x).values.tolist() == wanted["predicted"].tolist()
        assert len(model.selected_genes_) == count
        assert_close(model.predict_proba(x).sum("group"), 1)  # where rda has NaN


def test_probabilities_stay_decisive_where_pamr_clips_its_scores():
    x = reference("khan2001")
    x = xr.concat([x.assign_coords(gene=x["gene"] + f"_{copy}") for copy in range(20)], "gene")
    model = xs.NearestShrunkenCentroids(0).fit(x.sel(sample=x["set"] == "train"), "class")
    assert ((model.class_scores(x) > 500).sum("group") > 1).any()
    assert model.predict_proba(x).max("group").min() > 0.99


@pytest.mark.parametrize("kind", [xs.ShrinkageLDA, xs.NearestShrunkenCentroids, xs.RegularizedLDA])
def test_defaults_miss_at_most_one_of_khans_test_samples(kind):
    x = reference("khan2001")
    test = x.sel(sample=(x["set"] == "test") & (x["class"] != "non-SRBCT"))
    model = kind().fit(x.sel(sample=x["set"] == "train"), "class")
    assert test.sizes["sample"] == 20
    assert (model.predict(test) != test["class"]).sum() <= 1


@pytest.mark.parametrize("case", ["wide", "tall"])
@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("lda", xs.ShrinkageLDA()),
        ("dda", xs.ShrinkageLDA(diagonal=True)),
        ("top", xs.ShrinkageLDA(n_genes=4)),
        ("identity", xs.RegularizedLDA(0.6, 0.3)),
        ("diagonal", xs.RegularizedLDA(0.6, 0.3, target="diagonal")),
        ("pamr", xs.NearestShrunkenCentroids(0.8)),
    ],
)
def test_stored_r_results_on_simulated_data(case, name, model):
    x = read_table(DATA / f"classifiers/{case}.input.tsv")
    y = x.pop("class")
    model.fit(x, y)
    scores = model.predict_log_proba(x) if name == "pamr" else model.class_scores(x)
    assert_close(scores, columns(read_table(DATA / f"classifiers/{case}.scores.tsv"), name))
