"""The James-Stein estimator, and the general weighted average of an estimate and a target."""

import numbers
from collections.abc import Hashable
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xshrink import labels
from xshrink.blocks.later import later
from xshrink.blocks.reduce import Deferred, gene_moments, is_lazy
from xshrink.estimators import sample_design
from xshrink.estimators.covariance import ShrunkCovariance
from xshrink.kernels.arrays import Array
from xshrink.kernels.moments import Moments
from xshrink.kernels.shrinkage import blend, intensity
from xshrink.kernels.stein import Noise, largest_eigenvalue, stein_estimates
from xshrink.results.matrix import GeneMatrix


def james_stein(
    estimate: Any,
    *,
    covariance: Any = 1.0,
    target: Any = 0.0,
    positive_part: bool = True,
    constant: float | None = None,
    n_samples: float = 1,
    df: float | None = None,
    dim: Hashable | None = None,
) -> xr.Dataset:
    """Pull a vector of normal estimates toward a target, which lowers their summed squared error.

    Gives ``target + (1 - c / d' C^-1 d) d``, where ``d = estimate - target`` (James and Stein 1961). The
    constant is the effective dimension ``trace(C) / largest eigenvalue`` less 2 (Bock 1975), which is p - 2 for
    equal variances. It is never negative, so with an effective dimension of 2 or less nothing moves.

    Parameters
    ----------
    estimate
        A DataArray, Series or array. Dask input stays lazy.
    covariance
        The errors' covariance: a variance, one for each entry, a matrix, or a :class:`ShrunkCovariance`.
    target
        A number, values like ``estimate``, or ``"mean"`` for the estimates' own, which costs one dimension.
    positive_part
        Stop at the target. The basic form overshoots it when the estimate is very close.
    constant
        A value for ``c``. The risk is below the raw estimate's from 0 to twice the default.
    n_samples
        Divides the covariance, for an estimate that is the mean of so many samples.
    df
        The degrees of freedom of an estimated covariance. The default constant is multiplied by df / (df + 2)
        for variances, and by df / (df - p + 3) for a sample covariance matrix.
    dim
        The dim along which to shrink; by default ``gene``, or else the last. Other dims hold separate problems.

    Returns
    -------
    xarray.Dataset
        ``estimate``, ``shrinkage`` (the weight of the target) and ``effective_dimension``.

    Examples
    --------
    >>> james_stein([1.0, -1.0, 1.0, 1.0])["estimate"].values  # 1 - (4 - 2) / 4 of each
    array([ 0.5, -0.5,  0.5,  0.5])
    """
    given = _labelled(estimate)
    dim = _main_dim(given, dim)
    for name, value in {"constant": constant, "n_samples": n_samples, "df": df}.items():
        if (value is not None or name == "n_samples") and not (
            isinstance(value, numbers.Real) and 0 <= float(value) < np.inf
        ):
            raise ValueError(f"{name} must be a finite number that is not negative; got {value!r}.")
    if n_samples == 0 or df == 0:
        raise ValueError("n_samples and df must be above 0.")
    rows = given.transpose(..., dim)
    if isinstance(target, str):
        labels.check_choice("target", target, ["mean"])
    targets = (
        Deferred(None)
        if isinstance(target, str)
        else Deferred.of_array(_like(given, target, "target", dim).transpose(..., dim).data)
    )
    shrinker = partial(_stein, constant=constant, positive_part=positive_part, n_samples=n_samples)

    if isinstance(covariance, ShrunkCovariance):
        if df is not None:
            raise ValueError("df does not apply to a ShrunkCovariance. Leave it out.")
        order = _gene_order(covariance, given, dim)
        job = partial(_with_shrunk_covariance, shrinker, covariance, order, Deferred.of_array(rows.data), targets)
        result = later(job) if is_lazy(covariance.data.values) or is_lazy(rows.data) else Deferred(job())
    else:
        noise = Deferred.of_array(_covariance_values(covariance, given, dim)).then(partial(Noise.of, df=df))
        result = Deferred.of_array(rows.data).then(shrinker, targets, noise)
    shrunk = rows.copy(data=result.array(itemgetter(0), rows.shape)).drop_attrs().transpose(*given.dims)
    shrinkage = rows.dims[:-1], result.array(itemgetter(1), rows.shape[:-1])
    return _dataset(shrunk, shrinkage=shrinkage, effective_dimension=((), result.array(itemgetter(2), ())))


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
    given = _labelled(estimate)
    dims = given.dims if dim is None else [_main_dim(given, name) for name in labels.as_list(dim)]
    last = _main_dim(given, None)
    parts = given, _like(given, target, "target", last), _like(given, variance, "variance", last)
    axes = given.get_axis_num(dims)
    first, *others = (Deferred.of_array(part.data) for part in parts)
    result = first.then(partial(_averaged, axes), *others)
    left = {name: size for name, size in given.sizes.items() if name not in dims}
    shrunk = given.copy(data=result.array(itemgetter(0), given.shape)).drop_attrs()
    return _dataset(shrunk, shrinkage=(tuple(left), result.array(itemgetter(1), tuple(left.values()))))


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
        estimate = "gene", result.array(itemgetter(0), (1, data.n_genes))[0]
        scalars = {
            "shrinkage": ((), result.array(itemgetter(1), (1,))[0]),
            "target": ((), result.array(itemgetter(2), ())),
        }
        return labels.dataset({"estimate": estimate, **scalars}, data.genes)
    given = labels.aligned(data.samples, group, "group")
    codes, names = sample_design.group_codes(given, sample_design.is_labelled(given.to_frame()))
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


