"""Bins and rank correlations of genes in any chunking, a block of whole genes at a time."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from xshrink.blocks.arrays import blockwise, is_lazy, is_sparse
from xshrink.blocks.panels import Panels
from xshrink.blocks.plan import current_plan
from xshrink.blocks.reduce import summarise
from xshrink.blocks.staging import in_columns, whole_rows
from xshrink.blocks.tasks import run
from xshrink.kernels.adjustment import Adjustment
from xshrink.kernels.arrays import Array, spans
from xshrink.kernels.binning import bin_codes
from xshrink.kernels.design import inverse_root, row_squares
from xshrink.kernels.jit import frozen
from xshrink.kernels.measure import paired_dots
from xshrink.kernels.ranks import shifted_ranks
from xshrink.kernels.sparse import Block
from xshrink.kernels.storage import empty_block, sliceable_by_row, stored_values


class WholeGenes:
    """The data in blocks of whole genes, staged once if need be. ``seeds`` break ties for the ``adjustment``."""

    def __init__(self, values: Any, adjustment: Adjustment | None, seeds: Array) -> None:
        self._adjustment, self._seeds = adjustment, seeds
        self._sparse = is_sparse(values) and adjustment is None
        # The bins of a sparse gene take a byte for each sample, and its values rarely more.
        value_bytes = 1 if self._sparse else max(4, values.dtype.itemsize)
        self._rows = current_plan().panel_rows(values.shape[0], value_bytes * values.shape[1])
        self._values: Any = whole_rows(values, self._rows) if is_lazy(values) else sliceable_by_row(values)

    def binned(self, bins: int, binning: str) -> Panels:
        """The codes of ``bin_codes``."""
        extent = None
        if binning == "pooled":
            low, high = summarise(self._values, _extent, _widest, _widest_of).get("Finding the range")
            extent = (low, high) if low <= high else (0.0, 0.0)
        code = partial(_adjusted, partial(bin_codes, bins=bins, binning=binning, extent=extent), self._adjustment)
        n_genes, n_samples = self._values.shape
        if not is_lazy(self._values):
            return Panels((n_genes, n_samples + 1), np.uint8, self._rows).fill(code, self._blocks(), "Binning")
        codes = blockwise(code, self._values, per_gene=[self._seeds], meta=np.empty((0, 0), np.uint8))
        return Panels.of(codes, width=n_samples + 1, dtype=np.uint8, rows=self._rows, label="Binning")

    def spearman(self, first: Array, second: Array) -> Array:
        """The rank correlation of each pair, summed over blocks of samples."""
        if not len(first):
            return np.empty(0)
        rank = partial(_adjusted, shifted_ranks, self._adjustment)
        if is_lazy(self._values):
            meta = empty_block(np.int32, self._sparse)
            ranks = in_columns(blockwise(rank, self._values, per_gene=[self._seeds], meta=meta))
        else:
            ranks = np.concatenate(run(rank, self._blocks(), "Ranking", local=True))
        n_genes, n = self._values.shape
        found = summarise(ranks, partial(_products, first, second), operator.add, None).get("Correlating")
        sums, squares, products = np.split(found, [n_genes, 2 * n_genes])
        scale = inverse_root(squares - sums**2 / n)
        correlation: Array = (products - sums[first] * sums[second] / n) * scale[first] * scale[second]
        return np.clip(correlation, -1, 1)

    def _blocks(self) -> list[tuple[Any, ...]]:
        return [(self._values[span], self._seeds[span]) for span in spans(len(self._seeds), self._rows)]


def with_samples(codes: Panels, samples: Array) -> Panels:
    """The codes of some samples, in the same bins."""
    columns = np.append(samples, codes.shape[1] - 1)
    return codes.map(_columns, columns, width=len(columns), dtype=np.uint8, label="Drawing samples")


def gene_states(codes: Panels) -> Array:
    return np.concatenate(codes.each(_columns, -1, label="Checking values"))


def _columns(block: Array, _: slice, columns: Any) -> Array:
    taken: Array = np.take(block, columns, axis=1)
    return taken


def _adjusted(function: Callable[[Block], Block], adjustment: Adjustment | None, block: Block, seeds: Array) -> Any:
    return function(block if adjustment is None else adjustment.scores(block, seeds))


def _extent(block: Block) -> tuple[float, float]:
    """The range of the finite values; the others are refused once their genes are known."""
    values = stored_values(block)
    if values.size < block.size:
        values = np.append(values, 0)
    values = values[np.isfinite(values)]
    return (float(values.min()), float(values.max())) if values.size else (np.inf, -np.inf)


def _widest(a: tuple[float, float], b: tuple[float, float]) -> tuple[float, float]:
    return _widest_of([a, b])


def _widest_of(extents: list[tuple[float, float]]) -> tuple[float, float]:
    return min(low for low, _ in extents), max(high for _, high in extents)


def _products(first: Array, second: Array, block: Block) -> Array:
    ranks = frozen(block, np.float64)
    return np.concatenate([ranks.sum(axis=1), row_squares(ranks), paired_dots(ranks, ranks, first, second)])
