"""What the sweep needs to know about a symmetric measure on pairs of genes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from xshrink.kernels.arrays import Array
from xshrink.kernels.design import dot
from xshrink.kernels.jit import compiled, frozen

TIE = 1e-12
Side = TypeVar("Side")


class Screen(NamedTuple):
    """Rough values of a tile. Each is off by at most its row's error, and at most its column's."""

    values: Array
    row_error: Any
    column_error: Any


class Measure(ABC, Generic[Side]):
    """Turns two blocks of per-gene operands into a tile of values."""

    tie: float = TIE  # values this close are equal, and one this small is zero

    @abstractmethod
    def prepare(self, block: Array, genes: Array) -> Side:
        """One side of a tile, from the operand rows of the genes at these positions."""

    @abstractmethod
    def tile(self, left: Side, right: Side) -> Array:
        """All values in float64, as a new C-ordered array."""

    def screen(self, left: Side, right: Side) -> Screen | None:
        """A cheaper tile for rejecting pairs, if there is one."""
        return None

    def pairs(self, left: Side, right: Side, rows: Array, columns: Array) -> Array:
        """The float64 values of the pairs that passed the screen; no gene is paired with itself."""
        values: Array = self.tile(left, right)[rows, columns]
        return values


class ScaledRows(NamedTuple):
    rows: Array
    scale: Array
    genes: Array
    lengths: Array  # of the scaled rows
    single: Array  # the scaled rows in float32


@dataclass
class InnerProduct(Measure[ScaledRows]):
    """``sign * scale[i] * scale[j] * (row i . row j)``, with a given diagonal."""

    scale: Array
    diagonal: Array
    sign: float = 1.0
    tie: float = TIE

    def prepare(self, block: Array, genes: Array) -> ScaledRows:
        rows, scale, single = frozen(block), self.scale[genes], np.empty(block.shape, np.float32)
        return ScaledRows(rows, scale, genes, _scale_rows(rows, scale, single), single)

    def tile(self, left: ScaledRows, right: ScaledRows) -> Array:
        values: Array = left.rows @ right.rows.T
        _finish(
            values,
            self.sign * left.scale,
            right.scale,
            *map(frozen, (left.genes, right.genes, self.diagonal)),
        )
        return values

    def screen(self, left: ScaledRows, right: ScaledRows) -> Screen | None:
        longest_left, longest_right = left.lengths.max(), right.lengths.max()
        if not (1e-12 < longest_left < 1e12 and longest_right < 1e12):  # float32 would leave its range
            return None
        # The worst case for a float32 dot product, whatever the order of its sum.
        rounding = (left.rows.shape[1] + 4) * 2.0**-24
        errors = rounding * longest_right * left.lengths, rounding * longest_left * right.lengths
        return Screen(left.single @ right.single.T, *errors)

    def pairs(self, left: ScaledRows, right: ScaledRows, rows: Array, columns: Array) -> Array:
        if len(rows) > len(left.rows) * len(right.rows) // 8:  # BLAS does the whole tile sooner
            return super().pairs(left, right, rows, columns)
        values: Array = paired_dots(left.rows, right.rows, rows, columns)
        values *= self.sign * left.scale[rows] * right.scale[columns]
        return values


@compiled
def paired_dots(left: Array, right: Array, rows: Array, columns: Array) -> Array:
    values = np.empty(len(rows))
    for k in range(len(rows)):
        values[k] = dot(left[rows[k]], right[columns[k]])
    return values


@compiled
def _scale_rows(rows: Array, scale: Array, out: Array) -> Array:
    lengths = np.empty(len(rows))
    for i in range(rows.shape[0]):
        lengths[i] = np.sqrt(dot(rows[i], rows[i])) * scale[i]
        for k in range(rows.shape[1]):
            out[i, k] = rows[i, k] * scale[i]
    return lengths


@compiled
def _finish(values: Array, left: Array, right: Array, rows: Array, columns: Array, diagonal: Array) -> None:
    for i in range(values.shape[0]):
        own = diagonal[rows[i]]
        for j in range(values.shape[1]):
            values[i, j] = own if rows[i] == columns[j] else values[i, j] * (left[i] * right[j])
