"""Choosing and ordering pairs by strength. Ties follow ``rank``, each gene's place among the sorted labels."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from xshrink.kernels.arrays import Array, joined
from xshrink.kernels.jit import compiled, frozen


class Pairs(NamedTuple):
    """Positions of two genes, and their value."""

    first: Array
    second: Array
    value: Array

    def take(self, which: Any) -> "Pairs":
        return Pairs(self.first[which], self.second[which], self.value[which])


NO_PAIRS = Pairs(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))


def join_pairs(parts: Iterable[Pairs]) -> Pairs:
    return joined([NO_PAIRS, *parts])


def _label_keys(pairs: Pairs, rank: Array) -> Array:
    a, b = rank[pairs.first].astype(np.int64), rank[pairs.second].astype(np.int64)
    keys: Array = np.minimum(a, b) * len(rank) + np.maximum(a, b)
    return keys


def strongest_first(pairs: Pairs, rank: Array, tie: float) -> Array:
    """The order of the pairs by falling strength."""
    return falling(np.abs(pairs.value), lambda among: _label_keys(pairs.take(among), rank), tie)


def falling(values: Array, keys_of: Callable[[Array], Array], tie: float) -> Array:
    """Positions by falling value. Those that are tied follow ``keys_of(positions)``."""
    order = np.argsort(-values)
    steps = -np.diff(values[order], prepend=np.inf, append=-np.inf) > tie
    tied = np.flatnonzero(~(steps[:-1] & steps[1:]))
    among = order[tied]
    order[tied] = among[np.lexsort((keys_of(among), np.cumsum(steps[:-1])[tied]))]
    return order


def strongest(pairs: Pairs, count: int, rank: Array, tie: float) -> Pairs:
    """The ``count`` strongest pairs, in no order."""
    if len(pairs.value) <= count:
        return pairs
    strength = np.abs(pairs.value)
    cut = np.partition(strength, -count)[-count]
    keep = strength > cut + tie
    tied = np.flatnonzero(~keep & (strength >= cut - tie))
    room = count - np.count_nonzero(keep)
    keep[tied[np.argpartition(_label_keys(pairs.take(tied), rank), room - 1)[:room]]] = True
    return pairs.take(keep)


def cells_above(values: Array, row_floor: Array, column_floor: Array) -> Array:
    """Flat positions of the cells whose strength reaches their row's or their column's floor."""
    found = np.empty(values.size + 1, np.int32)
    rows, columns = (np.nextafter(floor.astype(values.dtype), -np.inf) for floor in (row_floor, column_floor))
    return found[: _scan(frozen(values), rows, columns, found)]


@compiled
def _scan(values: Array, row_floor: Array, column_floor: Array, found: Array) -> int:
    count, width = 0, values.shape[1]
    for i in range(values.shape[0]):
        floor = row_floor[i]
        for start in range(0, width, 128):
            cells, floors = values[i, start : start + 128], column_floor[start : start + 128]
            hit = False
            for j in range(len(cells)):
                hit |= (abs(cells[j]) > floor) | (abs(cells[j]) > floors[j])
            if hit:
                for j in range(len(cells)):
                    found[count] = i * width + start + j
                    count += (abs(cells[j]) > floor) | (abs(cells[j]) > floors[j])
    return count


class Partners:
    """Each gene's ``k`` strongest partners so far, as heaps with the weakest on top."""

    def __init__(self, n_rows: int, k: int, rank: Array, tie: float) -> None:
        self.genes = np.full((n_rows, k), -1, np.int32)
        self.values = np.zeros((n_rows, k))
        self._rank, self._tie = frozen(rank, np.int32), tie

    def weakest(self, rows: Array) -> Array:
        """The strength that a new partner must reach; 0 while there is room."""
        strength: Array = np.abs(self.values[rows, 0])
        return strength

    def offer(self, rows: Array, genes: Array, values: Array) -> None:
        offered = frozen(rows, np.int32), frozen(genes, np.int32), frozen(values)
        _offer(self.genes, self.values, *offered, self._rank, self._tie)

    def sorted(self) -> tuple[Array, Array]:
        """Genes and values, strongest first, padded with -1 and 0. This ends the heaps."""
        _sort_heaps(self.genes, self.values, self._rank, self._tie)
        return self.genes, self.values


@compiled
def _weaker(gene: int, value: float, other: int, other_value: float, rank: Array, tie: float) -> bool:
    if gene < 0 or other < 0:
        return other >= 0
    gap = abs(value) - abs(other_value)
    return bool(gap < 0 if abs(gap) > tie else rank[gene] > rank[other])


@compiled
def _sink(genes: Array, values: Array, size: int, gene: int, value: float, rank: Array, tie: float) -> None:
    """Put a partner in the place of the top of a heap."""
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and _weaker(genes[child + 1], values[child + 1], genes[child], values[child], rank, tie):
            child += 1
        if not _weaker(genes[child], values[child], gene, value, rank, tie):
            break
        genes[at], values[at] = genes[child], values[child]
        at = child
    genes[at], values[at] = gene, value


@compiled
def _offer(genes: Array, values: Array, rows: Array, new: Array, new_values: Array, rank: Array, tie: float) -> None:
    for k in range(len(rows)):
        row = rows[k]
        if _weaker(genes[row, 0], values[row, 0], new[k], new_values[k], rank, tie):
            _sink(genes[row], values[row], genes.shape[1], new[k], new_values[k], rank, tie)


@compiled
def _sort_heaps(genes: Array, values: Array, rank: Array, tie: float) -> None:
    for row in range(genes.shape[0]):
        size = int((genes[row] >= 0).sum())
        if size < genes.shape[1]:  # most rows have few partners, and a heap of those alone sorts far sooner
            found, found_values = genes[row].copy(), values[row].copy()
            genes[row], values[row] = -1, 0
            for k in range(len(found)):
                if found[k] >= 0:
                    _sink(genes[row], values[row], size, found[k], found_values[k], rank, tie)
        for last in range(size - 1, 0, -1):
            gene, value = genes[row, last], values[row, last]
            genes[row, last], values[row, last] = genes[row, 0], values[row, 0]
            _sink(genes[row], values[row], last, gene, value, rank, tie)
