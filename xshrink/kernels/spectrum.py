"""Eigenvalues, and the powers of a shrunken correlation matrix that follow from them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg

from xshrink.kernels.arrays import Array

_KRYLOV = 12  # products between checks; most searches need no more
_SETTLED = 1e-6  # the relative residual at which to stop; an eigenvalue's error is about its square


class Spectrum(NamedTuple):
    """Eigenvalues, largest first and with rounding noise set to 0, and eigenvectors as columns."""

    values: Array
    vectors: Array

    @classmethod
    def of(cls, gram: Array) -> "Spectrum":
        values, vectors = scipy.linalg.eigh(gram, driver="evd", check_finite=False)
        values[values < len(values) * np.finfo(float).eps * values[-1]] = 0
        return cls(values[::-1], np.ascontiguousarray(vectors[:, ::-1]))

    def above(self, floor: float, most: int) -> "Spectrum":
        count = min(most, int((self.values > floor).sum()))
        return Spectrum(self.values[:count], self.vectors[:, :count])


def leading_eigenpair(times: Callable[[Array], Array], size: int, start: Array | None = None) -> tuple[float, Array]:
    """The largest eigenvalue and its vector, of a symmetric matrix known only by its products with vectors."""
    from scipy.sparse.linalg import LinearOperator, eigsh

    if size <= _KRYLOV:
        values, vectors = Spectrum.of(np.array([times(unit) for unit in np.eye(size)]))
        return float(values[0]), vectors[:, 0]
    vector = np.random.default_rng(0).normal(size=size)
    if start is not None:  # a trace of every direction remains, in case another has taken the lead
        vector = start + vector * (0.01 / np.sqrt(size))
    operator = LinearOperator((size, size), times, dtype=np.float64)
    values, vectors = eigsh(operator, 1, which="LA", v0=vector, ncv=_KRYLOV, tol=_SETTLED)
    return float(values[0]), vectors[:, 0]


def low_rank_gain(shrinkage: float, power: float, values: Array) -> Array:
    """g, such that R* to the power is a multiple of I plus or minus W W', where W = Z g(Z'Z)."""
    present = values > 0
    gain = np.zeros(len(values))
    if shrinkage == 0:
        gain[present] = values[present] ** (power - 1)
    else:
        growth = np.expm1(power * np.log1p((1 - shrinkage) / shrinkage * values[present]))
        gain[present] = shrinkage**power * np.abs(growth) / values[present]
        gain[~present] = abs(power) * (1 - shrinkage) * shrinkage ** (power - 1)  # the limit at 0
    return np.sqrt(gain)