def _stein(values: Array, target: Array | None, noise: Noise, **options: Any) -> tuple[Array, Array, float]:
    if not (np.isfinite(values).all() and (target is None or np.isfinite(target).all())):
        raise ValueError("estimate and target must be finite. Drop the entries that are missing or infinite first.")
    return stein_estimates(values, target, noise, **options)


def _with_shrunk_covariance(
    shrinker: Any, covariance: ShrunkCovariance, order: Array, values: Deferred[Array], target: Deferred[Any]
) -> tuple[Array, Array, float]:
    variances, back = covariance.variance().values, np.argsort(order)
    deviations = np.sqrt(variances)[:, None]

    def times(vectors: Array) -> Array:
        return np.asarray(deviations * covariance.fit().apply_power(covariance.shrinkage, 1, deviations * vectors))

    def solve(rows: Array) -> Array:
        return np.asarray(covariance.solve(rows.T[back]).values[order].T)

    noise = Noise(solve, variances.sum() / largest_eigenvalue(times, len(order)))
    result: tuple[Array, Array, float] = shrinker(values.get("Estimating"), target.get("Estimating"), noise)
    return result


def _as_array(values: Any, what: str) -> xr.DataArray:
    if isinstance(values, xr.Dataset):
        raise ValueError(f"{what} is a Dataset. Pick one of its variables: {labels.examples(values.data_vars, 10)}.")
    if isinstance(values, GeneMatrix):
        raise ValueError(f"{what} is a GeneMatrix. Give the result of xs.shrink_covariance itself, or .to_xarray().")
    return values if isinstance(values, xr.DataArray) else xr.DataArray(values)


def _labelled(values: Any) -> xr.DataArray:
    array = _as_array(values, "estimate")
    if array.dtype.kind not in "biuf" or array.ndim == 0 or array.size == 0:
        raise ValueError(f"estimate must be an array of numbers; it has shape {array.shape} and type {array.dtype}.")
    return array.astype(np.float64)


def _main_dim(array: xr.DataArray, dim: Hashable | None) -> Hashable:
    if dim is None:
        return next((name for name in array.dims if name in labels.DIM_NAMES["gene"]), array.dims[-1])
    labels.check_choice("dim", dim, array.dims)
    return dim


def _like(array: xr.DataArray, values: Any, what: str, dim: Hashable) -> xr.DataArray:
    """``values`` in the shape of ``array``, matched by label where both have labels. A vector lies along ``dim``."""
    other = _as_array(values, what)
    if other.ndim and not isinstance(values, xr.DataArray) and other.ndim in (1, array.ndim):
        names = [dim] if other.ndim == 1 else array.dims
        other = xr.DataArray(
            other.data, [other.indexes.get(old) for old in other.dims] if other.indexes else None, names
        )
    for name in other.dims:
        if name not in array.dims:
            raise ValueError(f"{what} has the dims {other.dims}, but estimate has {array.dims}. Rename or select them.")
        if name in other.indexes and name in array.indexes:
            other = other.isel({name: labels.matching_rows(array.indexes[name], other.indexes[name], what)})
        elif other.sizes[name] != array.sizes[name]:
            raise ValueError(
                f"{what} has {other.sizes[name]:,} entries along {name!r}, and estimate {array.sizes[name]:,}."
            )
    missing = {name: size for name, size in array.sizes.items() if name not in other.dims}
    return xr.DataArray(other.variable).astype(np.float64).expand_dims(missing).transpose(*array.dims)


def _covariance_values(covariance: Any, estimate: xr.DataArray, dim: Hashable) -> Any:
    """A vector of variances or a matrix, in the estimate's order."""
    index = estimate.indexes.get(dim)
    vector = xr.DataArray(np.zeros(estimate.sizes[dim]), None if index is None else [index], [dim])
    matrix = _as_array(covariance, "covariance")
    if matrix.ndim < 2:
        return _like(vector, covariance, "covariance", dim).data
    if index is not None:
        matrix = matrix.isel({k: labels.matching_rows(index, v, "covariance") for k, v in matrix.indexes.items()})
    if matrix.shape != vector.shape * 2:
        raise ValueError(f"covariance must be {len(vector):,} x {len(vector):,}; its shape is {matrix.shape}.")
    return matrix.data.astype(np.float64)


def _gene_order(covariance: ShrunkCovariance, estimate: xr.DataArray, dim: Hashable) -> Array:
    """Where the estimate's genes are in the covariance."""
    if estimate.sizes[dim] != len(covariance.genes):
        raise ValueError(
            f"estimate has {estimate.sizes[dim]:,} genes and the covariance {len(covariance.genes):,}. "
            "Estimate the covariance from the same genes."
        )
    if dim not in estimate.indexes:
        return np.arange(estimate.sizes[dim])
    return labels.matching_rows(estimate.indexes[dim], covariance.genes.index, "covariance")


def _dataset(estimate: xr.DataArray, **others: Any) -> xr.Dataset:
    """Annotations named like a variable get ``_annotation`` added, as in every result."""
    clashes = {name: f"{name}_annotation" for name in ("estimate", *others) if name in estimate.coords}
    return xr.Dataset({"estimate": estimate.rename(clashes), **others})
