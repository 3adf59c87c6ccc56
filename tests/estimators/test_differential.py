import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.stats
import xarray as xr

import xshrink as xs
from tests.support import (
    DATA,
    as_sparse,
    assert_close,
    correlated,
    expected,
    labelled,
    ragged,
    read_table,
    reference,
    shared,
)
from xshrink.kernels.moderation import TTest, more_cautious

AB = ("a", "b")
WAYS = {
    "sample-major": lambda x: x.T.copy(data=np.ascontiguousarray(x.T)).rename(gene="var", sample="obs"),
    "chunks": ragged,
    "csr": as_sparse,
    "csc": lambda x: as_sparse(x, "csc"),
    "csc chunks": lambda x: as_sparse(x, "csc", (-1, 17)),
    "reversed": lambda x: x[::-1, ::-1],
}
DESIGNS = {
    "two groups": {"contrast": AB},
    "each group": {},
    "few cells": {"covariates": "batch"},
    "continuous": {"contrast": AB, "covariates": ["age", "batch"]},
    "each group, continuous": {"covariates": "age"},
    "many levels": {"contrast": AB, "covariates": ["batch", "donor"]},
    "pairs": {"contrast": AB, "paired_by": "donor"},
    "cat": {"contrast": AB, "method": "cat"},
}


