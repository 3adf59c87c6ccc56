"""Values of scattered pairs of genes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from xshrink.blocks.scratch import fetch
from xshrink.blocks.tasks import run
from xshrink.blocks.tiled import Tiled
from xshrink.kernels.arrays import Array, grouped, spans
from xshrink.kernels.measure import Measure

# Of a measure, two prepared sides, and each pair's places in them.
OfPairs = Callable[[Any, Any, Any, Array, Array], Array]

_TASK_PAIRS = 2**16


class Operand(NamedTuple):
    """A tiled matrix inside a task. Give the task its fields one by one, so that Dask finds the futures."""

    measure: Measure[Any]
    handles: list[Any]
    rows: int

    @classmethod
    def of(cls, matrix: Tiled) -> "Operand":
        return cls(matrix.measure, matrix.operand.handles, matrix.operand.rows)

    def evaluate(self, function: OfPairs, first: Array, second: Array) -> Array:
        """``function`` of each pair, with the genes of only two panels at hand at a time."""
        values = np.empty(len(first))
        for _, among in grouped(first // self.rows):
            left, rows = self._side(first[among])
            for _, within in grouped(second[among] // self.rows):
                right, columns = self._side(second[among[within]])
                values[among[within]] = function(self.measure, left, right, rows[within], columns)
        return values

    def _side(self, genes: Array) -> tuple[Any, Array]:
        genes, places = np.unique(genes, return_inverse=True)
        return self.measure.prepare(fetch(self.handles[genes[0] // self.rows])[genes % self.rows], genes), places


def exact_values(measure: Measure[Any], left: Any, right: Any, rows: Array, columns: Array) -> Array:
    return measure.pairs(left, right, rows, columns)


def evaluate_pairs(matrix: Tiled, function: OfPairs, first: Array, second: Array, label: str) -> Array:
    """``function`` of any number of pairs, in tasks."""
    shares = [
        group[span] for _, group in grouped(first // matrix.operand.rows) for span in spans(len(group), _TASK_PAIRS)
    ]
    tasks = [(*Operand.of(matrix), function, first[share], second[share]) for share in shares]
    values = np.empty(len(first))
    for share, found in zip(shares, run(_evaluate, tasks, label), strict=True):
        values[share] = found
    return values


def _evaluate(measure: Measure[Any], handles: list[Any], rows: int, *job: Any) -> Array:
    return Operand(measure, handles, rows).evaluate(*job)
