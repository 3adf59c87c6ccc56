"""Counting the values of tiles. The bits of a positive float rise with it, so they serve as a logarithm."""

import numpy as np

from xshrink.kernels.arrays import Array
from xshrink.kernels.jit import compiled, frozen

_GUIDE_BITS = 15

# The histogram splits each power of 2 into 1,024 bins. Its first and last bins also take what lies beyond.
_SHIFT = 52 - 10
_FIRST, _LAST = (int(np.float64(edge).view(np.int64)) >> _SHIFT for edge in (2.0**-40, 2.0**6))
BIN_EDGES = np.append(0.0, (np.arange(_FIRST + 1, _LAST + 2, dtype=np.int64) << _SHIFT).view(np.float64))
_MAGNITUDE, _INFINITY = 2**63 - 1, 0x7FF << 52


def empty_histogram() -> Array:
    """Counts of positive and of negative values whose magnitudes lie between consecutive ``BIN_EDGES``."""
    return np.zeros((2, len(BIN_EDGES) - 1), np.uint32)


def add_to_histogram(counts: Array, values: Array) -> None:
    """NaN is not counted."""
    _add_to_histogram(counts, frozen(values, np.float64).reshape(-1).view(np.int64))


@compiled
def _add_to_histogram(counts: Array, bits: Array) -> None:
    for value in bits:
        magnitude = value & _MAGNITUDE
        if magnitude <= _INFINITY:
            counts[np.uint64(value < 0), np.uint64(min(max(magnitude >> _SHIFT, _FIRST), _LAST) - _FIRST)] += 1


class Intervals:
    """Counts magnitudes by how many of some sorted edges, 0 or more, they reach. A guide shortens each search."""

    def __init__(self, edges: Array) -> None:
        self._edges = frozen(edges, np.float64).view(np.int64)
        self._base = int(self._edges[np.argmax(self._edges > 0)])
        self._shift = max(0, (int(self._edges[-1]) - self._base).bit_length() - _GUIDE_BITS)
        starts = self._base + (np.arange(1, 2**_GUIDE_BITS, dtype=np.int64) << self._shift)
        self._guide = np.concatenate([[0], np.searchsorted(self._edges, starts), [len(edges)]]).astype(np.int32)
        self.counts = np.zeros(len(edges) + 1, np.int64)

    def add(self, values: Array) -> None:
        """NaN is not counted."""
        bits = frozen(values, np.float64).reshape(-1).view(np.int64)
        _add_to_intervals(self.counts, bits, self._edges, self._guide, self._base, self._shift)


@compiled
def _add_to_intervals(counts: Array, bits: Array, edges: Array, guide: Array, base: int, shift: int) -> None:
    for value in bits:
        magnitude = value & _MAGNITUDE
        if magnitude > _INFINITY:
            continue
        bucket = min(max((magnitude - base) >> shift, 0), len(guide) - 2)
        low, high = guide[bucket], guide[bucket + 1]
        while low < high:
            middle = (low + high) >> 1
            if edges[middle] <= magnitude:
                low = middle + 1
            else:
                high = middle
        counts[low] += 1
