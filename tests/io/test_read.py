import asyncio
import gzip
import threading
import warnings

import anndata
import fsspec
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray as xr
from aiohttp import web

import xshrink as xs
from tests.support import as_sparse, labelled
from xshrink.blocks.arrays import is_sparse
from xshrink.io.lists import read_gene_list

X = labelled(np.arange(12.0).reshape(3, 4), ["g", "h", "007"], list("abcd"))
TABLE = X.to_pandas().rename_axis(index=None, columns=None)


def test_dataframes_in_any_usual_shape():
    shapes = (TABLE, TABLE.reset_index(names="gene"), TABLE.astype(str), TABLE.convert_dtypes(), X.T.to_pandas())
    for table in shapes:
        xr.testing.assert_identical(xs.read_expression(table), X)
    xr.testing.assert_identical(xs.read_expression(TABLE.T, transpose=True), X)


def test_a_dataframes_annotations_are_not_samples_and_its_stray_text_is_refused():
    table = pd.concat([pd.DataFrame({"Length": 5, "note": "x"}, TABLE.index), TABLE], axis=1)
    wanted = X.assign_coords(Length=("gene", [5] * 3), note=("gene", ["x"] * 3))
    xr.testing.assert_identical(xs.read_expression(table), wanted)
    with pytest.raises(ValueError, match="Row 'h', column 'b' of the DataFrame holds 'low'"):
        xs.read_expression(TABLE.assign(b=[1, "low", 3]))


def test_dims_are_told_from_their_names_or_given():
    named = X.rename("tpm").assign_attrs(unit="tpm").assign_coords(batch=("sample", [1, 1, 2, 2]), study="one")
    for names in ({"gene": "var", "sample": "obs"}, {"gene": "probe", "sample": "chip"}, {"gene": "row"}):
        xr.testing.assert_identical(xs.read_expression(named.T.rename(names)), named)
    odd = X.T.rename(gene="i", sample="j")
    xr.testing.assert_identical(xs.read_expression(odd, dims=("i", "j")), X)
    with pytest.raises(ValueError, match="dims="):
        xs.read_expression(odd)


def test_options_that_do_not_apply_and_things_that_are_no_data_are_refused(tmp_path):
    with pytest.raises(ValueError, match="raw=True"):
        xs.read_expression(TABLE, raw=True)
    with pytest.raises(TypeError, match="Label an array"):
        xs.read_expression(X.values)
    for name in ("x.tsv", "x.h5ad", "x.zarr", "x.nc", "*.txt"):
        with pytest.raises(FileNotFoundError, match="There is no"):
            xs.read_expression(tmp_path / name)
    with pytest.raises(ValueError, match="no Zarr store"):
        xs.read_expression(tmp_path)
    xs.save(xs.shrink_covariance(X), tmp_path / "fit.zarr")
    with pytest.raises(ValueError, match="holds a ShrunkCovariance"):
        xs.read_expression(tmp_path / "fit.zarr")


def test_a_store_opens_lazily_and_an_unfinished_one_does_not_open(tmp_path, no_computing):
    xs.save(X, tmp_path / "x")
    with no_computing():
        x = xs.read_expression(tmp_path / "x")
    xr.testing.assert_identical(x.compute(), X)
    (tmp_path / "x/zarr.json").write_text('{"zarr_format": 3, "node_type": "group"}')
    with pytest.raises(ValueError, match="unfinished"):
        xs.read_expression(tmp_path / "x")


