"""The sweep that the context likelihood of relatedness needs first."""

from collections.abc import Iterator

import numpy as np

from xshrink.blocks.counting import gene_sums
from xshrink.blocks.sweep import sweep
from xshrink.blocks.tiled import Tiled
from xshrink.kernels.arrays import Array
from xshrink.kernels.context import ContextLikelihood
from xshrink.kernels.design import inverse_root, row_squares
from xshrink.kernels.tile import Tile


def context_likelihood(matrix: Tiled) -> Tiled:
    """Sweep the matrix once, for the mean and the deviation of the strengths in each row."""
    sums = gene_sums(sweep(matrix, lambda *_: _row_sums, "Measuring rows"), 2, matrix.n_genes)
    # The diagonal counts as 0, which also keeps the variance from vanishing beside the squared mean.
    mean, square = sums / matrix.n_genes
    variance = np.where(square > matrix.measure.tie**2, square - mean**2, 0)
    return Tiled(matrix.operand, ContextLikelihood(matrix.measure, mean, inverse_root(np.maximum(variance, 0))))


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
