"""Frequencies and entropies of counts, whose cells lie along the last axis."""

import numpy as np
from numpy.typing import ArrayLike

from xshrink.kernels.arrays import Array
from xshrink.kernels.shrinkage import blend, intensity

ENTROPY_METHODS = (
    "shrinkage",
    "maximum_likelihood",
    "miller_madow",
    "chao_shen",
    "jeffreys",
    "laplace",
    "schurmann_grassberger",
    "minimax",
)


def shrunk_frequencies(counts: ArrayLike, target: Array | None = None, shrinkage: float | None = None) -> Array:
    """Frequencies pulled toward a target, by default the uniform one (Hausser and Strimmer 2009)."""
    return frequencies_and_intensity(counts, target, shrinkage)[0]


def frequencies_and_intensity(
    counts: ArrayLike, target: Array | None = None, shrinkage: float | None = None
) -> tuple[Array, Array]:
    """Shrunken frequencies and their intensity. Without any count they are the target."""
    counts = np.asarray(counts, np.float64)
    total = counts.sum(axis=-1, keepdims=True)
    toward = 1 / counts.shape[-1] if target is None else target
    observed = np.where(total == 0, toward, _share(counts, total))
    if shrinkage is None:
        variance = 1 - (observed**2).sum(axis=-1, keepdims=True)
        distance = (total - 1) * ((observed - toward) ** 2).sum(axis=-1, keepdims=True)
        weight = np.where(np.isnan(total), np.nan, intensity(variance, distance))
    else:
        weight = np.full(total.shape, float(shrinkage))
    return blend(observed, toward, weight), weight[..., 0]


def estimated_entropy(counts: ArrayLike, method: str, shrinkage: float | None = None) -> Array:
    """The entropy in nats. Without any count, only the methods with a prior or a target have an answer."""
    counts = np.asarray(counts, np.float64)
    total, cells = counts.sum(axis=-1, keepdims=True), counts.shape[-1]
    if method == "shrinkage":
        return plug_in_entropy(shrunk_frequencies(counts, None, shrinkage))
    if method == "chao_shen":
        return _chao_shen(counts, total)
    priors = {"jeffreys": 0.5, "laplace": 1, "schurmann_grassberger": 1 / cells, "minimax": np.sqrt(total) / cells}
    prior = priors.get(method, 0)
    entropy = plug_in_entropy(_share(counts + prior, total + prior * cells))
    if method == "miller_madow":
        entropy = entropy + _share(np.count_nonzero(counts, axis=-1) - 1, 2 * total[..., 0])
    return entropy


def plug_in_entropy(frequencies: Array) -> Array:
    entropy: Array = _surprise(frequencies).sum(axis=-1)
    return entropy


def _surprise(frequencies: Array) -> Array:
    terms: Array = 0 - frequencies * np.log(np.where(frequencies == 0, 1, frequencies))
    return terms


def _share(part: Array, whole: Array) -> Array:
    share: Array = part / np.where(whole > 0, whole, np.nan)
    return share


def _chao_shen(counts: Array, total: Array) -> Array:
    singletons = np.minimum(np.count_nonzero(counts == 1, axis=-1, keepdims=True), np.maximum(total - 1, 0))
    covered = _share(counts, total) * (1 - _share(singletons, total))
    seen = np.where(covered == 0, 1, 1 - (1 - covered) ** total)
    entropy: Array = (_surprise(covered) / seen).sum(axis=-1)
    return entropy
