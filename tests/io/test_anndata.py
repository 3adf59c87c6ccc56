import warnings

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray as xr
import zarr

import xshrink as xs
from xshrink.blocks.arrays import is_sparse
from xshrink.io import containers

LAYOUTS = {"dense": np.array, "csr": scipy.sparse.csr_matrix, "csc": scipy.sparse.csc_matrix}
COUNTS = np.random.default_rng(0).poisson(0.7, (30, 12)).astype(np.float32)
GENES = [f"g{i}" for i in range(12)]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(containers, "SPARSE_CHUNK_BYTES", 500)
    monkeypatch.setattr(containers, "_DENSE_BYTES", 500)


def make(layout="csr"):
    columns = {
        "type": pd.Categorical(["T", "B", None] * 10, ["T", "B"]),
        "reads": pd.array([1, None, 3] * 10, "Int64"),
        "kept": pd.array([True, None, False] * 10, "boolean"),
        "sample": ["d1", "d2"] * 15,
    }
    obs = pd.DataFrame(columns, index=[f"c{k}" for k in range(30)])
    var = pd.DataFrame({"feature_name": [gene.upper() for gene in GENES]}, index=GENES)
    whole = anndata.AnnData(LAYOUTS[layout](COUNTS), obs, var)
    adata = whole[:, 2:].copy()
    adata.raw, adata.layers["double"] = whole, adata.X * 2
    return adata


def written(adata, path):
    with warnings.catch_warnings():  # anndata's own notices about formats
        warnings.simplefilter("ignore")
        adata.write_zarr(path) if path.suffix == ".zarr" else adata.write_h5ad(path, compression="gzip")
    return path


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("form", ["memory", "h5ad", "zarr"])
def test_every_matrix_of_every_form_is_read_lazily_with_its_annotations(layout, form, tmp_path, no_computing):
    source = make(layout) if form == "memory" else written(make(layout), tmp_path / f"a.{form}")
    with no_computing():
        x, double, raw = (xs.read_expression(source, **options) for options in ({}, {"layer": "double"}, {"raw": True}))
    assert is_sparse(x.data) == (layout != "dense")
    assert (x.chunks is None) == ((layout, form) == ("dense", "memory"))
    np.testing.assert_array_equal(x.values, COUNTS.T[2:])
    np.testing.assert_array_equal((x * double).sum("sample"), 2 * (COUNTS**2).sum(0)[2:])
    np.testing.assert_array_equal(raw.sel(gene=["g3", "g0"]), COUNTS.T[[3, 0]])
    assert list(x["type"].dtype.categories) == ["T", "B"]
    np.testing.assert_array_equal(x["reads"][:3], [1, np.nan, 3])
    assert (x["sample_annotation"].values[0], x["symbol"].values[0]) == ("d1", "G2")


@pytest.mark.parametrize(("layout", "form"), [("csr", "h5ad"), ("csc", "zarr"), ("dense", "h5ad")])
def test_workers_read_a_relative_path_and_save_it(layout, form, tmp_path, client, monkeypatch):
    written(make(layout), tmp_path / f"a.{form}")
    monkeypatch.chdir(tmp_path)
    x = xs.read_expression(f"a.{form}")
    np.testing.assert_allclose(xs.shrink_variance(x, shrinkage=0)["estimate"], COUNTS.var(0, float, ddof=1)[2:])
    xs.save(x, "b.zarr")
    again = xs.read_expression("b.zarr")
    assert is_sparse(again.data) == (layout != "dense")
    np.testing.assert_array_equal(again.values, COUNTS.T[2:])
    xr.testing.assert_identical(again.coords.to_dataset(), x.coords.to_dataset())


@pytest.mark.parametrize("layout", ["dense", "csr"])
def test_backed_and_lazy_objects_and_views_are_read(layout, tmp_path):
    path = written(make(layout), tmp_path / "a.h5ad")
    backed = anndata.read_h5ad(path, backed="r")
    x, raw, view = xs.read_expression(backed), xs.read_expression(backed, raw=True), xs.read_expression(backed[3:9])
    backed.file.close()
    np.testing.assert_array_equal(x.values, COUNTS.T[2:])
    np.testing.assert_array_equal(raw.values, COUNTS.T)
    np.testing.assert_array_equal(view.values, COUNTS.T[2:, 3:9])
    np.testing.assert_array_equal(xs.read_expression(make(layout)[3:9]).values, COUNTS.T[2:, 3:9])
    with h5py.File(path) as file:
        lazy = anndata.AnnData(anndata.experimental.read_elem_lazy(file["X"]))
    np.testing.assert_array_equal((xs.read_expression(lazy) ** 2).values, COUNTS.T[2:] ** 2)


def test_a_sparse_matrix_is_neither_copied_nor_changed():
    adata = make()
    x = xs.read_expression(adata)
    adata.X.data += 1
    np.testing.assert_array_equal(x.values, COUNTS.T[2:] + (COUNTS.T[2:] > 0))
    twice = scipy.sparse.csr_matrix(([1.0, 2, 4], [1, 1, 0], [0, 3, 3]), shape=(2, 2))
    np.testing.assert_array_equal(xs.read_expression(anndata.AnnData(twice)).values, [[4, 0], [3, 0]])
    assert twice.data.tolist() == [1, 2, 4]


