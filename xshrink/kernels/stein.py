"""James and Stein's estimator, in Bock's form for any covariance."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from xshrink.kernels.arrays import Array
from xshrink.kernels.shrinkage import blend, intensity


def bock_factor(effective_dimension: Any, distance: Any) -> Any:
    """The share of its offset from the target that an estimate keeps: (1 - (dimension - 2) / distance)+.

    ``distance`` is the squared Mahalanobis distance to the target. The result lies in [0, 1], and is 1
    where the effective dimension is 2 or less, since nothing is gained there. Arrays broadcast.
    """
    constant = np.subtract(effective_dimension, 2)
    return np.where(constant > 0, 1 - intensity(constant, distance), 1.0)[()]


class Noise(NamedTuple):
    """What the estimator needs of a covariance."""

    solve: Callable[[Array], Array]  # rows times its inverse
    effective_dimension: float
    allowance: float = 1.0  # multiplies the constant, for the error of an estimated covariance

    @classmethod
    def of(cls, covariance: Array, df: float | None = None) -> "Noise":
        """From a vector of variances or a matrix, estimated on ``df`` degrees of freedom or known."""
        if not np.isfinite(covariance).all():
            raise ValueError("covariance must be finite. Drop the entries whose variance is missing.")
        if covariance.ndim == 1:
            if covariance.min() <= 0:
                raise ValueError("covariance must hold variances above 0. Drop constant entries.")
            dimension = float((covariance / covariance.max()).sum())
            return cls(partial(np.multiply, 1 / covariance), dimension, 1.0 if df is None else df / (df + 2))
        if np.abs(covariance - covariance.T).max() > 1e-6 * np.abs(covariance).max():
            raise ValueError("covariance must be symmetric. Check that its rows and columns are in the same order.")
        values, vectors = scipy.linalg.eigh(covariance)
        size = len(values)
        if values[0] <= size * np.finfo(float).eps * values[-1] or (df is not None and df < size):
            raise ValueError(
                "covariance must be positive definite, which a sample covariance of fewer samples than genes is not. "
                "xs.shrink_covariance gives one that is."
            )
        solve = partial(_times_inverse, values, vectors)
        return cls(solve, float(values.sum() / values[-1]), 1.0 if df is None else df / (df - size + 3))


def stein_estimates(
    values: Array, target: Array | None, noise: Noise, constant: float | None, positive_part: bool, n_samples: float
) -> tuple[Array, Array, float]:
    """Estimates along the last axis, the weight of the target, and the effective dimension.

    With no target, each vector goes toward its own generalised least-squares mean.
    """
    size = values.shape[-1]
    if constant is None:
        constant = noise.allowance * max(0, noise.effective_dimension - 2 - (target is None))
    if target is None:
        weights = noise.solve(np.ones((1, size)))[0]
        target = (values @ weights / weights.sum())[..., None]
    offsets = (values - target).reshape(-1, size)
    distance = n_samples * (offsets * noise.solve(offsets)).sum(axis=1).reshape(values.shape[:-1])
    shrinkage = np.asarray(1 - bock_factor(constant + 2, distance))
    if not positive_part:
        np.divide(constant, distance, out=shrinkage, where=distance > 0)
    return blend(values, target, shrinkage[..., None]), shrinkage, noise.effective_dimension


def _times_inverse(values: Array, vectors: Array, rows: Array) -> Array:
    return np.asarray(rows @ vectors / values @ vectors.T)
