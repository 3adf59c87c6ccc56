import numpy as np
import pandas as pd
import pytest
import scipy.stats

import xshrink as xs
from tests.estimators.test_differential import assert_same, cohort
from tests.support import DATA, as_sparse, assert_close, expected, labelled, ragged, read_table, reference


@pytest.mark.parametrize("trend", [False, True])
def test_coefficients_and_terms_match_limma(trend):
    x, wanted = reference("khan2001"), expected("limma.khan2001_trend" if trend else "limma.khan2001")
    x = x.assign_coords(cell_line=(x["material"] == "cell_line").astype(int)).isel(sample=x["set"] == "train")
    result = xs.linear_model(x, "~ class + cell_line", method="moderated", trend=trend)
    for name in ("EWS", "NB", "RMS", "cell_line"):
        found = result.sel(coefficient=name if name == "cell_line" else f"class[T.{name}]")
        assert_close([found["effect"], found["statistic"]], wanted[[f"coef_{name}", f"t_{name}"]].T, 1e-8)
        np.testing.assert_allclose(found["p_value"], wanted[f"pval_{name}"], rtol=1e-8)
    assert_close(result["f_statistic"].sel(term="class"), wanted["F_class"], 1e-8)
    np.testing.assert_allclose(result["f_p_value"].sel(term="class"), wanted["F_pval"], rtol=1e-8)


def test_limma_on_simulated_data_with_gaps():
    folder = DATA / "differential"
    coords = {
        name: ("sample", column.to_numpy()) for name, column in read_table(folder / "samples.tsv", index_col=0).items()
    }
    complete, gaps = (
        labelled(read_table(folder / f"{name}.tsv", index_col=0).values).assign_coords(coords)
        for name in ("complete", "gaps")
    )
    wanted = read_table(folder / "limma.tsv")
    result = xs.linear_model(complete, "~ group + age + batch", method="moderated").sel(coefficient="age", term="batch")
    assert_close(result[["statistic", "p_value", "f_statistic", "f_p_value"]].to_dataarray(), wanted.iloc[:, 1:5].T)
    result = xs.differential_expression(
        gaps, "group", ("b", "a"), covariates=["age", "batch"], method="moderated", trend=True
    )
    assert_close(result[["statistic", "p_value"]].to_dataarray(), wanted.iloc[:, 5:].T)


def columns_of(x, formula):
    a, b, c, v = (
        np.asarray(x[name] == level, float) for name, level in zip(["group"] * 3 + ["batch"], "abcv", strict=True)
    )
    age, one = x["age"].values, np.ones(len(a))
    return {
        "~ group * batch": ([one, b, c, v, b * v, c * v], [4, 5]),
        "~ age * group": ([one, age, b, c, age * b, age * c], [4, 5]),
        "~ 0 + group": ([a, b, c], [0, 1, 2]),
        "~ 0 + age": ([age], [0]),
    }[formula]


@pytest.mark.parametrize("formula", ["~ group * batch", "~ age * group", "~ 0 + group", "~ 0 + age"])
@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("memory", [None, "50kB"])
def test_each_gene_gets_least_squares_on_its_own_values(formula, gaps, memory, no_computing):
    x = cohort(14, gaps=gaps)[6:]
    with xs.set_options(memory=memory):
        with no_computing():
            result = xs.linear_model(ragged(x), formula, method="ordinary")
        result = result.compute()
    columns, last_term = columns_of(x, formula)
    for gene, y in enumerate(x.values):
        design, y = np.transpose(columns)[~np.isnan(y)], y[~np.isnan(y)]
        (b, (squares,), *_), df = np.linalg.lstsq(design, y), len(y) - len(columns)
        t = b / np.sqrt(np.diag(np.linalg.inv(design.T @ design)) * squares / df)
        smaller = np.delete(design, last_term, axis=1)
        f = (((y - smaller @ np.linalg.pinv(smaller) @ y) ** 2).sum() - squares) / len(last_term) / (squares / df)
        found = result.isel(gene=gene, term=-1)
        assert_close(
            found[["effect", "statistic", "p_value"]].to_dataarray(), [b, t, 2 * scipy.stats.t.sf(abs(t), df)], 1e-8
        )
        assert_close([found["f_statistic"], found["f_p_value"]], [f, scipy.stats.f.sf(f, len(last_term), df)], 1e-8)


