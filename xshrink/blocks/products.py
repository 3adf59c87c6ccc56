"""Products of panels: with themselves, which give the Gram matrix, with other matrices, and of pairs of rows."""

from typing import Any

import numpy as np

from xshrink.blocks.blocked_gram import BlockedGram
from xshrink.blocks.gram import DenseGram, Gram, Operator
from xshrink.blocks.panels import Panels, gather
from xshrink.blocks.plan import current_plan
from xshrink.blocks.tasks import run
from xshrink.blocks.triangle import Triangle, gram_triangle
from xshrink.kernels.arrays import Array, spans
from xshrink.kernels.measure import paired_dots


def sums_in_a_task(size: int) -> bool:
    """Whether tasks have room to pass whole Gram matrices of this side around."""
    return 32 * size**2 <= current_plan().task_bytes


def column_products(rows: Panels, scale: Array) -> Array:
    """Z'Z, where Z is the scaled rows."""
    if sums_in_a_task(rows.shape[1]):
        return rows.total(_products, scale, label="Correlating")
    return _whole(gram_triangle(rows, scale)[0])


def gram_squares(rows: Panels, scale: Array) -> float:
    """The sum of the squares of all inner products of the scaled rows, which needs no sweep."""
    if sums_in_a_task(rows.shape[1]):
        return DenseGram(column_products(rows, scale)).squares
    return gram_triangle(rows, scale)[1]


def gram_of(rows: Panels, scale: Array, idle: Array | None = None) -> Gram:
    """The Gram matrix of the columns of the scaled rows. ``idle`` marks columns that are constant genes."""
    if 32 * rows.shape[1] ** 2 <= current_plan().budget:  # diagonalising takes four such matrices
        return DenseGram(column_products(rows, scale))
    return BlockedGram(*gram_triangle(rows, scale), np.zeros(rows.shape[1], bool) if idle is None else idle)


def paired_products(rows: Panels, first: Array, second: Array, power: int = 1) -> Array:
    """The inner products of pairs of rows, each raised to ``power`` first."""
    step = min(2048, current_plan().block_rows(16 * rows.shape[1]))
    tasks = []
    for span in spans(len(first), step):
        genes, places = np.unique(np.stack([first[span], second[span]]), return_inverse=True)
        tasks.append((*rows.selection(genes), places.reshape(2, -1).astype(np.int32), power))
    return np.concatenate([np.empty(0), *run(_paired_products, tasks, "Reading pairs")])


def mix_rows(block: Array, _: slice, matrix: Operator) -> Array:
    return matrix.times(block)


def block_times(block: Array, _: slice, matrix: Array) -> Array:
    return block @ matrix


def transposed_block_times(block: Array, span: slice, vectors: Array) -> Array:
    return block.T @ vectors[span]


def _paired_products(handles: list[Any], panel_rows: int, genes: Array, places: Array, power: int) -> Array:
    block = gather(handles, panel_rows, genes)
    block **= power
    return paired_dots(block, block, *places)


def _products(block: Array, span: slice, scale: Array) -> Array:
    unit = block * scale[span, None]
    return np.asarray(unit.T @ unit)


def _whole(triangle: Triangle) -> Array:
    matrix = np.empty((triangle.size, triangle.size))
    for span, panel in triangle.parts():
        matrix[: span.stop, span] = panel.T
        matrix[span, : span.stop] = panel
    return matrix
