"""Targets for a covariance matrix and their intensities, from sums that need no genes x genes matrix.

Letters follow Table 2 of Schäfer and Strimmer (2005). S is the sample covariance and c the residuals.
"""

from typing import NamedTuple

import numpy as np

from xshrink.kernels.arrays import Array
from xshrink.kernels.design import Design, inverse_root
from xshrink.kernels.shrinkage import blend, intensity

TARGETS = ("A", "B", "C", "D", "F", "ledoit_wolf", "oas")
OWN_VARIANCES = ("D", "F")
_ROUNDING = 1e-14


class Sums(NamedTuple):
    """Weighted means E over samples, with M = E[c c'] and d the root of its diagonal."""

    second: Array  # the diagonal of M
    kurtosis: Array
    squares: float  # the sum of the squared cells of M off its diagonal
    fourth: float  # E[|c|^4]
    total: float  # the sum of all cells of M
    correlations: float  # the sum of all cells of M / d d'
    by_deviation: float  # d' M d
    cubes: float  # E[sum(c^3 / d) sum(c d)]


def sums_over_genes(deviation: Array, block: Array, genes: slice) -> Array:
    """For each sample of a block of weighted residuals, the sums over genes that ``sums_over_samples`` needs."""
    deviation = deviation[genes]
    inverse, squares = inverse_root(deviation**2), block * block
    linear = np.stack([np.ones(len(block)), inverse, deviation]) @ block
    return np.vstack([linear, squares.sum(axis=0), inverse @ np.multiply(squares, block, out=squares)])


def sums_over_samples(sums: Array, weights: Array) -> Array:
    """The last five of ``Sums``."""
    plain, standardised, scaled, squares, cubes = sums
    over_weights = np.array([squares**2, cubes * scaled]) @ (1 / weights)
    return np.array([over_weights[0], plain @ plain, standardised @ standardised, scaled @ scaled, over_weights[1]])


class Target(NamedTuple):
    """A target with ``variance`` on its diagonal and ``common * loading[i] * loading[j]`` off it."""

    sample_variance: Array
    variance: Array
    common: float
    loading: Array
    shrinkage: float

    @property
    def shrunk_variance(self) -> Array:
        return np.asarray(blend(self.sample_variance, self.variance, self.shrinkage))


def fit_target(name: str, sums: Sums, design: Design, shrinkage: float | None) -> Target:
    second, varying, keeps_variances = sums.second, sums.second > 0, name in OWN_VARIANCES
    n_genes, count, retained = len(second), int(varying.sum()), design.retained
    if name in ("ledoit_wolf", "oas"):  # these divide by n, so the mean costs no degree of freedom
        retained /= 1 - design.concentration
    own, own_squares = second / retained, second @ second
    variance = own if keeps_variances else np.full(n_genes, 1.0 if name == "A" else own.mean())
    own_noise = (sums.kurtosis - 1) @ second**2
    noise = sums.fourth - sums.squares - own_squares - (own_noise if keeps_variances else 0)
    distance = sums.squares / retained**2 + ((own - variance) ** 2).sum()

    common, loading, overlap = 0.0, np.zeros(n_genes), 0.0  # overlap sums S times the loadings, off the diagonal
    if name == "C" and count > 1:
        overlap = (sums.total - second.sum()) / retained
        common, loading = overlap / (n_genes * (n_genes - 1)), varying.astype(float)
    if name == "F" and count > 1:
        overlap = (sums.by_deviation - own_squares) / retained**2
        common, loading = (sums.correlations - count) / (count * (count - 1)), np.sqrt(own)
        noise -= common * (sums.cubes - sums.by_deviation - own_noise)
    distance += common * (common * ((loading @ loading) ** 2 - (loading**4).sum()) - 2 * overlap)

    if distance <= _ROUNDING * (own @ own):
        distance = 0.0
    if shrinkage is None and name == "oas":
        shrinkage = intensity((sums.squares / retained**2 + own @ own + own.sum() ** 2) / (design.df + 2), distance)
    if shrinkage is None:
        shrinkage = intensity(design.concentration / retained**3 * noise, distance)
    return Target(own, variance, float(common), loading, float(shrinkage))
