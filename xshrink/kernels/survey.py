"""What normalising and filtering need to know about a dense or sparse block."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xshrink.kernels.arrays import Array, compiled, floating, frozen
from xshrink.kernels.moments import Moments, block_moments, join_moments, merge_moments
from xshrink.kernels.sparse import Block, SparseBlock
from xshrink.kernels.stored import stored_arrays

LARGEST_LOG = 25  # no logarithm of a count or an intensity exceeds this
TELLING_GENES = 100  # fewer say too little about the scale


class GeneSurvey(NamedTuple):
    """Each gene's number of values that are expressed, negative, and NaN or infinite.

    ``large`` and ``fractional`` are true if any value is. The latter is looked for only where no value is large.
    """

    expressed: Array
    negative: Array
    missing: Array
    large: bool
    fractional: bool
    moments: Moments | None

    @property
    def looks_logged(self) -> bool:
        return self.fractional and not self.large and len(self.missing) >= TELLING_GENES


def survey_block(block: Block, floors: Array | None = None, with_moments: bool = False) -> tuple[GeneSurvey, Array]:
    """The genes' survey, and each sample's total. A value is expressed if it reaches its sample's floor."""
    stored = block.matrix.data if isinstance(block, SparseBlock) else block
    low, high = stored.min(initial=0), stored.max(initial=0)
    expressed = negative = missing = np.zeros(len(block), np.int64)
    moments = None
    if with_moments:
        moments = block_moments(block, np.zeros(block.shape[1], np.int64), np.ones(block.shape[1]))
    if floors is not None:
        expressed = _count_reaching(block, floors)
    if not (np.isfinite(low) and np.isfinite(high)):
        missing = _count(block, ~np.isfinite(stored))
        stored = np.nan_to_num(stored, posinf=0, neginf=0)
        low, high = stored.min(initial=0), stored.max(initial=0)
    if low < 0:
        negative = _count(block, stored < 0)
    large = bool(high > LARGEST_LOG)
    fractional = not large and stored.dtype.kind == "f" and _any_fraction(frozen(floating(stored).ravel("K")))
    return GeneSurvey(expressed, negative, missing, large, fractional, moments), _totals(block, stored)


def merge_surveys(a: GeneSurvey, b: GeneSurvey) -> GeneSurvey:
    """The same genes over two sets of samples."""
    moments = None if a.moments is None or b.moments is None else merge_moments(a.moments, b.moments)
    counts = a.expressed + b.expressed, a.negative + b.negative, a.missing + b.missing
    return GeneSurvey(*counts, a.large or b.large, a.fractional or b.fractional, moments)


def join_surveys(parts: Sequence[GeneSurvey]) -> GeneSurvey:
    """Consecutive blocks of genes."""
    expressed, negative, missing, large, fractional, moments = zip(*parts, strict=True)
    counts = np.concatenate(expressed), np.concatenate(negative), np.concatenate(missing)
    return GeneSurvey(*counts, any(large), any(fractional), None if moments[0] is None else join_moments(moments))


def _count(block: Block, marked: Array) -> Array:
    """How many of each gene's stored values are marked."""
    if not isinstance(block, SparseBlock):
        return np.asarray(marked.sum(axis=1))
    matrix = block.matrix
    if matrix.format == "csc":
        return np.bincount(matrix.indices[marked], minlength=len(block))
    return np.asarray(np.diff(np.searchsorted(np.flatnonzero(marked), matrix.indptr)))


def _count_reaching(block: Block, floors: Array) -> Array:
    if not isinstance(block, SparseBlock):
        return _count(block, block >= floors)
    # Count as if every value were zero, then correct for those that are stored.
    counts: Array = np.full(len(block), np.count_nonzero(floors <= 0))
    _correct_counts(*stored_arrays(block), frozen(floors, np.float64), counts)
    return counts


def _totals(block: Block, stored: Array) -> Array:
    if not isinstance(block, SparseBlock):
        return np.asarray(stored.sum(axis=0, dtype=np.float64))
    totals = np.zeros(block.shape[1])
    _add_totals(*stored_arrays(block, stored), totals)
    return totals


@compiled
def _any_fraction(values: Array) -> bool:
    for start in range(0, len(values), 1024):
        part, found = values[start : start + 1024], False
        for k in range(len(part)):
            found |= part[k] != np.rint(part[k])
        if found:
            return True
    return False


@compiled
def _correct_counts(data: Array, indices: Array, starts: Array, by_gene: bool, floors: Array, counts: Array) -> None:
    for line in range(len(starts) - 1):
        values, others = data[starts[line] : starts[line + 1]], indices[starts[line] : starts[line + 1]]
        if by_gene:
            change = np.int64(0)
            for k in range(len(values)):
                change += np.int64(values[k] >= floors[others[k]]) - np.int64(floors[others[k]] <= 0)
            counts[line] += change
        else:
            floor = floors[line]
            for k in range(len(values)):
                counts[others[k]] += np.int64(values[k] >= floor) - np.int64(floor <= 0)


@compiled
def _add_totals(data: Array, indices: Array, starts: Array, by_gene: bool, totals: Array) -> None:
    for line in range(len(starts) - 1):
        values, others = data[starts[line] : starts[line + 1]], indices[starts[line] : starts[line + 1]]
        if by_gene:
            for k in range(len(values)):
                totals[others[k]] += values[k]
        else:
            total = 0.0
            for k in range(len(values)):
                total += values[k]
            totals[line] = total
