"""Genes under other ids, and what to do when ids repeat."""

import warnings
from collections.abc import Mapping
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xshrink import labels
from xshrink.blocks.mapping import map_columns, take_rows
from xshrink.blocks.reduce import gene_moments
from xshrink.kernels.arrays import Array
from xshrink.kernels.grouping import merged_rows, sum_type
from xshrink.kernels.measure import TIE
from xshrink.labels import as_names
from xshrink.prepare.common import like

DUPLICATES = ("keep", "sum", "mean", "highest")
ORIGINAL_ID = "original_id"
_VERSION = r"^(.+)\.\d+(_PAR_Y)?$"
_ACCESSION_VERSION = r"^(ENS[A-Z]*\d+|[NX][MRP]_\d+)\.\d+(_PAR_Y)?$"  # AC000061.1 is a symbol, with no version


def relabel_genes(
    x: xr.DataArray,
    by: Any = None,
    *,
    duplicates: str = "keep",
    strip_version: bool = False,
    drop_unmapped: bool = False,
) -> xr.DataArray:
    """Give the genes other ids: symbols for Ensembl ids, or genes for probes.

    The result is as lazy and as sparse as ``x``.

    Parameters
    ----------
    x
        Genes by samples, in either order.
    by
        The name of a gene annotation, or a dict or Series from old ids to new ones. It need not cover every gene.
    duplicates
        For rows that get the same id. ``"keep"`` numbers the later ones in the order of their old ids
        (``TP53``, ``TP53_2``) and warns. ``"sum"`` suits counts and ``"mean"`` log values; both use the values that
        are present. ``"highest"`` reads the data now, and keeps the row with the highest mean.
    strip_version
        Remove the ``.5`` of ``ENSG00000141510.5`` from the old ids, on both sides of a mapping, and from new ids
        that are Ensembl or RefSeq accessions. Among symbols, ``AC000061.1`` stays whole. This needs no ``by``.
    drop_unmapped
        Whether to leave out the genes that have no new id. By default they keep their old one, with a warning.

    Returns
    -------
    xarray.DataArray
        With the old ids as the coordinate ``original_id``, joined by ``;`` where rows were merged.

    Examples
    --------
    >>> x = xr.DataArray([[1, 2], [3, 4], [5, 6]], {"gene": ["p1", "p2", "p3"]}, ("gene", "sample"))
    >>> genes = relabel_genes(x, {"p1": "TP53", "p2": "MYC", "p3": "TP53"}, duplicates="sum")
    >>> genes["gene"].values.tolist(), genes.values.tolist()
    (['TP53', 'MYC'], [[6, 8], [3, 4]])
    """
    data = labels.expression(x)
    labels.check_choice("duplicates", duplicates, DUPLICATES)
    if by is None and not strip_version:
        raise ValueError("Say what to relabel by, as in relabel_genes(x, 'symbol'), or ask for strip_version.")
    old = _ids(data.genes.index, strip_version).set_axis(data.genes.index)
    new = old if by is None else _new_ids(data.genes, old, by, strip_version)
    values, genes = data.values, data.genes.assign(**{ORIGINAL_ID: data.genes.index.to_numpy()})
    if (unmapped := new.isna().to_numpy()).any() and drop_unmapped:
        values, genes, new = take_rows(values, np.flatnonzero(~unmapped)), genes[~unmapped], new[~unmapped]
    elif unmapped.any():
        message = f"{np.count_nonzero(unmapped):,} of {len(old):,} genes have no new id and keep their old one: "
        warnings.warn(f"{message}{labels.examples(genes.index[unmapped])}.", stacklevel=2)
    ids = pd.Index(new.fillna(old).to_numpy(object), name="gene")
    if duplicates in ("sum", "mean") and not ids.is_unique:
        genes[ORIGINAL_ID] = _joined(genes.index, ids)
    values, genes = resolve_duplicates(values, genes.set_axis(ids), duplicates, rank=labels.label_rank(genes.index))
    return like(x, values, genes, data.samples)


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
        return take_rows(values, rows), genes.iloc[rows]
    merge = partial(merged_rows, groups=groups, n_groups=len(ids), average=how == "mean")
    dtype = np.float64 if how == "mean" else sum_type(values.dtype)
    return map_columns(merge, values, len(ids), dtype), genes.iloc[_first_of_each(groups, rank)]


def _ids(index: pd.Index, strip_version: bool) -> pd.Series:
    ids = as_names(index.to_series()).fillna("")
    if not strip_version:
        return ids
    # Where most ids have no version, the few that seem to are symbols, and stripping would merge different genes.
    return ids.str.replace(
        _VERSION if ids.str.match(_VERSION).mean() > 0.5 else _ACCESSION_VERSION, r"\1\2", regex=True
    )


def _new_ids(genes: pd.DataFrame, old: pd.Series, by: Any, strip_version: bool) -> pd.Series:
    if isinstance(by, xr.DataArray) and by.ndim == 1 and by.dims[0] in by.indexes:
        by = by.to_series()
    if isinstance(by, Mapping | pd.Series):
        given = pd.Series(by)
        offered = pd.DataFrame({"old": _ids(given.index, strip_version).array, "new": as_names(given).array})
        pairs = offered[offered["old"].isin(old)].dropna().drop_duplicates()
        if len(unclear := pairs["old"][pairs["old"].duplicated()].unique()):
            raise ValueError(f"by gives more than one new id for {labels.examples(unclear)}. Keep one for each.")
        new = as_names(old.map(pairs.set_index("old")["new"]))
        hint = f"Its own look like {labels.examples(given.index[:3])}; strip_version ignores a trailing '.1'."
    else:
        new, hint = as_names(labels.aligned(genes, by, "by")), "All of its values are blank."
    if new.isna().all():
        raise ValueError(f"by has a new id for none of the genes, such as {labels.examples(genes.index[:3])}. {hint}")
    return new.str.replace(_ACCESSION_VERSION, r"\1\2", regex=True) if strip_version else new


def _joined(old: pd.Index, new: pd.Index) -> Array:
    """For each row, the sorted old ids of all rows that have its new one."""
    groups, names = pd.factorize(new)[0], np.array(list(map(str, old.tolist())), object)
    ordered, ends = names[np.argsort(groups, kind="stable")].tolist(), np.cumsum(np.bincount(groups)).tolist()
    texts = [";".join(sorted(ordered[start:end])) for start, end in pairwise([0, *ends])]
    return np.take(np.array(texts, object), np.asarray(groups))


def _first_of_each(groups: Array, *keys: Array) -> Array:
    """The row of each group that sorts first; the last key counts most."""
    order = np.lexsort((*keys, groups))
    first: Array = order[np.flatnonzero(np.diff(groups[order], prepend=-1))]
    return first


def _is_highest(values: Any, groups: Array) -> Array:
    moments = gene_moments(values).get("Comparing repeated genes")
    means = np.where((moments.weight[0] > 0) & np.isfinite(moments.mean[0]), moments.mean[0], -np.inf)
    best = pd.Series(means).groupby(groups).transform("max").to_numpy()
    return np.asarray(np.isclose(means, best, rtol=TIE, atol=0))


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
