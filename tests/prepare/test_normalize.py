import numpy as np
import pandas as pd
import pytest

import xshrink as xs
from tests.prepare.layouts import by_gene, counts, every_layout
from tests.support import DATA, as_sparse, assert_close, labelled, read_table
from xshrink.blocks.arrays import is_lazy, is_sparse


def edger(name):
    table = read_table(DATA / f"edger/{name}.tsv", index_col=0)
    return labelled(table.to_numpy(), table.index, table.columns)


@every_layout
def test_log_cpm_equals_edger(layout):
    x = layout(edger("deep.counts"))
    result = xs.log_cpm(x)
    assert (result.dims, result.dtype, is_lazy(result.data)) == (x.dims, np.float64, is_lazy(x.data))
    assert_close(by_gene(result), edger("deep.log_cpm"), 1e-12)


@every_layout
@pytest.mark.parametrize("case", ["deep", "shallow", "empty"])
def test_tmm_equals_edger_before_and_after_a_filter(layout, case):
    x, wanted = layout(edger(f"{case}.counts").astype(np.float32)), edger(f"{case}.filtered")
    samples, result = read_table(DATA / f"edger/{case}.samples.tsv"), xs.log_cpm(x, tmm=True)
    assert_close(result["library_size"], samples["lib.size"], 0)
    assert_close(result["norm_factor"], samples["norm.factors"], 1e-12)
    result = xs.log_cpm(xs.filter_genes(x, min_cpm=5000, min_samples=2), tmm=True, prior_count=0.5)
    assert result["gene"].values.tolist() == wanted["gene"].values.tolist()
    assert_close(by_gene(result), wanted, 1e-12)


def test_tmm_ignores_the_order_of_genes_and_samples():
    x = counts(200, 9)
    assert_close(xs.log_cpm(x[::-1, ::-1], tmm=True)[::-1, ::-1], xs.log_cpm(x, tmm=True), 1e-12)


@pytest.mark.parametrize("transform", [xs.log_cpm, xs.log_normalize])
@every_layout
def test_equal_shares_stay_exactly_tied(layout, transform):
    """Otherwise ranks and bins would order a gene's zeros by library size."""
    x = labelled(np.outer([0, 1, 6, 90], np.arange(1, 50)))
    assert (np.ptp(by_gene(transform(layout(x))), axis=1) == 0).all()


@every_layout
@pytest.mark.parametrize("target", [None, 1e4])
def test_log_normalize_follows_the_formula_and_keeps_its_storage(layout, target):
    x = counts().astype(np.uint8)
    x[:, 3] = 0
    totals = x.values.sum(axis=0)
    wanted = np.log(1 + x.values / np.maximum(totals, 1) * (target or np.median(totals[totals > 0])))
    result = xs.log_normalize(stored := layout(x), target_sum=target)
    assert_close(by_gene(result), wanted, 1e-13)
    assert (is_sparse(result.data), is_lazy(result.data)) == (is_sparse(stored.data), is_lazy(stored.data))
    assert is_sparse(result.compute().data) == is_sparse(stored.data)
    assert_close(by_gene(stored), x, 0)


@pytest.mark.parametrize("transform", [xs.log_cpm, xs.log_normalize])
def test_library_sizes_survive_filters_and_a_store(transform, tmp_path):
    x = counts()
    xs.save(xs.filter_genes(xs.filter_genes(x, top=20), top=5), tmp_path / "x.zarr")
    kept = xs.load(tmp_path / "x.zarr")
    assert_close(transform(kept), transform(x).sel(gene=kept["gene"].values))
    assert_close(transform(kept.drop_vars("library_size"))["library_size"], kept.sum("gene"))


def test_given_library_sizes_are_matched_by_label():
    x = counts()
    sizes = pd.Series(np.arange(1, 25) * 1e3, x["sample"].values)
    assert_close(xs.log_cpm(x, library_size=sizes[::-1])["library_size"], sizes)
    with pytest.raises(ValueError, match="too small for the counts"):
        xs.log_cpm(x.assign_coords(library_size=x.sum("gene") / 1e6))
    with pytest.raises(ValueError, match="'s00000'"):
        xs.log_normalize(x, library_size=sizes - 1e3)


def test_labels_name_and_attributes_travel():
    x = counts().assign_coords(batch=("sample", pd.Categorical(list("ab") * 12)), study="one").rename("reads")
    result = xs.log_cpm(x.assign_attrs(title="t").rename(gene="var", sample="obs").T)
    assert (result.dims, result.name, result.attrs) == (("sample", "gene"), "reads", {"title": "t"})
    assert result["batch"].values.tolist() == list("ab") * 12
    assert result["study"] == "one"


@every_layout
@pytest.mark.parametrize(("value", "message"), [(-1, "negative"), (np.nan, "xs.impute"), (np.inf, "infinite")])
def test_what_is_no_count_is_refused_by_name(layout, value, message):
    x = counts().astype(float)
    x[17, 5] = value
    for transform in (xs.log_cpm, xs.log_normalize):
        with pytest.raises(ValueError, match=message) as refusal:
            transform(layout(x))
        assert "1 gene(s)" in str(refusal.value)
        assert "g00017" in str(refusal.value)


def test_empty_libraries_bad_settings_and_logs_taken_twice():
    x = counts(120)
    with pytest.warns(UserWarning, match="as on a log scale"):
        xs.log_normalize(xs.log_normalize(x))
    with pytest.raises(ValueError, match="prior_count must be"):
        xs.log_cpm(x, prior_count=0)
    with pytest.raises(ValueError, match="target_sum must be"):
        xs.log_normalize(x, target_sum=-1)
    with pytest.raises(ValueError, match="Every count is 0"):
        xs.log_normalize(as_sparse(x * 0))
    x[:, 2] = 0
    with pytest.raises(ValueError, match="no counts: 's00002'"):
        xs.log_cpm(x)


@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_a_dense_result_beyond_the_budget_is_lazy(layout):
    x = counts(900, 600)
    with xs.set_options(memory="4MB"):
        results = [step(as_sparse(x, layout)) for step in (xs.log_cpm, xs.inverse_normal)]
    for result, step in zip(results, (xs.log_cpm, xs.inverse_normal), strict=True):
        assert np.prod(result.data.chunksize) * 8 < 1e6
        assert_close(result, step(x), 0)
    assert_close(xs.log_cpm(as_sparse(x, layout), tmm=True), xs.log_cpm(x.chunk(sample=250), tmm=True), 1e-13)
