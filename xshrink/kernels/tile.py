"""One tile of a sweep, as its consumers see it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from xshrink.kernels.arrays import Array
from xshrink.kernels.measure import Measure, Screen
from xshrink.kernels.selection import Pairs, cells_above


@dataclass
class Tile:
    """The values of genes ``rows`` against genes ``columns``.

    Cells in ``skipped`` are a gene against itself, or a pair that the sweep visits elsewhere.
    """

    measure: Measure[Any]
    left: Any
    right: Any
    rows: Array
    columns: Array
    skipped: Array | None = None

    def whole(self) -> Array:
        """Every cell in float64, the skipped ones too."""
        return self.measure.tile(self.left, self.right)

    def values(self) -> Array:
        """Every cell in float64, with NaN in the skipped ones."""
        return self._blanked(self.whole())

    def _blanked(self, values: Array) -> Array:
        if self.skipped is not None:
            np.putmask(values, self.skipped, np.nan)
        return values

    def above(self, row_floor: Any, column_floor: Any = np.inf, *, each: int = 0, most: int = 0) -> Pairs:
        """The non-zero pairs whose strength reaches their row's or their column's floor, ties included.

        A caller that keeps only ``each`` pairs of a gene, or ``most`` in all, may not be given the others.
        """
        screen = self.measure.screen(self.left, self.right)
        rough, row_error, column_error = screen or Screen(self.whole(), 0.0, 0.0)
        rough, tie = self._blanked(rough), self.measure.tie

        def scan() -> Array:
            rows = np.maximum(row_floor - tie, tie) - row_error
            columns = np.maximum(column_floor - tie, tie) - column_error
            return cells_above(rough, rows, columns)

        row_floor = np.broadcast_to(row_floor, len(self.rows))
        column_floor = np.broadcast_to(column_floor, len(self.columns))
        cells = scan()
        if 0 < 2 * most < len(cells):
            cut = np.partition(np.abs(rough.ravel()[cells]), -most)[-most]
            row_floor = np.maximum(row_floor, float(cut) - np.max(row_error))
            cells = scan()
        if 0 < 2 * each * sum(rough.shape) < len(cells):
            row_floor = np.maximum(row_floor, _kth_strongest(rough, each) - row_error)
            column_floor = np.maximum(column_floor, _kth_strongest(rough.T, each) - column_error)
            cells = scan()
        i, j = np.divmod(cells, np.int32(len(self.columns)))
        value = rough[i, j] if screen is None else self.measure.pairs(self.left, self.right, i, j)
        strength = np.abs(value)
        keep = (strength >= np.minimum(row_floor[i], column_floor[j]) - tie) & (strength > tie)
        return Pairs(self.rows[i[keep]], self.columns[j[keep]], value[keep])


def _kth_strongest(values: Array, k: int) -> Array:
    """A lower bound on each row's k-th largest strength: the k-th largest among the maxima of its parts."""
    if values.shape[1] < k:
        return np.zeros(len(values))
    strength = np.abs(values)
    while (half := strength.shape[1] // 2) >= 4 * k:
        strength = np.fmax(strength[:, :half], strength[:, half : 2 * half])
    return np.partition(np.fmax(strength, 0, order="C"), -k, axis=1)[:, -k].astype(np.float64)
