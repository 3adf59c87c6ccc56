"""The one sweep over pairs of genes.

A job is a per-gene operand, a ``Measure`` that makes tiles of it, and a consumer that reduces each tile
inside its task.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from dask.base import tokenize

from xshrink.blocks.checkpoint import Checkpoint
from xshrink.blocks.options import option
from xshrink.blocks.scratch import fetch
from xshrink.blocks.tasks import Arguments, share, stream
from xshrink.blocks.tiled import TILE_SIDE, Tiled
from xshrink.kernels.arrays import Array, spans
from xshrink.kernels.measure import Measure
from xshrink.kernels.tile import Tile

Result = TypeVar("Result")
Consumer = Callable[[Iterator[Tile]], Result]

_BAND = 8  # panels on the left that share each panel on the right while it is warm


def sweep(
    matrix: Tiled,
    consumer_for: Callable[[Array, Array], Consumer[Result]],
    label: str,
    *,
    rows: Array | None = None,
    whole_rows: bool = False,
    skip: Callable[[Array, Array], bool] | None = None,
) -> Iterator[Result]:
    """Visit each pair of genes once, and yield what each task's consumer makes of its tiles.

    ``consumer_for(rows, columns)`` is called here just before a task starts, so it may pass on what earlier
    results showed. With ``rows``, only pairs that have one of those genes (distinct positions) are
    visited, with that gene as the row; ``whole_rows`` then visits a pair of two of them from both sides.

    With the ``checkpoint`` option, results that are arrays, or tuples of them, are kept and reused; for that,
    ``consumer_for`` is also called once for every task beforehand. A job that keeps its own record of
    finished tasks names them by ``skip(rows, columns)`` instead.
    """
    genes = np.arange(matrix.n_genes, dtype=np.int32)
    right = matrix.operand
    if rows is None:
        left, left_genes, order = right, genes, genes
        grid = _upper_triangle(len(right.spans))
    else:
        left, left_genes = right.subset(rows), rows.astype(np.int32)
        order = np.full(len(genes), len(genes), np.int32)
        order[rows] = rows
        grid = [(i, j) for j in range(len(right.spans)) for i in range(len(left.spans))]
    job = share(_Job(matrix.measure, None if whole_rows else order))

    def sides(number: int) -> tuple[Array, Array]:
        return left_genes[left.spans[grid[number][0]]], genes[right.spans[grid[number][1]]]

    def task(number: int) -> Arguments:
        i, j = grid[number]
        return job, consumer_for(*sides(number)), left.handles[i], right.handles[j], *sides(number)

    waiting = dict.fromkeys(number for number in range(len(grid)) if not (skip and skip(*sides(number))))
    checkpoint = None
    if skip is None and option("checkpoint") is not None:
        consumers = [tokenize(consumer_for(*sides(number))) for number in waiting]
        checkpoint = Checkpoint(option("checkpoint"), matrix.fingerprint(rows, whole_rows, left.rows, consumers))
        for number, result in checkpoint.finished():
            del waiting[number]
            yield result
    numbers = list(waiting)
    for place, result in stream(_sweep_task, map(task, numbers), len(numbers), label):
        if checkpoint is not None:
            checkpoint.keep(numbers[place], result)
        yield result


def _upper_triangle(count: int) -> list[tuple[int, int]]:
    """The diagonal comes first, so that consumers learn something about every gene early."""
    above = [
        (i, j)
        for band in spans(count, _BAND)
        for j in range(band.start + 1, count)
        for i in range(band.start, min(band.stop, j))
    ]
    return [(i, i) for i in range(count)] + above


@dataclass(frozen=True)
class _Job:
    measure: Measure[Any]
    order: Array | None  # a pair is visited where its row comes earlier in this than its column

    def tiles(self, left: Array, right: Array, rows: Array, columns: Array) -> Iterator[Tile]:
        right_sides = self._sides(right, columns)
        left_sides = right_sides if np.array_equal(rows, columns) else self._sides(left, rows)
        for row_genes, left_side in left_sides:
            for column_genes, right_side in right_sides:
                skipped = self._skipped(row_genes, column_genes)
                if skipped is None or not skipped.all() or np.array_equal(row_genes, column_genes):
                    yield Tile(self.measure, left_side, right_side, row_genes, column_genes, skipped)

    def _sides(self, block: Array, genes: Array) -> list[tuple[Array, Any]]:
        return [(genes[s], self.measure.prepare(block[s], genes[s])) for s in spans(len(genes), TILE_SIDE)]

    def _skipped(self, rows: Array, columns: Array) -> Array | None:
        if self.order is None:
            return np.equal.outer(rows, columns) if np.isin(rows, columns).any() else None
        rows, columns = self.order[rows], self.order[columns]
        return np.greater_equal.outer(rows, columns) if rows.max() >= columns.min() else None


def _sweep_task(job: _Job, consumer: Consumer[Result], left: Any, right: Any, rows: Array, columns: Array) -> Result:
    return consumer(job.tiles(fetch(left), fetch(right), rows, columns))
