"""What kinds of value a block holds, and whether those are on a log scale."""

import numpy as np

from xshrink.kernels.arrays import Array
from xshrink.kernels.jit import compiled, floating, frozen
from xshrink.kernels.moments import Moments
from xshrink.kernels.sparse import Block
from xshrink.kernels.storage import stored_values

NEGATIVE, FRACTIONAL, LARGE = 1, 2, 4

_LARGEST_LOG = 25  # no logarithm of a count or an intensity exceeds this
_TELLING_GENES = 100  # fewer say too little about the scale
_ENOUGH_VALUES = 100  # fewer small whole numbers may be a worked example
_HIGH_MEAN, _WIDE_SPREAD = 30, 10  # a billion, and a thousandfold, if they were log2 values


def kinds_in(block: Block, enough: int = 0) -> int:
    """The flags of the kinds of value that occur; NaN is of none. The search ends at any in ``enough``."""
    values = stored_values(block)
    if values.dtype.kind == "f":
        return _kinds_in(frozen(floating(values.ravel("K"))), enough)
    return int(NEGATIVE * (values.min(initial=0) < 0) + LARGE * (values.max(initial=0) > _LARGEST_LOG))


def holds_counts(block: Block) -> bool:
    """Whether all values that are present are whole and not negative. Log values settle that at once."""
    return not kinds_in(block, NEGATIVE | FRACTIONAL) & (NEGATIVE | FRACTIONAL)


def looks_logged(kinds: int, n_genes: int) -> bool:
    return kinds & (FRACTIONAL | LARGE) == FRACTIONAL and n_genes >= _TELLING_GENES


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
def _kinds_in(values: Array, enough: int) -> int:
    kinds = 0
    for start in range(0, len(values), 4096):
        part, negative, fractional, large = values[start : start + 4096], False, False, False
        for k in range(len(part)):
            negative |= part[k] < 0
            fractional |= np.floor(part[k]) < part[k]
            large |= part[k] > _LARGEST_LOG
        kinds |= NEGATIVE * negative | FRACTIONAL * fractional | LARGE * large
        if kinds & enough:
            break
    return kinds
