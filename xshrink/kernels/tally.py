"""The distribution of many statistics: all of their values, or a fine histogram that stands in for them."""

from typing import Protocol

import numpy as np

from xshrink.kernels.arrays import Array
from xshrink.kernels.counting import BIN_EDGES


class Tally(Protocol):
    """All but ``spread`` concern absolute values."""

    total: int

    def spread(self) -> float:
        """The interquartile range."""

    def quantile(self, share: float) -> float: ...

    def count_below(self, limits: Array | float) -> Array: ...

    def up_to(self, limit: float) -> tuple[Array, Array]:
        """The values that do not exceed the limit, and how often each occurs."""

    def steps(self) -> tuple[Array, Array]:
        """Falling values, and exactly how many reach each."""


class Values:
    def __init__(self, values: Array) -> None:
        self.total, self._values, self._sorted = len(values), values, np.sort(np.abs(values))

    def spread(self) -> float:
        return float(np.ptp(np.quantile(self._values, [0.25, 0.75])))

    def quantile(self, share: float) -> float:
        return float(np.quantile(self._sorted, share))

    def count_below(self, limits: Array | float) -> Array:
        return np.asarray(np.searchsorted(self._sorted, limits))

    def up_to(self, limit: float) -> tuple[Array, Array]:
        kept = self._sorted[: np.searchsorted(self._sorted, limit, "right")]
        return kept, np.ones(len(kept))

    def steps(self) -> tuple[Array, Array]:
        return self._sorted[::-1], np.arange(1, self.total + 1)


class Histogram:
    """Counts of positive and of negative values between ``BIN_EDGES``, taken as spread evenly within a bin."""

    def __init__(self, counts: Array) -> None:
        self._signed, self._counts = counts, counts.sum(axis=0)
        self._below = np.append(0, np.cumsum(self._counts))
        self.total = int(self._below[-1])

    def spread(self) -> float:
        edges = np.append(-BIN_EDGES[:0:-1], BIN_EDGES)
        below = np.cumsum(np.concatenate([[0], self._signed[1, ::-1], self._signed[0]]))
        return float(np.ptp(np.interp([0.25 * self.total, 0.75 * self.total], below, edges)))

    def quantile(self, share: float) -> float:
        return float(np.interp(share * self.total, self._below, BIN_EDGES))

    def count_below(self, limits: Array | float) -> Array:
        return np.asarray(np.interp(limits, BIN_EDGES, self._below))

    def up_to(self, limit: float) -> tuple[Array, Array]:
        edges = np.append(BIN_EDGES[: np.searchsorted(BIN_EDGES, limit)], limit)
        return (edges[:-1] + edges[1:]) / 2, np.diff(self.count_below(edges))

    def steps(self) -> tuple[Array, Array]:
        filled = np.flatnonzero(self._counts)[::-1]
        return BIN_EDGES[filled], self.total - self._below[filled]
