import numpy as np
import pytest
import scipy.sparse
import xarray as xr

from tests.support import as_sparse, correlated
from xshrink.blocks.arrays import is_sparse
from xshrink.kernels.sparse import SparseBlock


def counts():
    x = correlated(6, 6)  # square, where a matrix product would pass for an elementwise one
    return x.where(x > 5, 0).assign_coords(batch=("sample", list("aabbab")))


OPERATIONS = {
    "product": lambda x: x * x,
    "offset": lambda x: 1 - x,
    "ufunc": np.log1p,
    "mean": lambda x: x.mean("sample"),
    "variance": lambda x: x.var("gene", ddof=1),
    "median": lambda x: x.median("sample"),
    "maximum": lambda x: x.max(),
    "broadcast": lambda x: x / x.sum("gene"),
    "where": lambda x: x.where(x > 0),
    "groups": lambda x: x.groupby("batch").mean(),
    "dot": lambda x: xr.dot(x, x, dim="sample"),
    "row": lambda x: x.sel(gene="g00002"),
    "cell": lambda x: x[1, 2],
    "points": lambda x: x.isel(gene=xr.DataArray([0, 3]), sample=xr.DataArray([1, 2])),
    "concat": lambda x: xr.concat([x, x + 1], "gene"),
    "expand": lambda x: x.expand_dims(run=2),
    "stack": lambda x: x.stack(cell=["gene", "sample"]),
    "cumsum": lambda x: x.cumsum("sample"),
    "round": lambda x: x.round(1).clip(1, 7),
}
KEEP_SPARSE = {
    "transpose": lambda x: x.T,
    "select": lambda x: x.isel(gene=[4, 1]).isel(sample=(x["batch"] == "a").values),
    "slice": lambda x: x[1:5, ::-2],
    "cast": lambda x: x.astype("float32"),
    "rechunk": lambda x: x.chunk(gene=2, sample=-1),
}


@pytest.mark.parametrize(("layout", "chunks"), [("csr", None), ("csr", (3, 3)), ("csc", (-1, 4))])
def test_xarray_sees_the_dense_values(layout, chunks):
    for name, operation in (OPERATIONS | KEEP_SPARSE).items():
        result, wanted = operation(as_sparse(counts(), layout, chunks)), operation(counts())
        np.testing.assert_allclose(result.values, wanted.values, err_msg=name)
        if name in KEEP_SPARSE:
            assert is_sparse(result.data), name
            assert is_sparse(result.compute().data), name


def test_assignment_and_plain_zarr_work(tmp_path):
    as_sparse(counts(), chunks=(3, 6)).rename("x").drop_vars("batch").to_zarr(tmp_path / "x", consolidated=False)
    np.testing.assert_array_equal(xr.open_zarr(tmp_path / "x", consolidated=False)["x"], counts())
    x = as_sparse(counts())
    x[0, 0] = -1
    x += 1
    assert x.values[0].tolist() == [0, *(counts().values[0, 1:] + 1)]


def test_repeated_entries_are_summed_without_touching_the_input():
    matrix = scipy.sparse.csr_array(([1.0, 2.0], [0, 0], [0, 2]), shape=(1, 2))
    assert SparseBlock(matrix).matrix.data.tolist() == [3]
    assert matrix.nnz == 2


@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_slices_equal_dense_ones_and_assigning_to_one_leaves_the_whole(layout):
    values, block = counts().values, as_sparse(counts(), layout).data
    for span in (slice(2, 5), slice(-2, None), slice(4, 2), slice(9, 12), slice(None), slice(None, None, -2)):
        np.testing.assert_array_equal(block[span], values[span])
        np.testing.assert_array_equal(block[:, span].T, values[:, span].T)
    for part in (block[1:3], block[:, 1:3], block.T):
        part[:] = -1
    np.testing.assert_array_equal(block, values)
