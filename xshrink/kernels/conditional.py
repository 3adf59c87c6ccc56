"""Ordinary partial correlations of pairs of genes, given the few neighbours of one end."""

import numpy as np

from xshrink.kernels.arrays import Array
from xshrink.kernels.design import dot, inverse_root, row_squares
from xshrink.kernels.jit import compiled, frozen

_RIDGE = 1e-10
# Conditioning on a near copy of either end would erase any edge. A copy is a gene that leaves at most this
# share of the variance that the other end leaves; a fixed correlation would turn tight modules into cliques.
TWIN = 0.02
_OWN_FACTOR = 0.95  # a large hub is itself a hidden factor, and would vanish with it


def conditional_correlations(
    unit: Array, loadings: Array, near: Array, ends: Array, others: Array
) -> tuple[Array, Array, Array]:
    """For each pair: its correlation, two absolute partial correlations, and the size of the conditioning set.

    The first is given ``near[end]`` (padded with -1). The second also removes the hidden factors
    with these ``loadings``, and is NaN where it does not apply. Inner products of the rows of ``unit`` are
    correlations, and ``ends`` is sorted.
    """
    loadings = frozen(loadings)
    explained = row_squares(loadings)
    rest = inverse_root(np.where(explained < 1 - 1e-12, 1 - explained, 0))
    marginal, partial, given = (
        np.empty(len(ends)),
        np.full((len(ends), 2), np.nan),
        np.empty(len(ends), np.int32),
    )
    near, ends, others = (frozen(genes, np.int32) for genes in (near, ends, others))
    _condition(frozen(unit), loadings, rest, near, ends, others, marginal, partial, given)
    partial[np.maximum(explained[ends], explained[others]) > _OWN_FACTOR, 1] = np.nan
    return marginal, partial, given


@compiled
def _condition(
    unit: Array,
    loadings: Array,
    rest: Array,
    near: Array,
    ends: Array,
    others: Array,
    marginal: Array,
    partial: Array,
    given: Array,
) -> None:
    most, views = near.shape[1] + 1, 2 if loadings.shape[1] else 1
    genes, kept, all_kept = np.empty(most, np.int32), np.empty(most, np.int32), np.empty(most, np.int32)
    among, inverse = np.empty((2, most, most)), np.empty((2, most, most))
    against, spare = np.empty((2, most)), np.empty((most, most))
    size = 0
    for pair in range(len(ends)):
        end, other = ends[pair], others[pair]
        if pair == 0 or end != ends[pair - 1]:
            # The end's neighbours, then the end itself: one factorisation serves nearly all of its pairs.
            size = 0
            for gene in near[end]:
                if gene >= 0:
                    genes[size] = gene
                    size += 1
            genes[size] = end
            size += 1
            for i in range(size):
                all_kept[i] = i
                _correlate(unit, loadings, rest, genes[i], genes, i, against)
                for view in range(views):
                    for j in range(i):
                        among[view, i, j] = among[view, j, i] = against[view, j]
                    among[view, i, i] = 1
            for view in range(views):
                _invert_cholesky(among[view], all_kept, size, inverse[view])
        place = -1
        for i in range(size):
            if genes[i] == other:
                place = i
        if place < 0:
            _correlate(unit, loadings, rest, other, genes, size, against)
        else:
            for view in range(views):
                for i in range(size):
                    against[view, i] = among[view, place, i]
        count, twin = 0, 1 - TWIN * (1 - against[0, size - 1] ** 2) - _RIDGE
        for i in range(size):
            if i == size - 1 or max(against[0, i] ** 2, among[0, size - 1, i] ** 2) < twin:
                kept[count] = i
                count += 1
        marginal[pair], given[pair] = against[0, size - 1], count - 1
        for view in range(views):
            if place >= 0 and count == size - 1:
                length = 0.0
                for i in range(place, size):
                    length += inverse[view, i, place] ** 2
                partial[pair, view] = abs(inverse[view, size - 1, place]) / np.sqrt(length)
            elif count == size:
                partial[pair, view] = _with_last(inverse[view], against[view], kept, count)
            else:
                _invert_cholesky(among[view], kept, count, spare)
                partial[pair, view] = _with_last(spare, against[view], kept, count)


@compiled
def _correlate(unit: Array, loadings: Array, rest: Array, gene: int, genes: Array, count: int, out: Array) -> None:
    """One gene against the first ``count`` of ``genes``, as they are and without the hidden factors."""
    for i in range(count):
        out[0, i] = dot(unit[gene], unit[genes[i]])
        out[1, i] = (out[0, i] - dot(loadings[gene], loadings[genes[i]])) * rest[gene] * rest[genes[i]]


@compiled
def _invert_cholesky(matrix: Array, kept: Array, size: int, out: Array) -> None:
    """The inverse of the lower Cholesky factor of the kept rows and columns, built row by row."""
    for i in range(size):
        left = 1 + _RIDGE
        for j in range(i):
            out[i, j] = 0
        for k in range(i):
            step = 0.0
            for j in range(k + 1):
                step += out[k, j] * matrix[kept[i], kept[j]]
            left -= step * step
            for j in range(k + 1):
                out[i, j] -= step * out[k, j]
        out[i, i] = 1
        scale = 1 / np.sqrt(max(left, _RIDGE))
        for j in range(i + 1):
            out[i, j] *= scale


@compiled
def _with_last(inverse: Array, against: Array, kept: Array, size: int) -> float:
    """The partial correlation of an outside gene with the last kept one, given the others."""
    left, step = 1 + _RIDGE, 0.0
    for k in range(size):
        step = 0.0
        for j in range(k + 1):
            step += inverse[k, j] * against[kept[j]]
        left -= step * step
    return float(abs(step) / np.sqrt(step * step + max(left, _RIDGE)))
