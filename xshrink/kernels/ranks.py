"""Ranks within each gene, for blocks of whole genes."""

import numpy as np
import scipy.special

from xshrink.kernels.arrays import Array, compiled, frozen
from xshrink.kernels.sparse import Block

BLOM = 3 / 8


def average_ranks(block: Block) -> Array:
    """Each value's rank within its row, from 1, as dense float64. Ties share their average; NaN stays NaN."""
    values = np.ascontiguousarray(block)
    values = frozen(values, np.float32 if values.dtype == np.float32 else np.float64)
    ranks = np.empty(values.shape)
    for start in range(0, len(values), step := max(1, 2**16 // max(values.shape[1], 1))):
        rows = slice(start, start + step)
        _spread_ranks(values[rows], frozen(np.argsort(values[rows], axis=1)), ranks[rows])
    return ranks


def normal_scores(block: Block, offset: float = BLOM) -> Array:
    """The normal quantile at ``(rank - offset) / (n + 1 - 2 * offset)``, where a row has n values present."""
    ranks = average_ranks(block)
    n = ranks.shape[1]
    gaps = np.isnan(ranks).any(axis=1)
    partial = ranks[gaps]
    # Ranks are multiples of a half, so complete rows share one short table.
    _look_up(ranks, _quantiles(np.arange(2, 2 * n + 1) / 2, n, offset))
    ranks[gaps] = _quantiles(partial, np.isfinite(partial).sum(axis=1, keepdims=True), offset)
    return ranks


def _quantiles(ranks: Array, n: Array | int, offset: float) -> Array:
    quantiles: Array = scipy.special.ndtri((ranks - offset) / (n + 1 - 2 * offset))
    return quantiles


@compiled
def _spread_ranks(values: Array, order: Array, ranks: Array) -> None:
    for gene in range(values.shape[0]):
        row, places, start = values[gene], order[gene], 0
        while start < len(row):
            value, end = row[places[start]], start + 1
            while end < len(row) and row[places[end]] == value:
                end += 1
            for k in range(start, end):
                ranks[gene, places[k]] = np.nan if np.isnan(value) else (start + end + 1) / 2
            start = end


@compiled
def _look_up(ranks: Array, table: Array) -> None:
    for gene in range(ranks.shape[0]):
        for sample in range(ranks.shape[1]):
            if not np.isnan(ranks[gene, sample]):
                ranks[gene, sample] = table[int(2 * ranks[gene, sample]) - 2]
