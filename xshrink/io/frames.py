"""Expression that is already labelled: DataFrames and xarray's objects."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xshrink.io.columns import (
    MISSING,
    filled_ids,
    names_genes,
    names_row_numbers,
    names_rows,
    names_samples,
    with_symbols,
)
from xshrink.io.lines import FormatError
from xshrink.io.roles import id_place, is_transposed, kind_of, report_strangers, value_places
from xshrink.labels import DIM_NAMES, Expression, check_choice, columns_along, examples

_HEAD = 300


def from_dataframe(table: pd.DataFrame, transpose: bool | None) -> Expression:
    if table.empty:
        raise ValueError(f"The DataFrame is empty: its shape is {table.shape}.")
    if table.index.name is None and table.index.dtype.kind in "iu":  # as read_csv gives it without index_col
        table = _indexed(table)
    kinds, rows, across = _kinds(table), _levels(table.index), _levels(table.columns)
    if rows.index.hasnans:
        ids = ["" if missing else label for label, missing in zip(rows.index, rows.index.isna(), strict=True)]
        rows.index = pd.Index(filled_ids(ids, range(len(ids)), "row"), name=rows.index.name)
    if transpose is None and rows.index.name in DIM_NAMES["sample"] and across.index.name in DIM_NAMES["gene"]:
        transpose = True
    transposed = is_transposed(rows.index.name or "", rows.index, across.index, transpose)
    try:
        places = value_places(across.index, kinds, list(range(len(kinds))), transposed)
    except FormatError as error:
        raise ValueError(f"The DataFrame cannot be read: {error}") from None
    if not transposed:
        report_strangers(across.index, places, partial(_cells, table))
    fields = sorted(set(range(len(kinds))).difference(places))
    rows = rows.assign(**{str(across.index[place]): table.iloc[:, place].array for place in fields})
    values, across = _numbers(table.iloc[:, places] if fields else table), across.iloc[places]
    return (
        Expression(values.T, with_symbols(across), rows)
        if transposed
        else Expression(values, with_symbols(rows), across)
    )


def _levels(index: pd.Index) -> pd.DataFrame:
    """An index as labels, with a MultiIndex's further levels as annotations."""
    others = {index.names[k] or f"level_{k}": index.get_level_values(k).to_numpy() for k in range(1, index.nlevels)}
    return pd.DataFrame(others, index=index.get_level_values(0))


def _indexed(table: pd.DataFrame) -> pd.DataFrame:
    """The table with its column of ids as the index, if it has one, and without row numbers."""
    names, kinds = table.columns.tolist(), _kinds(table)
    place = id_place(names, kinds, partial(_cells, table))
    if place is None or (kinds[place] == "numbers" and not names_genes(names[place]) and names[place] != "Unnamed: 0"):
        return table
    if kinds[0] == "numbers" and place and not names_rows(names[place]) and not names_row_numbers(names[0]):
        return table  # its text may be remarks, and its index the ids
    before = [k for k in range(place) if not names_row_numbers(names[k])]
    rest = table.iloc[:, [*before, *range(place + 1, len(names))]] if before else table.iloc[:, place + 1 :]  # no copy
    return rest.set_axis(pd.Index(table.iloc[:, place]))


def _cells(table: pd.DataFrame, place: int) -> list[str]:
    column = table.iloc[:_HEAD, place]
    return ["" if missing else str(cell) for cell, missing in zip(column.tolist(), column.isna(), strict=True)]


def _kinds(table: pd.DataFrame) -> list[str]:
    # Among numbers, a column of truth values is a flag.
    numeric = "iuf" if any(dtype.kind in "iuf" for dtype in set(table.dtypes)) else "b"
    kinds = [
        "numbers" if dtype.kind in numeric else "text" if dtype.name == "category" else kind_of(_cells(table, place))
        for place, dtype in enumerate(table.dtypes)
    ]
    for place in np.flatnonzero(table.iloc[:_HEAD, :50].isna().all()):  # read_csv makes floats of blank annotations
        kinds[place] = "empty"
    return kinds


def _numbers(table: pd.DataFrame) -> Any:
    if all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in set(table.dtypes)):
        return table.to_numpy()
    values = np.empty(table.shape, order="F")
    for place, (name, column) in enumerate(table.items()):
        column = column if column.dtype.kind in "biuf" else column.mask(column.isin(MISSING))
        if (bad := pd.to_numeric(column, errors="coerce").isna() & column.notna()).any():
            raise ValueError(
                f"Row {column.index[bad][0]!r}, column {name!r} of the DataFrame holds {column[bad].iloc[0]!r}, "
                "which is not a number. Correct it, or set it to NaN."
            )
        values[:, place] = column.to_numpy(object if column.dtype.kind == "O" else float, na_value=np.nan)
    return values


def from_xarray(
    source: xr.DataArray | xr.Dataset, dims: Sequence[Hashable] | None, layer: str | None
) -> tuple[Expression, xr.DataArray]:
    """The data, and the array that it came from, whose name and attributes it should keep."""
    x = _variable(source, layer) if isinstance(source, xr.Dataset) else source
    if x.ndim != 2:
        raise ValueError(f"Expression needs two dims, but this has {x.dims}. Select from the others with sel.")
    gene, sample = _dims(x, dims)
    return Expression(x.data if x.dims[0] == gene else x.data.T, _along(x, gene), _along(x, sample)), x


def _variable(dataset: xr.Dataset, layer: str | None) -> xr.DataArray:
    matrices = [name for name, array in dataset.items() if array.ndim == 2 and array.dtype.kind in "biuf"]
    if layer is None and len(matrices) != 1:
        raise ValueError(
            f"Expression is one variable of numbers with two dims, and this Dataset has {examples(matrices) or 'none'}."
            + " Name one with layer." * bool(matrices)
        )
    check_choice("layer", layer or matrices[0], matrices)
    return dataset.set_coords([name for name, array in dataset.items() if array.ndim == 1])[layer or matrices[0]]


def _dims(x: xr.DataArray, given: Sequence[Hashable] | None) -> Sequence[Hashable]:
    if given is not None:
        if isinstance(given, str) or len(given) != 2 or set(given) != set(x.dims):
            raise ValueError(f"dims must name the genes' dim and then the samples', out of {x.dims}; got {given!r}.")
        return given
    scores = [
        (dim in DIM_NAMES["gene"] or (names_genes(dim) and str(dim).lower() not in ("id", "name")))
        - (dim in DIM_NAMES["sample"] or names_samples(dim))
        for dim in x.dims
    ]
    if scores[0] == scores[1]:
        raise ValueError(
            f"It is not clear which of the dims {x.dims} holds the genes. "
            f"Name the genes' dim and then the samples', as in dims={x.dims}."
        )
    return x.dims if scores[0] > scores[1] else x.dims[::-1]


def _along(x: xr.DataArray, dim: Hashable) -> pd.DataFrame:
    """A dim's annotations. Its ids may still repeat."""
    ids = x.get_index(dim).get_level_values(0)
    columns = {name: _decoded(values) for name, values in columns_along(x, dim).items()}
    return pd.DataFrame(columns, index=pd.Index(_decoded(ids.to_numpy())))


def _decoded(values: Any) -> Any:
    """NetCDF's bytes as text."""
    if values.dtype.kind in "OS" and len(values) and isinstance(values[0], bytes):
        return np.array([value.decode() for value in values], object)
    return values
