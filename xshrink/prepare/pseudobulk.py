"""Cells summed into samples, so that donors and not cells are the replicates."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xshrink import labels
from xshrink.blocks.arrays import is_lazy
from xshrink.blocks.grouping import sum_samples
from xshrink.kernels.arrays import Array
from xshrink.kernels.log_scale import FRACTIONAL, LARGE, kinds_in, looks_logged
from xshrink.labels import as_names
from xshrink.prepare.common import LIBRARY_SIZE, like


def pseudobulk(x: xr.DataArray, by: Any, *, min_cells: int = 10) -> xr.DataArray:
    """Add up the counts of the cells in each group.

    The cells are read now, once. The sums are dense, and in memory unless they exceed the budget. A sum that
    includes NaN is NaN.

    Parameters
    ----------
    x
        Raw counts, genes by cells, in either order.
    by
        The name of a cell annotation, a list of names such as ``["donor", "cell_type"]``, or a labelled Series
        or DataArray. Cells that lack a value are left out, with a warning.
    min_cells
        Smaller groups are left out, with a warning.

    Returns
    -------
    xarray.DataArray
        One sample for each group, in sorted order, labelled by its values joined with ``_``. It has the coordinate
        ``n_cells``, every annotation that is constant within each group, and the sum of any ``library_size``.

    Examples
    --------
    >>> x = xr.DataArray([[1, 2, 4]], {"donor": ("sample", ["b", "a", "b"])}, ("gene", "sample"))
    >>> sums = pseudobulk(x, "donor", min_cells=1)
    >>> sums["sample"].values.tolist(), sums.values.tolist(), sums["n_cells"].values.tolist()
    (['a', 'b'], [[2, 5]], [1, 2])
    """
    data = labels.expression(x)
    labels.check_count("min_cells", min_cells)
    keys = _keys(data.samples, by)
    groups = _groups(keys, min_cells)
    cells = np.flatnonzero(groups >= 0)
    _, first, sizes = np.unique(groups[cells], return_index=True, return_counts=True)
    named = {name: column for name, column in keys.items() if isinstance(name, str) and name != "sample"}
    members = data.samples.assign(**named).iloc[cells]
    constant = [name for name, column in members.items() if _is_constant(column, first[groups[cells]])]
    samples = members[constant].iloc[first].set_axis(_names(keys.iloc[cells[first]])).assign(n_cells=sizes)
    for name in samples.select_dtypes("category"):
        samples[name] = samples[name].cat.remove_unused_categories()
    if LIBRARY_SIZE in members:
        samples[LIBRARY_SIZE] = np.bincount(groups[cells], pd.to_numeric(members[LIBRARY_SIZE], errors="coerce"))
    sums = sum_samples(data.values, groups, len(samples))
    if not is_lazy(sums) and looks_logged(kinds_in(sums) & FRACTIONAL | kinds_in(sums / sizes) & LARGE, len(sums)):
        message = "pseudobulk needs counts, but these values are small fractions, as on a log scale."
        warnings.warn(f"{message} An AnnData often keeps its counts in a layer, or in raw.", stacklevel=2)
    return like(x, sums, data.genes, samples)


def _keys(cells: pd.DataFrame, by: Any) -> pd.DataFrame:
    if "sample_annotation" in cells:  # an AnnData's obs["sample"], which reading renames
        cells = cells.assign(sample=cells["sample_annotation"])
    several = isinstance(by, list | tuple) and len(by) > 0 and (len(by) != len(cells) or _all_names(by, cells))
    return pd.concat([labels.aligned(cells, item, "by") for item in (by if several else [by])], axis=1)


def _all_names(items: Any, cells: pd.DataFrame) -> bool:
    return all(isinstance(item, str) and item in cells for item in items)


def _groups(keys: pd.DataFrame, min_cells: int) -> Array:
    """Each cell's place among the sorted groups that are large enough, or -1."""
    codes = np.column_stack([pd.factorize(column.mask(column.isin([""])), sort=True)[0] for _, column in keys.items()])
    known = (codes >= 0).all(axis=1)
    found = pd.DataFrame(codes[known]).groupby(list(range(codes.shape[1]))).ngroup().to_numpy(np.int64)
    sizes = np.bincount(found)
    if not (large := sizes >= min_cells).any():
        raise ValueError(
            f"No group has {min_cells:,} cells; the largest of {len(sizes):,} has {sizes.max(initial=0):,}. "
            "Group by something that cells share, such as the donor, or lower min_cells."
        )
    if not known.all():
        lacking = keys.index[~known]
        warnings.warn(
            f"{len(lacking):,} cell(s) have no group and are left out: {labels.examples(lacking)}.", stacklevel=3
        )
    if not large.all():
        small = _names(keys[known].iloc[np.unique(found, return_index=True)[1][~large]])
        message = f"{len(small):,} group(s) have fewer than {min_cells:,} cells and are left out: "
        warnings.warn(f"{message}{labels.examples(small)}.", stacklevel=3)
    groups = np.full(len(keys), -1, np.int32)
    groups[known] = np.where(large, np.cumsum(large) - 1, -1)[found]
    return groups


def _is_constant(column: pd.Series, leaders: Array) -> bool:
    codes = pd.factorize(column)[0]
    return bool((codes == codes[leaders]).all())


def _names(keys: pd.DataFrame) -> pd.Index:
    rows = list(keys.itertuples(index=False, name=None))
    names = pd.Index(
        list(map("_".join, zip(*(as_names(column).fillna("") for _, column in keys.items()), strict=True))),
        name="sample",
    )
    # ("a_b", "c") and ("a", "b_c") would share a label.
    return names if names.is_unique else pd.Index([", ".join(map(repr, row)) for row in rows], name="sample")
