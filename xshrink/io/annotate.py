"""Joining sample and gene sheets to data, by label."""

import os
import warnings
from collections.abc import Hashable, Mapping
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import xarray as xr

from xshrink import labels
from xshrink.blocks.location import Location
from xshrink.io.columns import as_annotations, counts_rows, names_row_numbers, names_rows, with_symbols
from xshrink.io.sheets import as_text, find_rows, read_sheet, typed_sheet
from xshrink.kernels.arrays import Array
from xshrink.labels import examples

Labelled = TypeVar("Labelled", xr.DataArray, xr.Dataset)


def annotate(x: Labelled, *, sample_table: Any = None, gene_table: Any = None, on: str | None = None) -> Labelled:
    """Add a table's columns to data or results as coordinates, matched by label and never by position.

    The ids may be in any column, in any order, among extra rows, and as R rewrites them (``TCGA.A1``, ``X1b``).
    Every sample needs a row. Genes without one get NaN, with a warning. A column replaces an annotation of the
    same name, and one named like a dim gets ``_annotation`` added. Values are not read.

    Parameters
    ----------
    x
        A DataArray or Dataset with genes, samples or both.
    sample_table, gene_table
        A DataFrame, or the path or URL of a text table or an Excel workbook.
    on
        An annotation of ``x`` to match instead of its labels, so that many samples can share a row: a donor's,
        say. Or the table's column of ids, where several could be.

    Examples
    --------
    >>> x = xr.DataArray([[1, 2, 3]], dims=("gene", "sample"), coords={"sample": ["a", "b", "c"]})
    >>> x = annotate(x, sample_table=pd.DataFrame({"id": ["c", "b", "a"], "donor": ["D2", "D1", "D1"]}))
    >>> annotate(x, sample_table=pd.DataFrame({"donor": ["D1", "D2"], "age": [61, 47]}), on="donor")["age"].values
    array([61, 61, 47])
    """
    if not isinstance(x, xr.DataArray | xr.Dataset):
        raise TypeError(f"x must be an xarray DataArray or Dataset, not {type(x).__name__}. See xs.read_expression.")
    tables = {kind: table for kind, table in (("sample", sample_table), ("gene", gene_table)) if table is not None}
    dims = {kind: _dim_of(x, kind) for kind in tables}
    # With two tables, ``on`` is for the side that has such an annotation.
    keyed = [kind for kind, dim in dims.items() if on in x.coords and x[on].dims == (dim,)]
    for kind, source in tables.items():
        dim, key = dims[kind], on if kind in keyed or not keyed else None
        ids = as_text(x[on].values) if kind in keyed else _ids(x, dim)
        table = _matched(source, ids, kind, key, kind in keyed)
        table = as_annotations(with_symbols(table) if kind == "gene" and "symbol" not in x.coords else table)
        taken = {*x.dims, *(x.data_vars if isinstance(x, xr.Dataset) else ())}
        taken |= {name for name, coord in x.coords.items() if coord.dims != (dim,)}
        table = table.rename(columns=labels.new_names(table, taken))
        x = x.assign_coords({name: pair for name, pair in labels.coordinates(table, dim).items() if name != dim})
    return x


def _ids(x: xr.DataArray | xr.Dataset, dim: str) -> list[str]:
    """The labels, with those that were made unique (TP53_2) as they were before."""
    ids = as_text(x.get_index(dim))
    if "original_id" not in x.coords or x["original_id"].dims != (dim,):
        return ids
    pairs = zip(ids, as_text(x["original_id"].values), strict=True)
    return [before if label.rpartition("_")[0] == before else label for label, before in pairs]


def _dim_of(x: xr.DataArray | xr.Dataset, kind: str) -> str:
    for dim in labels.DIM_NAMES[kind]:
        if dim in x.dims:
            return dim
    raise ValueError(f"{kind}_table needs a dimension named {kind!r}, and x has {tuple(x.dims)}. Rename one.")


