import numpy as np
import pandas as pd
import pytest

import xshrink as xs
from tests.prepare.layouts import by_gene, counts, every_layout
from tests.support import assert_close, labelled
from xshrink.blocks.arrays import is_lazy


def cells(n_genes=30, n_cells=120, n_donors=4):
    rng = np.random.default_rng(2)
    donor = rng.integers(n_donors, size=n_cells)
    annotations = {
        "donor": donor,
        "kind": pd.Categorical(rng.choice(["T", "B"], n_cells), ["T", "B", "unseen"]),
        "age": np.where(donor == 0, np.nan, 30 + donor),
        "depth": rng.random(n_cells),
    }
    return counts(n_genes, n_cells).assign_coords({name: ("sample", v) for name, v in annotations.items()})


@every_layout
def test_sums_counts_and_constant_annotations(layout):
    x = cells()
    grouped = x.to_pandas().T.groupby([x["donor"].values, x["kind"].data], observed=True)
    result = xs.pseudobulk(layout(x), ["donor", "kind"], min_cells=1)
    assert result["sample"].values.tolist() == [f"{donor}_{kind}" for donor in range(4) for kind in "TB"]
    assert_close(by_gene(result), grouped.sum().T, 0)
    assert_close(result["n_cells"], grouped.size(), 0)
    assert_close(result["age"], np.repeat([np.nan, 31, 32, 33], 2))
    assert set(result.coords) == {"gene", "sample", "donor", "kind", "age", "n_cells"}
    assert result["kind"].dtype.categories.tolist() == ["T", "B"]
    assert (result.dtype, is_lazy(result.data)) == (np.int64, False)


@every_layout
def test_more_groups_than_the_budget_holds(layout):
    x = cells(400, 900, 200)
    with xs.set_options(memory="3MB"), pytest.warns(UserWarning, match="fewer than 2 cells"):
        result = xs.pseudobulk(layout(x), "donor", min_cells=2)
    grouped = x.to_pandas().T.groupby(x["donor"].values)
    assert result.data.npartitions > 1
    assert_close(by_gene(result), grouped.sum()[grouped.size() >= 2].T, 0)


@pytest.mark.parametrize(("dtype", "value"), [(np.uint8, 255), (np.float32, 2**24 - 1), (bool, 1)])
@every_layout
def test_sums_neither_overflow_nor_round(layout, dtype, value):
    x = labelled(np.full((3, 301), value, dtype))
    assert (xs.pseudobulk(layout(x), np.zeros(301)).values == 301 * value).all()


def test_what_is_left_out_is_named():
    x = labelled(np.array([[1, 2, 4, 8, 16]])).assign_coords(donor=("sample", ["a", None, "a", "b", ""]))
    with pytest.warns(UserWarning, match="left out") as said:
        result = xs.pseudobulk(x, "donor", min_cells=2)
    assert [str(item.message).split(": ")[1] for item in said] == ["'s00001', 's00004'.", "'b'."]
    assert result.to_pandas().to_dict("list") == {"a": [5]}
    with pytest.raises(ValueError, match="No group has 10 cells; the largest of 2 has 2"):
        xs.pseudobulk(x, "donor")
    with pytest.raises(ValueError, match="no such annotation"):
        xs.pseudobulk(x, ["donor", "kind"])


def test_groups_by_label_in_any_order():
    x = cells()
    result = xs.pseudobulk(x.drop_vars("donor")[:, ::-1], x["donor"].to_series())
    assert result.identical(xs.pseudobulk(x, "donor"))


def test_library_sizes_from_before_a_filter_are_summed():
    x = cells()
    result = xs.log_cpm(xs.pseudobulk(xs.filter_genes(x, top=5), "donor"))
    assert_close(result, xs.log_cpm(xs.pseudobulk(x, "donor")).sel(gene=result["gene"].values))


def test_groups_whose_labels_would_collide_stay_apart():
    x = labelled(np.array([[1, 2]])).assign_coords(u=("sample", ["a_b", "a"]), v=("sample", ["c", "b_c"]))
    result = xs.pseudobulk(x, ["u", "v"], min_cells=1)
    assert result.to_pandas().to_dict("list") == {"'a', 'b_c'": [2], "'a_b', 'c'": [1]}


def test_summing_logs_draws_a_warning_and_small_counts_do_not():
    x = cells(100).clip(max=9).astype(np.float32)
    xs.pseudobulk(x, "donor")
    with pytest.warns(UserWarning, match="as on a log scale"):
        xs.pseudobulk(xs.log_normalize(x), "donor")


def test_an_anndatas_sample_column_goes_by_its_own_name_and_whole_numbers_stay_whole():
    x = labelled(np.array([[1, 2, 4]])).assign_coords(sample_annotation=("sample", [2.0, 1.0, 2.0]))
    for by in ("sample", ["sample"]):
        assert xs.pseudobulk(x, by, min_cells=1).to_pandas().iloc[0].to_dict() == {"1": 2, "2": 5}
