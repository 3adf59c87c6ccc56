"""How often each gene is undetected: 0 or, after a transformation that moves 0, at its lowest value."""

from typing import Any, NamedTuple

import numpy as np

from xshrink.kernels.arrays import Array
from xshrink.kernels.jit import compiled, floating, frozen
from xshrink.kernels.measure import TIE
from xshrink.kernels.sparse import Block, SparseBlock
from xshrink.kernels.storage import count_marked, stored_arrays


class Ties(NamedTuple):
    """For each gene, its lowest value, how many values are tied with that, and how many are 0."""

    lowest: Array
    at_lowest: Array
    zeros: Array


def block_ties(block: Block, used: Array) -> Ties:
    """Among the samples that a mask marks."""
    if isinstance(block, SparseBlock):
        lowest, (at_lowest, nonzero) = np.full(len(block), np.inf), np.zeros((2, len(block)), np.int64)
        _visit_nonzero(*stored_arrays(block), frozen(used), lowest, at_lowest, nonzero)
        zeros = np.count_nonzero(used) - nonzero
        return merge_ties(Ties(lowest, at_lowest, 0 * zeros), Ties(np.where(zeros > 0, 0, np.inf), zeros, zeros))
    values = floating(block if used.all() else block[:, used])
    lowest = np.fmin.reduce(values, axis=1, initial=np.inf).astype(np.float64)
    zeros = np.zeros(len(block), np.int64) if values.all() else count_marked(values, values == 0)
    return Ties(lowest, count_marked(values, values <= _tied_up_to(lowest).astype(values.dtype)[:, None]), zeros)


def merge_ties(a: Ties, b: Ties) -> Ties:
    """The same genes over two sets of samples."""
    lowest = np.minimum(a.lowest, b.lowest)
    limit = _tied_up_to(lowest)
    return Ties(lowest, a.at_lowest * (a.lowest <= limit) + b.at_lowest * (b.lowest <= limit), a.zeros + b.zeros)


@compiled
def _tied_up_to(value: Any) -> Any:
    """Other programs' log-CPM of zero counts differ in their last bits."""
    return value + TIE * np.maximum(1.0, np.abs(value))


@compiled
def _visit_nonzero(
    data: Array,
    indices: Array,
    starts: Array,
    by_gene: bool,
    used: Array,
    lowest: Array,
    at_lowest: Array,
    nonzero: Array,
) -> None:
    limits = lowest.copy()
    for line in range(len(starts) - 1):
        for k in range(np.uint64(starts[line]), np.uint64(starts[line + 1])):
            own, other, value = np.uint64(line), np.uint64(indices[k]), np.float64(data[k])
            gene, sample = (own, other) if by_gene else (other, own)
            if used[sample] and value != 0:
                nonzero[gene] += 1
                if value <= limits[gene]:
                    if value < lowest[gene]:
                        limits[gene] = _tied_up_to(value)
                        at_lowest[gene] *= lowest[gene] <= limits[gene]
                        lowest[gene] = value
                    at_lowest[gene] += 1
