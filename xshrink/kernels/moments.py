"""Centred moments of each gene within groups of samples, from one read of a dense or sparse block."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xshrink.kernels.arrays import Array, compiled, floating, frozen
from xshrink.kernels.sparse import Block, SparseBlock

# Powers are summed around the first value met: that survives any offset, and a constant gives exact zeros.
_SHIFT, _WEIGHT, _WEIGHT_SQUARES, _SUM1, _SUM2, _SUM3, _SUM4, _ABSENT, _ABSENT_SQUARES = range(9)


class Moments(NamedTuple):
    """Weighted sums over the values that are present; each field is (group, gene).

    Without weights, ``weight`` is the count. ``m2`` to ``m4`` are sums of powers around ``mean``, which
    is 0 where nothing is present. An infinite value leaves ``m2`` NaN or infinite.
    """

    weight: Array
    weight_squares: Array
    mean: Array
    m2: Array
    m3: Array
    m4: Array


def block_moments(block: Block, groups: Array, weights: Array, n_groups: int = 1) -> Moments:
    """Summarise genes x samples. Samples in group -1, or with weight 0, are left out."""
    groups = frozen(np.where(weights > 0, groups, -1), np.int64)
    weights = frozen(weights, np.float64)
    if isinstance(block, SparseBlock):
        return _sparse_moments(block, groups, weights, n_groups)
    sums = np.zeros((_SUM4 + 1, n_groups, len(block)))
    block = floating(block)
    if abs(block.strides[0]) < abs(block.strides[1]):
        _sum_by_sample(frozen(block.T), groups, weights, sums)
    else:
        order = np.argsort(groups, kind="stable")
        starts = np.searchsorted(groups[order], np.arange(n_groups + 1))
        _sum_by_gene(frozen(block), order.astype(np.uint32), starts, weights[order], sums)
    return _centred(sums)


def merge_moments(a: Moments, b: Moments) -> Moments:
    """The moments of two sets of samples together (Pébay 2008)."""
    weight = a.weight + b.weight
    share_a, share_b = (part.weight / np.where(weight > 0, weight, 1) for part in (a, b))
    with np.errstate(invalid="ignore"):
        gap = b.mean - a.mean
        a2, a3, a4 = _moved(a, -gap * share_b)
        b2, b3, b4 = _moved(b, gap * share_a)
        mean = a.mean + gap * share_b
        return Moments(weight, a.weight_squares + b.weight_squares, mean, a2 + b2, a3 + b3, a4 + b4)


def join_moments(parts: Sequence[Moments]) -> Moments:
    """The moments of consecutive blocks of genes, as one."""
    return Moments(*(np.concatenate(field, axis=-1) for field in zip(*parts, strict=True)))


def _moved(moments: Moments, offset: Array) -> tuple[Array, Array, Array]:
    """Sums of powers around the point that lies ``offset`` below the mean."""
    weight, _, _, m2, m3, m4 = moments
    spread = weight * offset * offset
    return (
        m2 + spread,
        m3 + offset * (3 * m2 + spread),
        m4 + offset * (4 * m3 + offset * (6 * m2 + spread)),
    )


def _centred(sums: Array) -> Moments:
    shift, weight, weight_squares, s1, s2, s3, s4 = sums[: _SUM4 + 1]
    with np.errstate(invalid="ignore"):
        step = s1 / np.where(weight > 0, weight, 1)
        m2 = np.maximum(s2 - step * s1, 0)
        m3 = s3 - step * (3 * s2 - 2 * step * s1)
        m4 = s4 - step * (4 * s3 - step * (6 * s2 - 3 * step * s1))
        return Moments(weight, weight_squares, shift + step, m2, m3, m4)


def _sparse_moments(block: SparseBlock, groups: Array, weights: Array, n_groups: int) -> Moments:
    matrix = block.matrix
    cells = np.zeros((n_groups, len(block), _ABSENT_SQUARES + 1))
    arrays = frozen(floating(matrix.data)), frozen(matrix.indices), frozen(matrix.indptr, np.int64)
    _sum_stored(*arrays, matrix.format == "csr", groups, weights, cells)
    sums = np.ascontiguousarray(np.moveaxis(cells, -1, 0))
    stored = _centred(sums)
    total, total_squares = (np.bincount(groups + 1, w, n_groups + 1)[1:, None] for w in (weights, weights**2))
    zeros = total - stored.weight - sums[_ABSENT]
    zeros[zeros < 1e-12 * total] = 0
    zero_squares = np.where(zeros > 0, total_squares - stored.weight_squares - sums[_ABSENT_SQUARES], 0)
    return merge_moments(stored, Moments(zeros, zero_squares, *np.zeros((4, 1, 1))))


@compiled
def _sum_by_gene(block: Array, order: Array, starts: Array, weights: Array, sums: Array) -> None:
    for gene in range(block.shape[0]):
        row = block[gene]
        for group in range(len(starts) - 1):
            members = order[starts[group] : starts[group + 1]]
            member_weights = weights[starts[group] : starts[group + 1]]
            shift = 0.0
            for sample in members:
                if not np.isnan(row[sample]):
                    shift = np.float64(row[sample])
                    break
            w1 = w2 = s1 = s2 = s3 = s4 = 0.0
            for k in range(len(members)):
                value = np.float64(row[members[k]])
                w = 0.0 if np.isnan(value) else member_weights[k]
                d = 0.0 if np.isnan(value) else value - shift
                w1 += w
                w2 += w * w
                s1 += w * d
                s2 += w * d * d
                s3 += w * d * d * d
                s4 += w * d * d * d * d
            for field, total in enumerate((shift, w1, w2, s1, s2, s3, s4)):
                sums[field, group, gene] = total


@compiled
def _add(cell: Array, value: float, w: float) -> None:
    if cell[_WEIGHT] == 0:
        cell[_SHIFT] = value
    d = value - cell[_SHIFT]
    cell[_WEIGHT] += w
    cell[_WEIGHT_SQUARES] += w * w
    cell[_SUM1] += w * d
    cell[_SUM2] += w * d * d
    cell[_SUM3] += w * d * d * d
    cell[_SUM4] += w * d * d * d * d


@compiled
def _sum_by_sample(block: Array, groups: Array, weights: Array, sums: Array) -> None:
    for sample in range(block.shape[0]):
        if groups[sample] >= 0:
            for gene in range(block.shape[1]):
                if not np.isnan(block[sample, gene]):
                    _add(sums[:, groups[sample], gene], float(block[sample, gene]), weights[sample])


@compiled
def _sum_stored(
    data: Array, indices: Array, starts: Array, by_gene: bool, groups: Array, weights: Array, cells: Array
) -> None:
    for line in range(len(starts) - 1):
        for k in range(starts[line], starts[line + 1]):
            gene, sample = (line, np.int64(indices[k])) if by_gene else (np.int64(indices[k]), line)
            if groups[sample] < 0:
                continue
            cell, w = cells[groups[sample], gene], weights[sample]
            if np.isnan(data[k]):
                cell[_ABSENT] += w
                cell[_ABSENT_SQUARES] += w * w
            else:
                _add(cell, float(data[k]), w)
