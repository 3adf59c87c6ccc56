import sys

import pandas as pd
import pytest

import xshrink as xs
from tests.support import edge_set, read_table
from xshrink.cli import main


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command line beside x.tsv and sheet.csv, and gives its exit message or its output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("warnings.formatwarning", None)
    x = xs.simulate(40, 120)
    x.to_pandas().astype(float).to_csv("x.tsv", sep="\t")
    x["group"].to_series().to_csv("sheet.csv")

    def run(line):
        monkeypatch.setattr(sys, "argv", ["xshrink", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or capsys.readouterr().out

    return run


def test_the_edge_table_is_the_librarys(command, tmp_path):
    (tmp_path / "factors.txt").write_text("G01\nG11\n")
    options = "--samples sheet.csv --covariate group --regulators factors.txt --fdr 0.1 --memory 1MB"
    assert "edges to edges.tsv" in command(f"network x.tsv -o edges.tsv {options}")
    wanted = xs.partial_correlation_network(
        xs.simulate(40, 120), covariates="group", regulators=["G01", "G11"], fdr=0.1
    )
    assert len(wanted) > 0
    pd.testing.assert_frame_equal(read_table("edges.tsv"), wanted.edges, check_dtype=False)


@pytest.mark.parametrize(
    ("line", "method", "options"),
    [
        ("--method aracne --fdr none --bins 3 --tolerance 0.1", "aracne", {"fdr": None, "bins": 3, "tolerance": 0.1}),
        ("--method aracne --resamples 4 --seed 2", "aracne", {"resamples": 4, "seed": 2}),
        ("--test empirical --local-fdr 0.2", "partial_correlation_network", {"test": "empirical", "local_fdr": 0.2}),
    ],
)
def test_each_method_takes_its_options(line, method, options, command):
    command(f"network x.tsv -o edges.tsv {line}")
    wanted = getattr(xs, method)(xs.simulate(40, 120), **options).edges
    assert list(read_table("edges.tsv")) == list(wanted)
    assert edge_set(read_table("edges.tsv")) == edge_set(wanted) != set()


@pytest.mark.parametrize("method", ["pcor", "aracne"])
def test_a_dry_run_prints_the_plan_and_writes_nothing(method, command, tmp_path):
    output = command(f"network x.tsv -o edges.tsv --method {method} --dry-run --memory 50MB")
    assert "40 x 40 genes" in output
    assert "budget 47.68 MiB" in output
    assert not (tmp_path / "edges.tsv").exists()


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("gene\ta\tb\nx\t1\t2\ny\t2\t1\n", "", "at least 3 samples"),
        ("gene\ta\tb\tc\nx\t1\tNA\t2\ny\t2\t1\t0\n", "", "--impute"),
        ("gene\ta\tb\tc\nx\t1\t2\t2\ny\t2\thigh\t0\n", "", "'high'"),
        ("gene\ta\tb\tc\nx\t1\t3\t2\ny\t2\t1\t0\n", "--samples sheet.csv", "'S001'"),
        ("gene\ta\tb\tc\nx\t1\t3\t2\ny\t2\t1\t0\n", "--bins 4", "does not apply"),
        ("gene\ta\tb\tc\nx\t1\t3\t2\ny\t2\t1\t0\n", "--memory lots", "such as '4GB'"),
        ("gene\ta\tb\tc\nx\t1\t3\t2\ny\t2\t1\t0\n", "--scheduler thread", "--scheduler takes"),
        ("gene\ta\tb\tc\nx\t1\t3\t2\ny\t2\t1\t0\n", "--scheduler late.json", "no file 'late.json'"),
    ],
)
def test_bad_input_gets_a_message_and_no_output(content, options, message, command, tmp_path):
    (tmp_path / "bad.tsv").write_text(content)
    assert message in command(f"network bad.tsv -o edges.tsv {options}")
    assert not list(tmp_path.glob("edges*"))


def test_an_existing_output_is_kept_unless_asked(command, tmp_path):
    (tmp_path / "edges.tsv").write_text("mine")
    assert "already exists" in command("network x.tsv -o edges.tsv")
    assert (tmp_path / "edges.tsv").read_text() == "mine"
    command("network x.tsv -o edges.tsv --overwrite")
    assert len(read_table("edges.tsv")) > 0


def test_the_demo_counts_true_and_false_edges(command):
    x = xs.simulate(200, 100)
    found, planted = (
        edge_set(xs.partial_correlation_network(x, covariates="group").edges),
        edge_set(xs.planted_edges(x)),
    )
    wanted = f"Found {len(found & planted)} of 180 planted edges, and {len(found - planted)} false ones."
    assert wanted in command("demo --genes 200 --samples 100")
