"""From counts to a log scale."""

import warnings
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from xshrink import labels
from xshrink.blocks.mapping import each_row, map_values
from xshrink.blocks.staging import in_rows
from xshrink.blocks.tasks import compute
from xshrink.kernels.arrays import Array
from xshrink.kernels.log_scale import looks_logged
from xshrink.kernels.measure import TIE
from xshrink.kernels.scaling import log_cpm_block, log_normalize_block, reference_scores, trimmed_mean_ratios
from xshrink.kernels.survey import Survey
from xshrink.prepare.common import LIBRARY_SIZE, library_sizes, like, refuse_negative, survey


def log_cpm(x: xr.DataArray, *, tmm: bool = False, prior_count: float = 2, library_size: Any = None) -> xr.DataArray:
    """Log2 counts per million, as edgeR's ``cpm(log = TRUE)``.

    A count ``y`` in a library of size ``L`` becomes ``log2(1e6 * (y + p) / (L + 2 * p))``, where
    ``p = prior_count * L / mean(L)``. The counts are read now, once, or three times with ``tmm``; with Dask
    input the result is lazy. It is dense, because zero does not stay zero. Sparse input in memory whose
    result would exceed the memory budget gives a lazy result too.

    Parameters
    ----------
    x
        Counts, genes by samples, in either order.
    tmm
        Whether to multiply library sizes by the trimmed mean of M values (Robinson and Oshlack 2010), with the
        defaults of edgeR's ``calcNormFactors``. Use it when a few genes take very different shares of the reads.
    prior_count
        What is added, on average, to each count.
    library_size
        The name of an annotation, or values for the samples. By default the annotation ``library_size``, which
        :func:`filter_genes` records, or else each sample's total.

    Returns
    -------
    xarray.DataArray
        float64, with the sample coordinates ``library_size`` and, with ``tmm``, ``norm_factor``.

    Examples
    --------
    >>> x = xr.DataArray([[0, 0], [999_996, 999_996]], dims=("gene", "sample"))
    >>> log_cpm(x).values[0].round(6)  # the prior alone: 2 in a million
    array([1., 1.])
    """
    data = labels.expression(x)
    labels.check_positive("prior_count", prior_count)
    found, sizes = _read_counts(data, library_size, "log_cpm", find_detected=tmm)
    if not sizes.all():
        raise ValueError(
            f"{np.count_nonzero(sizes == 0):,} sample(s) have no counts: "
            f"{labels.examples(data.samples.index[sizes == 0])}. Leave them out."
        )
    samples = data.samples.assign(**{LIBRARY_SIZE: sizes})
    if tmm:
        samples["norm_factor"] = factors = _tmm_factors(data, sizes, found.expressed > 0)
        sizes = sizes * factors
    transform = partial(log_cpm_block, prior=prior_count / sizes.mean())
    return like(x, map_values(transform, data.values, per_sample=[sizes], keeps_sparse=False), data.genes, samples)


def log_normalize(x: xr.DataArray, *, target_sum: float | None = None, library_size: Any = None) -> xr.DataArray:
    """Scale each cell to one total and take ``log(1 + value)``, as scanpy's ``normalize_total`` and ``log1p``.

    The logarithm is natural. Zeros stay zero, so sparse data stays sparse, and a cell without counts stays
    empty. The counts are read now, once; with Dask input the result is lazy.

    Parameters
    ----------
    x
        Counts, genes by samples, in either order.
    target_sum
        The total that each cell is scaled to. By default the median over the cells that have counts.
    library_size
        As in :func:`log_cpm`.

    Returns
    -------
    xarray.DataArray
        float64, with the sample coordinate ``library_size``.

    Examples
    --------
    >>> x = xr.DataArray([[0, 5], [2, 15]], dims=("gene", "sample"))
    >>> np.expm1(log_normalize(x, target_sum=100).values).round(6).tolist()
    [[0.0, 25.0], [100.0, 75.0]]
    """
    data = labels.expression(x)
    if target_sum is not None:
        labels.check_positive("target_sum", target_sum)
    _, sizes = _read_counts(data, library_size, "log_normalize")
    if not sizes.any():
        raise ValueError("Every count is 0. Check the layer or the selection that these came from.")
    transform = partial(log_normalize_block, target=target_sum or np.median(sizes[sizes > 0]))
    values = map_values(transform, data.values, per_sample=[np.where(sizes > 0, sizes, 1)], keeps_sparse=True)
    return like(x, values, data.genes, data.samples.assign(**{LIBRARY_SIZE: sizes}))


def _read_counts(data: labels.Expression, given: Any, step: str, find_detected: bool = False) -> tuple[Survey, Array]:
    floors = np.broadcast_to(np.finfo(float).tiny, data.n_samples) if find_detected else None
    found = survey(data.values, floors)
    labels.refuse_non_finite(data.genes.index, found.missing > 0)
    refuse_negative(data, found, step)
    if looks_logged(found.kinds, data.n_genes):
        message = f"{step} needs counts, but these values are small fractions, as on a log scale. If so, leave it out."
        warnings.warn(message, stacklevel=3)
    return found, library_sizes(data.samples, found.totals, given)


def _tmm_factors(data: labels.Expression, sizes: Array, detected: Array) -> Array:
    if not detected.any():
        return np.ones(data.n_samples)
    samples = in_rows(data.values.T)
    quartiles, roots = each_row(partial(reference_scores, detected=detected), samples, [], "Choosing a reference").T
    shares = quartiles / sizes
    # The reference has the most typical upper quartile or, where most of those are 0, the most even counts.
    misfit = np.abs(shares / shares.mean() - 1) if np.median(shares) > 0 else 1 - roots / roots.max()
    best = np.flatnonzero(misfit <= misfit.min() + TIE)
    chosen = best[labels.label_rank(data.samples.index[best]).argmin()]
    reference = samples[chosen : chosen + 1]
    reference = np.asarray(compute(reference, "Reading the reference"), float)[0]
    compare = partial(trimmed_mean_ratios, reference=reference, reference_size=sizes[chosen])
    ratios = each_row(compare, samples, [sizes], "Comparing with the reference")
    factors: Array = np.exp2(ratios - ratios.mean())
    return factors
