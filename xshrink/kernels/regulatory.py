"""Strengths of pairs, weighed by the roles of their two genes."""

from dataclasses import dataclass
from typing import Any

from xshrink.kernels.arrays import Array
from xshrink.kernels.jit import compiled
from xshrink.kernels.measure import InnerProduct, Measure, ScaledRows


@dataclass
class BetterRole(Measure[ScaledRows]):
    """``|inner[i, j]| * as_regulator[i] * as_target[j]``, in whichever order of the genes gives more."""

    inner: InnerProduct
    as_regulator: Array
    as_target: Array

    def prepare(self, block: Array, genes: Array) -> ScaledRows:
        return self.inner.prepare(block, genes)

    def tile(self, left: ScaledRows, right: ScaledRows) -> Array:
        values = self.inner.tile(left, right)
        _weigh(values, *self._roles(left), *self._roles(right))
        return values

    def _roles(self, side: ScaledRows) -> tuple[Array, Array]:
        return self.as_regulator[side.genes], self.as_target[side.genes]


@compiled
def _weigh(values: Array, row_out: Array, row_in: Array, column_out: Array, column_in: Array) -> None:
    for i in range(values.shape[0]):
        for j in range(values.shape[1]):
            values[i, j] = abs(values[i, j]) * max(row_out[i] * column_in[j], row_in[i] * column_out[j])


@dataclass
class Summed(Measure[tuple[Any, Any]]):
    """The sum of two measures whose operands lie side by side, the first in ``width`` columns."""

    first: Measure[Any]
    second: Measure[Any]
    width: int

    def prepare(self, block: Array, genes: Array) -> tuple[Any, Any]:
        return self.first.prepare(block[:, : self.width], genes), self.second.prepare(block[:, self.width :], genes)

    def tile(self, left: tuple[Any, Any], right: tuple[Any, Any]) -> Array:
        values = self.first.tile(left[0], right[0])
        values += self.second.tile(left[1], right[1])
        return values
