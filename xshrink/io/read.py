"""One entry for every kind of expression input."""

import os
from typing import Any

import pandas as pd
import scipy.sparse
import xarray as xr

from xshrink import labels
from xshrink.blocks.location import Location
from xshrink.blocks.reduce import as_lazy
from xshrink.io.annotate import annotate
from xshrink.io.store import load
from xshrink.kernels.sparse import SparseBlock


def read_expression(
    source: Any,
    *,
    sample_table: Any = None,
    gene_table: Any = None,
    layer: str | None = None,
    raw: bool = False,
    duplicates: str = "keep",
    transpose: bool = False,
) -> xr.DataArray:
    """Expression data as a DataArray of genes x samples."""
    if isinstance(source, str | os.PathLike):
        location = Location.of(source)
        if location.filesystem.isdir(location.path):
            source = load(source)
        else:
            separator = "," if ".csv" in location.path else "\t"
            source = pd.read_csv(source, sep=separator, index_col=0, converters={0: str}, float_precision="round_trip")
    if isinstance(source, pd.DataFrame):
        source = source.T if transpose else source
        data = labels.Expression(source.to_numpy(), source[[]], source.T[[]])
    elif isinstance(source, xr.DataArray):
        data = labels.expression(source)
    else:
        holder = source.raw if raw else source
        values = holder.X if layer is None else source.layers[layer]
        if scipy.sparse.issparse(values):
            rows = max(1, 2**27 // (values.shape[1] * values.dtype.itemsize))
            values = as_lazy(SparseBlock(values.tocsr()), (rows, -1))
        data = labels.Expression(values.T, holder.var, source.obs)
    if not data.genes.index.is_unique:
        from xshrink.prepare.relabel import resolve_duplicates

        data = labels.Expression(*resolve_duplicates(data.values, data.genes, duplicates), data.samples)
    return annotate(data.to_xarray(), sample_table=sample_table, gene_table=gene_table)
