import datetime
import json
import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import xshrink as xs
from tests.support import as_sparse, assert_close, correlated, ragged
from xshrink.blocks.arrays import is_sparse


def annotated():
    columns = {
        "CD4/CD8": [0.5, np.nan, 2, 3],
        "cell type": np.array(["T", np.nan, "", "nan"], object),
        "Cell type": np.array([1, "a", 2.5, True], object),
        "zarr.json": [True, False, True, True],
        "stage": pd.Categorical(["II", None, "I", "II"], ["II", "I", "III"], ordered=True),
        "age band": pd.cut([30, 50, 70, 50], [20, 40, 80]),
        "born": np.array([datetime.date(1970, 1, day) for day in range(1, 5)]),
        "barcode": np.array([b"AC", b"\xff", b"", b"T"], object),
        "visits": pd.array([1, None, 3, 4], "Int64"),
        "seen": pd.date_range("2020-01-01", periods=4, tz="Europe/Rome").array,
    }
    x = correlated(5, 4).assign_coords({name: ("sample", values) for name, values in columns.items()})
    return x.assign_coords(study="S1").assign_attrs(units="days since birth", scale_factor=3)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "x.zarr"


@pytest.mark.parametrize("convert", [xr.DataArray.copy, ragged, xr.DataArray.transpose, as_sparse])
def test_data_come_back_whole_and_lazy(convert, path):
    x = convert(annotated())
    xs.save(x, path)
    back = xs.load(path)
    assert back.chunks is not None
    assert is_sparse(back.data) == is_sparse(x.data)
    assert (back.name, back.dims, back.attrs, set(back.coords)) == (x.name, x.dims, x.attrs, set(x.coords))
    np.testing.assert_array_equal(back.values, x.values)
    for name in set(x.coords) - {"study"}:
        pd.testing.assert_series_equal(
            pd.Series(back.coords.variables[name].data), pd.Series(x.coords.variables[name].data)
        )


def test_plain_xarray_opens_data_results_and_matrices(tmp_path):
    x = correlated(6, 9)
    objects = {
        "expression": x,
        "estimate": xs.shrink_variance(x.chunk(2)),
        "matrix": xs.shrink_covariance(x).covariance(),
    }
    wanted = {
        "expression": x,
        "estimate": objects["estimate"]["estimate"],
        "matrix": objects["matrix"].sel(x["gene"]),
    }
    for name, obj in objects.items():
        xs.save(obj, tmp_path / name)
        xr.testing.assert_allclose(xr.open_zarr(tmp_path / name)[name], wanted[name])
    xr.testing.assert_identical(xs.load(tmp_path / "estimate"), objects["estimate"].compute())


@pytest.mark.parametrize("way", ["one tile", "many tiles", "cluster"])
def test_a_matrix_loads_as_a_matrix(way, path, request):
    if way == "cluster":
        request.getfixturevalue("client")
    x = correlated(70, 9).assign_coords(symbol=("gene", [f"S{i}" for i in range(70)]))
    with xs.set_options(memory=None if way == "one tile" else "100kB"):
        matrix = xs.shrink_covariance(x).partial_correlation()
        xs.save(matrix, path)
        back = xs.load(path)
        xr.testing.assert_allclose(back.to_xarray(), matrix.sel(x["gene"]), atol=1e-14)
        xr.testing.assert_allclose(back.sel(["g00060", "g00001"]), matrix.sel(["g00060", "g00001"]), atol=1e-14)
        pd.testing.assert_frame_equal(back.network(top=20).edges, matrix.network(top=20).edges)
        xs.save(back, path, overwrite=True, dtype="float32")
    assert xr.open_zarr(path)["matrix"].dtype == np.float32
    assert_close(xs.load(path).sel(x["gene"]), matrix.sel(x["gene"]), 1e-7)


@pytest.mark.parametrize("fdr", [0.05, 1e-300])
def test_a_network_comes_back(fdr, path):
    network = xs.partial_correlation_network(xs.simulate(30, 100), fdr=fdr, regulators=["G01", "G11"])
    xs.save(network, path)
    back = xs.load(path)
    pd.testing.assert_frame_equal(back.edges, network.edges)
    pd.testing.assert_frame_equal(back.genes, network.genes, check_like=True)
    assert (back.summary, list(back.regulators)) == (network.summary, ["G01", "G11"])


def test_a_covariance_comes_back(path):
    covariance = xs.shrink_covariance(
        xs.simulate(30, 12), weights=range(12), covariates="group", variance_shrinkage=0.3
    )
    xs.save(covariance, path)
    assert_close(xs.load(path).precision().to_xarray(), covariance.precision().to_xarray())


