"""Ranks within each gene, for dense or sparse blocks of whole genes."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy.special

from xshrink.kernels.arrays import Array, cached_spans
from xshrink.kernels.jit import compiled, floating, frozen
from xshrink.kernels.sparse import Block, SparseBlock

BLOM = 3 / 8


class Rows(NamedTuple):
    """Some genes of a block. A sparse one has its stored values, and then one that stands for all the others."""

    span: slice
    values: Array
    columns: Array | None = None

    def put(self, out: Array, found: Array) -> None:
        """Give each cell of these rows of ``out`` what was found for its value."""
        if self.columns is None:
            out[self.span] = found
        else:
            out[self.span] = found[0, -1]
            out[self.span.start, self.columns] = found[0, :-1]


def compact_rows(block: Block) -> Iterator[Rows]:
    if not isinstance(block, SparseBlock):
        yield from (Rows(span, frozen(floating(block[span]))) for span in cached_spans(block.shape))
        return
    matrix = block.matrix.tocsr()
    for row, (start, stop) in enumerate(zip(matrix.indptr[:-1], matrix.indptr[1:], strict=True)):
        values = floating(matrix.data[start:stop])
        values = np.append(values, values[0] if len(values) == block.shape[1] else values.dtype.type(0))
        yield Rows(slice(row, row + 1), values[None], matrix.indices[start:stop])


def doubled_ranks(values: Array, n: int) -> Array:
    """For each value, the number in its row that are smaller plus the number that are not larger; 0 for NaN.

    A row has ``n`` values, of which those that are not given equal the last.
    """
    ranks, last = np.empty(values.shape, np.int32), values[:, -1:]
    _spread_ranks(frozen(values), frozen(np.argsort(values, axis=1)), ranks)
    if absent := n - values.shape[1]:
        ranks += absent * ((values >= last).astype(np.int32) + (values > last))
    return ranks


def shifted_ranks(block: Block) -> Block:
    """Ranks up to a scale and each gene's offset, which centres dense genes and keeps sparse ones sparse."""
    ranks = (doubled_ranks(rows.values, block.shape[1]) for rows in compact_rows(block))
    if not isinstance(block, SparseBlock):
        return np.concatenate([part - block.shape[1] for part in ranks])
    stored = np.concatenate([row[:-1] - row[-1] for (row,) in ranks])
    return SparseBlock.unchecked(block.matrix.tocsr()).with_stored(stored)


def normal_scores(block: Block, offset: float = BLOM) -> Array:
    """The normal quantile at ``(rank - offset) / (n + 1 - 2 * offset)``, where a row has n values present."""
    scores, n = np.empty(block.shape), block.shape[1]
    for rows in compact_rows(block):
        ranks = doubled_ranks(rows.values, n)
        found = _complete_scores(n, offset).take(ranks)
        if not ranks.all():
            present = n - np.count_nonzero(ranks[:, :n] == 0, axis=1)
            found[present < n] = _scores(ranks[present < n], present[present < n, None], offset)
        rows.put(scores, found)
    return scores


@lru_cache(maxsize=1)
def _complete_scores(n: int, offset: float) -> Array:
    return _scores(np.arange(2 * n), n, offset)


def _scores(doubled: Array, n: Array | int, offset: float) -> Array:
    ranks = np.where(doubled > 0, (doubled + 1) / 2, np.nan)
    return np.asarray(scipy.special.ndtri((ranks - offset) / (n + 1 - 2 * offset)))


@compiled
def _spread_ranks(values: Array, order: Array, ranks: Array) -> None:
    for gene in range(values.shape[0]):
        row, places, start = values[gene], order[gene], 0
        while start < len(row):
            value, end = row[places[start]], start + 1
            while end < len(row) and row[places[end]] == value:
                end += 1
            for k in range(start, end):
                ranks[gene, places[k]] = 0 if np.isnan(value) else start + end
            start = end
