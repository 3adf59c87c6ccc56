"""Sweeps that count or sum the values of all pairs, or look up those of given pairs."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, Literal

import numpy as np

from xshrink.blocks.sweep import sweep
from xshrink.blocks.tiled import Tiled
from xshrink.kernels.arrays import Array, places_in
from xshrink.kernels.counting import Intervals, add_to_histogram, empty_histogram
from xshrink.kernels.selection import Pairs, join_pairs
from xshrink.kernels.tile import Tile


def histogram(matrix: Tiled, rows: Array | None = None) -> Array:
    """Counts of positive and of negative pairs between ``BIN_EDGES``."""
    counts = empty_histogram().astype(np.int64)
    for part in sweep(matrix, lambda *_: _histogram, "Counting pairs", rows=rows):
        counts += part
    return counts


def interval_counts(matrix: Tiled, edges: Array, rows: Array | None, whole_rows: bool) -> Array:
    """The number of pairs whose strength reaches none, one, ... or all of the sorted edges."""
    consumer = partial(_interval_counts, edges)
    parts = sweep(matrix, lambda *_: consumer, "Ranking pairs", rows=rows, whole_rows=whole_rows)
    return sum(parts, np.zeros(len(edges) + 1, np.int64))


def marked_pairs(matrix: Tiled, marks: Any, rows: Array | None, whole_rows: bool) -> Pairs:
    """The visited pairs that have an entry in ``marks``, a sparse genes x genes array."""

    def consumer_for(row_genes: Array, column_genes: Array) -> Any:
        first, second = marks[row_genes][:, column_genes].nonzero()
        return partial(_marked, row_genes[first], column_genes[second])

    return join_pairs(sweep(matrix, consumer_for, "Reading known pairs", rows=rows, whole_rows=whole_rows))


def power_sums(matrix: Tiled, power: Literal[1, 4], weights: Array, rows: Array | None) -> Array:
    """For each gene, the sum over its pairs of the strength to a power, times the partner's weight.

    ``rows`` must be sorted.
    """

    def consumer_for(row_genes: Array, column_genes: Array) -> Any:
        return partial(_power_sums, power, row_genes, weights[row_genes], column_genes, weights[column_genes])

    sums: Array = gene_sums(sweep(matrix, consumer_for, "Weighing genes", rows=rows), 1, matrix.n_genes)[0]
    return sums


def gene_sums(parts: Iterable[tuple[Array, ...]], count: int, n_genes: int) -> Array:
    """Totals by gene of parts that each hold genes, and then ``count`` arrays of their terms.

    Rounding errors are carried along (Knuth's two-sum). Otherwise the order in which tasks finish would change the
    last bits, and with them the fingerprint under which later sweeps resume.
    """
    sums, errors = np.zeros((2, count, n_genes))
    for repeated, *terms in parts:
        genes, places = np.unique(repeated, return_inverse=True)
        old, added = sums[:, genes], np.array([np.bincount(places, term) for term in terms])
        sums[:, genes] = new = old + added
        taken = new - old
        errors[:, genes] += (old - (new - taken)) + (added - taken)
    totals: Array = sums + errors
    return totals


def _histogram(tiles: Iterator[Tile]) -> Array:
    counts = empty_histogram()
    for tile in tiles:
        add_to_histogram(counts, tile.values())
    return counts


def _interval_counts(edges: Array, tiles: Iterator[Tile]) -> Array:
    intervals = Intervals(edges)
    for tile in tiles:
        intervals.add(tile.values())
    return intervals.counts


def _power_sums(
    power: int, rows: Array, row_weights: Array, columns: Array, column_weights: Array, tiles: Iterator[Tile]
) -> tuple[Array, Array]:
    row_sums, column_sums = np.zeros(len(rows)), np.zeros(len(columns))
    for tile in tiles:
        powers, i, j = tile.whole(), np.searchsorted(rows, tile.rows), np.searchsorted(columns, tile.columns)
        if tile.skipped is not None:
            np.putmask(powers, tile.skipped, 0)
        for step in [np.abs] if power == 1 else [np.square, np.square]:  # far sooner than np.power
            step(powers, out=powers)
        row_sums[i] += powers @ column_weights[j]
        column_sums[j] += row_weights[i] @ powers
    return np.append(rows, columns), np.append(row_sums, column_sums)


def _marked(first: Array, second: Array, tiles: Iterator[Tile]) -> Pairs:
    return join_pairs(_look_up(tile, first, second) for tile in (tiles if len(first) else ()))


def _look_up(tile: Tile, first: Array, second: Array) -> Pairs:
    inside = np.isin(first, tile.rows) & np.isin(second, tile.columns)
    i, j = places_in(tile.rows, first[inside]), places_in(tile.columns, second[inside])
    if tile.skipped is not None:
        visited = ~tile.skipped[i, j]
        i, j = i[visited], j[visited]
    values = tile.measure.pairs(tile.left, tile.right, i, j) if len(i) else np.empty(0)
    return Pairs(tile.rows[i], tile.columns[j], values)
