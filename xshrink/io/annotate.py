"""Joining sample and gene sheets to data, by label."""

from typing import Any

import pandas as pd
import xarray as xr

from xshrink import labels


def annotate(x: xr.DataArray, *, sample_table: Any = None, gene_table: Any = None, on: Any = None) -> xr.DataArray:
    """``x`` with a table's columns as coordinates."""
    x = labels.with_standard_dims(x)
    for dim, table in (("sample", sample_table), ("gene", gene_table)):
        if table is None:
            continue
        if not isinstance(table, pd.DataFrame):
            table = pd.read_csv(table, sep="," if ".csv" in str(table) else "\t", index_col=0, converters={0: str})
        table = table.set_index(on) if on in table else table
        rows = labels.matching_rows(pd.Index(x[on or dim].values, name=dim), table.index, f"{dim}_table")
        table = table.iloc[rows].set_axis(x.get_index(dim))
        table = table.rename(columns={name: f"{name}_annotation" for name in x.dims})
        x = x.assign_coords(labels.coordinates(table, dim))
    return x
