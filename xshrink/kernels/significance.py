"""Multiple testing."""

import numpy as np

from xshrink.kernels.arrays import Array


def benjamini_hochberg(p_values: Array, n_tests: int | None = None) -> Array:
    """q-values of a vector. NaN is no test; any further tests, up to ``n_tests``, count as p = 1."""
    tested = np.flatnonzero(~np.isnan(p_values))
    order = tested[np.argsort(p_values[tested])]
    scaled = p_values[order] * (len(order) if n_tests is None else n_tests) / np.arange(1, len(order) + 1)
    q_values = np.full(len(p_values), np.nan)
    q_values[order] = np.minimum(np.minimum.accumulate(scaled[::-1])[::-1], 1)
    return q_values
