"""Contingency tables of binned genes.

One gene is counted against 64 others at once. A sample of those is a vector of 64 bytes, each with one bit
set for its gene's bin. A row of all 64 tables is then the sum, bit by bit, of the vectors of the samples in
one bin of the single gene, which carry-save adders form in about two instructions a vector. Bin 0 is each
gene's fullest and is never visited, as its cells follow from the margins; so sparse genes cost little.
"""

from typing import Any

import numpy as np

from xshrink.kernels.arrays import Array
from xshrink.kernels.jit import compiled
from xshrink.kernels.vectors import LANES, inlined, load, repeated, store, store_counts

_STEP = 16  # samples added at a time
_MOST = 240  # samples before the eight bits of the counters could overflow


@compiled
def bin_sizes(codes: Array, n: int, bins: int) -> Array:
    """The number of each gene's first ``n`` samples in every bin."""
    sizes = np.zeros((len(codes), bins), np.int32)
    for gene in range(len(codes)):
        row, last = codes[gene, :n], np.uint8(0)
        for s in range(n):
            last = max(last, row[s])
        sizes[gene, 0] = n
        for b in range(1, last + 1):
            size, code = np.int32(0), np.uint8(b)
            for s in range(n):
                size = np.int32(size + (row[s] == code))
            sizes[gene, b] = size
            sizes[gene, 0] -= size
    return sizes


@compiled
def samples_by_bin(codes: Array, sizes: Array, n: int) -> tuple[Array, Array]:
    """The samples in each gene's bins after the first, padded with ``n``, and where each bin's list ends."""
    ends, total = np.empty(sizes.shape, np.int64), 0
    for gene in range(len(sizes)):
        ends[gene, 0] = total
        for b in range(1, sizes.shape[1]):
            total += (sizes[gene, b] + _STEP - 1) // _STEP * _STEP
            ends[gene, b] = total
    samples, place = np.full(total + 1, n, np.uint32), np.empty(sizes.shape[1], np.uint64)
    for gene in range(len(sizes)):
        place[0] = total  # a spare cell takes bin 0, which saves a branch
        for b in range(1, sizes.shape[1]):
            place[b] = ends[gene, b - 1]
        row = codes[gene]
        if 4 * sizes[gene, 0] > 3 * n:  # unless the branch is easy to predict
            for s in range(n):
                if row[s]:
                    samples[place[row[s]]] = s
                    place[row[s]] += np.uint64(1)
            continue
        for s in range(n):
            code = row[s]
            samples[place[code]] = s
            place[code] += np.uint64(code > 0)
    return samples, ends


@compiled
def one_hot(codes: Array, n: int, out: Array) -> None:
    """Fill ``out[v, sample, gene]`` with one bit for each of the bins 8 v + 1 to 8 v + 8."""
    bit = np.zeros(256, np.uint8)
    for v in range(len(out)):
        for code in range(256):
            bit[code] = 1 << (code - 1) % 8 if (code - 1) // 8 == v else 0
        for start in range(0, n, 256):
            part = out[v, start : min(start + 256, n)]
            for gene in range(len(codes)):
                row = codes[gene, start:]
                for s in range(len(part)):
                    part[s, gene] = bit[row[s]]


@inlined
def _add(a: Any, b: Any, c: Any) -> tuple[Any, Any]:
    """The low and high bits of a + b + c."""
    odd = a ^ b
    return odd ^ c, (a & b) | (odd & c)


@inlined
def _add_four(hot: Array, samples: Array, at: int, ones: Any, twos: Any) -> tuple[Any, Any, Any]:
    first = np.uint64(at)  # unsigned, or numba tests every index for a sign
    a, b = samples[first], samples[first + np.uint64(1)]
    c, d = samples[first + np.uint64(2)], samples[first + np.uint64(3)]
    ones, x = _add(load(hot, a * LANES), load(hot, b * LANES), ones)
    ones, y = _add(load(hot, c * LANES), load(hot, d * LANES), ones)
    twos, fours = _add(x, y, twos)
    return ones, twos, fours


@inlined
def _exchange(a: Any, b: Any, shift: int, mask: int) -> tuple[Any, Any]:
    moved = ((a >> shift) ^ b) & mask
    return a ^ (moved << shift), b ^ moved


