"""Signs that values are not on a log scale."""

import numpy as np

from xshrink.kernels.arrays import Array, compiled, floating, frozen
from xshrink.kernels.moments import Moments
from xshrink.kernels.sparse import Block, SparseBlock

_ENOUGH_VALUES = 100  # fewer small whole numbers may be a worked example
_HIGH_MEAN, _WIDE_SPREAD = 30, 10  # a billion, and a thousandfold, if they were log2 values


def holds_counts(block: Block) -> bool:
    """Whether all values that are present are whole and not negative. Log values settle that at once."""
    values = block.matrix.data if isinstance(block, SparseBlock) else block
    if values.dtype.kind != "f":
        return bool(values.min(initial=0) >= 0)
    return _all_counts(frozen(floating(values.ravel("K"))))


def plain_scale(overall: Moments, whole: bool) -> str | None:
    """What the data plainly are, if not logs, from each gene's moments and ``holds_counts`` of all blocks."""
    varying = overall.m2 > 0
    if not varying.any():
        return None
    means, spread = overall.mean[varying], np.sqrt(overall.m2[varying] / overall.weight[varying])
    if whole and (overall.weight.sum() >= _ENOUGH_VALUES or means.max() > _HIGH_MEAN):
        return "raw counts: every value is a whole number, 0 or more"
    # Background correction leaves some means a little below 0. The spread lets log values pass under any offset.
    if means.max() > max(_HIGH_MEAN, 3 * abs(means.min())) and spread.max() > _WIDE_SPREAD:
        return f"counts, TPM or intensities that are not logged: gene means reach {means.max():,.0f}"
    return None


@compiled
def _all_counts(values: Array) -> bool:
    for value in values:  # noqa: SIM110  (numba has no generator expressions)
        if value < 0 or np.floor(value) < value:
            return False
    return True