@pytest.mark.parametrize("in_file", [False, True])
def test_a_wrong_choice_lists_the_layers(in_file, tmp_path):
    adata = make()
    adata.raw = None
    source = written(adata, tmp_path / "a.h5ad") if in_file else adata
    for options in ({"layer": "counts"}, {"raw": True}):
        with pytest.raises(ValueError, match="'double'"):
            xs.read_expression(source, **options)


def test_a_replaced_file_is_never_read_as_the_old_one(tmp_path):
    x = xs.read_expression(written(make(), tmp_path / "a.h5ad"))
    written(make("dense"), tmp_path / "a.h5ad")
    with pytest.raises(ValueError, match="has changed"):
        x.compute()


def test_damaged_files_are_refused(tmp_path):
    path = written(make(), tmp_path / "a.h5ad")
    (tmp_path / "cut.h5ad").write_bytes(path.read_bytes()[:-500])
    with pytest.raises(OSError, match="truncated"):
        xs.read_expression(tmp_path / "cut.h5ad")
    with h5py.File(path, "r+") as file:
        file["X/indices"][3] = 10**6
        file["layers/double"].attrs["shape"] = (10**12, 10)
    with pytest.raises(OSError, match="outside its shape"):
        xs.save(xs.read_expression(path), tmp_path / "out.zarr")
    with pytest.raises(ValueError, match="labels for 30 x 10"):
        xs.read_expression(path, layer="double")
    assert sorted(file.name for file in tmp_path.iterdir()) == ["a.h5ad", "cut.h5ad"]


def test_a_sparse_store_that_lost_a_chunk_is_refused(tmp_path):
    path = written(make(), tmp_path / "a.zarr")
    group = zarr.open_group(path, mode="r+", use_consolidated=False)
    data = group["X"].create_array("data", data=group["X/data"][:], chunks=(20,), overwrite=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        zarr.consolidate_metadata(path)
    (path / "X/data" / data.metadata.encode_chunk_key((1,))).unlink()
    with pytest.raises(ValueError, match="is missing"):
        xs.read_expression(path)


def test_results_go_back_by_label_and_can_be_written(tmp_path):
    adata = make()
    x = xs.read_expression(adata).isel(gene=[5, 0, 3], sample=slice(None, None, -1))
    xs.add_to_anndata(adata, xs.shrink_variance(x, shrinkage=0), "variance")
    wanted = np.full(10, np.nan)
    wanted[[5, 0, 3]] = COUNTS.var(0, float, ddof=1)[[7, 2, 5]]
    np.testing.assert_allclose(adata.var["variance_estimate"], wanted)
    assert adata.uns["variance_shrinkage"] == 0
    xs.add_to_anndata(adata, x.sum("gene"), "total")
    np.testing.assert_array_equal(adata.obs["total"], COUNTS[:, [7, 2, 5]].sum(1))
    calls = xr.Dataset(
        {"up": ("gene", [True]), "kind": ("gene", ["a"]), "effect": (("term", "gene"), [[1.0], [2.0]])},
        {"gene": ["g3"], "term": ["age", "sex"]},
    )
    xs.add_to_anndata(adata, calls)
    assert adata.var.loc["g3", ["up", "kind", "effect_age", "effect_sex"]].tolist() == [True, "a", 1, 2]
    network = xs.shrink_covariance(x).correlation().network(top=2)
    xs.add_to_anndata(adata, network)
    again = anndata.read_h5ad(written(adata, tmp_path / "a.h5ad"))
    matrix = pd.DataFrame(again.varp["network"].toarray(), again.var_names, again.var_names)
    assert again.varp["network"].nnz == 4
    for source, target, weight in network.edges[["source", "target", "weight"]].to_numpy():
        assert matrix.loc[source, target] == matrix.loc[target, source] == weight


def test_adding_never_replaces_or_mislabels():
    adata = make()
    result = xr.Dataset({"new": ("gene", [1]), "feature_name": ("gene", [2])}, {"gene": ["g3"]})
    with pytest.raises(ValueError, match=r"already has var\['feature_name'\]"):
        xs.add_to_anndata(adata, result)
    assert "new" not in adata.var
    with pytest.raises(ValueError, match="lacks the genes 'g0'"):
        xs.add_to_anndata(adata, result.assign_coords(gene=["g0"]), "other")
    xs.add_to_anndata(adata, result, overwrite=True)
    assert adata.var.loc["g3", "feature_name"] == 2


def test_dense_csr_and_csc_files_give_the_same_edges(tmp_path):
    files = (written(make(layout), tmp_path / f"{layout}.h5ad") for layout in LAYOUTS)
    dense, *others = (xs.shrink_covariance(xs.read_expression(file), shrinkage=0.2) for file in files)
    for other in others:
        edges = (fit.partial_correlation().network(top=8).edges for fit in (dense, other))
        pd.testing.assert_frame_equal(*edges, rtol=1e-10)
