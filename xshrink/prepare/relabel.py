"""Genes under other ids, and what to do when ids repeat."""

import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from xshrink import labels
from xshrink.blocks.mapping import map_columns
from xshrink.blocks.reduce import gene_moments
from xshrink.kernels.arrays import Array
from xshrink.kernels.grouping import merged_rows, sum_type
from xshrink.kernels.measure import TIE

DUPLICATES = ("keep", "sum", "mean", "highest")
ORIGINAL_ID = "original_id"


def resolve_duplicates(
    values: Any, genes: pd.DataFrame, how: str = "keep", *, rank: Array | None = None
) -> tuple[Any, pd.DataFrame]:
    """Genes x samples, and the genes' table, with one row for each id. Input without repeats is returned as it is.

    ``"keep"`` renames later rows ``TP53_2``, ``TP53_3``, records every row's id as ``original_id``, and warns.
    ``"sum"`` and ``"mean"`` merge the values that are present, and keep the first row's annotations.
    ``"highest"`` reads the data to keep the row with the highest mean. ``rank`` says which row is first.
    """
    labels.check_choice("duplicates", how, DUPLICATES)
    if genes.index.is_unique:
        return values, genes
    groups, ids = pd.factorize(genes.index, use_na_sentinel=False)
    rank = np.arange(len(genes)) if rank is None else rank
    if how == "keep":
        return values, _made_unique(genes, groups, rank)
    if how == "highest":
        rows = np.sort(_first_of_each(groups, rank, ~_is_highest(values, groups)))
        return values[rows], genes.iloc[rows]
    merge = partial(merged_rows, groups=groups, n_groups=len(ids), average=how == "mean")
    dtype = np.float64 if how == "mean" else sum_type(values.dtype)
    return map_columns(merge, values, len(ids), dtype), genes.iloc[_first_of_each(groups, rank)]


def _first_of_each(groups: Array, *keys: Array) -> Array:
    """The row of each group that sorts first; the last key counts most."""
    order = np.lexsort((*keys, groups))
    first: Array = order[np.flatnonzero(np.diff(groups[order], prepend=-1))]
    return first


def _is_highest(values: Any, groups: Array) -> Array:
    moments = gene_moments(values).get("Comparing repeated genes")
    means = np.where((moments.weight[0] > 0) & np.isfinite(moments.mean[0]), moments.mean[0], -np.inf)
    best = pd.Series(means).groupby(groups).transform("max").to_numpy()
    return np.isclose(means, best, rtol=TIE, atol=0)


def _made_unique(genes: pd.DataFrame, groups: Array, rank: Array) -> pd.DataFrame:
    names = np.array([str(label) for label in genes.index], object)
    later = np.setdiff1d(np.arange(len(genes)), _first_of_each(groups, rank))
    taken, numbers = set(names), dict.fromkeys(groups[later].tolist(), 2)
    for row in later[np.argsort(rank[later])]:
        while (name := f"{names[row]}_{numbers[groups[row]]}") in taken:
            numbers[groups[row]] += 1
        taken.add(name)
        names[row] = name
    warnings.warn(
        f"{len(numbers):,} gene id(s) repeat: {labels.examples(genes.index[later].unique())}. Every row is kept, "
        f"{len(later):,} of them under a new id such as {names[later[0]]!r}. To merge them instead, set duplicates "
        "to 'sum', 'mean' or 'highest'.",
        stacklevel=4,
    )
    if ORIGINAL_ID not in genes:
        genes = genes.assign(**{ORIGINAL_ID: genes.index.to_numpy()})
    return genes.set_axis(pd.Index(names, name=genes.index.name))
