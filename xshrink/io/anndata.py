"""AnnData in memory, as h5ad and as Zarr; and results back into it."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import xarray as xr

from xshrink import labels
from xshrink.blocks.arrays import is_lazy
from xshrink.blocks.location import Location
from xshrink.blocks.tasks import compute
from xshrink.extras import require
from xshrink.io.columns import with_symbols
from xshrink.io.containers import Container, lazy_matrix, lazy_sparse
from xshrink.kernels.sparse import SparseBlock
from xshrink.labels import Expression, examples
from xshrink.results.network import Network


def from_anndata(adata: Any, layer: str | None, raw: bool) -> Expression:
    _check_choice(layer, raw, adata.layers, adata.raw is not None)
    holder = adata.raw if raw else adata
    values = holder.X if layer is None else adata.layers[layer]
    if values is None:
        raise _no_matrix(adata.layers)
    if 0 in values.shape:
        raise ValueError(f"The AnnData is empty: its shape is {values.shape}. Check the selection that produced it.")
    if scipy.sparse.issparse(values):
        values = lazy_sparse(values)
    elif is_lazy(values):
        if scipy.sparse.issparse(values._meta):
            values = values.map_blocks(SparseBlock, meta=SparseBlock(values._meta.astype(values.dtype)))
    elif adata.isbacked and not isinstance(values, np.ndarray):
        container = Container.at(Location.of(adata.filename), is_zarr=False)
        values = lazy_matrix(container, getattr(values, "group", values), [holder.shape])
    else:
        values = np.asarray(values)
    var, obs = (table if isinstance(table, pd.DataFrame) else table.to_memory() for table in (holder.var, adata.obs))
    return Expression(values.T, with_symbols(var), obs)


def read_anndata(container: Container, root: Any, layer: str | None, raw: bool) -> Expression:
    """Labels now, and values when they are needed."""
    read_elem = require("anndata.io", extra="anndata").read_elem
    if "encoding-type" not in root["obs"].attrs:
        raise ValueError(f"{container.location} predates anndata 0.7. Read it with anndata and pass the object.")
    name = "raw/X" if raw else "X" if layer is None else f"layers/{layer}"
    if name not in root or (raw and layer is not None) or root[name].attrs.get("encoding-type") == "null":
        layers = list(root["layers"]) if "layers" in root else []
        _check_choice(layer, raw, layers, "raw/X" in root)
        raise _no_matrix(layers)
    obs, var = read_elem(root["obs"]), read_elem(root["raw/var" if raw else "var"])
    return Expression(lazy_matrix(container, root[name], [(len(obs), len(var))]).T, with_symbols(var), obs)


def _check_choice(layer: str | None, raw: bool, layers: Iterable[str | None], has_raw: bool) -> None:
    if raw and layer is not None:
        raise ValueError("Give layer or raw, not both: raw has no layers.")
    if raw and not has_raw:
        raise ValueError(f"This AnnData has no raw. Leave that out, or name a layer: {_listed(layers)}.")
    if layer is not None and layer not in layers:
        raise ValueError(f"This AnnData has no layer {layer!r}. Its layers: {_listed(layers)}.")


def _no_matrix(layers: Iterable[str | None]) -> ValueError:
    return ValueError(f"This AnnData has no X. Name a layer: {_listed(layers)}.")


def _listed(layers: Iterable[str | None]) -> str:
    return examples(filter(None, layers), 20) or "there are none"


def add_to_anndata(adata: Any, result: Any, key: str | None = None, *, overwrite: bool = False) -> None:
    """Put a result into an AnnData, in place and by label. This computes.

    Values for each gene go to ``var``, for each sample to ``obs``, and single numbers to ``uns``. A further dim
    gives a column for each of its labels. A network's weights go to ``varp``, as a sparse symmetric matrix.
    Genes and samples that the result lacks get NaN.

    Parameters
    ----------
    adata
        The AnnData to change.
    result
        A Dataset, a DataArray or a ``Network``.
    key
        The name of a DataArray (by default its own) or a network (by default ``"network"``), or a prefix for
        a Dataset's variables, as in ``de_p_value``.
    overwrite
        Replace entries that exist. Otherwise they are an error, and nothing is added.

    Examples
    --------
    >>> import anndata
    >>> adata = anndata.AnnData(np.ones((2, 3)), var=pd.DataFrame(index=["a", "b", "c"]))
    >>> add_to_anndata(adata, xr.DataArray([3.0, 1.0], coords={"gene": ["c", "a"]}), "score")
    >>> adata.var["score"].tolist()
    [1.0, nan, 3.0]
    """
    entries: dict[tuple[str, str], Any] = {}
    if isinstance(result, Network):
        places = _places(result.genes.index, adata.var_names, "gene")
        edges = result.to_sparse().tocoo()
        matrix = scipy.sparse.csr_matrix((edges.data, (places[edges.row], places[edges.col])), (adata.n_vars,) * 2)
        entries["varp", key or "network"] = matrix
    else:
        for name, array in _variables(result, key).items():
            entries |= _entries(adata, str(name), array)
    if not overwrite and (taken := [f"{part}[{name!r}]" for part, name in entries if name in getattr(adata, part)]):
        raise ValueError(f"The AnnData already has {', '.join(taken)}. Choose another key, or set overwrite=True.")
    for (part, name), values in entries.items():
        getattr(adata, part)[name] = values


def _variables(result: Any, key: str | None) -> Any:
    if isinstance(result, xr.DataArray):
        if (name := key or result.name) is None:
            raise ValueError("This DataArray has no name. Give a key to store it under.")
        result, key = result.reset_coords(drop=True).to_dataset(name=name), None
    if not isinstance(result, xr.Dataset):
        raise TypeError(
            f"result must be a Dataset, a DataArray or a Network, not {type(result).__name__}. "
            "For a GeneMatrix, choose its edges first, as in matrix.network(top=10_000)."
        )
    for name, array in result.items():
        if array.ndim > 2 or (array.ndim and len({"gene", "sample"} & set(array.dims)) != 1):
            if not {"gene", "sample"} & set(array.dims) and len(result) > 1:  # such as a value for each cluster
                continue
            raise ValueError(f"{name!r} has the dims {array.dims}, but needs 'gene' or 'sample' and at most one other.")
    result = compute(result.reset_coords(drop=True), "Computing")
    return {f"{key}_{name}" if key else name: array for name, array in result.items()}


def _entries(adata: Any, name: str, array: xr.DataArray) -> dict[tuple[str, str], Any]:
    if not {"gene", "sample"} & set(array.dims):
        return {("uns", name): array.values if array.ndim else array.item()}
    dim, part = ("gene", "var") if "gene" in array.dims else ("sample", "obs")
    index = getattr(adata, part).index
    table = array.to_pandas().to_frame(name) if array.ndim == 1 else array.transpose(dim, ...).to_pandas()
    table = table if array.ndim == 1 else table.add_prefix(f"{name}_")
    table = table.set_axis(_places(table.index, index, dim))
    # Plain booleans and text cannot be written with gaps in them.
    kinds = {"b": "boolean" if len(table) < len(index) else bool, "O": "category"}
    table = table.astype({column: kinds[kind] for column in table if (kind := table[column].dtype.kind) in kinds})
    return {(part, column): values.array for column, values in table.reindex(range(len(index))).items()}


def _places(ids: pd.Index, names: pd.Index, dim: str) -> Any:
    if not names.is_unique:
        raise ValueError(
            f"The AnnData repeats the {dim}s {examples(names[names.duplicated()].unique())}. Call its "
            f"{'var' if dim == 'gene' else 'obs'}_names_make_unique() before reading it."
        )
    return labels.matching_rows(ids.rename(dim), names, "The AnnData")
