"""Pairs of genes: how many there are, which end comes first, and what scores and exports need of a network."""

import math
from typing import Any, Protocol

import numpy as np
import pandas as pd

from xshrink.kernels.arrays import Array
from xshrink.kernels.selection import Pairs


class Edges(Protocol):
    """The attributes of a ``Network``."""

    edges: pd.DataFrame
    genes: pd.DataFrame
    summary: dict[str, Any]
    regulators: pd.Index | None


def end_positions(network: Edges) -> tuple[Array, Array]:
    """Where each edge's source and target are among the genes."""
    source, target = (network.genes.index.get_indexer(network.edges[end]) for end in ("source", "target"))
    return source, target


def oriented(
    pairs: Pairs, rank: Array, regulators: Array | None = None, fixed: Array | None = None
) -> tuple[Array, Array]:
    """Sources and targets: a regulator before any other gene, and otherwise by label."""
    if regulators is not None:
        rank = rank.copy()
        rank[regulators] -= len(rank)
    swap = rank[pairs.first] > rank[pairs.second]
    if fixed is not None:
        swap &= ~fixed
    return np.where(swap, pairs.second, pairs.first), np.where(swap, pairs.first, pairs.second)


def count_pairs(n_genes: int, regulators: Array | None = None, among: Array | None = None) -> int:
    """The number of pairs, or of those that have a regulator. A mask ``among`` leaves the other genes out."""
    counted = np.ones(n_genes, bool) if among is None else among
    n = int(counted.sum())
    others = 0 if regulators is None else n - int(counted[regulators].sum())
    return math.comb(n, 2) - math.comb(others, 2)
