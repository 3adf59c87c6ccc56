"""Powers of a shrunken correlation matrix, from the eigenvalues of the unshrunken one."""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from xshrink.kernels.arrays import Array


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
