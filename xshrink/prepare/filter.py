"""Choosing the genes worth analysing."""

import math
import numbers
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xshrink import labels
from xshrink.blocks.mapping import take_rows
from xshrink.kernels.arrays import Array
from xshrink.kernels.log_scale import NEGATIVE
from xshrink.kernels.measure import TIE
from xshrink.kernels.moments import Moments
from xshrink.kernels.selection import Pairs, strongest
from xshrink.prepare.common import LIBRARY_SIZE, library_sizes, like, refuse_negative, survey

_TREND_BINS, _GENES_IN_BIN = 25, 10


def filter_genes(
    x: xr.DataArray,
    *,
    min_expression: float | None = None,
    min_cpm: float | None = None,
    min_samples: float | None = None,
    max_missing: float | None = None,
    top: int | None = None,
    adjust_for_mean: bool = False,
) -> xr.DataArray:
    """Keep the genes that are expressed, complete enough, or most variable, in their order.

    The data are read now, once, or twice with ``min_cpm``. The result is as lazy and as sparse as ``x``.

    Parameters
    ----------
    x
        Genes by samples, in either order.
    min_expression, min_cpm
        A gene is expressed in a sample if it reaches this value, and this many counts per million. With
        neither, it is expressed where it is above 0.
    min_samples
        In how many samples a gene must be expressed or, below 1, in what share of them. By default one.
    max_missing
        The largest share of a gene's values that may be NaN or infinite; 0 keeps complete genes only.
    top
        Of the genes that pass the other tests, keep this many with the largest variance. Ties follow the
        sorted labels. Raw counts vary most where they are highest, so take logs first or adjust for the mean.
    adjust_for_mean
        Rank by variance over the typical variance at that mean: lines through the medians of up to 25 bins.

    Returns
    -------
    xarray.DataArray
        Unless a value is negative, it has each sample's total from before the first filter as the coordinate
        ``library_size``, which :func:`log_cpm` and :func:`log_normalize` then use.

    Examples
    --------
    >>> x = xr.DataArray([[0, 0, 9], [4, 5, 6], [1, 5, 9]], {"gene": ["a", "b", "c"]}, ("gene", "sample"))
    >>> kept = filter_genes(x, min_samples=2, top=1)
    >>> kept["gene"].values.tolist(), kept["library_size"].values.tolist()
    (['c'], [5.0, 10.0, 24.0])
    """
    data = labels.expression(x, min_samples=1 if top is None else 2)
    by_expression = any(value is not None for value in (min_expression, min_cpm, min_samples))
    labels.check_fraction("max_missing", max_missing)
    if top is not None:
        labels.check_count("top", top)
    elif adjust_for_mean:
        raise ValueError("adjust_for_mean changes how the top genes are ranked. Say how many, as in top=2000.")
    elif not by_expression and max_missing is None:
        raise ValueError("Say which genes to keep, as in filter_genes(x, min_cpm=1, min_samples=3) or top=2000.")
    needed = _samples_needed(min_samples, data.n_samples) if by_expression else 0
    floors = _floors(data, min_expression, min_cpm) if by_expression else None
    found = survey(data.values, floors, with_moments=top is not None)

    expressed = found.expressed >= needed
    complete = found.missing / data.n_samples <= (1 if max_missing is None else max_missing)
    if not len(kept := np.flatnonzero(expressed & complete)):
        raise ValueError(
            f"None of the {data.n_genes:,} genes passes the filter: {np.count_nonzero(expressed):,} are expressed in "
            f"enough samples, and {np.count_nonzero(complete):,} have few enough missing values. Loosen it."
        )
    if top is not None and found.moments is not None:
        moments = Moments(*(field[0, kept] for field in found.moments))
        kept = kept[_most_variable(data.genes.index[kept], moments, top, adjust_for_mean)]
    samples = data.samples
    if LIBRARY_SIZE not in samples and not found.kinds & NEGATIVE:
        samples = samples.assign(**{LIBRARY_SIZE: found.totals})
    return like(x, take_rows(data.values, kept), data.genes.iloc[kept], samples)


def _samples_needed(min_samples: Any, n_samples: int) -> int:
    if min_samples is None:
        return 1
    if not (
        isinstance(min_samples, numbers.Real) and (0 < float(min_samples) < 1 or min_samples in range(n_samples + 1))
    ):
        raise ValueError(
            f"min_samples must be a whole number up to the {n_samples:,} samples, or a share below 1; "
            f"got {min_samples!r}."
        )
    return math.ceil(float(min_samples) * (n_samples * (1 - TIE) if min_samples < 1 else 1))


def _floors(data: labels.Expression, min_expression: Any, min_cpm: float | None) -> Array:
    """The least value that counts as expressed in each sample."""
    if min_expression is not None and not (isinstance(min_expression, numbers.Real) and math.isfinite(min_expression)):
        raise ValueError(f"min_expression must be a number; got {min_expression!r}.")
    floor = np.finfo(float).tiny if min_expression is None else float(min_expression)
    if min_cpm is None:
        return np.broadcast_to(floor, data.n_samples)
    labels.check_positive("min_cpm", min_cpm)
    found = survey(data.values)
    refuse_negative(data, found, "min_cpm")
    sizes = library_sizes(data.samples, found.totals)
    return np.where(sizes > 0, np.maximum(floor, min_cpm * sizes / 1e6 * (1 - TIE)), np.inf)


def _most_variable(genes: pd.Index, moments: Moments, top: int, adjust_for_mean: bool) -> Array:
    labels.refuse_infinite(genes, ~np.isfinite(moments.m2))
    varying, strength = moments.m2 > 0, np.zeros(len(genes))
    if varying.any():
        scores = np.log(moments.m2[varying] / (moments.weight[varying] - 1))
        if adjust_for_mean:
            scores -= _trend(moments.mean[varying], scores)
        strength[varying] = 1 + scores - scores.min()
    rows = np.arange(len(genes))
    return np.sort(strongest(Pairs(rows, rows, strength), top, labels.label_rank(genes), TIE).first)


def _trend(means: Array, log_variances: Array) -> Array:
    """Lines through the medians of equally filled bins of the mean, extended at both ends."""
    # The variance of counts is close to a power of their mean, which is a line in logs.
    level = np.log(means) if means.min() > TIE else means
    bins = min(_TREND_BINS, max(2, len(level) // _GENES_IN_BIN))
    edges = np.quantile(level, np.arange(1, bins) / bins, method="lower")
    members = np.searchsorted(edges + TIE * np.maximum(1, np.abs(edges)), level)  # tied means stay together
    knots, heights = pd.DataFrame({"level": level, "height": log_variances}).groupby(members).median().to_numpy().T
    if len(knots) == 1:
        return np.full(len(level), heights[0])
    left = np.clip(np.searchsorted(knots, level) - 1, 0, len(knots) - 2)
    trend: Array = heights[left] + (level - knots[left]) * (np.diff(heights) / np.diff(knots))[left]
    return trend
