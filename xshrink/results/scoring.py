"""How well a ranking of pairs recovers known edges.

Only the known edges are held. Every other pair is counted by which of their strengths it lies between,
which gives the exact curves.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from xshrink import labels
from xshrink.blocks.counting import interval_counts, marked_pairs
from xshrink.blocks.tiled import Tiled
from xshrink.kernels.arrays import Array
from xshrink.kernels.measure import TIE
from xshrink.results.edges import Edges, count_pairs, end_positions


def rank_matrix(
    genes: pd.DataFrame, make: Callable[[], Tiled], known: Any, regulators: Any, k: int | None
) -> "Ranking":
    """``make`` gives the matrix, once the known edges have been checked."""
    truth = _Truth.of(genes, known, labels.regulator_positions(genes, regulators), k)
    tiled, whole_rows = make(), truth.directed and truth.rows is not None
    marks = truth.edges if whole_rows else truth.edges + truth.edges.T
    found = marked_pairs(tiled, marks, truth.rows, whole_rows)
    strengths = np.repeat(np.abs(found.value), marks[found.first, found.second])
    orders = 2 if truth.directed and not whole_rows else 1

    def count(edges: Array) -> Array:
        return orders * interval_counts(tiled, edges, truth.rows, whole_rows)

    return truth.ranking(strengths, count, tiled.measure.tie)


def rank_network(network: Edges, known: Any, regulators: Any, k: int | None) -> tuple["Ranking", pd.Series]:
    """The ranking, in which pairs without an edge tie last, and the precision and recall of all edges together."""
    regulators = network.regulators if regulators is None else regulators
    truth = _Truth.of(network.genes, known, labels.regulator_positions(network.genes, regulators), k)
    source, target = end_positions(network)
    strength = np.abs(network.edges["weight"].to_numpy(float))
    strength = strength / (strength.max(initial=0) or 1) + 1  # even the weakest edge ranks above a pair with none
    first, second, strength = np.append(source, target), np.append(target, source), np.tile(strength, 2)
    scored = _is_scored(first, second, truth.rows, truth.directed)
    called = scipy.sparse.csr_array((strength[scored], (first[scored], second[scored])), shape=truth.edges.shape)
    found = called[truth.edges.nonzero()]
    ranking = truth.ranking(found, partial(_count_called, called.data, truth.n_pairs), TIE)
    hits = np.count_nonzero(found)
    whole = {"precision": hits / called.nnz if called.nnz else np.nan, "recall": hits / len(found)}
    return ranking, pd.Series(whole)


@dataclass(frozen=True)
class Ranking:
    """Counts at each level of strength that a known edge has, weakest first."""

    true: Array  # known edges at the level
    tied: Array  # all pairs at the level
    reached: Array  # all pairs at the level or above
    n_pairs: int
    k: int

    def curve(self) -> tuple[Array, Array]:
        """Recall and precision at each level, strongest first."""
        found = np.cumsum(self.true[::-1])
        return found / found[-1], found / self.reached[::-1]

    def scores(self) -> pd.Series:
        true, tied, reached, true_reached = self.true, self.tied, self.reached, np.cumsum(self.true[::-1])[::-1]
        n_true, n_false = true.sum(), self.n_pairs - true.sum()
        false_ahead = reached - true_reached - (tied - true) / 2
        scores = {
            "aupr": true @ (true_reached / reached) / n_true,
            "auroc": 1 - true @ false_ahead / (n_true * n_false) if n_false else np.nan,
            "precision_at_k": true @ np.clip((self.k - reached + tied) / tied, 0, 1) / self.k,
            "chance": n_true / self.n_pairs,
        }
        return pd.Series({**scores, "k": self.k, "known": n_true, "pairs": self.n_pairs}, dtype=float)


@dataclass(frozen=True)
class _Truth:
    edges: Any  # sparse genes x genes, with a 1 for each known edge among the scored pairs
    directed: bool
    rows: Array | None
    n_pairs: int
    k: int

    @classmethod
    def of(cls, genes: pd.DataFrame, known: Any, rows: Array | None, k: int | None) -> "_Truth":
        table, directed = _edge_table(known)
        first, second = (genes.index.get_indexer(column) for _, column in table.items())
        present = (first >= 0) & (second >= 0)
        first, second, n = first[present], second[present], len(genes)
        if not directed:
            first, second = np.minimum(first, second), np.maximum(first, second)
        keys = np.unique((first * n + second)[_is_scored(first, second, rows, directed)])
        n_rows = n if rows is None else len(rows)
        n_pairs = n_rows * (n - 1) if directed else count_pairs(n, rows)
        if not len(keys):
            raise ValueError(
                f"None of the {len(table):,} known edges is among the pairs to score. Their genes look like "
                f"{labels.examples(table.iloc[:3, 0]) or 'nothing'} and these like {labels.examples(genes.index[:3])}. "
                "Use one kind of id for both (see xs.relabel_genes), and check any regulators."
            )
        if absent := np.count_nonzero(~present):
            warnings.warn(f"{absent:,} of {len(table):,} known edges have a gene that is absent.", stacklevel=4)
        if k is not None:
            labels.check_count("k", k)
        edges = scipy.sparse.csr_array((np.ones(len(keys), np.int8), np.divmod(keys, n)), shape=(n, n))
        return cls(edges, directed, rows, n_pairs, min(k or len(keys), n_pairs))

    def ranking(self, strengths: Array, count: Callable[[Array], Array], tie: float) -> Ranking:
        """``strengths`` are the known edges'; ``count`` gives the number of all pairs between any edges."""
        strengths = np.sort(strengths)
        margin = np.maximum(tie, 1e-14 * strengths)
        low, high = np.maximum(strengths - margin, 0), strengths + margin
        starts = np.flatnonzero(np.append(True, low[1:] > high[:-1]))
        true = np.diff(starts, append=len(strengths))  # at each level of strength, weakest first
        counts = count(np.column_stack([low[starts], high[starts + true - 1]]).ravel())
        return Ranking(true, counts[1::2], np.cumsum(counts[::-1])[::-1][1::2], self.n_pairs, self.k)


def _edge_table(known: Any) -> tuple[pd.DataFrame, bool]:
    """Two columns of labels, and whether their order matters."""
    edges = getattr(known, "edges", known)
    if isinstance(edges, pd.DataFrame):
        for first in ("regulator", "source"):
            if {first, "target"} <= set(edges.columns):
                return edges[[first, "target"]], first == "regulator"
    table = edges if isinstance(edges, pd.DataFrame) else pd.DataFrame(labels.as_list(edges))
    if table.shape[1] != 2:
        raise ValueError(
            "known must be a DataFrame with the columns 'regulator' and 'target' (directed) or 'source' and 'target' "
            f"(undirected), a Network or a list of pairs. Its columns are {labels.examples(table.columns) or 'none'}."
        )
    return table, False


def _is_scored(first: Array, second: Array, rows: Array | None, directed: bool) -> Array:
    scored: Array = first != second if directed else first < second
    if rows is not None:
        scored &= np.isin(first, rows) | (np.isin(second, rows) & (not directed))
    return scored


def _count_called(strengths: Array, n_pairs: int, edges: Array) -> Array:
    counts = np.bincount(np.searchsorted(edges, strengths, "right"), minlength=len(edges) + 1)
    counts[np.searchsorted(edges, 0, "right")] += n_pairs - len(strengths)
    return counts
