"""The weighted average of an estimate and a target, and its use on the means of genes."""

from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xshrink import labels
from xshrink.blocks.deferred import Deferred
from xshrink.blocks.reduce import gene_moments
from xshrink.estimators import sample_design
from xshrink.estimators.vectors import checked_estimate, main_dim, shaped_like
from xshrink.kernels.arrays import Array
from xshrink.kernels.moments import Moments
from xshrink.kernels.shrinkage import blend, intensity


def shrink(estimate: Any, target: Any, variance: Any, *, dim: Any = None) -> xr.Dataset:
    """Average an unbiased estimate and a fixed target, with the weight that minimises squared error.

    Gives ``(1 - λ) estimate + λ target``, with ``λ = Σ variance / Σ (estimate - target)²`` clipped to [0, 1]
    (Schäfer and Strimmer 2005). Missing entries have no say. Dask input stays lazy.

    Parameters
    ----------
    estimate
        A DataArray, Series or array.
    target, variance
        Numbers, or values like ``estimate``. ``variance`` is that of the estimate, such as a squared standard
        error. If the target comes from the same data, subtract its covariance with the estimate.
    dim
        The dim or dims to sum over; by default all, for one λ.

    Returns
    -------
    xarray.Dataset
        ``estimate`` and ``shrinkage``.

    Examples
    --------
    >>> shrink([2.0, -2.0], target=0, variance=1)["estimate"].values  # λ = 2 / 8
    array([ 1.5, -1.5])
    """
    given = checked_estimate(estimate)
    dims = given.dims if dim is None else [main_dim(given, name) for name in labels.as_list(dim)]
    last = main_dim(given, None)
    parts = given, shaped_like(given, target, "target", last), shaped_like(given, variance, "variance", last)
    axes = given.get_axis_num(dims)
    first, *others = (Deferred.of_array(part.data) for part in parts)
    result = first.then(partial(_averaged, axes), *others)
    left = {name: size for name, size in given.sizes.items() if name not in dims}
    variables = {
        "estimate": (given.dims, result.array(itemgetter(0), given.shape)),
        "shrinkage": (tuple(left), result.array(itemgetter(1), tuple(left.values()))),
    }
    return labels.dataset_like(given, variables)


def shrink_mean(x: xr.DataArray, group: Any = None, *, shrinkage: float | None = None) -> xr.Dataset:
    """Pull each gene's mean toward the average gene's, or its group means toward its overall mean.

    This is :func:`shrink` with variances ``s² / n``. A group is part of its own target, so its variance is
    multiplied by the share of samples outside it. Each gene uses the values that it has. Dask input stays
    lazy and is read once.

    Parameters
    ----------
    x
        Log-scale expression, genes by samples, in either order.
    group
        The name of a sample annotation, a labelled Series or DataArray, or a sequence in order. Unlabelled
        samples are left out, and counted in the attribute ``n_unlabelled``.
    shrinkage
        From 0 (keep the means) to 1 (use the target). Estimated if omitted.

    Returns
    -------
    xarray.Dataset
        ``estimate``, ``shrinkage`` and ``target``. With groups, the first two have a ``group`` dim.

    Examples
    --------
    >>> x = xr.DataArray([[-1, 1], [3, 5]], dims=("gene", "sample"))
    >>> shrink_mean(x)["estimate"].values  # from 0 and 4, with λ = 2 / 8
    array([0.5, 3.5])
    """
    data = labels.expression(x, min_samples=2)
    labels.check_fraction("shrinkage", shrinkage)
    if group is None:
        result = gene_moments(data.values).then(partial(_shrunk_means, data.genes.index, shrinkage))
        estimate = "gene", result.array(itemgetter(0), (data.n_genes,))
        scalars = {
            "shrinkage": ((), result.array(itemgetter(1), ())),
            "target": ((), result.array(itemgetter(2), ())),
        }
        return labels.dataset({"estimate": estimate, **scalars}, data.genes)
    given = labels.aligned(data.samples, group, "group")
    codes, names = sample_design.group_codes(given, labels.is_labelled(given))
    sample_design.large_enough(codes, names, len(names), 2)
    result = gene_moments(data.values, codes, len(names)).then(partial(_shrunk_means, data.genes.index, shrinkage))
    variables = {
        "estimate": (("group", "gene"), result.array(itemgetter(0), (len(names), data.n_genes))),
        "shrinkage": ("group", result.array(itemgetter(1), (len(names),))),
        "target": ("gene", result.array(itemgetter(2), (data.n_genes,))),
    }
    return labels.dataset(variables, data.genes, group=names.to_numpy()).assign_attrs(
        n_unlabelled=int((codes < 0).sum())
    )


def _averaged(
    axes: tuple[int, ...], estimate: Array, target: Array, variance: Array, shrinkage: float | None = None
) -> tuple[Array, Array]:
    if (variance < 0).any():
        raise ValueError("variance must not be negative. Give squared standard errors.")
    if any(np.isinf(values).any() for values in (estimate, target, variance)):
        raise ValueError("estimate, target and variance must not be infinite. Mark such entries as missing with NaN.")
    known = ~np.isnan(estimate + target + variance)
    noise, distance = (np.sum(v, axes, where=known, keepdims=True) for v in (variance, (estimate - target) ** 2))
    weight = np.where(known.any(axes, keepdims=True), intensity(noise, distance), np.nan)
    weight = weight if shrinkage is None else np.full_like(weight, shrinkage)
    return blend(estimate, target, weight), weight.squeeze(axes)


def _shrunk_means(genes: pd.Index, shrinkage: float | None, moments: Moments) -> tuple[Array, Array, Array]:
    labels.refuse_infinite(genes, ~np.isfinite(moments.m2.sum(axis=0)))
    count = moments.weight
    with np.errstate(invalid="ignore", divide="ignore"):
        means, variance = np.where(count > 0, moments.mean, np.nan), moments.m2 / (count * (count - 1))
        if len(count) == 1:
            target = moments.mean.sum() / np.count_nonzero(count)
        else:
            share = count / count.sum(axis=0)
            target, variance = (share * moments.mean).sum(axis=0), variance * (1 - share)
    return *_averaged((1,), means, target, variance, shrinkage), target
