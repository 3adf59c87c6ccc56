"""Counts scaled by library size, TMM factors, and filling gaps."""

import math

import numpy as np

from xshrink.kernels.arrays import Array
from xshrink.kernels.jit import compiled, frozen
from xshrink.kernels.sparse import Block, SparseBlock
from xshrink.kernels.storage import along_stored, stored_values

_RATIO_TRIM, _ABUNDANCE_TRIM = 0.3, 0.05


def log_cpm_block(block: Block, sizes: Array, *, prior: float) -> Array:
    """``prior`` is a share of the library. Dividing first gives equal shares, and so all zeros, exactly one value."""
    values: Array = np.divide(np.asarray(block), sizes, dtype=np.float64)
    values += prior
    np.log2(values, out=values)
    values += math.log2(1e6 / (1 + 2 * prior))
    return values


def log_normalize_block(block: Block, sizes: Array, *, target: float) -> Block:
    values = np.divide(stored_values(block), along_stored(block, sizes, axis=1), dtype=np.float64)
    values *= target
    np.log1p(values, out=values)
    return block.with_stored(values) if isinstance(block, SparseBlock) else values


def filled_block(block: Block, fills: Array) -> Block:
    """Each NaN replaced by its gene's value in ``fills``."""
    if not isinstance(block, SparseBlock):
        return np.where(np.isnan(block), fills[:, None], block)
    matrix = block.matrix
    values, gaps = matrix.data.astype(np.float64), np.flatnonzero(np.isnan(matrix.data))
    genes = matrix.indices[gaps] if matrix.format == "csc" else np.searchsorted(matrix.indptr, gaps, "right") - 1
    values[gaps] = fills[genes]
    return block.with_stored(values)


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


def _central(values: Array, trim: float) -> Array:
    """Whether each value's rank, averaged over its ties, is outside both trimmed tails."""
    cut, ordered = math.floor(len(values) * trim), np.sort(values)
    ends = ordered[[cut, -1 - cut]]
    low, high = (np.searchsorted(ordered, ends, "left") + np.searchsorted(ordered, ends, "right") + 1) / 2
    above = values >= ends[0] if low >= cut + 1 else values > ends[0]
    return np.asarray(above & (values <= ends[1] if high <= len(values) - cut else values < ends[1]))


def _log2(values: Array) -> Array:
    """The C library's, as in R. NumPy's differs in the last bit, which moves tied counts across a trim."""
    logs = np.empty(len(values))
    _fill_log2(frozen(values), logs)
    return logs


@compiled
def _fill_log2(values: Array, logs: Array) -> None:
    for k in range(len(values)):
        logs[k] = np.log2(values[k])