def cohort(n_genes=30, n_samples=48, gaps=False):
    x, rng, k = correlated(n_genes, n_samples), np.random.default_rng(1), np.arange(n_samples)
    x = x.where(rng.random(x.shape) > 0.3, 0)
    x[3] = 7.3
    if gaps:
        x = x.where((rng.random(x.shape) > 0.08) | (np.arange(n_genes)[:, None] % 3 == 0))
        x[4], x[5, ::3] = np.nan, np.nan
    return x.assign_coords(
        group=("sample", np.array(list("abc"), object)[k % 3]),
        donor=("sample", np.array([f"d{donor}" for donor in k // 3], object)),
        batch=("sample", np.array(list("uv"), object)[rng.integers(0, 2, n_samples)]),
        age=("sample", rng.normal(50, 10, n_samples)),
    )


def assert_same(actual, wanted, tolerance=1e-9):
    actual = actual.compute().sel(gene=wanted["gene"])
    assert list(actual) == list(wanted)
    for name in wanted:
        assert_close(actual[name], wanted[name], tolerance)


def real(case):
    if case == "khan2001_BL_EWS":
        x = reference("khan2001")
        return x.isel(sample=x["set"] == "train"), "class", ("BL", "EWS")
    return reference(case), *{"choe": ("group", ("control", "spike")), "singh2002": ("class", ("cancer", "healthy"))}[
        case
    ]


ST = {
    "studentt": {"method": "ordinary", "equal_variance": True},
    "studentt_unequal": {"method": "ordinary", "equal_variance": False},
    "efront": {"method": "efron"},
    "shrinkt": {"equal_variance": True},
    "shrinkt_unequal": {"equal_variance": False},
    "shrinkcat": {"method": "cat"},
    "shrinkt_paired": {"paired_by": "replicate"},
    "studentt_paired": {"paired_by": "replicate", "method": "ordinary"},
}


@pytest.mark.parametrize("case", ["choe", "singh2002", "khan2001_BL_EWS"])
def test_statistics_match_st_and_limma(case):
    st, limma = expected(f"st.{case}"), expected(f"limma.{case}")
    for column, options in ST.items():
        if case == "choe" or "paired_by" not in options:
            result = xs.differential_expression(*real(case), **options)
            assert_close(result["statistic"], st.get(f"{column}_freqs0", st[column]), 1e-8)
            assert_close(result["effect"], st["diffmean"])
    result = xs.differential_expression(*real(case), method="moderated")
    assert_close(result["statistic"], limma["modt"], 1e-8)
    np.testing.assert_allclose([result["p_value"], result["q_value"]], limma[["pval", "pval_bh"]].T, rtol=1e-8)
    pooled = xs.differential_expression(*real(case), equal_variance=True)
    assert_close(pooled["shrinkage"][0], expected("st.json")[case]["lambda_var_pooled"])


def test_spike_ins_are_ranked_as_published():
    changed = read_table(shared("reference/data/choe.genes.tsv"))["is_de"].to_numpy() == 1

    def auc(name="statistic", **options):
        score = abs(xs.differential_expression(*real("choe"), **options)[name].values)
        return scipy.stats.mannwhitneyu(score[changed], score[~changed]).statistic / changed.sum() / (~changed).sum()

    methods = {**ST, "modt": {"method": "moderated"}, "diffmean": {"name": "effect"}}
    assert_close(
        [auc(**options) for options in methods.values()], [expected("roc.choe.json")[m]["auc"] for m in methods], 1e-6
    )
    assert auc(method="cui") == pytest.approx(0.837, abs=5e-4)
    assert_close(1 - xs.differential_expression(*real("choe"), method="cui")["shrinkage"][0], 0.2645618934)


def test_statistics_match_st_on_simulated_data():
    folder = DATA / "differential"
    x, group = labelled(read_table(folder / "complete.tsv", index_col=0).values), ["a"] * 5 + ["b"] * 9
    options = {
        "pooled": {"equal_variance": True},
        "separate": {"equal_variance": False},
        "paired": {"paired_by": [*range(5), *range(9)]},
        "efron": {"method": "efron"},
        "cat": {"method": "cat"},
    }
    for column, wanted in read_table(folder / "st.tsv", index_col=0).items():
        assert_close(xs.differential_expression(x, group, AB, **options[column])["statistic"], wanted)


@pytest.mark.parametrize("equal", [True, False])
def test_no_shrinkage_is_students_or_welchs_test_on_the_values_present(equal):
    x = cohort(gaps=True)[6:]
    result = xs.differential_expression(x, "group", AB, shrinkage=0, equal_variance=equal)
    a, b = (x.values[:, x["group"] == name] for name in AB)
    with np.errstate(all="ignore"):
        tests = [
            scipy.stats.ttest_ind(u[~np.isnan(u)], v[~np.isnan(v)], equal_var=equal) for u, v in zip(a, b, strict=True)
        ]
    for name, field in {"statistic": "statistic", "df": "df", "p_value": "pvalue"}.items():
        assert_close(result[name], [getattr(test, field) for test in tests])
    assert_close(result["q_value"], scipy.stats.false_discovery_control(result["p_value"]))
    assert_close(result["mean_expression"], np.nanmean(np.hstack([a, b]), axis=1))


def test_full_shrinkage_ranks_as_the_difference_of_means():
    result = xs.differential_expression(cohort()[4:], "group", AB, shrinkage=1)
    np.testing.assert_array_equal(np.argsort(result["statistic"].values), np.argsort(result["effect"].values))


def test_degrees_of_freedom_grow_with_the_shrinkage():
    x = cohort()[4:, :-2]
    parts = [xs.shrink_variance(x[:, x["group"] == name]) for name in AB]
    terms = [part["estimate"] / n for part, n in zip(parts, (16, 15), strict=True)]
    noise = sum(t**2 * (1 - part["shrinkage"]) / df for t, part, df in zip(terms, parts, (15, 14), strict=True))
    assert_close(xs.differential_expression(x, "group", AB, equal_variance=False)["df"], sum(terms) ** 2 / noise)


def test_one_gene_borrows_nothing():
    x = cohort()[:1]
    plain = xs.differential_expression(x, "group", AB, method="ordinary", equal_variance=True)
    for method in ("shrinkage", "moderated"):
        assert_close(
            xs.differential_expression(x, "group", AB, method=method, equal_variance=True)["p_value"], plain["p_value"]
        )


def test_the_default_reports_the_more_cautious_test():
    x = cohort()[4:]
    default, pooled, separate = (xs.differential_expression(x, "group", equal_variance=e) for e in (None, True, False))
    pool = pooled["p_value"] > separate["p_value"]
    assert 0.1 < pool.mean() < 0.9
    for name in ("p_value", "statistic", "standard_error", "df", "shrinkage"):
        assert_close(default[name], xr.where(pool, pooled[name], separate[name]))


@pytest.mark.parametrize("covariates", [None, "batch", "age"])
def test_each_group_is_tested_against_the_rest(covariates):
    x = cohort(gaps=True)
    result = xs.differential_expression(x, "group", covariates=covariates)
    assert result["group"].values.tolist() == ["a", "b", "c"]
    for name in "abc":
        rest = [other for other in "abc" if other != name]
        assert_same(result.sel(group=name), xs.differential_expression(x, "group", (name, rest), covariates=covariates))


def test_pairs_are_a_test_of_differences_where_both_values_are_present():
    x = cohort(gaps=True)[6:]
    differences = labelled(x.values[:, ::3] - x.values[:, 1::3])
    variance = xs.shrink_variance(differences)["estimate"]
    wanted = differences.mean("sample") / np.sqrt(variance / differences.count("sample"))
    assert_close(xs.differential_expression(x, "group", AB, paired_by="donor")["statistic"], wanted)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("way", WAYS)
def test_storage_and_order_change_nothing(way, design, no_computing):
    x = cohort(gaps=design != "cat")
    with no_computing():
        result = xs.differential_expression(WAYS[way](x), "group", **DESIGNS[design])
    assert bool(result.chunks) == ("chunks" in way)
    assert_same(result, xs.differential_expression(x, "group", **DESIGNS[design]))


def counting(x, reads, sparse=False):
    def read(block, block_id=None):
        reads.append(block_id)
        return block

    lazy = as_sparse(x, "csc", (-1, 100)).data if sparse else da.from_array(x.values, (-1, 100))
    return x.copy(data=lazy.map_blocks(read, meta=lazy._meta))


@pytest.mark.parametrize(
    ("design", "gaps", "sparse", "passes"),
    [
        ("each group", True, False, 1),
        ("each group", True, True, 1),
        ("few cells", True, False, 1),
        ("continuous", False, False, 2),
        ("continuous", False, True, 2),
        ("each group, continuous", False, False, 2),
        ("continuous", True, False, 2),
        ("pairs", True, False, 1),
        ("pairs", False, True, 2),
    ],
)
def test_blocks_of_samples_beyond_the_budget(design, gaps, sparse, passes, no_computing, tmp_path):
    x, reads = cohort(40, 300, gaps), []
    wanted = xs.differential_expression(x, "group", **DESIGNS[design])
    with xs.set_options(memory="400kB", scratch=tmp_path), dask.config.set(num_workers=2):
        with no_computing():
            result = xs.differential_expression(counting(x, reads, sparse), "group", **DESIGNS[design])
        assert_same(result, wanted)
    assert len(reads) == 3 * passes


@pytest.mark.parametrize("design", ["each group", "continuous", "pairs", "cat"])
def test_a_cluster_gives_the_same_answer(design, client):
    x = cohort(20, 150)
    with xs.set_options(memory="100kB"):
        result = xs.differential_expression(x.chunk(sample=75).persist(), "group", **DESIGNS[design])
    assert_same(result, xs.differential_expression(x, "group", **DESIGNS[design]))


@pytest.mark.parametrize("way", ["sample-major", "csr", "csc"])
@pytest.mark.parametrize("design", ["each group", "continuous"])
def test_large_input_in_memory_is_cut_into_blocks(way, design):
    x = cohort(2100, 270)
    wanted = xs.differential_expression(x.chunk(), "group", **DESIGNS[design]).compute()
    assert_same(xs.differential_expression(WAYS[way](x), "group", **DESIGNS[design]), wanted)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("memory", [None, "20kB"])
def test_an_offset_and_constant_genes_do_no_harm(design, memory):
    x = cohort()
    wanted = xs.differential_expression(x.drop_isel(gene=3), "group", **DESIGNS[design])
    with xs.set_options(memory=memory):
        result = xs.differential_expression((x + 1e8).chunk(sample=24), "group", **DESIGNS[design]).compute()
    assert_close(result["statistic"].drop_isel(gene=3), wanted["statistic"], 1e-6)
    assert (result["effect"][..., 3] == 0).all()
    assert result["statistic"][..., 3].isnull().all()


@pytest.mark.parametrize("method", ["shrinkage", "moderated", "ordinary", "cui", "efron"])
def test_awkward_genes_break_no_method(method):
    x = cohort(gaps=True)
    x[0] = 2.5 * (x["group"] == "a")
    result = xs.differential_expression(x, "group", AB, method=method)
    assert ("p_value" in result) == ("q_value" in result) == (method not in ("cui", "efron"))
    assert np.flatnonzero(result["statistic"].isnull()).tolist() == [0, 3, 4, 5][method != "ordinary" :]
    assert xs.differential_expression(x[3:5], "group", AB, method=method)["statistic"].isnull().all()


@pytest.mark.parametrize("sizes", [(4, 4), (8, 23), (40, 40)])
def test_p_values_are_honest_on_relabelled_data(sizes):
    x, rng = reference("khan2001"), np.random.default_rng(0)
    group = np.repeat([*AB, ""], [*sizes, 88 - sum(sizes)])
    p = np.array([xs.differential_expression(x, rng.permutation(group), AB)["p_value"] for _ in range(60)])
    assert 0.03 < (p < 0.05).mean() < 0.06
    assert (p < 0.001).mean() < 0.002


@pytest.mark.parametrize("size", [10, 30, 150])
def test_sparse_cells_give_markers_and_no_false_calls(size):
    rng = np.random.default_rng(size)
    rate = np.outer(rng.lognormal(-2.5, 1.5, 400), np.ones(1500))
    rate[:10], rate[:10, :size] = 0.2, 6
    x = as_sparse(labelled(np.log1p(rng.poisson(rate))), "csc")
    group = np.arange(1500) < size
    assert not (xs.differential_expression(x[10:], group, (True, False))["q_value"] < 0.05).any()
    assert set(np.argsort(-xs.differential_expression(x, group, (True, False))["statistic"].values)[:10]) == set(
        range(10)
    )


def cells(size, n_genes=600, n_cells=1500):
    """Log counts, of which the first ten genes mark the first ``size`` cells."""
    rng = np.random.default_rng(size)
    rate = np.outer(rng.lognormal(-3, 1.5, n_genes), np.ones(n_cells))
    rate[:10], rate[:10, :size] = 0.2, 6
    coords = {"few": np.arange(n_cells) < size, "batch": rng.choice(list("uv"), n_cells), "age": rng.random(n_cells)}
    return labelled(np.log1p(rng.poisson(rate))).assign_coords({k: ("sample", v) for k, v in coords.items()})


@pytest.mark.parametrize("size", [10, 30, 150])
@pytest.mark.parametrize("covariate", ["batch", "age"])
def test_rare_genes_give_no_false_calls_with_covariates_either(size, covariate):
    x, options = cells(size), {"contrast": (True, False), "covariates": covariate}
    model = xs.linear_model(x, f"~ few + {covariate}").sel(coefficient="few", term="few")
    for q_values in xs.differential_expression(x, "few", **options)["q_value"], model["q_value"], model["f_q_value"]:
        assert (q_values[:10] < 0.05).all()
        assert (q_values[10:] < 0.05).sum() <= 1
    if size < 150:
        pooled = xs.differential_expression(x, "few", equal_variance=True, **options)
        assert (pooled["q_value"][10:] < 0.05).sum() > 2


def test_three_cells_that_share_a_rare_gene_by_chance_are_no_discovery():
    x, rng = cells(3, n_genes=2000, n_cells=600)[10:], np.random.default_rng(0)
    runs = (
        xs.differential_expression(x, rng.permutation(x["few"]), (True, False), covariates="batch") for _ in range(40)
    )
    assert sum(bool((run["q_value"] < 0.05).any()) for run in runs) <= 2


def test_a_strong_marker_of_a_small_group_is_not_taken_for_a_rare_gene():
    rng, few = np.random.default_rng(0), np.arange(200) < 3
    x = labelled(rng.normal(size=(50, 200)) + np.outer(np.linspace(0, 20, 50), few))
    options = {"contrast": (True, False), "covariates": [rng.random(200)]}
    found, pooled = (xs.differential_expression(x, few, equal_variance=value, **options) for value in (None, True))
    xr.testing.assert_equal(found, pooled)


def scaled_samples(counts):
    logs = xs.log_normalize(counts)
    return (logs - logs.mean("gene")) / logs.std("gene")


@pytest.mark.parametrize("transform", [xs.log_cpm, xs.inverse_normal, scaled_samples])
@pytest.mark.parametrize("covariate", ["batch", "age"])
def test_rare_genes_give_no_false_calls_once_their_zeros_have_moved(transform, covariate):
    x = transform(np.expm1(cells(10, n_genes=2000)[10:]).round())
    options = {"contrast": (True, False), "covariates": covariate}
    assert (xs.differential_expression(x, "few", equal_variance=True, **options)["q_value"] < 0.05).sum() > 2
    assert (xs.differential_expression(x, "few", **options)["q_value"] < 0.05).sum() <= 1


@pytest.mark.parametrize("covariate", ["batch", "age"])
@pytest.mark.parametrize("gaps", [False, True])
def test_the_error_of_a_rare_gene_follows_the_sandwich_formula(covariate, gaps):
    x = cells(12, 60, 300)
    x[50:] += np.random.default_rng(0).normal(size=(10, 300)) * (1 + 3 * x["few"].values)  # uneven, but not rare
    x[10:20] *= -1
    x[40:50] += np.random.default_rng(1).normal(0, 0.01, (10, 300))
    x[20:40] += np.linspace(-3, 3, 20)[:, None] * np.random.default_rng(0).choice([1, 1 + 3e-16], 300)
    x[20:40] = x[20:40].where(x[20:40].std("sample") > 1e-9, 0)
    if gaps:
        x[::4, 5::7] = np.nan
    x = x[x.std("sample") > 0]
    design = np.column_stack([x["few"], np.ones(300), x["age"] if covariate == "age" else x["batch"] == "u"])
    wanted, df, raised = [], [], 0
    for row in x.values:
        known = ~np.isnan(row)
        weights = np.linalg.pinv(design[known])
        squares = (row[known] - design[known] @ weights @ row[known]) ** 2
        pooled = weights[0] @ weights[0] * squares.sum() / (known.sum() - 3)
        rare = max((row[known] == 0).mean(), np.isclose(row[known], row[known].min()).mean()) > 0.5
        heavy = (squares**2).mean() / squares.mean() ** 2 > 4 + 50 / known.sum() ** 0.5
        sandwich = weights[0] ** 2 @ squares if rare or heavy else 0
        wanted.append(np.sqrt(max(pooled, sandwich / 1.5)))
        deciding = (weights[0] @ weights[0]) ** 2 / (weights[0] ** 4).sum()
        df.append(deciding - 1 if rare or heavy else known.sum() - 3)
        raised += sandwich / 1.5 > pooled
    assert raised > 3
    for way, memory in [*((way, None) for way in WAYS.values()), (lambda x: x.chunk(sample=100), "400kB")]:
        with xs.set_options(memory=memory):
            found = xs.differential_expression(way(x), "few", (True, False), covariates=covariate, shrinkage=0)
            assert_close(found["standard_error"].sel(gene=x["gene"]), wanted, 1e-9)
            assert_close(found["df"].sel(gene=x["gene"]), df, 1e-9)


def test_unlabelled_and_unpaired_samples_are_left_out_and_counted(tmp_path):
    x = cohort().assign_coords(symbol=("gene", np.arange(30)))
    group = x["group"].to_series()
    group.iloc[[0, 4]] = None, ""
    x[0, 0] = np.inf
    result = xs.differential_expression(x, group[::-1], AB, paired_by="donor")
    assert (result.n_samples, result.n_unlabelled, result.n_unpaired) == (28, 2, 2)
    assert_same(result, xs.differential_expression(x[:, 6:], "group", AB, paired_by="donor"))
    xs.save(result, tmp_path / "de.zarr")
    assert xs.load(tmp_path / "de.zarr").attrs == result.attrs
    assert result["symbol"].values.tolist() == list(range(30))


def test_a_tiny_group_does_not_stop_the_others():
    group = pd.Categorical(["z"] * 20 + ["m"] * 27 + ["a"], ["z", "unused", "m", "a"])
    with pytest.warns(UserWarning, match=r"too small: \('a', 1\)"):
        result = xs.differential_expression(cohort(), group)
    assert result["p_value"].count("gene").to_series().to_dict() == {"z": 29, "m": 29, "a": 0}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"contrast": ("a", "x")}, "No sample is in the group 'x'. The groups are 'a', 'b', 'c'"),
        ({"contrast": "ab"}, "must name two groups"),
        ({"contrast": {"a", "b"}}, "two groups in order"),
        ({"contrast": ([["a"]], "b")}, "No sample is in the group"),
        ({"contrast": ("a", "a")}, "on both sides"),
        ({"group": "nope"}, "no such annotation"),
        ({"group": ["a"] * 48, "contrast": None}, "needs two groups"),
        ({"group": ["a"] * 2 + ["b"] * 46}, r"too small: \('a', 2\).*equal_variance=True"),
        ({"group": "age", "contrast": None}, "linear_model"),
        ({"covariates": ["age", "group"]}, "confounded: 'group' already"),
        ({"covariates": [np.arange(48) % 3 + np.arange(48.0), np.arange(48.0)]}, "confounded.*together"),
        ({"covariates": list(np.random.default_rng(0).normal(size=(30, 48)))}, "none is left"),
        ({"paired_by": "batch"}, "ambiguous: .* more than one sample in the group"),
        ({"paired_by": "donor", "contrast": None}, "ambiguous with 3 groups"),
        ({"paired_by": "age"}, "at least 3 pairs"),
        ({"covariates": "age", "equal_variance": False}, "need pooled variances"),
        ({"trend": True}, "method='moderated'"),
        ({"method": "cui", "shrinkage": 0.5}, "sets its own shrinkage"),
        ({"method": "sam"}, "must be one of"),
    ],
)
def test_a_bad_design_is_named_before_any_work(options, message, no_computing):
    with no_computing(), pytest.raises(ValueError, match=message):
        xs.differential_expression(ragged(cohort()), **{"group": "group", "contrast": AB, **options})


