"""Ranks and bins of whole genes, dense or sparse."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from xshrink.kernels.arrays import Array, compiled, floating, spans
from xshrink.kernels.ranks import average_ranks
from xshrink.kernels.sparse import Block, SparseBlock

# A row of codes ends in its gene's state.
VARYING, CONSTANT, NOT_FINITE = range(3)

_PART = 2**17  # values worked on at a time, so that temporaries stay small


def parts(block: Block) -> Iterator[slice]:
    return spans(block.shape[0], max(1, _PART // block.shape[1]))


def doubled_ranks(values: Array) -> Array:
    """For each value, the number in its row that are smaller plus the number that are not larger."""
    ranks: Array = (2 * average_ranks(values) - 1).astype(np.int32)
    return ranks


def _sparse_rows(block: SparseBlock) -> Iterator[tuple[Array, Array]]:
    """Each row's stored columns, and its values followed by one more that stands for all the others."""
    matrix = block.matrix.tocsr()
    for start, stop in zip(matrix.indptr[:-1], matrix.indptr[1:], strict=True):
        values = floating(matrix.data[start:stop])
        yield matrix.indices[start:stop], np.append(values, values[0] if len(values) == block.shape[1] else 0)[None]


def _ranks_among(values: Array, n: int) -> Array:
    """Doubled ranks within rows of ``n``, where the last value also stands for those that are not given."""
    ranks, last = doubled_ranks(values), values[:, -1:]
    if absent := n - values.shape[1]:
        ranks += absent * ((values >= last).astype(np.int32) + (values > last))
    return ranks


def shifted_ranks(block: Block) -> Block:
    """Ranks up to a scale and each gene's offset, which centres dense genes and keeps sparse ones sparse."""
    if not isinstance(block, SparseBlock):
        return np.concatenate([doubled_ranks(block[part]) - block.shape[1] for part in parts(block)])
    rows = (_ranks_among(values, block.shape[1])[0] for _, values in _sparse_rows(block))
    matrix = block.matrix.tocsr()
    data = np.concatenate([ranks[:-1] - ranks[-1] for ranks in rows])
    return SparseBlock(type(matrix)((data, matrix.indices, matrix.indptr), matrix.shape))


def bin_codes(block: Block, bins: int, binning: str, extent: tuple[float, float] | None = None) -> Array:
    """Each value's bin, and then the gene's state. A gene's bins are numbered from the fullest to the emptiest.

    ``extent`` is the range that all genes share under ``"pooled"``.
    """
    n = block.shape[1]
    assign: Callable[[Array], Array] = partial(_by_width, bins, extent)
    if binning == "quantile":
        assign = partial(_by_quantile, bins, n)
    codes = np.empty((block.shape[0], n + 1), np.uint8)
    if isinstance(block, SparseBlock):
        for row, (columns, values) in zip(codes, _sparse_rows(block), strict=True):
            found, row[n:] = _coded(values, assign, bins, n)
            row[:n] = found[0, -1]
            row[columns] = found[0, :-1]
    else:
        for part in parts(block):
            codes[part, :n], codes[part, n] = _coded(np.ascontiguousarray(block[part]), assign, bins, n)
    return codes


def _coded(values: Array, assign: Callable[[Array], Array], bins: int, n: int) -> tuple[Array, Array]:
    values = floating(values)
    low, high = values.min(axis=1), values.max(axis=1)
    state = np.where(np.isfinite(low) & np.isfinite(high), np.where(low < high, VARYING, CONSTANT), NOT_FINITE)
    if (state == NOT_FINITE).any():
        values = np.where(np.isfinite(values), values, 0)
    codes = assign(values).astype(np.uint8)
    _fullest_first(codes, bins, n)
    return codes, state


def _by_quantile(bins: int, n: int, values: Array) -> Array:
    """Tied values go together, to the bin of their middle rank."""
    codes: Array = _ranks_among(values, n).astype(np.int64) * bins // (2 * n)
    return np.minimum(codes, bins - 1)


def _by_width(bins: int, extent: tuple[float, float] | None, values: Array) -> Array:
    """Bins are closed on the right, and the first on both sides."""
    values = values.astype(np.float64)
    low, high = extent or (values.min(axis=1, keepdims=True), values.max(axis=1, keepdims=True))
    position = (values - low) * bins / np.where(np.greater(high, low), high - low, 1)
    codes: Array = np.clip(np.ceil(position - 1e-12) - 1, 0, bins - 1)
    return codes


@compiled
def _fullest_first(codes: Array, bins: int, n: int) -> None:
    sizes, names = np.empty(bins, np.int64), np.empty(bins, np.uint8)
    for row in codes:
        sizes[:] = 0
        for code in row:
            sizes[code] += 1
        sizes[row[-1]] += n - len(row)
        for a in range(bins):
            names[a] = 0
            for b in range(bins):
                names[a] += sizes[b] > sizes[a] or (sizes[b] == sizes[a] and b < a)
        for k in range(len(row)):
            row[k] = names[row[k]]
