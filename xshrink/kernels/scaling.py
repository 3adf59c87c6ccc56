"""Counts scaled by library size, TMM factors, and filling gaps."""

import math

import numpy as np

from xshrink.kernels.arrays import Array, compiled, frozen
from xshrink.kernels.ranks import average_ranks
from xshrink.kernels.sparse import Block, SparseBlock
from xshrink.kernels.survey import along_stored

_RATIO_TRIM, _ABUNDANCE_TRIM = 0.3, 0.05


def log_cpm_block(block: Block, sizes: Array, *, prior: float) -> Array:
    """``prior`` is a share of the library. Dividing first gives equal shares, and so all zeros, exactly one value."""
    values: Array = np.divide(np.asarray(block), sizes, dtype=np.float64)
    values += prior
    np.log2(values, out=values)
    values += math.log2(1e6 / (1 + 2 * prior))
    return values


def log_normalize_block(block: Block, sizes: Array, *, target: float) -> Block:
    if isinstance(block, SparseBlock):
        spread = along_stored(block, sizes, axis=1)
        return with_stored(block, _log_share(np.divide(block.matrix.data, spread, out=spread), target))
    return _log_share(np.divide(block, sizes, dtype=np.float64), target)


def filled_block(block: Block, fills: Array) -> Block:
    """Each NaN replaced by its gene's value in ``fills``."""
    if isinstance(block, SparseBlock):
        data = block.matrix.data
        return with_stored(block, np.where(np.isnan(data), along_stored(block, fills, axis=0), data))
    return np.where(np.isnan(block), fills[:, None], block)


def with_stored(block: SparseBlock, data: Array) -> SparseBlock:
    """Other values in the same places."""
    matrix = block.matrix
    changed = type(matrix)((data, matrix.indices, matrix.indptr), matrix.shape)
    changed.has_canonical_format = True
    return SparseBlock(changed)


def reference_scores(samples: Block, *, detected: Array) -> Array:
    """For whole samples in rows: the upper quartile over detected genes, and the sum of square roots."""
    counts = np.asarray(samples)[:, detected].astype(np.float64, order="C")
    return np.column_stack([np.quantile(counts, 0.75, axis=1), np.sqrt(counts).sum(axis=1)])


def trimmed_mean_ratios(samples: Block, sizes: Array, *, reference: Array, reference_size: float) -> Array:
    """Each row's weighted, trimmed mean of log2 ratios to the reference (Robinson and Oshlack 2010)."""
    genes = np.flatnonzero(reference)
    base = reference[genes] / reference_size
    log_base, base_variance = _log2(base), 1 / reference[genes] - 1 / reference_size
    means = np.zeros(len(sizes))
    for row, (sample, size) in enumerate(zip(np.asarray(samples), sizes, strict=True)):
        counts = sample[genes]
        counts = counts[both := np.flatnonzero(counts)].astype(np.float64)
        ratio = _log2(counts / size / base[both])
        if np.abs(ratio).max(initial=0) < 1e-6:
            continue
        kept = _central(ratio, _RATIO_TRIM) & _central(_log2(counts / size) + log_base[both], _ABUNDANCE_TRIM)
        if kept.any():
            weights = 1 / (1 / counts[kept] - 1 / size + base_variance[both[kept]])
            means[row] = np.average(ratio[kept], weights=weights)
    return means


def _log_share(shares: Array, target: float) -> Array:
    shares *= target
    np.log1p(shares, out=shares)
    return shares


def _central(values: Array, trim: float) -> Array:
    ranks, cut = average_ranks(values[None])[0], math.floor(len(values) * trim)
    return np.asarray((ranks >= cut + 1) & (ranks <= len(values) - cut))


def _log2(values: Array) -> Array:
    """The C library's, as in R. NumPy's differs in the last bit, which moves tied counts across a trim."""
    logs = np.empty(len(values))
    _fill_log2(frozen(values), logs)
    return logs


@compiled
def _fill_log2(values: Array, logs: Array) -> None:
    for k in range(len(values)):
        logs[k] = np.log2(values[k])