WRITERS = {
    "v2.zarr": lambda data, path: data.to_zarr(path, zarr_format=2),
    "v3.zarr": lambda data, path: data.to_zarr(path, zarr_format=3, consolidated=False),
    "classic.nc": lambda data, path: data.to_netcdf(path, engine="scipy"),
    "hdf5.nc": lambda data, path: data.to_netcdf(path, engine="h5netcdf"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_plain_xarray_files_open_lazily(name, tmp_path, client):
    data = xr.Dataset({"counts": X.T, "tpm": X * 2, "batch": ("sample", [1, 1, 2, 2])}).rename(sample="cell")
    WRITERS[name](data, tmp_path / name)
    x = xs.read_expression(tmp_path / name, layer="counts")
    assert x.chunks is not None
    xr.testing.assert_equal(x.compute(), X.assign_coords(batch=("sample", [1, 1, 2, 2])))
    with pytest.raises(ValueError, match="'counts', 'tpm'|'tpm', 'counts'"):  # noqa: RUF043
        xs.read_expression(tmp_path / name)


@pytest.mark.parametrize("name", ["classic.nc", "hdf5.nc"])
def test_truncated_netcdf_is_refused(name, tmp_path):
    WRITERS[name](labelled(np.ones((50, 40))).to_dataset(name="x"), tmp_path / name)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-3000])
    with pytest.raises(OSError, match="truncated"):
        xs.read_expression(tmp_path / name)


@pytest.mark.parametrize("n_samples", [3, 4])
@pytest.mark.parametrize("ids", ["meta/genes/symbol", "meta/genes/gene_symbol", "meta/genes"])
def test_archs4_in_each_layout(ids, n_samples, tmp_path):
    wanted, old = X[:, :n_samples].astype(np.uint32), ids == "meta/genes"
    with h5py.File(tmp_path / "human.h5", "w") as file:
        file.create_dataset("data/expression", data=wanted.T if old else wanted, chunks=(2, 1), compression="gzip")
        file[ids] = wanted["gene"].values.astype("S")
        prefix = "meta/Sample_" if old else "meta/samples/"
        file[prefix + "geo_accession"] = wanted["sample"].values.astype("S")
        file[prefix + "title"] = np.array(["5 µm".encode()] * n_samples)
    x = xs.read_expression(tmp_path / "human.h5")
    assert x.chunks is not None
    assert x.dtype == np.uint32
    wanted = wanted.assign_coords(symbol=("gene", X["gene"].values), title=("sample", ["5 µm"] * n_samples))
    xr.testing.assert_equal(x.compute(), wanted)


@pytest.mark.parametrize("memory", [None, 10_000])
def test_files_of_one_sample_each_are_joined_by_gene(tmp_path, memory):
    table = pd.DataFrame(np.arange(1200).reshape(400, 3), [f"g{i}" for i in range(400)], list("abc"))
    for seed, name in enumerate(table):
        shuffled = table[name].sample(frac=1, random_state=seed) if seed else table[name]
        (tmp_path / f"{name}.txt").write_text(shuffled.to_csv(sep="\t", header=False) + "__no_feature\t9\n")
    with xs.set_options(memory=memory):
        x = xs.read_expression(tmp_path / "*.txt")
    assert (x.chunks is None) == (memory is None)
    xr.testing.assert_equal(x.drop_vars("file").compute(), labelled(table.values, table.index, table.columns))


def test_files_with_the_same_header_are_named_by_file_or_folder(tmp_path):
    paths = [tmp_path / "a/counts.csv", tmp_path / "b/counts.csv", tmp_path / "b/c.csv"]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        path.write_text("gene,count\ng,1\n")
    assert xs.read_expression(paths[:2])["sample"].values.tolist() == ["a", "b"]
    assert xs.read_expression(paths[1:])["sample"].values.tolist() == ["counts", "c"]


@pytest.mark.parametrize("form", [lambda x: x, lambda x: x.chunk(2), as_sparse])
def test_batches_with_other_genes_lose_no_row(form):
    with pytest.warns(UserWarning, match="2 of 3 genes are not in every file"):
        x = xs.read_expression([form(X[:2, :2]), form(X[[2, 1], 2:])])
    np.testing.assert_array_equal(x.values, [[0, 1, np.nan, np.nan], [4, 5, 6, 7], [np.nan, np.nan, 10, 11]])


