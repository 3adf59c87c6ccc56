"""Data and comparisons that many tests share."""

import json
import os
import runpy
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray as xr
from packaging.version import Version

from xshrink.kernels.sparse import SparseBlock

SHARED = Path(__file__).parents[2] / "shared"
DATA = Path(__file__).parent / "data"
# From 3.1 on, pandas rounds correctly by default and deprecates the option.
EXACT_FLOATS = {} if Version(pd.__version__) >= Version("3.1") else {"float_precision": "round_trip"}


def shared(name):
    """A path in the reference pack beside the checkout. Without the pack a test skips, except in CI."""
    if not SHARED.exists():
        if os.environ.get("CI"):
            pytest.fail(f"CI must run the reference tests, but {SHARED} is missing")
        pytest.skip("the reference pack ../shared is not beside this checkout")
    return SHARED / name


def read_table(path, **options):
    missing = {"keep_default_na": False, "na_values": ["NA", "NaN"]}
    return pd.read_csv(path, sep="\t", **EXACT_FLOATS, **missing, **options)


def expected(name, **options):
    """A JSON file or a table of the authors' packages' results."""
    if name.endswith(".json"):
        return json.loads(shared(f"reference/expected/{name}").read_text())
    suffix = "" if name.endswith(".tsv") else ".tsv.gz"
    return read_table(shared(f"reference/expected/{name}{suffix}"), **options)


@cache
def _reference(name):
    table = read_table(shared(f"reference/data/{name}.tsv.gz"), index_col=0)
    samples = read_table(shared(f"reference/data/{name}.samples.tsv"), index_col=0)
    x = labelled(table.to_numpy(float), table.index, table.columns)
    return x.assign_coords({key: ("sample", column.to_numpy()) for key, column in samples.items()})


def reference(name):
    """A real data set, with its sample annotations."""
    return _reference(name).copy()


def labelled(values, genes=None, samples=None):
    genes = [f"g{i:05}" for i in range(values.shape[0])] if genes is None else genes
    samples = [f"s{k:05}" for k in range(values.shape[1])] if samples is None else samples
    coords = {"gene": np.array(genes, object), "sample": np.array(samples, object)}
    return xr.DataArray(values, dims=("gene", "sample"), coords=coords)


def correlated(n_genes, n_samples, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(n_genes, 3)) @ rng.normal(size=(3, n_samples)) + rng.normal(size=(n_genes, n_samples))
    return labelled(values * rng.lognormal(0, 0.5, (n_genes, 1)) + rng.normal(5, 2, (n_genes, 1)))


def ragged(x, seed=0, pieces=4):
    """``x`` in random uneven chunks along every dim."""
    rng = np.random.default_rng(seed)
    cuts = {dim: np.unique([0, size, *rng.integers(0, size, pieces - 1)]) for dim, size in x.sizes.items()}
    return x.copy(data=da.from_array(x.values, tuple(tuple(np.diff(cuts[dim]).tolist()) for dim in x.dims)))


def as_sparse(x, layout="csr", chunks=None):
    block = SparseBlock(scipy.sparse.csr_array(x.values).asformat(layout))
    return x.copy(data=block if chunks is None else da.from_array(block, chunks, asarray=False, name=False))


def assert_close(actual, wanted, tolerance=1e-10):
    """|error| / max(1, |value|) is within the tolerance, and NaN stands in the same places."""
    actual, wanted = np.asarray(actual, float), np.asarray(wanted, float)
    scale = np.fmax(1, np.abs(wanted))
    np.testing.assert_allclose(actual / scale, wanted / scale, rtol=0, atol=tolerance)


def edge_set(edges):
    return {frozenset(pair) for pair in edges[["source", "target"]].to_numpy().tolist()}


def sketch(name):
    """One of the dense, slow statements of a method in the reference pack, as a namespace."""
    return SimpleNamespace(**runpy.run_path(str(shared(f"sketches/{name}.py"))))
