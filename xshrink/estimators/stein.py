"""The James-Stein estimator."""

import numbers
from collections.abc import Hashable
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import xarray as xr

from xshrink import labels
from xshrink.blocks.deferred import Deferred, later
from xshrink.estimators.covariance import ShrunkCovariance
from xshrink.estimators.vectors import as_array, checked_estimate, main_dim, shaped_like
from xshrink.kernels.arrays import Array
from xshrink.kernels.spectrum import leading_eigenpair
from xshrink.kernels.stein import Noise, stein_estimates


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
    given = checked_estimate(estimate)
    dim = main_dim(given, dim)
    for name, value in {"constant": constant, "n_samples": n_samples, "df": df}.items():
        if (value is not None or name == "n_samples") and not (
            isinstance(value, numbers.Real) and 0 <= float(value) < np.inf
        ):
            raise ValueError(f"{name} must be a finite number that is not negative; got {value!r}.")
    if n_samples == 0 or df == 0:
        raise ValueError("n_samples and df must be above 0.")
    rows = given.variable.transpose(..., dim)
    if isinstance(target, str):
        labels.check_choice("target", target, ["mean"])
    targets = (
        Deferred(None)
        if isinstance(target, str)
        else Deferred.of_array(shaped_like(given, target, "target", dim).transpose(..., dim).data)
    )
    shrinker = partial(_stein, constant=constant, positive_part=positive_part, n_samples=n_samples)

    if isinstance(covariance, ShrunkCovariance):
        if df is not None:
            raise ValueError("df does not apply to a ShrunkCovariance. Leave it out.")
        order = _gene_order(covariance, given, dim)
        job = partial(_with_shrunk_covariance, shrinker, covariance, order, Deferred.of_array(rows.data), targets)
        result = later(job, covariance.data.values, rows.data)
    else:
        noise = Deferred.of_array(_covariance_values(covariance, given, dim)).then(partial(Noise.of, df=df))
        result = Deferred.of_array(rows.data).then(shrinker, targets, noise)
    variables = {
        "estimate": (given.dims, np.moveaxis(result.array(itemgetter(0), rows.shape), -1, given.dims.index(dim))),
        "shrinkage": (rows.dims[:-1], result.array(itemgetter(1), rows.shape[:-1])),
        "effective_dimension": ((), result.array(itemgetter(2), ())),
    }
    return labels.dataset_like(given, variables)


def _stein(values: Array, target: Array | None, noise: Noise, **options: Any) -> tuple[Array, Array, float]:
    if not (np.isfinite(values).all() and (target is None or np.isfinite(target).all())):
        raise ValueError("estimate and target must be finite. Drop the entries that are missing or infinite first.")
    return stein_estimates(values, target, noise, **options)


def _with_shrunk_covariance(
    shrinker: Any, covariance: ShrunkCovariance, order: Array, values: Deferred[Array], target: Deferred[Any]
) -> tuple[Array, Array, float]:
    variances, back = covariance.variance().values, np.argsort(order)
    deviations = np.sqrt(variances)[:, None]

    def times(vector: Array) -> Array:
        return np.ravel(
            deviations * covariance.fit().apply_power(covariance.shrinkage, 1, deviations * vector[:, None])
        )

    def solve(rows: Array) -> Array:
        return np.asarray(covariance.solve(rows.T[back]).values[order].T)

    noise = Noise(solve, variances.sum() / leading_eigenpair(times, len(order))[0])
    result: tuple[Array, Array, float] = shrinker(values.get("Estimating"), target.get("Estimating"), noise)
    return result


def _covariance_values(covariance: Any, estimate: xr.DataArray, dim: Hashable) -> Any:
    """A vector of variances or a matrix, in the estimate's order."""
    index = estimate.indexes.get(dim)
    vector = estimate.isel({name: 0 for name in estimate.dims if name != dim})
    matrix = as_array(covariance, "covariance")
    if matrix.ndim < 2:
        return shaped_like(vector, covariance, "covariance", dim).data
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
