"""Sums and means over groups of genes or of samples, dense or sparse."""

from typing import Any

import numpy as np
import scipy.sparse

from xshrink.kernels.arrays import Array
from xshrink.kernels.jit import compiled, floating, frozen
from xshrink.kernels.sparse import Block, SparseBlock
from xshrink.kernels.storage import is_column_major, stored_arrays


def sum_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Counts stay whole, in a type that cannot overflow."""
    return np.dtype(np.float64 if dtype.kind == "f" else np.int64)


def group_sums(matrix: Any, groups: Array, n_groups: int) -> Any:
    """Add up the rows of a NumPy or SciPy array within each group; group -1 is left out."""
    rows = np.flatnonzero(groups >= 0)
    ones = np.ones(len(rows), sum_type(matrix.dtype))
    places = groups[rows].astype(np.int32), rows.astype(np.int32)
    return scipy.sparse.csr_array((ones, places), shape=(n_groups, len(groups))) @ matrix


def sample_group_sums(block: Block, groups: Array, n_groups: int) -> Array:
    """Dense genes x groups, from adding up the samples within each group; group -1 is left out."""
    sums = np.zeros((len(block), n_groups), order="F" if is_column_major(block) else "C")
    if isinstance(block, SparseBlock):
        _add_stored(*stored_arrays(block), frozen(groups, np.int32), sums.T if is_column_major(block) else sums)
    elif is_column_major(block):
        return np.asarray(group_sums(block.T, groups, n_groups)).T
    else:  # SciPy would transpose the block first
        _add_columns(frozen(floating(block)), frozen(groups, np.int32), sums)
    return sums.astype(sum_type(block.dtype), copy=False)


def merged_rows(block: Block, groups: Array, n_groups: int, average: bool) -> Block:
    """The sum or mean of each group of rows, over the values that are present; NaN where none is."""
    sizes = np.bincount(groups, minlength=n_groups)
    if not isinstance(block, SparseBlock):
        sums: Array = group_sums(block, groups, n_groups)
        if not np.isnan(sums.max(initial=0)):
            return sums / sizes[:, None] if average else sums
        gaps = np.isnan(block)
        present = sizes[:, None] - group_sums(gaps, groups, n_groups)
        return _finished(group_sums(np.where(gaps, 0, block), groups, n_groups), present, average)
    matrix = block.matrix
    if (gaps := np.isnan(matrix.data)).any():
        known = block.with_stored(np.where(gaps, 0, matrix.data)).matrix
        absent = group_sums(block.with_stored(gaps).matrix, groups, n_groups)
        # A complex sum has an entry wherever either part has one.
        both = (group_sums(known, groups, n_groups) + 1j * absent).tocoo()
        data = _finished(both.data.real, sizes[both.row] - both.data.imag, average)
        return SparseBlock(scipy.sparse.coo_array((data, both.coords), both.shape).asformat(matrix.format))
    merged = group_sums(matrix, groups, n_groups).tocsr()
    if average:
        merged.data = merged.data / np.repeat(sizes, np.diff(merged.indptr))
    return SparseBlock(merged.asformat(matrix.format))


def _finished(sums: Array, present: Array, average: bool) -> Array:
    return sums / np.where(present > 0, present if average else 1, np.nan)


@compiled
def _add_stored(data: Array, indices: Array, starts: Array, by_gene: bool, groups: Array, sums: Array) -> None:
    for line in range(len(starts) - 1):
        values, others = data[starts[line] : starts[line + 1]], indices[starts[line] : starts[line + 1]]
        if by_gene:
            for k in range(len(values)):
                if groups[others[k]] >= 0:
                    sums[line, groups[others[k]]] += values[k]
        elif groups[line] >= 0:
            row = sums[groups[line]]
            for k in range(len(values)):
                row[others[k]] += values[k]


@compiled
def _add_columns(block: Array, groups: Array, sums: Array) -> None:
    for first in range(0, len(block), 8):  # several genes at once, or each addition would wait for the last
        for sample in range(len(groups)):
            if groups[sample] >= 0:
                for gene in range(np.uint64(first), np.uint64(min(first + 8, len(block)))):
                    sums[gene, np.uint64(groups[sample])] += block[gene, sample]
