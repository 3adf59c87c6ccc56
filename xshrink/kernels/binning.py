"""Bins of whole genes, dense or sparse."""

from collections.abc import Callable
from functools import partial

import numpy as np

from xshrink.kernels.arrays import Array
from xshrink.kernels.jit import compiled
from xshrink.kernels.ranks import compact_rows, doubled_ranks
from xshrink.kernels.sparse import Block

# A row of codes ends in its gene's state.
VARYING, CONSTANT, NOT_FINITE = range(3)


def bin_codes(block: Block, bins: int, binning: str, extent: tuple[float, float] | None = None) -> Array:
    """Each value's bin, and then the gene's state. A gene's bins are numbered from the fullest to the emptiest.

    ``extent`` is the range that all genes share under ``"pooled"``.
    """
    n = block.shape[1]
    assign: Callable[[Array], Array] = partial(_by_width, bins, extent)
    if binning == "quantile":
        assign = partial(_by_quantile, bins, n)
    codes = np.empty((block.shape[0], n + 1), np.uint8)
    for rows in compact_rows(block):
        found, codes[rows.span, n] = _coded(rows.values, assign, bins, n)
        rows.put(codes[:, :n], found)
    return codes


def _coded(values: Array, assign: Callable[[Array], Array], bins: int, n: int) -> tuple[Array, Array]:
    low, high = values.min(axis=1), values.max(axis=1)
    state = np.where(np.isfinite(low) & np.isfinite(high), np.where(low < high, VARYING, CONSTANT), NOT_FINITE)
    if (state == NOT_FINITE).any():
        values = np.where(np.isfinite(values), values, 0)
    codes = assign(values).astype(np.uint8)
    _fullest_first(codes, bins, n)
    return codes, state


def _by_quantile(bins: int, n: int, values: Array) -> Array:
    """Tied values go together, to the bin of their middle rank."""
    codes: Array = doubled_ranks(values, n).astype(np.int64) * bins // (2 * n)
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