def test_sparse_batches_stay_sparse():
    x = xs.read_expression([as_sparse(X[:, :2]), as_sparse(X[::-1, 2:], "csc", (2, 1))])
    assert is_sparse(x.data)
    np.testing.assert_array_equal(x.values, X)


def test_batches_that_cannot_be_joined_are_refused():
    with pytest.raises(ValueError, match="'a', 'b', 'c', 'd' repeat"):
        xs.read_expression([X, X])
    with pytest.raises(ValueError, match="no gene in common"):
        xs.read_expression([X[:1, :2], X[1:, 2:]])
    with pytest.raises(ValueError, match="cannot be paired"):
        xs.read_expression([X[[0, 0, 1], :2], X[[1, 0, 0], 2:]])
    summed = xs.read_expression([X[[0, 0, 1], :2], X[[1, 0, 0], 2:]], duplicates="sum")
    np.testing.assert_array_equal(summed, X[:2] * [[2], [1]])


@pytest.fixture
def site(tmp_path):
    """The URL of ``tmp_path`` on a real server. Below ``/stream`` it serves no ranges, and ``/cut`` hangs up."""

    async def whole(request):
        return web.Response(body=(tmp_path / request.match_info["name"]).read_bytes())

    async def cut(request):
        response = web.StreamResponse(headers={"Content-Length": "1000"})
        await response.prepare(request)
        await response.write(b"gene,a\ng,1\n")
        request.transport.close()
        return response

    app, loop = web.Application(), asyncio.new_event_loop()
    app.add_routes([web.get("/stream/{name}", whole), web.get("/cut/x.csv", cut), web.static("/", tmp_path)])
    runner = web.AppRunner(app, shutdown_timeout=0.1)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0).start())
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.run_until_complete(loop.shutdown_default_executor())
    loop.close()


def test_text_over_http(site, tmp_path):
    (tmp_path / "x.csv.gz").write_bytes(gzip.compress(TABLE.to_csv().encode()))
    (tmp_path / "list.txt").write_text("g\nh\n")
    pd.DataFrame({"id": list("dcba"), "dose": [4, 3, 2, 1]}).to_excel(tmp_path / "sheet.xlsx", index=False)
    TABLE.to_csv(tmp_path / "x.csv.zip")
    for url in (f"{site}/x.csv.gz", f"{site}/x.csv.zip", f"{site}/stream/x.csv.gz?download=1"):
        x = xs.read_expression(url, sample_table=f"{site}/sheet.xlsx")
        xr.testing.assert_identical(x, X.assign_coords(dose=("sample", [1, 2, 3, 4])))
    assert read_gene_list(f"{site}/list.txt") == ["g", "h"]
    with pytest.raises(FileNotFoundError, match="There is no file"):
        xs.read_expression(f"{site}/absent.csv")
    with pytest.raises(OSError, match="truncated"):
        xs.read_expression(f"{site}/cut/x.csv")


@pytest.mark.parametrize("name", ["a.h5ad", "a.zarr", "store.zarr", "v2.zarr", "hdf5.nc", "classic.nc"])
def test_binary_formats_over_http(name, site, tmp_path):
    adata = anndata.AnnData(scipy.sparse.csr_matrix(X.values.T), TABLE.T[[]], TABLE[[]])
    writers = WRITERS | {
        "a.h5ad": lambda _, path: adata.write_h5ad(path),
        "a.zarr": lambda _, path: adata.write_zarr(path),
        "store.zarr": xs.save,
    }
    with warnings.catch_warnings():  # anndata's own notices about formats
        warnings.simplefilter("ignore")
        writers[name](X.to_dataset(name="x"), tmp_path / name)
    xr.testing.assert_equal(xs.read_expression(f"{site}/{name}").as_numpy(), X)


def test_other_fsspec_urls():
    with fsspec.open("memory://reading/x.csv", "wt") as file:
        TABLE.to_csv(file)
    xr.testing.assert_identical(xs.read_expression("memory://reading/*.csv"), X)
    fsspec.filesystem("memory").rm("/reading", recursive=True)
