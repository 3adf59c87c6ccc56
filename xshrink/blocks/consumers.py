"""Sweeps that keep the pairs above a threshold, the strongest pairs, or each gene's strongest partners."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from dask.utils import format_bytes

from xshrink.blocks.plan import current_plan
from xshrink.blocks.sweep import sweep
from xshrink.blocks.tiled import Tiled
from xshrink.kernels.arrays import Array, places_in
from xshrink.kernels.selection import Pairs, Partners, join_pairs, strongest
from xshrink.kernels.tile import Tile

_EDGE_BYTES = 100  # an edge in a table, with the copies made while it is sorted and labelled
_ALWAYS_FITS = 100_000


def edge_limit() -> int:
    """The most edges that the budget lets one table hold."""
    return max(_ALWAYS_FITS, current_plan().budget // _EDGE_BYTES)


def check_edge_count(count: int, qualifier: str = "") -> None:
    if count > (limit := edge_limit()):
        raise MemoryError(
            f"The result would have {qualifier}{count:,} edges, and the memory budget holds {limit:,}. Ask for "
            "fewer, stream them to a file with to_parquet, or raise the budget with set_options(memory=...)."
        )


def check_cell_count(count: int) -> None:
    if count > _ALWAYS_FITS and 8 * count > (budget := current_plan().budget):
        raise MemoryError(
            f"Those genes make a matrix of {format_bytes(8 * count)}, and the memory budget is {format_bytes(budget)}. "
            "Select fewer, use the lazy to_xarray(), or raise the budget with set_options(memory=...)."
        )


def stream_above(matrix: Tiled, threshold: float, rows: Array | None = None) -> Iterator[Pairs]:
    """The non-zero pairs whose strength reaches the threshold, a task's worth at a time."""
    return sweep(matrix, lambda *_: partial(_above, threshold), "Sweeping pairs", rows=rows)


def pairs_above(matrix: Tiled, threshold: float, rows: Array | None = None) -> Pairs:
    """As ``stream_above``, in one table, refused as soon as it outgrows the budget."""
    parts, count, limit = [], 0, edge_limit()
    for part in stream_above(matrix, threshold, rows):
        parts.append(part)
        count += len(part.value)
        if count > limit:
            check_edge_count(count, "at least ")
    return join_pairs(parts)


def top_pairs(matrix: Tiled, count: int, rank: Array, threshold: float = 0, rows: Array | None = None) -> Pairs:
    """The ``count`` strongest non-zero pairs that reach the threshold, in no order."""
    parts: list[Pairs] = []
    floor, held, tie = threshold, 0, matrix.measure.tie

    def consumer_for(*_: Array) -> Any:
        return partial(_top, floor, count, rank)

    for part in sweep(matrix, consumer_for, "Sweeping pairs", rows=rows):
        parts.append(part)
        held += len(part.value)
        if held >= count + count // 4:
            parts, held = [strongest(join_pairs(parts), count, rank, tie)], count
            floor = max(floor, float(np.abs(parts[0].value).min()))
    return strongest(join_pairs(parts), count, rank, tie)


def top_partners(
    matrix: Tiled,
    k: int,
    rank: Array,
    threshold: float = 0,
    rows: Array | None = None,
    label: str = "Finding partners",
) -> tuple[Array, Array]:
    """Positions and values of the ``k`` strongest non-zero partners of every gene, or of ``rows``.

    Both are (gene, k), strongest first, padded with -1 and 0.
    """
    genes = np.arange(matrix.n_genes) if rows is None else rows
    place = np.zeros(matrix.n_genes, np.int32)
    place[genes] = np.arange(len(genes))
    partners = Partners(len(genes), k, rank, matrix.measure.tie)

    def consumer_for(row_genes: Array, column_genes: Array) -> Any:
        row_floor = np.maximum(partners.weakest(place[row_genes]), threshold)
        column_floor = np.full(len(column_genes), np.inf)
        if rows is None:
            column_floor = np.maximum(partners.weakest(column_genes), threshold)
        return partial(_partners, k, row_genes, row_floor, column_genes[0], column_floor)

    for first, second, value in sweep(matrix, consumer_for, label, rows=rows, whole_rows=rows is not None):
        partners.offer(place[first], second, value)
        if rows is None:
            partners.offer(second, first, value)
    return partners.sorted()


def _above(threshold: float, tiles: Iterator[Tile]) -> Pairs:
    return join_pairs(tile.above(threshold) for tile in tiles)


def _top(floor: float, count: int, rank: Array, tiles: Iterator[Tile]) -> Pairs:
    best = join_pairs([])
    for tile in tiles:
        best = strongest(join_pairs([best, tile.above(floor, most=count)]), count, rank, tile.measure.tie)
        if len(best.value) == count:
            floor = max(floor, float(np.abs(best.value).min()))
    return best


def _partners(
    k: int, rows: Array, row_floor: Array, first_column: int, column_floor: Array, tiles: Iterator[Tile]
) -> Pairs:
    return join_pairs(
        tile.above(
            row_floor[places_in(rows, tile.rows)],
            column_floor[tile.columns - first_column],
            each=k,
        )
        for tile in tiles
    )
