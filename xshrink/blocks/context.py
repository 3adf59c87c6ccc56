"""The context likelihood of relatedness: each value judged against the rows of both its genes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from xshrink.blocks.counting import gene_sums
from xshrink.blocks.sweep import Tiled, sweep
from xshrink.kernels.arrays import Array, compiled
from xshrink.kernels.design import inverse_root, row_squares
from xshrink.kernels.measure import Measure
from xshrink.kernels.tile import Tile


def context_likelihood(matrix: Tiled) -> Tiled:
    """Sweep the matrix once, for the mean and the deviation of the strengths in each row."""
    sums = gene_sums(sweep(matrix, lambda *_: _row_sums, "Measuring rows"), 2, matrix.n_genes)
    # The diagonal counts as 0, which also keeps the variance from vanishing beside the squared mean.
    mean, square = sums / matrix.n_genes
    variance = np.where(square > matrix.measure.tie**2, square - mean**2, 0)
    return Tiled(matrix.operand, _Context(matrix.measure, mean, inverse_root(np.maximum(variance, 0))))


def _row_sums(tiles: Iterator[Tile]) -> tuple[Array, ...]:
    parts = []
    for tile in tiles:
        strength = np.abs(tile.whole())
        if tile.skipped is not None:
            strength[tile.skipped] = 0
        parts += [
            (genes, side.sum(axis=1), row_squares(side))
            for genes, side in ((tile.rows, strength), (tile.columns, strength.T))
        ]
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


@dataclass
class _Context(Measure[tuple[Any, Array]]):
    inner: Measure[Any]
    mean: Array
    scale: Array

    def prepare(self, block: Array, genes: Array) -> tuple[Any, Array]:
        return self.inner.prepare(block, genes), genes.astype(np.int64)

    def tile(self, left: tuple[Any, Array], right: tuple[Any, Array]) -> Array:
        values, rows, columns = self.inner.tile(left[0], right[0]), left[1], right[1]
        _score(values, rows, self.mean[rows], self.scale[rows], columns, self.mean[columns], self.scale[columns])
        return values


@compiled
def _score(values: Array, rows: Array, mean: Array, scale: Array, columns: Array, means: Array, scales: Array) -> None:
    for i in range(values.shape[0]):
        gene, own_mean, own_scale = rows[i], mean[i], scale[i]
        for j in range(values.shape[1]):
            strength = abs(values[i, j])
            a, b = max(strength - own_mean, 0.0) * own_scale, max(strength - means[j], 0.0) * scales[j]
            values[i, j] = 0.0 if gene == columns[j] else np.sqrt(a * a + b * b)
