"""Filling gaps, for the methods that need complete data."""

from functools import partial

import numpy as np
import xarray as xr

from xshrink import labels
from xshrink.blocks.mapping import each_row, map_values, take_rows
from xshrink.blocks.reduce import gene_moments
from xshrink.kernels.arrays import Array
from xshrink.kernels.scaling import filled_block
from xshrink.kernels.sparse import Block
from xshrink.prepare.common import like

METHODS = ("mean", "median", "minimum")


def impute(x: xr.DataArray, method: str = "mean") -> xr.DataArray:
    """Replace each NaN by a summary of the values that its gene has.

    No other gene is used, so no dependence is borrowed from one. A filled gene's variance is too small, though:
    drop genes with many gaps first, and give per-gene tests the gaps themselves, which they pass over. The data are
    read now; the result is as lazy and as sparse as ``x``. A zero in sparse data is a value, not a gap.

    Parameters
    ----------
    x
        Genes by samples, in either order.
    method
        ``"mean"``, ``"median"``, or ``"minimum"`` for values that are missing because they were too low to detect.
        The last two read the genes that have gaps a second time.

    Returns
    -------
    xarray.DataArray
        float64, with the number of values filled in each gene as the coordinate ``n_imputed``.

    Examples
    --------
    >>> x = xr.DataArray([[1, 2, np.nan, 9]], dims=("gene", "sample"))
    >>> impute(x).values, impute(x, "median").values
    (array([[1., 2., 4., 9.]]), array([[1., 2., 2., 9.]]))
    """
    data = labels.expression(x)
    labels.check_choice("method", method, METHODS)
    moments = gene_moments(data.values).get("Finding gaps")
    labels.refuse_infinite(data.genes.index, ~np.isfinite(moments.m2[0]))
    if (empty := moments.weight[0] == 0).any():
        raise ValueError(
            f"{np.count_nonzero(empty):,} gene(s) have no value to impute from: "
            f"{labels.examples(data.genes.index[empty])}. Drop them first, as with xs.filter_genes(x, max_missing=0.2)."
        )
    fills, gaps = moments.mean[0].copy(), data.n_samples - moments.weight[0].astype(np.int64)
    if method != "mean" and len(rows := np.flatnonzero(gaps)):
        fills[rows] = each_row(
            partial(_summary, method), take_rows(data.values, rows), [], f"Finding each gene's {method}"
        )
    values = map_values(filled_block, data.values, per_gene=[fills], keeps_sparse=True)
    return like(x, values, data.genes.assign(n_imputed=gaps), data.samples)


def _summary(method: str, block: Block) -> Array:
    values = np.asarray(block, np.float64)
    return np.asarray(np.nanmedian(values, axis=1) if method == "median" else np.nanmin(values, axis=1))