def _matched(source: Any, ids: list[str], kind: str, on: str | None, on_annotation: bool) -> pd.DataFrame:
    """One row of the table for each id, without the column that held the ids."""
    separator, what = None, f"{kind}_table"
    if isinstance(source, str | os.PathLike):
        location = Location.of(source)
        (table, separator), what = read_sheet(location, ids), str(location)
    else:
        table = _with_index_as_columns(source, what)
    if on is not None and not on_annotation and on not in table:
        raise ValueError(f"on={on!r} names neither an annotation of the {kind}s nor a column of {what}.")
    table = table if on in table else _without_row_numbers(table)
    column, rows = _id_column(table, ids, on, what, kind)
    offered = pd.Series(as_text(table[column]), dtype=object)
    used = offered.isin(offered.iloc[rows[rows >= 0]]).to_numpy()
    if not offered[used].is_unique:
        distinct = offered[used][
            ~table[used].drop(columns=["_index"], errors="ignore").astype(str).duplicated().to_numpy()
        ]
        if len(repeated := distinct[distinct.duplicated()].unique()):
            raise ValueError(f"{what} has different rows for {examples(repeated)}. Keep one row for each.")
    if absent := list(dict.fromkeys(label for label, row in zip(ids, rows, strict=True) if row < 0 and label)):
        message = (
            f"{what} has no row for {len(absent):,} of the {on if on_annotation else kind} ids: {examples(absent)}."
        )
        if kind == "sample":
            raise ValueError(
                f"{message} Its own look like {examples(offered[:3])}. Add rows or, if those are annotation columns "
                "or unwanted samples, remove them from the data."
            )
        warnings.warn(f"{message} Their annotations are NaN.", stacklevel=3)
    kept = np.unique(rows[rows >= 0])
    table = table.drop(columns=[column, "_index"], errors="ignore").iloc[kept]
    table = table if separator is None else typed_sheet(table, separator, what)
    return table.set_axis(kept).reindex(rows)


def _with_index_as_columns(source: Any, what: str) -> pd.DataFrame:
    if isinstance(source, pd.Series) and source.name is None:
        raise ValueError(f"{what} is a Series without a name. Name the annotation, as in series.rename('group').")
    if isinstance(source, pd.Series | Mapping):
        source = pd.DataFrame(source)
    if not isinstance(source, pd.DataFrame):
        raise TypeError(f"{what} must be a DataFrame, a path or a URL, not {type(source).__name__}.")
    if not source.columns.is_unique:
        raise ValueError(f"{what} names {examples(source.columns[source.columns.duplicated()])} more than once.")
    if isinstance(source.index, pd.RangeIndex) and source.index.name is None:  # positions, not labels
        return source
    names = [name if name is not None and name not in source else "_index" for name in source.index.names]
    return source.reset_index(names=names)


def _without_row_numbers(table: pd.DataFrame) -> pd.DataFrame:
    """Beside a column of ids, those that R and pandas add would join numbered samples by position."""
    numbering = [name for name in table if names_row_numbers(name) and counts_rows(as_text(table[name]))]
    has_ids = any(names_rows(name) for name in table if name not in numbering)
    return table.drop(columns=numbering) if has_ids else table


def _id_column(table: pd.DataFrame, ids: list[str], on: str | None, what: str, kind: str) -> tuple[Hashable, Array]:
    """The column that matches the most ids, and each id's row by it."""
    matches, distinct = dict[Hashable, Array](), set(ids) - {""}
    for name in [on] if on in table else table:
        offered = as_text(table[name]) if table[name].dtype.kind != "b" else []
        complete = any((rows >= 0).all() for rows in matches.values())
        if not complete or distinct <= set(offered):  # spares looking for rewritten ids in every other column
            matches[name] = find_rows(ids, offered)
    counts = {name: np.count_nonzero(rows >= 0) for name, rows in matches.items()}
    if not any(counts.values()):
        likely = next((name for name in matches if name == "_index" or names_rows(name)), next(iter(matches), None))
        shown = f"its column {likely!r} like {examples(table[likely][:3])}" if len(table) and matches else "it is empty"
        raise ValueError(
            f"No id in {what} matches a {kind}. The data's ids look like {examples(ids[:3])}, and {shown}. "
            "Use one kind of id in both, or name an annotation to match with on=."
        )
    best = [name for name, count in counts.items() if count == max(counts.values())]
    best = [name for name in best if names_rows(name)] or best
    if any((matches[name] != matches[best[0]]).any() for name in best):
        raise ValueError(
            f"The columns {examples(best)} of {what} all hold the {kind}s' ids, in different rows. "
            f"Head the right one {kind!r}, or name it with on=."
        )
    return best[0], matches[best[0]]
