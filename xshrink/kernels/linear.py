"""Products of samples with weights on genes, for one set of weights or a whole path of soft thresholds."""

from collections.abc import Iterator

import numpy as np

from xshrink.kernels.arrays import Array, compiled, frozen, spans
from xshrink.kernels.measure import TIE
from xshrink.kernels.sparse import Block, SparseBlock, sliceable_by_row

_TILE = 2**18  # values that are centred at once, so that they are still in cache for the product
_GENE_RUN = 32


def centred_tiles(block: Block, centre: Array) -> Iterator[Array]:
    """Genes x samples less ``centre``, as dense float64, a few samples at a time."""
    block = sliceable_by_row(block.T).T
    for span in spans(block.shape[1], max(32, _TILE // max(1, len(block)))):
        yield np.subtract(np.asarray(block[:, span]), centre[:, None], dtype=np.float64)


def centred_products(block: Block, centre: Array, weights: Array) -> Array:
    """``(block - centre).T @ weights``. Genes without any weight are not read."""
    used = np.flatnonzero(weights.any(axis=1))
    if len(used) < len(weights):
        block, centre, weights = block[used], centre[used], weights[used]
    with np.errstate(invalid="ignore"):
        if isinstance(block, SparseBlock):
            return np.asarray(block.matrix.T @ weights - centre @ weights)
        return np.concatenate([tile.T @ weights for tile in centred_tiles(block, centre)])


def soft(values: Array, threshold: Array | float) -> Array:
    """Move toward 0 by ``threshold``, and stop there. A value that ties with the threshold becomes 0."""
    return np.where(survives(np.abs(values), threshold), values - np.sign(values) * threshold, 0.0)


def survives(size: Array, threshold: Array | float) -> Array:
    return size > threshold * (1 + TIE)


def soft_products(block: Array, scale: Array, weights: Array, thresholds: Array) -> Array:
    """``(scale * soft(weights[:, c], thresholds[c, t])) @ block`` for every c and t, as (c, t, sample).

    Each row of ``thresholds`` rises. The product is linear in the threshold between two genes' weights, so a gene
    is added once, at the last threshold that it survives, and the path costs no more than two thresholds would.
    """
    sums = np.zeros((*thresholds.shape, 2, block.shape[1]))
    _sum_by_last_threshold(frozen(block), frozen(scale), frozen(weights), frozen(thresholds, np.float64), sums)
    for step in range(thresholds.shape[1] - 1, 0, -1):
        sums[:, step - 1] += sums[:, step]
    return sums[:, :, 0] - thresholds[:, :, None] * sums[:, :, 1]


def soft_squares(scale: Array, weights: Array, thresholds: Array) -> Array:
    """``scale @ soft(weights[:, c], thresholds[c, t]) ** 2`` for every c and t."""
    squares = np.zeros(thresholds.shape)
    _sum_soft_squares(frozen(scale), frozen(weights), frozen(thresholds, np.float64), squares)
    return squares


def first_best(scores: Array) -> Array:
    """Where the largest score is along the last axis; of scores within rounding of it, the first."""
    best = scores.max(axis=-1, keepdims=True)
    places: Array = (scores >= best - TIE * np.maximum(1, np.abs(best))).argmax(axis=-1)
    return places


@compiled
def _sum_by_last_threshold(block: Array, scale: Array, weights: Array, thresholds: Array, sums: Array) -> None:
    for start in range(0, len(block), _GENE_RUN):
        for column in range(weights.shape[1]):
            for gene in range(start, min(start + _GENE_RUN, len(block))):
                weight, last = weights[gene, column], -1
                while last + 1 < thresholds.shape[1] and abs(weight) > thresholds[column, last + 1]:
                    last += 1
                if last < 0:
                    continue
                whole, sign = weight * scale[gene], np.sign(weight) * scale[gene]
                for k in range(block.shape[1]):
                    sums[column, last, 0, k] += whole * block[gene, k]
                if thresholds[column, last] > 0:
                    for k in range(block.shape[1]):
                        sums[column, last, 1, k] += sign * block[gene, k]


@compiled
def _sum_soft_squares(scale: Array, weights: Array, thresholds: Array, squares: Array) -> None:
    for gene in range(len(weights)):
        for column in range(weights.shape[1]):
            for step in range(thresholds.shape[1]):
                left = max(abs(weights[gene, column]) - thresholds[column, step], 0.0)
                squares[column, step] += scale[gene] * left * left
