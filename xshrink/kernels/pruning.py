"""The data-processing inequality on strengths rounded to 16-bit levels.

A pair falls if some witness is closer to both its genes. Levels settle nearly every pair with certainty, and
say which witnesses must be looked at in float64 for the rest. Level 0 is no strength at all.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xshrink.kernels.arrays import Array
from xshrink.kernels.jit import compiled, frozen

_NEVER = 2**16 - 1  # above every level
_DROPPED = 42  # bits of a float64, which leaves ten of its fraction: steps of at most 0.1%
_ONE = 1023 << 10


def levels_of(values: Array, tie: float) -> Array:
    levels = np.empty(values.shape, np.uint16)
    _round(frozen(values).ravel(), 1 / tie, levels.ravel())
    return levels


@compiled
def _round(values: Array, scale: float, levels: Array) -> None:
    for k in range(len(values)):
        steps = (np.float64(abs(values[k]) * scale).view(np.int64) >> _DROPPED) - _ONE + 1
        levels[k] = min(max(steps, 0), _NEVER - 1)


@dataclass(frozen=True)
class Rule:
    """A pair falls if its strength is below (1 - tolerance) times its best witness's, by more than a tie.

    ``error`` is how far the values that were rounded may be off.
    """

    tolerance: float
    threshold: float
    tie: float
    error: float

    def keeps(self, strength: Array, witness: Array) -> Array:
        bar = np.maximum((1 - self.tolerance) * witness, self.threshold)
        keeps: Array = (strength >= bar - self.tie) & (strength > self.tie)
        return keeps

    def bars(self) -> "Bars":
        edges = ((np.arange(_NEVER + 1) + _ONE - 1) << _DROPPED).view(np.float64) * self.tie
        low, high = edges[:-1] * (1 - 1e-9) - self.error, edges[1:] * (1 + 1e-9) + self.error
        high[-1] = np.finfo(float).max
        share = 1 - self.tolerance
        sure = np.searchsorted(share * low, high + self.tie, "right")
        maybe = np.searchsorted(share * high, low + self.tie, "left")
        sure[0] = 0
        sure[high < self.threshold - self.tie] = 0
        return Bars(sure.astype(np.uint16), np.maximum(maybe, 1).astype(np.uint16))


class Bars(NamedTuple):
    """For each level of a pair, the level from which a witness surely prunes it, and from which it may."""

    sure: Array  # 0 for a pair that is no edge anyway
    maybe: Array


def transposed(levels: Array) -> Array:
    out = np.empty(levels.shape[::-1], np.uint16)
    _transpose(frozen(levels), out)
    return out


@compiled
def _transpose(levels: Array, out: Array) -> None:
    for top in range(0, levels.shape[0], 256):
        for left in range(0, levels.shape[1], 32):
            for j in range(left, min(left + 32, levels.shape[1])):
                source, target = levels[top : top + 256, j], out[j, top:]
                for i in range(len(source)):
                    target[i] = source[i]


def strongest_lists(levels: Array, length: int) -> Array:
    """For each row, its ``length`` highest levels in falling order, and then their columns. Level 0 pads."""
    lists = np.zeros((len(levels), 2 * length), np.uint32)
    _fill_lists(frozen(levels), lists)
    return lists


@compiled
def _fill_lists(levels: Array, lists: Array) -> None:
    length, places = lists.shape[1] // 2, np.zeros(_NEVER + 1, np.int32)
    for gene in range(len(levels)):
        row, top = levels[gene], np.uint16(0)
        for k in range(len(row)):
            top = max(top, row[k])
        cut, filled = np.int64(top) + 1, 0
        places[:cut] = 0
        for k in range(len(row)):
            places[row[k]] += 1
        while cut > 1 and filled < length:  # a counting sort of the top levels only
            cut -= 1
            places[cut], filled = filled, filled + places[cut]
        for k in range(len(row)):
            if row[k] >= cut and places[row[k]] < length:
                place = places[row[k]]
                lists[gene, place], lists[gene, length + place] = row[k], k
                places[row[k]] += 1


def unrefuted(by_witness: Array, lists: Array, first: int, ranks: tuple[Array, Array], bars: Bars) -> Array:
    """The pairs of some witnesses and a panel's genes that the witnesses' own lists do not refute.

    ``by_witness`` holds levels as (witness, gene), and ``lists`` are those of the witnesses from ``first``.
    A pair is looked at if its witness comes before its gene in ``ranks``. The result has a row for each:
    the witness, the gene, and whether the pair is already sure to stay.
    """
    found = np.empty((len(lists) * by_witness.shape[1], 3), np.int32)
    order = frozen(ranks[0], np.int32), frozen(ranks[1], np.int32)
    limits = frozen(bars.sure), frozen(bars.maybe)
    return found[: _unrefuted(frozen(by_witness), frozen(lists), first, *order, *limits, found)].copy()


@compiled
def _unrefuted(
    by_witness: Array,
    lists: Array,
    first: int,
    witness_rank: Array,
    gene_rank: Array,
    sure: Array,
    maybe: Array,
    found: Array,
) -> int:
    length, n, count = lists.shape[1] // 2, by_witness.shape[1], 0
    needed, best = np.empty(n, np.uint16), np.empty(n, np.uint16)
    for i in range(len(lists)):
        own, levels, partners, rank = (
            by_witness[first + i],
            lists[i, :length],
            lists[i, length:],
            witness_rank[first + i],
        )
        for j in range(n):
            needed[j] = sure[own[j]] * np.uint16(rank < gene_rank[j])
        best[:] = 0
        # All genes try each witness together, until so few are left that one at a time is cheaper.
        done, left = 0, n
        while done < length and left > n // 128:
            level, other, left = np.uint16(levels[done]), by_witness[partners[done]], np.int32(0)
            for j in range(n):
                best[j] = max(best[j], min(level, other[j]))
                left = np.int32(left + ((best[j] < needed[j]) & (needed[j] <= level)))
            done += 1
        for j in range(n):
            if best[j] < needed[j]:
                at, closest, bar = done, best[j], maybe[own[j]]
                while at < length and levels[at] >= bar and closest < needed[j]:
                    closest = max(closest, min(np.uint16(levels[at]), by_witness[partners[at], j]))
                    at += 1
                if closest < needed[j]:
                    found[count, 0], found[count, 1] = first + i, j
                    found[count, 2] = closest < bar and levels[length - 1] < bar
                    count += 1
    return count


def best_witnesses(left: Array, right: Array, rows: Array, columns: Array) -> Array:
    """For pairs of whole rows of levels, the highest level that both reach in one place."""
    return _best_witnesses(frozen(left), frozen(right), frozen(rows, np.int32), frozen(columns, np.int32))


@compiled
def _best_witnesses(left: Array, right: Array, rows: Array, columns: Array) -> Array:
    levels = np.empty(len(rows), np.uint16)
    for pair in range(len(rows)):
        a, b, best = left[rows[pair]], right[columns[pair]], np.uint16(0)
        for k in range(len(a)):
            best = max(best, min(a[k], b[k]))
        levels[pair] = best
    return levels
