"""Powers of a shrunken correlation matrix, from the eigenvalues of the unshrunken one."""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from xshrink.kernels.arrays import Array
from xshrink.kernels.shrinkage import blend


class Spectrum(NamedTuple):
    """Eigenvalues, largest first and with rounding noise set to 0, and eigenvectors as columns."""

    values: Array
    vectors: Array

    @classmethod
    def of(cls, gram: Array) -> "Spectrum":
        values, vectors = scipy.linalg.eigh(gram, driver="evd", check_finite=False)
        values[values < len(values) * np.finfo(float).eps * values[-1]] = 0
        return cls(values[::-1], np.ascontiguousarray(vectors[:, ::-1]))


class Mix(NamedTuple):
    """A power as ``identity * I + sign * (rows @ matrix) @ (rows @ matrix).T``."""

    identity: float
    sign: float
    matrix: Array


def low_rank_mix(spectrum: Spectrum, shrinkage: float, power: float) -> Mix:
    """For rows Z of unit length, given the spectrum of Z'Z."""
    values, vectors = spectrum
    present = values > 0
    gain = np.zeros(len(values))
    if shrinkage == 0:
        gain[present] = values[present] ** (power - 1)
        return Mix(0.0, 1.0, vectors * np.sqrt(gain))
    identity = shrinkage**power
    gain[present] = np.expm1(power * np.log1p((1 - shrinkage) / shrinkage * values[present])) / values[present]
    return Mix(identity, float(np.sign(power)), vectors * np.sqrt(identity * np.abs(gain)))


def full_rank_mix(spectrum: Spectrum, shrinkage: float, power: float) -> Mix:
    """For rows that are the identity, given the spectrum of the correlation matrix itself."""
    shrunk = blend(spectrum.values, 1.0, shrinkage)
    powers = np.power(shrunk, power, out=np.zeros(len(shrunk)), where=shrunk > 0)
    # Taking out the shared part keeps rows short, which float32 screening and shrinkage 1 both need.
    identity = float(powers.min())
    return Mix(identity, 1.0, spectrum.vectors * np.sqrt(powers - identity))
