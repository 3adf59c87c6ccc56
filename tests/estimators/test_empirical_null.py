import numpy as np
import pandas as pd
import pytest
import xarray as xr

import xshrink as xs
from tests.support import DATA, assert_close, expected, read_table


def check_against_fdrtool(result, table):
    assert_close(result["p_value"], table["pval"], 5e-4)
    assert_close(result["q_value"], table["qval"], 1e-3)
    assert_close(result["local_fdr"], table["lfdr"], 4e-3)


def test_fdrtool_on_the_choe_statistics():
    result = xs.empirical_null(expected("st.choe", index_col=0)["shrinkt"])
    wanted = expected("fdrtool.json")["choe"]
    check_against_fdrtool(result, expected("fdrtool.choe"))
    assert_close(result["cutoff"], wanted["cutoff"])
    assert_close([result["sd"], result["null_proportion"]], [wanted["sd"], wanted["eta0"]], 1e-4)
    assert [(result["q_value"] < 0.05).sum(), (result["local_fdr"] < 0.2).sum()] == [885, 776]
    assert result["p_value"].min() < 1e-30  # fdrtool stops at 2e-16


def test_fdrtool_on_simulated_statistics_with_ties():
    table = read_table(DATA / "genenet/normal.tsv")
    check_against_fdrtool(xs.empirical_null(table["z"]), table)


def test_the_correlation_null_finds_the_degrees_of_freedom():
    values = np.random.default_rng(0).normal(size=(300, 21))
    result = xs.empirical_null(np.corrcoef(values)[np.triu_indices(300, 1)], null="correlation")
    assert float(result["kappa"]) == pytest.approx(20, rel=0.03)
    assert float((result["p_value"] < 0.05).mean()) == pytest.approx(0.05, abs=0.005)


def test_each_contrast_gets_its_own_null_lazily(no_computing):
    z = np.random.default_rng(1).normal(size=(500, 2)) * [1, 30]
    z[:3, 0], z[3, 1] = np.nan, np.inf
    coords = {"gene": [f"g{i}" for i in range(500)], "sd": ("gene", np.arange(500)), "coefficient": ["a", "b"]}
    table = xr.Dataset({"statistic": (("gene", "coefficient"), z)}, coords)
    with no_computing():
        result = xs.empirical_null(table.chunk(gene=70))
    result = result.compute()
    assert result["q_value"].dims == ("gene", "coefficient")
    assert result["sd_annotation"].values.tolist() == list(range(500))
    assert_close(result["local_fdr"][:, 0], [*[np.nan] * 3, *xs.empirical_null(z[3:, 0])["local_fdr"].values])
    assert_close(result["q_value"][:, 1], xs.empirical_null(z[:, 1] / 30)["q_value"])
    assert result["q_value"][3, 1] < 1e-100


def test_unusable_statistics_are_refused():
    for statistics, options, reason in [
        (np.zeros(500), {}, "central half"),
        (np.arange(5.0), {}, "at least 10"),
        (np.arange(500.0), {"null": "correlation"}, "between -1 and 1"),
        (np.arange(500.0), {"null": "t"}, "one of"),
        (np.zeros((5, 5)), {}, "dimension 'gene'"),
        (pd.Series(["a"]), {}, "numbers"),
        (xr.Dataset({"effect": 1}), {}, "'effect'"),
    ]:
        with pytest.raises(ValueError, match=reason):
            xs.empirical_null(statistics, **options)


def test_a_spike_at_zero_is_pointed_out():
    with pytest.warns(UserWarning, match="600 of 2,000 statistics are exactly 0.*NaN"):
        xs.empirical_null(np.append(np.zeros(600), np.random.default_rng(0).normal(size=1400)))
