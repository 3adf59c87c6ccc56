"""The one shrinkage formula, and its use on variances."""

from typing import Any, NamedTuple

import numpy as np

from xshrink.kernels.arrays import Array


class Shrunk(NamedTuple):
    estimate: Array
    shrinkage: float
    target: float


def intensity(variance: Any, distance: Any) -> Any:
    """Summed variance over summed squared distance to the target, within [0, 1]; 1 at no distance."""
    apart = np.greater(distance, 0)
    return np.where(apart, np.clip(variance / np.where(apart, distance, 1), 0, 1), 1.0)[()]


def correlation_intensity(count: int, gram_squares: float, fourth: float, noise_scale: float) -> float:
    """Schäfer and Strimmer's intensity for the correlations of ``count`` varying genes.

    ``gram_squares`` sums all squared correlations, the diagonal too. ``fourth`` sums, over pairs of different genes,
    the mean squared product of their z-scores. ``noise_scale`` is 1 / (n - 1) without weights or covariates.
    """
    if count < 2:
        return 1.0
    squares = gram_squares - count
    return float(intensity(noise_scale * (fourth - squares), squares))


def blend(estimate: Any, target: Any, shrinkage: Any) -> Any:
    return (1 - shrinkage) * estimate + shrinkage * target


def shrunk_variances(
    second: Array, fourth: Array, concentration: Any, retained: Any, shrinkage: float | None = None
) -> Shrunk:
    """Pull variances toward their median; a gene with too few values gets NaN and has no say.

    ``second`` and ``fourth`` are weighted means of powers of the residuals. With weights that sum to 1,
    ``concentration`` is the sum of their squares (1 / n) and ``retained`` the share of the variance that
    centring leaves ((n - 1) / n).
    """
    retained = np.where(np.greater(retained, 1e-12), retained, np.nan)
    variance = second / retained
    known = ~np.isnan(variance)
    if not known.any():
        return Shrunk(variance, np.nan, np.nan)
    target = float(np.median(variance[known]))
    if shrinkage is None:
        noise = concentration / retained**3 * (fourth - second**2)
        shrinkage = float(intensity(noise[known].sum(), ((variance[known] - target) ** 2).sum()))
    return Shrunk(blend(variance, target, shrinkage), shrinkage, target)
