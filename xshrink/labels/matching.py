"""Users' values for genes or samples, put in the data's order by label."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xshrink.kernels.arrays import Array
from xshrink.labels.checks import as_list, examples
from xshrink.labels.gate import DIM_NAMES, coordinates


def label_rank(labels: pd.Index) -> Array:
    """Each label's place in sorted order, which settles ties, folds and resamples."""
    rank = np.empty(len(labels), np.int32)
    rank[label_order(labels)] = np.arange(len(labels))
    return rank


def label_order(labels: pd.Index) -> Array:
    """The positions of the labels in sorted order."""
    if labels.dtype.kind in "iufM":
        return np.argsort(labels.to_numpy(), kind="stable")
    return np.argsort(np.array(list(map(str, labels.tolist())), object), kind="stable")


def gene_positions(genes: pd.DataFrame, wanted: Any) -> Array:
    """Where these genes are; all must be present."""
    wanted = as_list(wanted)
    positions: Array = genes.index.get_indexer(wanted)
    if (positions < 0).any():
        absent = [label for label, position in zip(wanted, positions, strict=True) if position < 0]
        raise KeyError(f"No gene is labelled {examples(absent)}. Labels look like {examples(genes.index[:3])}.")
    return positions


def regulator_positions(genes: pd.DataFrame, regulators: Any) -> Array | None:
    """Sorted positions of the regulators that are present, with a warning that counts the others."""
    if regulators is None:
        return None
    wanted = pd.Index(as_list(regulators)).unique()
    positions = genes.index.get_indexer(wanted)
    if not (positions >= 0).any():
        raise ValueError(
            f"None of the {len(wanted):,} regulators is among the genes. Regulators look like "
            f"{examples(wanted[:3]) or 'nothing'} and genes like {examples(genes.index[:3])}. "
            "Use one kind of id for both; xs.relabel_genes changes the genes'."
        )
    if len(absent := wanted[positions < 0]):
        message = f"{len(absent):,} of {len(wanted):,} regulators are not among the genes: {examples(absent)}."
        warnings.warn(message, stacklevel=3)
    return np.sort(positions[positions >= 0])


def aligned(table: pd.DataFrame, given: Any, what: str) -> pd.Series:
    """One value for each row of ``table``: a column's name, something labelled, or a plain sequence in order."""
    dim = table.index.name
    if isinstance(given, str):
        if given not in table:
            raise ValueError(
                f"{what} names {given!r}, but the {dim}s have no such annotation. They have: "
                f"{examples(table.columns, 20) or 'none'}. xs.annotate adds a table's columns."
            )
        return table[given]
    if isinstance(given, xr.DataArray) and given.ndim == 1:
        given = given.to_series() if given.dims[0] in given.indexes else given.values
    if isinstance(given, Mapping):
        given = pd.Series(given)
    if isinstance(given, pd.Series):
        return given.iloc[matching_rows(table.index, given.index, what)].set_axis(table.index)
    if np.shape(given) != (len(table),):
        raise ValueError(f"{what} needs one value for each of {len(table):,} {dim}s; its shape is {np.shape(given)}.")
    return pd.Series(given, index=table.index)


def along_genes(genes: pd.DataFrame, given: Any, what: str) -> xr.DataArray:
    """Any array with one entry for each gene, labelled and in the genes' order."""
    if isinstance(given, xr.DataArray):
        dims = [dim for dim in given.dims if dim in DIM_NAMES["gene"]]
        if len(dims) != 1:
            raise ValueError(f"{what} needs a dimension named 'gene'; its dimensions are {given.dims}.")
        array = given.rename({dims[0]: "gene"}) if dims[0] != "gene" else given
    else:
        array = xr.DataArray(given)
        if array.ndim == 0:
            raise ValueError(f"{what} needs one value for each of {len(genes):,} genes; got {given!r}.")
        array = array.rename({array.dims[0]: "gene"}) if array.dims[0] != "gene" else array
    if "gene" in array.indexes:
        array = array.isel(gene=matching_rows(genes.index, array.indexes["gene"], what))
    elif array.sizes["gene"] != len(genes):
        raise ValueError(f"{what} needs one value for each of {len(genes):,} genes; it has {array.sizes['gene']:,}.")
    return array.assign_coords({k: v for k, v in coordinates(genes, "gene").items() if k not in array.coords})


def matching_rows(labels: pd.Index, offered: pd.Index, what: str) -> Array:
    """The position in ``offered`` of every label."""
    if not offered.is_unique:
        raise ValueError(f"{what} lists {examples(offered[offered.duplicated()].unique())} more than once.")
    positions: Array = offered.get_indexer(labels)
    if (positions < 0).any():
        raise ValueError(
            f"{what} is matched by label, and lacks the {labels.name}s {examples(labels[positions < 0])}. "
            f"Its own labels look like {examples(offered[:3])}."
        )
    return positions


def reordered(given: xr.DataArray, like: xr.DataArray, what: str) -> xr.Variable:
    """Values along some dims of ``like``, in its order where both have labels."""
    for dim in given.dims:
        if dim not in like.dims:
            raise ValueError(f"{what} has the dims {given.dims}, but must be along {like.dims}. Rename or select them.")
        if dim in given.indexes and dim in like.indexes:
            given = given.isel({dim: matching_rows(like.indexes[dim], given.indexes[dim], what)})
        elif given.sizes[dim] != like.sizes[dim]:
            raise ValueError(f"{what} has {given.sizes[dim]:,} entries along {dim!r}, and needs {like.sizes[dim]:,}.")
    return given.variable.astype(np.float64)
