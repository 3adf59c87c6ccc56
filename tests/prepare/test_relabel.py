import numpy as np
import pandas as pd
import pytest

import xshrink as xs
from tests.prepare.layouts import by_gene, counts, every_layout, with_gaps
from tests.support import assert_close, labelled
from xshrink.blocks.arrays import is_lazy, is_sparse
from xshrink.prepare.relabel import resolve_duplicates

SYMBOLS = np.random.default_rng(0).choice(list("ABCDEFGHIJKLMNOP"), 40)


def named(*genes):
    return labelled(np.arange(2 * len(genes)).reshape(-1, 2), genes)


def ids(x):
    return x["gene"].values.tolist()


@every_layout
@pytest.mark.parametrize("how", ["sum", "mean", "highest"])
@pytest.mark.parametrize("change", [lambda x: (x + 100).astype(np.uint8), with_gaps], ids=["bytes", "gaps"])
def test_merging_equals_pandas(layout, how, change):
    x = change(counts()).assign_coords(symbol=("gene", SYMBOLS))
    table = x.to_pandas().astype(float)
    best = table.mean(axis=1).groupby(SYMBOLS).idxmax()
    wanted = {
        "sum": table.groupby(SYMBOLS).sum(min_count=1),
        "mean": table.groupby(SYMBOLS).mean(),
        "highest": table.loc[best].set_axis(best.index),
    }[how]
    result = xs.relabel_genes(stored := layout(x), "symbol", duplicates=how)
    assert sorted(ids(result)) == wanted.index.tolist()
    assert_close(by_gene(result), wanted.loc[ids(result)])
    assert is_lazy(result.data) == is_lazy(stored.data)
    assert (is_sparse(result.compute().data), result.compute().dtype) == (is_sparse(stored.data), result.dtype)


def test_repeats_are_kept_under_ids_that_no_gene_has():
    genes, values = pd.DataFrame(index=["a", "a_2", "a", 7, "a", 7]), np.zeros((6, 1))
    with pytest.warns(UserWarning, match="2 gene id.*'a', 7.*3 of them"):
        same, table = resolve_duplicates(values, genes, "keep")
    assert same is values
    assert table.index.tolist() == ["a", "a_2", "a_3", "7", "a_4", "7_2"]
    assert table["original_id"].tolist() == genes.index.tolist()
    with pytest.raises(ValueError, match="duplicates must be one of"):
        resolve_duplicates(values, genes, "first")


def test_the_order_of_rows_decides_nothing():
    x, mapping = labelled(np.array([[1, 3], [2, 2]]), ["p2", "p1"]), {"p1": "A", "p2": "A"}
    for rows in (x, x[::-1]):
        with pytest.warns(UserWarning, match="repeat"):
            assert xs.relabel_genes(rows, mapping)["original_id"].sel(gene="A_2") == "p2"
        assert xs.relabel_genes(rows, mapping, duplicates="highest")["original_id"].item() == "p1"
        assert xs.relabel_genes(rows, mapping, duplicates="sum")["original_id"].item() == "p1;p2"


def test_genes_without_a_new_id_are_kept_unless_asked():
    x, mapping = named("a", "b", "c", "d"), pd.Series({"d": 7157, "z": 1, "b": np.nan, "a": 10})
    with pytest.warns(UserWarning, match="2 of 4 genes.*'b', 'c'"):
        assert ids(xs.relabel_genes(x, mapping)) == ["10", "b", "c", "7157"]
    assert xs.relabel_genes(x, mapping, drop_unmapped=True).to_pandas()["s00000"].to_dict() == {"10": 0, "7157": 6}
    with pytest.warns(UserWarning, match="2 of 4"):
        assert ids(xs.relabel_genes(x.assign_coords(s=("gene", ["NA", "", " ", "007"])), "s")) == [
            "NA",
            "b",
            "c",
            "007",
        ]


def test_versions_are_stripped_from_ids_but_not_from_symbols():
    x = named("ENSG01.5", "ENSG02.10", "ENSG02.10_PAR_Y")
    assert ids(xs.relabel_genes(x, strip_version=True)) == ["ENSG01", "ENSG02", "ENSG02_PAR_Y"]
    mapping = {"ENSG01.4": "AC000061.1", "ENSG02": "NM_000546.6"}
    assert ids(xs.relabel_genes(x[:2], mapping, strip_version=True)) == ["AC000061.1", "NM_000546"]
    with pytest.raises(ValueError, match=r"none of the genes.*ENSG01\.5.*ENSG01\.4.*strip_version"):
        xs.relabel_genes(x, mapping)


def test_a_mapping_may_repeat_itself_but_not_disagree():
    mapping = pd.Series(["A", "A", "B", "C"], ["a", "a", "b", "b"])
    assert ids(xs.relabel_genes(named("a"), mapping)) == ["A"]
    with pytest.raises(ValueError, match="more than one new id for 'b'"):
        xs.relabel_genes(named("a", "b"), mapping)
    with pytest.raises(ValueError, match="Say what to relabel by"):
        xs.relabel_genes(named("a"))


def test_symbols_that_look_versioned_stay_apart():
    genes = ["AC000061.1", "AC000061.2", "ENSG01.5", "TP53", "MYC", "JUN", "FOS"]
    x = xs.relabel_genes(labelled(np.eye(7), genes), strip_version=True, duplicates="sum")
    assert x["gene"].values.tolist() == [*genes[:2], "ENSG01", *genes[3:]]
