"""The reading and preparing options, through commands that have them."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from typer.testing import CliRunner

import xshrink as xs
from tests.prepare.layouts import counts, with_gaps
from tests.support import assert_close, read_table
from xshrink.cli import app

X = counts(40, 60).assign_coords(donor=("sample", np.arange(60) % 6), kind=("sample", np.repeat(list("TBN"), 20)))
SYMBOLS = [f"G{k // 2}" for k in range(40)]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X.to_pandas().to_csv("x.tsv", sep="\t")
    X["sample"].coords.to_dataset().to_dataframe().iloc[::-1].to_csv("sheet.csv")


def run(line):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def assert_converts(line, wanted):
    run(f"convert {line} out.zarr --overwrite")
    found = xs.load("out.zarr")
    for dim in ("gene", "sample"):
        assert found[dim].values.tolist() == wanted[dim].values.tolist()
    assert_close(found.transpose(*wanted.dims), wanted)
    return found


@pytest.mark.parametrize(
    ("options", "steps"),
    [
        ("--log-cpm --prior-count 1", lambda x: xs.log_cpm(x, prior_count=1)),
        (
            "--tmm --min-cpm 2e4 --min-samples 9",
            lambda x: xs.log_cpm(xs.filter_genes(x, min_cpm=2e4, min_samples=9), tmm=True),
        ),
        ("--min-expression 2 --min-samples 0.5", lambda x: xs.filter_genes(x, min_expression=2, min_samples=30)),
        (
            "--top-genes 9 --log-normalize --target-sum 50",
            lambda x: xs.filter_genes(xs.log_normalize(x, target_sum=50), top=9),
        ),
        (
            "--inverse-normal --top-genes 9 --adjust-for-mean",
            lambda x: xs.inverse_normal(xs.filter_genes(x, top=9, adjust_for_mean=True)),
        ),
        (
            "--pseudobulk kind --pseudobulk donor --min-cells 3",
            lambda x: xs.pseudobulk(x, ["kind", "donor"], min_cells=3),
        ),
        ("--where kind=T --where kind=N --where donor=0", lambda x: x[:, [0, 6, 12, 18, 42, 48, 54]]),
    ],
)
def test_options_do_what_the_functions_do(options, steps):
    assert_converts(f"x.tsv --samples sheet.csv {options}", steps(X))


def test_gaps_are_filtered_then_filled():
    x = with_gaps(X)
    x.to_pandas().to_csv("gaps.csv")
    assert_converts(
        "gaps.csv --impute median --max-missing 0.15", xs.impute(xs.filter_genes(x, max_missing=0.15), "median")
    )


def test_relabelling_by_a_gene_table_and_by_version():
    pd.DataFrame({"symbol": SYMBOLS}, X["gene"].to_index()).to_csv("genes.csv")
    wanted = xs.relabel_genes(X, SYMBOLS, duplicates="sum")
    assert_converts("x.tsv --genes genes.csv --relabel symbol --duplicates sum", wanted)
    X.to_pandas().set_axis(SYMBOLS).rename(index="{}.1".format).rename_axis("gene").T.to_csv("turned.csv")
    assert_converts("turned.csv --transpose --duplicates sum --strip-version", wanted)


def test_layers_raw_and_a_sheet_of_donors():
    cells = pd.DataFrame({"donor": [f"d{k}" for k in X["donor"].values]}, X["sample"].values)
    matrix = scipy.sparse.csr_matrix(X.values.T.astype(np.float32))
    adata = anndata.AnnData(matrix * 2, cells, pd.DataFrame(index=X["gene"].values), layers={"counts": matrix})
    adata.raw = anndata.AnnData(matrix * 3, var=adata.var)
    adata.write_h5ad("x.h5ad")
    pd.DataFrame({"donor": [f"d{k}" for k in range(6)], "age": range(30, 36)})[::-1].to_csv("donors.csv", index=False)
    assert_converts("x.h5ad --raw", X * 3)
    found = assert_converts("x.h5ad --layer counts --samples donors.csv --samples-on donor", X)
    assert_close(found["age"], X["donor"] + 30)


def test_counts_go_to_a_result_in_one_command():
    rng = np.random.default_rng(0)
    x = X.copy(data=rng.poisson(np.exp(4 + rng.normal(0, 0.4, (20, 2, 60)).cumsum(axis=1).reshape(40, 60))))
    x.to_pandas().to_csv("counts.csv")
    run("network counts.csv --min-samples 10 --tmm -o edges.tsv")
    wanted = xs.partial_correlation_network(xs.log_cpm(x, tmm=True)).edges
    assert len(wanted)
    assert_close(read_table("edges.tsv")["weight"], wanted["weight"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("absent.tsv --log-cpm --log-normalize", "Choose one of"),
        ("absent.tsv --adjust-for-mean", "without --top-genes"),
        ("absent.tsv --min-cells 3", "without --pseudobulk"),
        ("absent.tsv --where T", "NAME=VALUE"),
        ("x.tsv --samples sheet.csv --where kind=t", "kind = 't'. It holds 'T', 'B', 'N'"),
        ("x.tsv --where kind=T", "no such annotation"),
    ],
)
def test_mistakes_are_named_and_before_reading_where_they_can_be(line, message):
    with pytest.raises(ValueError, match=message):
        run(f"convert {line} out.zarr")
