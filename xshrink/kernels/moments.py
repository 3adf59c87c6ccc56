"""Centred moments of each gene within groups of samples, from one read of a dense or sparse block."""

from typing import NamedTuple

import numpy as np

from xshrink.kernels.arrays import Array
from xshrink.kernels.jit import compiled, floating, frozen
from xshrink.kernels.sparse import Block, SparseBlock
from xshrink.kernels.storage import is_column_major

# Powers are summed around the first value met: that survives any offset, and a constant gives exact zeros.
# A sparse gene's running sums fill one cache line.
_SHIFT, _WEIGHT, _SUM1, _SUM2, _SUM3, _SUM4, _ABSENT, _ABSENT_SQUARES = range(8)
_TILE = 2056  # genes summed at once in sample-major data; not a power of two, whose rows would share cache sets
_CACHED_CELLS = 2**15  # sparse sums of genes and groups that are kept at once
_Centred = tuple[float, float, float, float, float]  # weight, mean, m2, m3, m4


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
    out = np.empty((len(Moments._fields), n_groups, len(block)))
    if isinstance(block, SparseBlock):
        matrix = block.matrix
        stored = frozen(floating(matrix.data)), frozen(matrix.indices), frozen(matrix.indptr, np.int64)
        totals = np.stack([np.bincount(groups + 1, w, n_groups + 1)[1:] for w in (weights, weights**2)], dtype=float)
        if matrix.format == "csr":
            _sparse_by_gene(*stored, groups, weights, totals, out)
        else:
            batch = min(n_groups, max(1, _CACHED_CELLS // max(1, len(block))))
            _sparse_by_sample(
                *stored, *_members(groups // batch, weights, -(-n_groups // batch)), groups, batch, totals, out
            )
    elif is_column_major(block):
        _dense_by_sample(frozen(floating(block).T), *_members(groups, weights, n_groups), out)
    else:
        _dense_by_gene(frozen(floating(block)), *_members(groups, weights, n_groups), out)
    return Moments(*out)


def merge_moments(a: Moments, b: Moments) -> Moments:
    """The moments of two sets of samples together (Pébay 2008)."""
    fields = np.broadcast_arrays(*a, *b)
    flat = tuple(frozen(field, np.float64).reshape(-1) for field in fields)
    out = np.empty((len(a), fields[0].size))
    _merge(flat[: len(a)], flat[len(a) :], out)
    return Moments(*out.reshape(len(a), *fields[0].shape))


def split_groups(moments: Moments) -> list[Moments]:
    """Each group's own moments, whose fields are vectors."""
    return [Moments(*fields) for fields in zip(*moments, strict=True)]


def moments_bytes(n_genes: int, n_groups: int) -> int:
    return 8 * len(Moments._fields) * n_genes * n_groups


def _members(groups: Array, weights: Array, n_groups: int) -> tuple[Array, Array, Array]:
    """The samples in order of group, where each group starts among them, and their weights."""
    order = np.argsort(groups, kind="stable")
    return order.astype(np.uint32), np.searchsorted(groups[order], np.arange(n_groups + 1)), weights[order]


@compiled
def _centred(shift: float, weight: float, s1: float, s2: float, s3: float, s4: float) -> _Centred:
    step = s1 / weight if weight > 0 else 0.0
    m2 = s2 - step * s1
    m3 = s3 - step * (3 * s2 - 2 * step * s1)
    m4 = s4 - step * (4 * s3 - step * (6 * s2 - 3 * step * s1))
    return weight, shift + step, 0.0 if m2 < 0 else m2, m3, m4


@compiled
def moved(weight: float, m2: float, m3: float, m4: float, offset: float) -> tuple[float, float, float]:
    """Sums of powers around the point that lies ``offset`` below the mean."""
    spread = weight * offset * offset
    return m2 + spread, m3 + offset * (3 * m2 + spread), m4 + offset * (4 * m3 + offset * (6 * m2 + spread))


@compiled
def _together(a: _Centred, b: _Centred) -> _Centred:
    weight, gap = a[0] + b[0], b[1] - a[1]
    share = b[0] / weight if weight > 0 else 0.0
    a2, a3, a4 = moved(a[0], a[2], a[3], a[4], -gap * share)
    b2, b3, b4 = moved(b[0], b[2], b[3], b[4], gap * (1 - share))
    return weight, a[1] + gap * share if a[0] > 0 else b[1], a2 + b2, a3 + b3, a4 + b4


@compiled
def _merge(a: tuple[Array, ...], b: tuple[Array, ...], out: Array) -> None:
    (a0, a1, a2, a3, a4, a5), (b0, b1, b2, b3, b4, b5) = a, b
    for k in range(out.shape[1]):
        first, second = (a0[k], a2[k], a3[k], a4[k], a5[k]), (b0[k], b2[k], b3[k], b4[k], b5[k])
        out[0, k], out[2, k], out[3, k], out[4, k], out[5, k] = _together(first, second)
        out[1, k] = a1[k] + b1[k]


@compiled
def _put(out: Array, group: int, gene: int, sums: _Centred, weight_squares: float) -> None:
    out[0, group, gene], out[1, group, gene], out[2, group, gene] = sums[0], weight_squares, sums[1]
    out[3, group, gene], out[4, group, gene], out[5, group, gene] = sums[2], sums[3], sums[4]


@compiled
def _terms(value: float, shift: float, weight: float) -> tuple[float, float, float, float, float, float]:
    """One value's part in the sums of weights, squared weights and four powers."""
    w = 0.0 if np.isnan(value) else weight
    d = 0.0 if np.isnan(value) else value - shift
    return w, w * w, w * d, w * d * d, w * d * d * d, w * d * d * d * d


@compiled
def _dense_by_gene(block: Array, order: Array, starts: Array, weights: Array, out: Array) -> None:
    # The inner loops make no slices, whose reference counts would cost more than a small group's sums.
    gathered = np.empty(len(order), block.dtype)  # a gather within the loop of sums would keep it from vectorising
    for gene in range(block.shape[0]):
        for k in range(np.uint64(starts[0]), np.uint64(len(order))):
            gathered[k] = block[gene, order[k]]
        for group in range(len(starts) - 1):
            start, stop = np.uint64(starts[group]), np.uint64(starts[group + 1])
            w1 = w2 = s1 = s2 = s3 = s4 = shift = 0.0
            for k in range(start, stop):
                if not np.isnan(gathered[k]):
                    shift = np.float64(gathered[k])
                    break
            for k in range(start, stop):
                t = _terms(np.float64(gathered[k]), shift, weights[k])
                w1, w2, s1, s2, s3, s4 = w1 + t[0], w2 + t[1], s1 + t[2], s2 + t[3], s3 + t[4], s4 + t[5]
            _put(out, group, gene, _centred(shift, w1, s1, s2, s3, s4), w2)


@compiled
def _dense_by_sample(block: Array, order: Array, starts: Array, weights: Array, out: Array) -> None:
    sums = np.empty(7 * _TILE)  # flat, so that the compiler sees that its rows do not overlap
    for group in range(len(starts) - 1):
        start, stop = starts[group], starts[group + 1]
        for left in range(0, block.shape[1], _TILE):
            width = min(_TILE, block.shape[1] - left)
            sums[:] = 0
            for k in range(width):
                for member in range(start, stop):
                    if not np.isnan(block[order[member], left + k]):
                        sums[6 * _TILE + k] = block[order[member], left + k]
                        break
            for first in range(start, stop, 2):  # two samples for each visit to the sums
                second = min(first + 1, stop - 1)
                a, b = block[order[first], left:], block[order[second], left:]
                weight_a, weight_b = weights[first], weights[second] if second > first else 0.0
                for k in range(min(width, _TILE)):
                    s = _terms(np.float64(a[k]), sums[6 * _TILE + k], weight_a)
                    t = _terms(np.float64(b[k]), sums[6 * _TILE + k], weight_b)
                    for field in range(6):
                        sums[field * _TILE + k] += s[field] + t[field]
            w1, w2, s1, s2, s3, s4, shift = sums.reshape(7, _TILE)
            for k in range(width):
                _put(out, group, left + k, _centred(shift[k], w1[k], s1[k], s2[k], s3[k], s4[k]), w2[k])


@compiled
def _add(cells: Array, at: int | np.uint64, value: float, w: float) -> None:
    if np.isnan(value):
        cells[at, _ABSENT] += w
        cells[at, _ABSENT_SQUARES] += w * w
        return
    shift = cells[at, _SHIFT] if cells[at, _WEIGHT] > 0 else value
    d = value - shift
    cells[at, _SHIFT] = shift
    cells[at, _WEIGHT] += w
    cells[at, _SUM1] += w * d
    cells[at, _SUM2] += w * d * d
    cells[at, _SUM3] += w * d * d * d
    cells[at, _SUM4] += w * d * d * d * d


@compiled
def _with_zeros(cells: Array, at: int, total: float, total_squares: float) -> tuple[_Centred, float]:
    """The moments of the stored values and of the zeros, which make up the rest of the group."""
    weight = cells[at, _WEIGHT]
    stored = _centred(cells[at, _SHIFT], weight, cells[at, _SUM1], cells[at, _SUM2], cells[at, _SUM3], cells[at, _SUM4])
    zeros = total - weight - cells[at, _ABSENT]
    sums = _together(stored, (zeros if zeros > 1e-12 * total else 0.0, 0.0, 0.0, 0.0, 0.0))
    return sums, total_squares - cells[at, _ABSENT_SQUARES] if sums[0] > 0 else 0.0


@compiled
def _sparse_by_gene(
    data: Array, samples: Array, lines: Array, groups: Array, weights: Array, totals: Array, out: Array
) -> None:
    cells = np.empty((out.shape[1], 8))
    for gene in range(len(lines) - 1):
        cells[:] = 0
        for k in range(lines[gene], lines[gene + 1]):
            if groups[samples[k]] >= 0:
                _add(cells, groups[samples[k]], np.float64(data[k]), weights[samples[k]])
        for group in range(len(cells)):
            _put(out, group, gene, *_with_zeros(cells, group, totals[0, group], totals[1, group]))


@compiled
def _sparse_by_sample(
    data: Array,
    genes: Array,
    lines: Array,
    order: Array,
    starts: Array,
    weights: Array,
    groups: Array,
    batch: int,
    totals: Array,
    out: Array,
) -> None:
    n_genes = out.shape[2]
    room = np.empty(8 * batch * n_genes + 8)
    first = -np.int64(room.ctypes.data) // 8 % 8  # each gene on a cache line of its own
    cells = room[first : first + 8 * batch * n_genes].reshape(-1, 8)
    for number in range(len(starts) - 1):
        cells[:] = 0
        for member in range(starts[number], starts[number + 1]):
            w, own = weights[member], np.uint64(groups[order[member]] % batch * n_genes)
            for k in range(np.uint64(lines[order[member]]), np.uint64(lines[order[member] + 1])):
                _add(cells, own + np.uint64(genes[k]), np.float64(data[k]), w)
        for group in range(number * batch, min((number + 1) * batch, out.shape[1])):
            for gene in range(n_genes):
                at = group % batch * n_genes + gene
                _put(out, group, gene, *_with_zeros(cells, at, totals[0, group], totals[1, group]))