def test_only_an_own_store_is_replaced_and_only_on_request(path, tmp_path):
    x = correlated(3, 4)
    xs.save(x, path)
    with pytest.raises(FileExistsError, match="already exists"):
        xs.save(x, path)
    (path / "expression" / "notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match=r"did not write: 'expression/notes\.txt'"):
        xs.save(x, path, overwrite=True)
    for foreign in (tmp_path, path / "expression" / "notes.txt"):
        with pytest.raises(FileExistsError, match="not an xshrink store"):
            xs.save(x, foreign, overwrite=True)
    assert (path / "expression" / "notes.txt").read_text() == "mine"


def test_saving_over_the_store_being_read_is_safe(path):
    x = correlated(3, 4)
    xs.save(x, path)
    old = xs.load(path)
    xs.save(old * 2, path, overwrite=True)
    assert_close(xs.load(path), x * 2)
    with pytest.raises(OSError, match="replaced after it was loaded"):
        old.compute()


def test_a_failed_save_leaves_things_as_they_were(path):
    x = correlated(3, 4)
    xs.save(x, path)
    broken = x.copy(data=x.chunk().data.map_blocks(lambda block: 1 / 0, meta=x.values))
    with pytest.raises(ZeroDivisionError):
        xs.save(broken, path, overwrite=True)
    assert list(path.parent.iterdir()) == [path]
    assert_close(xs.load(path), x)


@pytest.mark.parametrize("chunk", ["expression/c/0/0", "gene/c/0"])
@pytest.mark.parametrize("damage", ["missing", "flipped"])
def test_damage_is_an_error_and_never_zeros(chunk, damage, path):
    xs.save(correlated(30, 4), path)
    content = bytearray((path / chunk).read_bytes())
    content[40] ^= 1
    (path / chunk).write_bytes(content) if damage == "flipped" else (path / chunk).unlink()
    with pytest.raises(OSError, match="is damaged"):
        xs.load(path).compute()


def test_what_is_not_a_whole_store_is_refused(path):
    with pytest.raises(FileNotFoundError, match="no store"):
        xs.load(path)
    assert not path.exists()
    xs.save(correlated(3, 4), path)
    manifest = json.loads((path / "_xshrink/zarr.json").read_text())
    manifest["attributes"]["format"] = 99
    (path / "_xshrink/zarr.json").write_text(json.dumps(manifest))
    with pytest.raises(ValueError, match="newer xshrink"):
        xs.load(path)
    (path / "zarr.json").unlink()
    with pytest.raises(ValueError, match="not a finished"):
        xs.load(path)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_what_xarray_made_of_a_store_is_not_taken_for_one(path, tmp_path):
    x, copy = correlated(6, 6), tmp_path / "copy.zarr"
    xs.save(x, path)
    xr.open_zarr(path).transpose().drop_encoding().to_zarr(copy)
    assert_close(xs.read_expression(copy), x)
    xr.Dataset(coords={"batch": ("sample", np.arange(6))}).to_zarr(path, mode="a")
    for changed in (copy, path):
        with pytest.raises(FileExistsError, match="not an xshrink store"):
            xs.save(x, changed, overwrite=True)


def test_a_link_is_followed_and_odd_names_are_taken_literally(tmp_path):
    real, link = tmp_path / "a::b [1]*.zarr", tmp_path / "link"
    xs.save(correlated(3, 4), real)
    link.symlink_to(real)
    xs.save(correlated(3, 4) + 1, link, overwrite=True)
    assert link.is_symlink()
    assert_close(xs.load(real), correlated(3, 4) + 1)
    with pytest.raises(ValueError, match="cannot contain"):
        xs.save(correlated(3, 4), "memory://bucket/run*.zarr")


def test_empty_directories_of_the_user_are_kept(tmp_path, monkeypatch):
    (tmp_path / "figures").mkdir()
    with pytest.raises(FileExistsError, match="not an xshrink store"):
        xs.save(correlated(3, 4), tmp_path)
    monkeypatch.chdir(tmp_path / "figures")
    with pytest.raises(FileExistsError, match="working directory"):
        xs.save(correlated(3, 4), ".")


def test_matrices_can_be_pickled(path):
    matrix = xs.shrink_covariance(correlated(6, 9)).precision()
    xs.save(matrix, path)
    for each in (matrix, xs.load(path)):
        assert_close(pickle.loads(pickle.dumps(each)).to_xarray(), matrix.to_xarray())
