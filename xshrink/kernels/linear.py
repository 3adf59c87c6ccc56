"""Products of samples with weights on genes, for one set of weights or a whole path of soft thresholds."""

from collections.abc import Iterator

import numpy as np

from xshrink.kernels.arrays import Array, cached_spans
from xshrink.kernels.design import row_squares
from xshrink.kernels.jit import compiled, floating, frozen
from xshrink.kernels.measure import TIE
from xshrink.kernels.sparse import Block, SparseBlock
from xshrink.kernels.storage import sliceable_by_row, stored_arrays

_GENE_RUN = 32
_FEW_VECTORS = 4


def centred_tiles(block: Block, centre: Array) -> Iterator[Array]:
    """Genes x samples less ``centre``, as dense float64 in either order, a few samples at a time."""
    block = sliceable_by_row(block.T)
    for span in cached_spans(block.shape, least=32):
        yield np.subtract(np.asarray(block[span]).T, centre[:, None], dtype=np.float64)


def centred_products(block: Block, centre: Array, weights: Array) -> Array:
    """``(block - centre).T @ weights``. Genes without any weight are not read."""
    used = np.flatnonzero(weights.any(axis=1))
    if len(used) < len(weights):
        block, centre, weights = block[used], centre[used], weights[used]
    with np.errstate(invalid="ignore"):
        if isinstance(block, SparseBlock):
            rows = block.T.matrix  # SciPy is far quicker with one vector than with a few
            few = 0 < weights.shape[1] <= _FEW_VECTORS
            return np.asarray(
                (np.column_stack([rows @ w for w in weights.T]) if few else rows @ weights) - centre @ weights
            )
        return np.concatenate([tile.T @ weights for tile in centred_tiles(block, centre)])


def products_and_squares(block: Block, centre: Array, weights: Array) -> Array:
    """``centred_products``, and in a last column each sample's squared distance from the centre."""
    with np.errstate(invalid="ignore"):
        if isinstance(block, SparseBlock):
            sums = centred_products(block, centre, np.column_stack([weights, centre]))
            squared = block.with_stored(np.square(block.matrix.data, dtype=np.float64)).matrix
            sums[:, -1] = squared.sum(axis=0) - 2 * sums[:, -1] - centre @ centre
            if (100 * sums[:, -1] >= centre @ centre).all():  # or else too many digits have cancelled
                return sums
        return np.vstack([np.column_stack([t.T @ weights, row_squares(t.T)]) for t in centred_tiles(block, centre)])


def soft(values: Array, threshold: Array | float) -> Array:
    """Move toward 0 by ``threshold``, and stop there. A value that ties with the threshold becomes 0."""
    return np.where(survives(np.abs(values), threshold), values - np.sign(values) * threshold, 0.0)


def survives(size: Array, threshold: Array | float) -> Array:
    return size > threshold * (1 + TIE)


def soft_products(block: Block, centre: Array, scale: Array, weights: Array, thresholds: Array) -> Array:
    """``(scale * soft(weights[:, c], thresholds[c, t])) @ (block - centre)`` for every c and t, as (c, t, sample).

    Each row of ``thresholds`` rises. The product is linear in the threshold between two genes' weights, so a gene
    is added once, at the last threshold that it survives, and the path costs no more than two thresholds would.
    """
    scale, weights = frozen(scale), frozen(weights)
    lasts = _last_thresholds(weights, frozen(thresholds, np.float64))
    dense = np.zeros((len(block), 1)) if isinstance(block, SparseBlock) else block
    sums = np.zeros((*thresholds.shape, 2, dense.shape[1]))
    for span in cached_spans(dense.shape, least=_GENE_RUN):
        _add_dense(frozen(floating(dense[span])), frozen(centre[span]), scale[span], weights[span], lasts[span], sums)
    if isinstance(block, SparseBlock):  # each sample is one of zeros, and its stored values
        stored = np.zeros((block.shape[1], *thresholds.shape, 2))
        data, genes, starts, _ = stored_arrays(SparseBlock.unchecked(block.matrix.tocsc()))
        _add_stored(data, genes, starts, scale, weights, lasts, stored)
        sums = np.add(sums, np.moveaxis(stored, 0, -1), order="C")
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
    return _first_best(frozen(scores, np.float64).reshape(-1, scores.shape[-1])).reshape(scores.shape[:-1])[()]


@compiled
def _first_best(scores: Array) -> Array:
    places = np.zeros(len(scores), np.int64)
    for row in range(len(scores)):
        best = -np.inf
        for k in range(scores.shape[1]):
            best = max(best, scores[row, k])
        for k in range(scores.shape[1] - 1, -1, -1):
            places[row] = k if scores[row, k] >= best - TIE * max(1.0, abs(best)) else places[row]
    return places


@compiled
def _last_thresholds(weights: Array, thresholds: Array) -> Array:
    """The last threshold that each weight survives, or -1."""
    lasts = np.empty(weights.shape, np.int32)
    for gene in range(len(weights)):
        for column in range(weights.shape[1]):
            size, survived = abs(weights[gene, column]), 0
            for step in range(thresholds.shape[1]):
                survived += size > thresholds[column, step]
            lasts[gene, column] = survived - 1
    return lasts


@compiled
def _add_dense(block: Array, centre: Array, scale: Array, weights: Array, lasts: Array, sums: Array) -> None:
    offsets = np.empty((_GENE_RUN, block.shape[1]))
    for start in range(0, len(block), _GENE_RUN):
        stop = min(start + _GENE_RUN, len(block))
        for gene in range(start, stop):
            for k in range(block.shape[1]):
                offsets[gene - start, k] = block[gene, k] - centre[gene]
        for column in range(weights.shape[1]):
            for gene in range(start, stop):
                last, weight = lasts[gene, column], weights[gene, column]
                if last >= 0:
                    whole, sign = weight * scale[gene], np.sign(weight) * scale[gene]
                    for k in range(block.shape[1]):
                        sums[column, last, 0, k] += whole * offsets[gene - start, k]
                        sums[column, last, 1, k] += sign * offsets[gene - start, k]


@compiled
def _add_stored(
    data: Array, genes: Array, starts: Array, scale: Array, weights: Array, lasts: Array, sums: Array
) -> None:
    for sample in range(len(sums)):
        for k in range(np.uint64(starts[sample]), np.uint64(starts[sample + 1])):
            gene, value = genes[k], data[k] * scale[genes[k]]
            for column in range(weights.shape[1]):
                last = lasts[gene, column]
                if last >= 0:
                    sums[sample, column, np.uint32(last), 0] += value * weights[gene, column]
                    sums[sample, column, np.uint32(last), 1] += value if weights[gene, column] > 0 else -value


@compiled
def _sum_soft_squares(scale: Array, weights: Array, thresholds: Array, squares: Array) -> None:
    for gene in range(len(weights)):
        for column in range(weights.shape[1]):
            for step in range(thresholds.shape[1]):
                left = max(abs(weights[gene, column]) - thresholds[column, step], 0.0)
                squares[column, step] += scale[gene] * left * left