@inlined
def add_counts(hot: Array, samples: Array, start: int, stop: int, tables: Array, at: int) -> None:
    """Count the bits of ``hot`` over ``samples[start:stop]`` into 8 x 64 cells from flat position ``at``."""
    for first in range(start, max(stop, start + 1), _MOST):
        p0 = p1 = p2 = p3 = p4 = p5 = p6 = p7 = repeated(0, hot)  # bit k of every counter is in pk
        for s in range(first, min(first + _MOST, stop), _STEP):
            p0, p1, a = _add_four(hot, samples, s, p0, p1)
            p0, p1, b = _add_four(hot, samples, s + 4, p0, p1)
            p2, c = _add(a, b, p2)
            p0, p1, a = _add_four(hot, samples, s + 8, p0, p1)
            p0, p1, b = _add_four(hot, samples, s + 12, p0, p1)
            p2, d = _add(a, b, p2)
            p3, carry = _add(c, d, p3)
            p4, carry = p4 ^ carry, p4 & carry
            p5, carry = p5 ^ carry, p5 & carry
            p6, p7 = p6 ^ carry, p7 | (p6 & carry)
        # Transposing 8 x 8 bits in every byte leaves the counts of bin k in pk.
        p0, p1 = _exchange(p0, p1, 1, 0x5555555555555555)
        p2, p3 = _exchange(p2, p3, 1, 0x5555555555555555)
        p4, p5 = _exchange(p4, p5, 1, 0x5555555555555555)
        p6, p7 = _exchange(p6, p7, 1, 0x5555555555555555)
        p0, p2 = _exchange(p0, p2, 2, 0x3333333333333333)
        p1, p3 = _exchange(p1, p3, 2, 0x3333333333333333)
        p4, p6 = _exchange(p4, p6, 2, 0x3333333333333333)
        p5, p7 = _exchange(p5, p7, 2, 0x3333333333333333)
        p0, p4 = _exchange(p0, p4, 4, 0x0F0F0F0F0F0F0F0F)
        p1, p5 = _exchange(p1, p5, 4, 0x0F0F0F0F0F0F0F0F)
        p2, p6 = _exchange(p2, p6, 4, 0x0F0F0F0F0F0F0F0F)
        p3, p7 = _exchange(p3, p7, 4, 0x0F0F0F0F0F0F0F0F)
        store_counts(tables, at, p0, first > start)
        store_counts(tables, at + LANES, p1, first > start)
        store_counts(tables, at + 2 * LANES, p2, first > start)
        store_counts(tables, at + 3 * LANES, p3, first > start)
        store_counts(tables, at + 4 * LANES, p4, first > start)
        store_counts(tables, at + 5 * LANES, p5, first > start)
        store_counts(tables, at + 6 * LANES, p6, first > start)
        store_counts(tables, at + 7 * LANES, p7, first > start)


@inlined
def complete(tables: Array, row_sizes: Array, column_sizes: Array, n_rows: int, n_columns: int) -> None:
    """Fill row 0 and column 0 of ``tables[a, b, lane]`` from the margins."""
    stride = tables.shape[1] * LANES
    for j in range(0, LANES, LANES // 4):  # no count is negative, so a word subtracts as its two halves do
        for a in range(1, n_rows):
            rest = repeated(row_sizes[a] * (2**32 + 1), tables)
            for b in range(1, n_columns):
                rest = rest - load(tables, a * stride + b * LANES + j)
            store(tables, a * stride + j, rest)
        for b in range(n_columns):
            rest = load(column_sizes, b * LANES + j)
            for a in range(1, n_rows):
                rest = rest - load(tables, a * stride + b * LANES + j)
            store(tables, b * LANES + j, rest)


@compiled
def pair_tables(
    samples: Array, ends: Array, sizes: Array, codes: Array, column_sizes: Array, rows: Array, columns: Array
) -> Array:
    """The tables of single pairs, as (pair, bin of the row's gene, bin of the column's gene)."""
    bins = sizes.shape[1]
    tables = np.zeros((len(rows), bins, bins), np.int32)
    for pair in range(len(rows)):
        i, j = rows[pair], columns[pair]
        other = codes[j]
        for a in range(1, bins):
            counts, members = tables[pair, a], samples[ends[i, a - 1] : ends[i, a - 1] + sizes[i, a]]
            for k in range(len(members)):
                counts[other[members[k]]] += 1
        for b in range(bins):
            rest = column_sizes[j, b]
            for a in range(1, bins):
                rest -= tables[pair, a, b]
            tables[pair, 0, b] = rest
    return tables
