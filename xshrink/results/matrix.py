"""A symmetric genes x genes matrix that is never held whole."""

import numbers
import os
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import DTypeLike

from xshrink import labels
from xshrink.blocks import consumers
from xshrink.blocks.context import context_likelihood
from xshrink.blocks.location import Location
from xshrink.blocks.pruning import Pruner
from xshrink.blocks.tasks import Kept
from xshrink.blocks.tiled import Tiled
from xshrink.kernels.arrays import Array, spans
from xshrink.kernels.selection import Pairs
from xshrink.results.display import Description, Displayed, sweep_plan
from xshrink.results.edges import count_pairs, oriented
from xshrink.results.network import Network
from xshrink.results.scoring import rank_matrix


class GeneMatrix(Displayed):
    """A symmetric matrix over genes, whose values are computed in tiles when they are asked for.

    A pair's strength is its absolute value. Strengths within 1e-12 are tied, ties follow the sorted labels,
    and a pair of strength 0 is never an edge or a neighbour.

    Attributes
    ----------
    name
        What the values are, such as ``"partial_correlation"``.
    genes
        The genes and their annotations.
    """

    def __init__(self, name: str, genes: pd.DataFrame, make: Callable[[], Tiled], row_bytes: int = 8) -> None:
        """``row_bytes`` is the size of each gene's operand, from which the plan is shown before ``make`` runs."""
        self.name, self.genes, self.row_bytes = name, genes, row_bytes
        self.tiled: Kept[Tiled] = Kept(make)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.genes), len(self.genes)

    @cached_property
    def rank(self) -> Array:
        """Each gene's place among the sorted labels."""
        return labels.label_rank(self.genes.index)

    def sel(self, genes: Any, other: Any = None) -> xr.DataArray:
        """The values of ``genes`` against ``other`` (by default themselves), at the cost of those genes alone.

        The result always has the dims ``gene_0`` and ``gene_1``, even for a single label.
        """
        rows = labels.gene_positions(self.genes, genes)
        columns = rows if other is None else labels.gene_positions(self.genes, other)
        consumers.check_cell_count(len(rows) * len(columns))
        return self._labelled(self.tiled().block(rows, columns), self.genes.iloc[rows], self.genes.iloc[columns])

    def to_xarray(self, dtype: DTypeLike = np.float64) -> xr.DataArray:
        """The whole matrix as a lazy Dask-backed DataArray. This runs the fit, but no tile.

        Indexing the result computes whole tiles; :meth:`sel` is far cheaper for a few genes.
        """
        dtype = labels.float_type(dtype)
        return self._labelled(self.tiled().to_dask(dtype), self.genes, self.genes)

    def neighbors(self, k: int, genes: Any = None) -> pd.DataFrame:
        """The ``k`` strongest partners of every gene, or of ``genes``.

        Returns a table of ``gene``, ``neighbor``, ``weight`` and ``rank`` (from 1), in the genes' order.
        """
        labels.check_count("k", k)
        rows = None if genes is None else pd.unique(labels.gene_positions(self.genes, genes))
        owners = np.arange(len(self.genes)) if rows is None else rows
        k = max(1, min(k, len(self.genes) - 1))
        consumers.check_edge_count(k * len(owners))
        partners, values = consumers.top_partners(self.tiled(), k, self.rank, rows=rows)
        row, place = np.nonzero(partners >= 0)
        index = self.genes.index
        table = {"gene": index.take(owners[row]), "neighbor": index.take(partners[row, place])}
        return pd.DataFrame({**table, "weight": values[row, place], "rank": place + 1})

    def network(self, threshold: float | None = None, top: int | None = None, *, regulators: Any = None) -> Network:
        """The pairs whose strength is at least ``threshold``, the ``top`` strongest, or the top of those.

        With ``regulators``, only pairs that have one are computed. No significance is implied.
        """
        if threshold is None and top is None:
            raise ValueError("Say which pairs to keep, as in network(threshold=0.3) or network(top=1000).")
        floor = checked_threshold(threshold)
        rows = labels.regulator_positions(self.genes, regulators)
        total = count_pairs(len(self.genes), rows)
        if top is None:
            pairs = consumers.pairs_above(self.tiled(), floor, rows)
        else:
            labels.check_count("top", top)
            consumers.check_edge_count(min(top, total))
            pairs = consumers.top_pairs(self.tiled(), top, self.rank, floor, rows)
        stages = {"possible": total, "kept": len(pairs.value)}
        summary = {"method": self.name, "threshold": threshold, "top": top, "pairs": stages}
        return self._network(pairs, summary, floor, rows)

    def _network(self, pairs: Pairs, summary: dict[str, Any], floor: float, rows: Array | None) -> Network:
        if not len(pairs.value):
            summary["reason"] = f"No pair has a strength of {floor:g} or more." if floor else "Every pair's value is 0."
        tie = self.tiled().measure.tie
        return Network.from_pairs(pairs, self.genes, summary, rank=self.rank, regulators=rows, tie=tie)

    def prune(self, threshold: float = 0, tolerance: float = 0, *, regulators: Any = None) -> Network:
        """The pairs whose strength is at least ``threshold`` and that the data-processing inequality leaves.

        A pair falls if its strength is below ``(1 - tolerance) * min(s[i, k], s[k, j])`` for some third gene
        ``k``, always judged on the whole matrix, so tied pairs all stay (Margolin et al. 2006). With
        ``regulators``, only pairs that have one are computed, and ``k`` must be one. The result is exact. It
        takes up to three bytes for each cell of the matrix, in memory or in scratch. No significance is implied.
        """
        floor, rows = checked_threshold(threshold), labels.regulator_positions(self.genes, regulators)
        tolerance = checked_tolerance(tolerance)
        with Pruner(self.tiled(), tolerance, floor, rows) as pruner:
            pairs = pruner.survivors().pairs
        stages = {
            "possible": count_pairs(len(self.genes), rows),
            "kept": len(pairs.value),
        }
        summary = {"method": self.name, "threshold": floor, "tolerance": tolerance, "pairs": stages}
        return self._network(pairs, summary, floor, rows)

    def clr(self) -> "GeneMatrix":
        """The context likelihood of relatedness, ``sqrt(z[i, j]**2 + z[j, i]**2)`` (Faith et al. 2007).

        ``z[i, j]`` is the pair's strength in standard deviations above the mean of row ``i``, or 0 if it is
        below. Rows count their diagonal as 0 and have the number of genes as divisor. The matrix is swept once
        for those, when a value is first needed.
        """
        return GeneMatrix("clr", self.genes, partial(_context, self.tiled), self.row_bytes)

    def score(self, known: Any, *, regulators: Any = None, k: int | None = None) -> Any:
        """Score the ranking of pairs by strength against known edges, in two sweeps.

        Parameters
        ----------
        known
            A table with the columns ``regulator`` and ``target`` is directed: ordered pairs are scored, and both
            orders of a pair have its strength, as in the DREAM challenges. A table with ``source`` and ``target``,
            a ``Network`` or a list of pairs is undirected: each pair is scored once. Any other pair counts as
            false. Edges of absent genes are left out, with a warning.
        regulators
            Score only the pairs that start at one of these genes or, if undirected, that have one.
        k
            How many of the strongest pairs ``precision_at_k`` covers; by default as many as there are known edges.

        Returns
        -------
        pandas.Series
            ``aupr`` (average precision), ``auroc`` (0.5 by chance), ``precision_at_k``, ``chance`` (the share of
            pairs that are known, which is the chance level of both precisions), ``k``, ``known`` and ``pairs``.
            Tied pairs share their rank.
        """
        return rank_matrix(self.genes, self.tiled, known, regulators, k).scores()

    def to_parquet(self, path: str | os.PathLike[str], threshold: float = 0, *, overwrite: bool = False) -> int:
        """Stream the pairs whose strength is at least ``threshold`` to one Parquet file, and count them.

        The columns are ``source``, ``target`` and ``weight``; the rows are in no order. The file appears
        only when it is complete.
        """
        import pyarrow as pa
        import pyarrow.parquet as pq

        floor, count, index = checked_threshold(threshold), 0, self.genes.index
        names = pa.array(list(map(str, index)) if index.dtype == object else index.to_numpy())
        schema = pa.schema({"source": names.type, "target": names.type, "weight": pa.float64()})
        with Location.of(path).new_file(overwrite) as file, pq.ParquetWriter(file, schema) as writer:
            for pairs in consumers.stream_above(self.tiled(), floor):
                for span in spans(len(pairs.value), 2**18):
                    ends = oriented(pairs.take(span), self.rank)
                    writer.write_table(pa.table([*map(names.take, ends), pairs.value[span]], schema=schema))
                count += len(pairs.value)
        return count

    def _description(self) -> Description:
        return f"GeneMatrix of {self.name}", sweep_plan(len(self.genes), self.row_bytes), None

    def _labelled(self, values: Any, rows: pd.DataFrame, columns: pd.DataFrame) -> xr.DataArray:
        coords = labels.coordinates(rows, "gene", "_0") | labels.coordinates(columns, "gene", "_1")
        return labels.array(("gene_0", "gene_1"), values, coords, self.name)


def checked_threshold(threshold: Any) -> float:
    if threshold is not None and not (isinstance(threshold, numbers.Real) and float(threshold) >= 0):
        raise ValueError(f"threshold is compared with absolute values, so it must be 0 or more; got {threshold!r}.")
    return float(threshold or 0)


def checked_tolerance(tolerance: Any) -> float:
    labels.check_fraction("tolerance", tolerance)
    return float(tolerance or 0)


def _context(tiled: Callable[[], Tiled]) -> Tiled:
    return context_likelihood(tiled())
