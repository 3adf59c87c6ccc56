import gzip
import subprocess
import sys

import pytest
import xarray as xr
from typer.testing import CliRunner

import xshrink as xs
from xshrink.cli import app

GCT = "#1.2\n2\t2\nName\tDescription\ta\tb\nE1\tTP53\t1\t2\nE2\tMDM2\t3\t4.5\n"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "x.gct.gz").write_bytes(gzip.compress(GCT.encode()))
    (tmp_path / "sheet.csv").write_text("id,group\nb,normal\na,tumour\n")


def convert(*arguments):
    return CliRunner().invoke(app, ["convert", *arguments], catch_exceptions=False).output


def test_the_store_holds_values_and_annotations_and_opens_with_plain_xarray():
    assert "2 genes x 2 samples" in convert("x.gct.gz", "x.zarr", "--samples", "sheet.csv")
    stored = xr.open_zarr("x.zarr")["expression"]
    assert stored.values.tolist() == [[1, 2], [3, 4.5]]
    assert stored["group"].values.tolist() == ["tumour", "normal"]
    assert stored["symbol"].values.tolist() == ["TP53", "MDM2"]


def test_an_existing_store_is_refused_before_reading_and_replaced_on_request():
    convert("x.gct.gz", "x.zarr")
    with pytest.raises(FileExistsError):
        convert("absent.tsv", "x.zarr")
    convert("x.zarr", "x.zarr", "--overwrite", "--samples", "sheet.csv")
    assert xs.load("x.zarr")["group"].values.tolist() == ["tumour", "normal"]


def test_a_truncated_file_gets_one_line_and_leaves_nothing_behind(tmp_path):
    header, values = "".join(f"\ts{k}" for k in range(500)), "\t0.123456789012345" * 500
    rows = "".join(f"g{i}{values}\n" for i in range(2000))  # enough to reach scratch before the cut
    (tmp_path / "x.tsv.gz").write_bytes(gzip.compress(f"id{header}\n{rows}".encode(), 1)[:-100])
    (tmp_path / "scratch").mkdir()
    before = sorted(tmp_path.rglob("*"))
    arguments = ["convert", "x.tsv.gz", "x.zarr", "--memory", "1MB", "--scratch", "scratch"]
    done = subprocess.run([sys.executable, "-m", "xshrink", *arguments], capture_output=True, text=True)
    assert done.returncode == 1
    assert len(done.stderr.splitlines()) == 1
    assert "x.tsv.gz is truncated" in done.stderr
    assert sorted(tmp_path.rglob("*")) == before
