"""What normalising and filtering need to know about a dense or sparse block."""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from xshrink.kernels.arrays import Array, joined
from xshrink.kernels.jit import compiled, frozen
from xshrink.kernels.log_scale import kinds_in
from xshrink.kernels.moments import Moments, block_moments, merge_moments
from xshrink.kernels.sparse import Block, SparseBlock
from xshrink.kernels.storage import count_marked, stored_arrays, stored_values


class Survey(NamedTuple):
    """Each gene's number of values that are expressed, and NaN or infinite; and of the others, kinds and totals."""

    expressed: Array
    missing: Array
    kinds: int
    totals: Array  # for each sample
    moments: Moments | None


def survey_block(block: Block, floors: Array | None = None, with_moments: bool = False) -> Survey:
    """A value is expressed if it reaches its sample's floor."""
    stored, none = stored_values(block), np.zeros(len(block), np.int64)
    moments = block_moments(block, np.zeros(block.shape[1], int), np.ones(block.shape[1])) if with_moments else None
    expressed, missing = none if floors is None else _count_reaching(block, floors), none
    if not np.isfinite(totals := _totals(block, stored)).all():
        missing, stored = count_marked(block, ~np.isfinite(stored)), np.nan_to_num(stored, posinf=0, neginf=0)
        totals = _totals(block, stored)
    return Survey(expressed, missing, kinds_in(stored), totals, moments)


def merge_surveys(a: Survey, b: Survey) -> Survey:
    """The same genes over consecutive sets of samples."""
    moments = None if a.moments is None or b.moments is None else merge_moments(a.moments, b.moments)
    totals = np.concatenate([a.totals, b.totals])
    return Survey(a.expressed + b.expressed, a.missing + b.missing, a.kinds | b.kinds, totals, moments)


def join_surveys(parts: Sequence[Survey]) -> Survey:
    """Consecutive blocks of genes."""
    expressed, missing, kinds, totals, moments = zip(*parts, strict=True)
    together = None if moments[0] is None else joined(moments)
    return Survey(np.concatenate(expressed), np.concatenate(missing), reduce(or_, kinds), np.sum(totals, 0), together)


def _count_reaching(block: Block, floors: Array) -> Array:
    if not isinstance(block, SparseBlock):
        return count_marked(block, block >= floors)
    # Count as if every value were zero, then correct for those that are stored.
    counts: Array = np.full(len(block), np.count_nonzero(floors <= 0))
    _correct_counts(*stored_arrays(block), frozen(floors, np.float64), counts)
    return counts


def _totals(block: Block, stored: Array) -> Array:
    if not isinstance(block, SparseBlock):
        with np.errstate(invalid="ignore"):
            return np.asarray(stored.sum(axis=0, dtype=np.float64))
    totals = np.zeros(block.shape[1])
    _add_totals(*stored_arrays(block, stored), totals)
    return totals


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