@pytest.mark.parametrize("method", ["shrinkage", "moderated", "cui", "efron"])
def test_two_groups_agree_with_differential_expression(method):
    x = cohort()
    x = x[:, x["group"] != "c"]
    wanted = xs.differential_expression(x, "group", ("b", "a"), method=method, covariates=["donor", "age"])
    for formula, covariates in {"~ group + donor + age": None, "~ group": ["donor", "age"]}.items():
        result = xs.linear_model(as_sparse(x), formula, method=method, covariates=covariates)
        assert_same(result[list(wanted)].sel(coefficient="group[T.b]"), wanted)
        assert ("f_p_value" in result) == ("p_value" in wanted)
    assert result["coefficient"].values.tolist() == ["group[T.b]"]


def test_contrasts_are_sums_of_coefficients():
    x = cohort()
    given = {"text": "group[T.c] - group[T.b]", "weights": {"group[T.c]": 1, "group[T.b]": -1}}
    result = xs.linear_model(x, "~ group + age", contrasts=given)
    recoded = xs.linear_model(x, "~ C(group, contr.treatment('b')) + age").isel(coefficient=2)
    for name in given:
        assert_close(result["statistic"].sel(coefficient=name), recoded["statistic"])
    slope = xs.linear_model(x, "~ group * age", contrasts="age + `group[T.b]:age`")["effect"][-1]
    assert_close(slope, xs.linear_model(x[:, 1::3], "~ age")["effect"][-1])


def test_a_gene_without_one_level_keeps_its_other_coefficients():
    x = cohort()
    x[0, 2::3] = np.nan
    result = xs.linear_model(x, "~ group + age").isel(gene=0)
    assert result["p_value"].isnull().values.tolist() == [False, False, True, False]
    assert result["f_p_value"].isnull().values.tolist() == [True, False]


def test_samples_without_a_variable_are_left_out_with_their_levels():
    x = cohort()
    x = x.assign_coords(age=x["age"].where(x["group"] != "c"), unused=x["age"] * np.nan)
    x = x.assign_coords(group=("sample", pd.Categorical(x["group"].values, ["c", "b", "a"])))
    result = xs.linear_model(x, "~ group + poly(age, 2)")
    assert (result.n_samples, result.n_unlabelled, result["coefficient"].values[1]) == (32, 16, "group[T.a]")
    assert_same(result, xs.linear_model(x[:, x["age"].notnull()], "~ group + poly(age, 2)"))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("~ group + height", {}, "height.*annotations are: 'group', 'donor'"),
        ("~ group +", {}, "Cannot use the formula"),
        ("age ~ group", {}, "only a right-hand side"),
        ("~ batch + age + I(2 * age)", {}, r"confounded: 'age', 'I\(2 \* age\)'"),
        ("~ group", {"covariates": "group"}, "confounded.*covariates"),
        ("~ group * donor", {}, "none is left"),
        ("~ C(age > 0)", {}, "only one level"),
        ("~ 0", {}, "nothing to test"),
        ("~ group", {"contrasts": "b - a"}, r"coefficients are 'Intercept', 'group\[T.b\]'"),
        ("~ group", {"contrasts": {"mine": {"b": 1}}}, "coefficients are"),
        ("~ age", {"contrasts": "age = 1"}, "without a constant"),
        ("~ group", {"method": "cat"}, "must be one of"),
    ],
)
def test_a_bad_formula_is_named(formula, options, message):
    with pytest.raises(ValueError, match=message):
        xs.linear_model(cohort(), formula, **options)


def test_counts_are_refused():
    with pytest.raises(ValueError, match="raw counts"):
        xs.linear_model(abs(cohort()).round(), "~ age")


def test_the_f_test_of_rare_genes_keeps_markers_and_ignores_chance_counts_and_coding():
    rng, kind = np.random.default_rng(0), np.repeat(list("abc"), [1000, 995, 5])
    rate = np.outer(rng.lognormal(-4, 1, 600), np.ones(2000))
    rate[0] = np.where(kind == "b", 0.1, 0.01)
    x = labelled(np.log1p(rng.poisson(rate))).assign_coords(kind=("sample", kind), age=("sample", rng.random(2000)))
    x[0, -5:] = [0, 0, 0, 0, np.log(2)]
    found = xs.linear_model(x, "~ kind + age").sel(term="kind")
    assert np.flatnonzero(found["f_q_value"] < 0.05).tolist() == [0]
    assert (xs.linear_model(x, "~ kind + age", method="ordinary")["f_q_value"].sel(term="kind") < 0.05).sum() > 5
    with xs.set_options(memory="4MB"):
        recoded = xs.linear_model(x.chunk(sample=500), "~ C(kind, contr.treatment('c')) + age").compute()
    assert_close(recoded["f_statistic"][0], found["f_statistic"], 1e-8)