@pytest.mark.parametrize("design", ["two groups", "continuous"])
@pytest.mark.parametrize("way", ["chunks", "csc"])
def test_values_that_are_not_logs_are_refused(way, design):
    x, rng = cohort(), np.random.default_rng(0)
    counts = x.copy(data=rng.poisson(0.5, x.shape))
    infinite = x.copy()
    infinite[2, 1] = -np.inf
    cases = {
        "raw counts.*log_cpm": counts,
        "raw counts": counts.astype("float32"),
        "TPM.*assume_log": 2**x,
        "intensities that are not logged": 2**x - 20,
        "infinite values: 'g00002'": infinite,
    }
    for message, values in cases.items():
        with pytest.raises(ValueError, match=message):
            xs.differential_expression(WAYS[way](values), "group", **DESIGNS[design]).compute()
    assert xs.differential_expression(counts, "group", assume_log=True, **DESIGNS[design])["p_value"].count() == 30


def test_the_cat_score_needs_complete_data():
    with pytest.raises(ValueError, match=r"xs\.impute"):
        xs.differential_expression(cohort(gaps=True), "group", AB, method="cat")


@pytest.mark.parametrize("method", ["shrinkage", "moderated"])
def test_genes_that_one_group_lacks_keep_their_degrees_of_freedom(method):
    x = cohort()
    x = x[:, x["group"] != "c"]
    x[10:20, x["group"] == "a"] = np.nan
    found = xs.differential_expression(x, "group", ("b", "a"), method=method, equal_variance=True)
    fit = xs.linear_model(x, "~ group", method=method).sel(coefficient="group[T.b]")
    assert found["p_value"].count() == 19
    assert_close(found["p_value"], fit["p_value"])


def test_the_shortcut_to_the_larger_p_value_never_picks_the_smaller():
    rng, n = np.random.default_rng(0), 20_000
    t = rng.lognormal(0, 1, n) * (1 + rng.normal(size=(2, n)) * 10 ** rng.uniform(-5, -1, n))
    df = 1 + rng.lognormal(3, 3, (2, n))
    p = 2 * scipy.stats.t.sf(t, df)
    tests = (TTest(t[k], np.ones(n), t[k], df[k], np.full(n, np.nan), np.zeros(n)) for k in range(2))
    np.testing.assert_allclose(more_cautious(*tests).p_value, p.max(axis=0), rtol=1e-8, atol=1e-300)


@pytest.mark.parametrize("options", [{"covariates": "batch", "method": "ordinary"}, {"method": "moderated"}])
def test_pooling_unasked_on_sparse_data_with_a_small_group_warns(options, no_computing):
    x, group = as_sparse(cohort(), "csc", (-1, 17)), ["a"] * 4 + ["b"] * 44
    with no_computing():
        xs.differential_expression(x, group, AB, equal_variance=True, **options)
        with pytest.warns(UserWarning, match="pools variances.*'a'.*pseudobulk"):
            xs.differential_expression(x, group, AB, **options)
