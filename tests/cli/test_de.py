import numpy as np
import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

import xshrink as xs
from tests.support import assert_close, correlated
from xshrink.cli.de import de

app = typer.Typer()
app.command()(de)


@pytest.fixture
def x(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = correlated(20, 12)
    x[7, ::2] += 30
    x.to_pandas().to_csv("x.tsv", sep="\t")
    sheet = {"arm": ["drug", "none"] * 6, "dose": [1, 0] * 5 + [1, np.nan], "donor": np.arange(12) // 2}
    pd.DataFrame(sheet, x.indexes["sample"])[::-1].to_csv("sheet.csv")
    return x.assign_coords({name: ("sample", values) for name, values in sheet.items()})


def run(options):
    arguments = f"x.tsv --samples sheet.csv -o out.tsv {options}".split()
    return CliRunner().invoke(app, arguments, catch_exceptions=False).output, pd.read_csv("out.tsv", sep="\t")


def test_the_table_holds_the_librarys_result_strongest_first(x):
    output, table = run("--group arm --contrast drug none")
    wanted = xs.differential_expression(x, "arm", ("drug", "none")).to_dataframe().sort_values("p_value")
    assert table["gene"].tolist() == wanted.index.tolist()
    assert table["gene"][0] == "g00007"
    assert_close(table[wanted.columns], wanted)
    assert "20 tests of drug - none on 12 samples" in output


def test_numbers_name_groups_and_samples_left_out_are_counted(x):
    output, table = run("--group dose --contrast 1 0 --paired-by donor")
    assert "Left out 1 unlabelled and 1 unpaired" in output
    wanted = xs.differential_expression(x, "dose", (1, 0), paired_by="donor")
    assert_close(table["statistic"], wanted["statistic"].sel(gene=table["gene"].tolist()))


def test_a_ranking_of_every_group_has_no_p_values(x):
    _, table = run("--group arm --method efron")
    assert "p_value" not in table
    assert table.groupby("group")["gene"].first().to_dict() == {"drug": "g00007", "none": "g00007"}


def test_counts_and_an_existing_table_are_refused(x, tmp_path):
    abs(x).round().to_pandas().to_csv("x.tsv", sep="\t")
    with pytest.raises(ValueError, match="--assume-log"):
        run("--group arm")
    assert not (tmp_path / "out.tsv").exists()
    assert len(run("--group arm --assume-log")[1]) == 40
    with pytest.raises(FileExistsError):
        run("--group arm --assume-log")
