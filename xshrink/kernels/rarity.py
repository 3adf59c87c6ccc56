"""Rare genes: those whose spread comes from a few values, because the others are 0, tied, or nearly so."""

from typing import Any, NamedTuple

import numpy as np

from xshrink.kernels.arrays import Array
from xshrink.kernels.jit import compiled, floating, frozen
from xshrink.kernels.measure import TIE
from xshrink.kernels.moderation import Spread
from xshrink.kernels.sparse import Block, SparseBlock
from xshrink.kernels.storage import is_column_major, stored_arrays

_Running = tuple[float, float, float, float]  # the lowest so far, where its ties end, and the two counts


class Ties(NamedTuple):
    """For each gene, its lowest value, how many values are tied with that, and how many are 0."""

    lowest: Array
    at_lowest: Array
    zeros: Array


def rare_genes(ties: Ties, count: Array, residuals: Spread) -> Array:
    """Those that are 0 or at their lowest in most of ``count`` samples, or have far heavier tails than a Gaussian.

    Taking logs of CPM moves the zeros, and scaling samples or removing batches also spreads them a little. The tails
    are the residuals', or else a strong marker of a small group would count.
    """
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        kurtosis = residuals.count * (residuals.m4 / residuals.m2) / residuals.m2
        heavy = kurtosis > 4 + 50 / np.sqrt(residuals.count)
    return np.asarray(heavy | (2 * np.maximum(ties.zeros, ties.at_lowest) > count))


def block_ties(block: Block, used: Array) -> Ties:
    """Among the samples that a mask marks."""
    found = np.tile([np.inf, -np.inf, 0, 0], (len(block), 1))
    if not isinstance(block, SparseBlock):
        by_gene = not is_column_major(block)
        _meet_dense(frozen(floating(block if by_gene else block.T)), by_gene, frozen(used), found)
        return Ties(found[:, 0], found[:, 2], found[:, 3])
    stored = np.zeros(len(block))
    _meet_stored(*stored_arrays(block), frozen(used), found, stored)
    implied = np.count_nonzero(used) - stored
    zeros = Ties(np.where(implied > 0, 0, np.inf), implied, implied)
    return merge_ties(Ties(found[:, 0], found[:, 2], found[:, 3]), zeros)


def merge_ties(a: Ties, b: Ties) -> Ties:
    """The same genes over two sets of samples."""
    lowest = np.minimum(a.lowest, b.lowest)
    limit = _tied_up_to(lowest)
    return Ties(lowest, a.at_lowest * (a.lowest <= limit) + b.at_lowest * (b.lowest <= limit), a.zeros + b.zeros)


@compiled
def _tied_up_to(value: Any) -> Any:
    """Other programs' log-CPM of zero counts differ in their last bits."""
    return value + np.maximum(TIE, 1e-14 * np.abs(value))


@compiled
def _meet(lowest: float, limit: float, at_lowest: float, zeros: float, value: float) -> _Running:
    if value < lowest:
        limit = _tied_up_to(value)
        lowest, at_lowest = value, at_lowest * (lowest <= limit)
    return lowest, limit, at_lowest + (value <= limit), zeros + (value == 0)


@compiled
def _meet_at(found: Array, gene: int | np.uint64, value: float) -> None:
    running = _meet(found[gene, 0], found[gene, 1], found[gene, 2], found[gene, 3], np.float64(value))
    found[gene, 0], found[gene, 1], found[gene, 2], found[gene, 3] = running


@compiled
def _meet_dense(lines: Array, by_gene: bool, used: Array, found: Array) -> None:
    for line in range(len(lines)):
        if by_gene:
            running = np.inf, -np.inf, 0.0, 0.0
            for sample in range(len(used)):
                if used[sample]:
                    running = _meet(*running, np.float64(lines[line, sample]))
            found[line] = running
        elif used[line]:
            for gene in range(len(found)):
                _meet_at(found, gene, lines[line, gene])


@compiled
def _meet_stored(
    data: Array, indices: Array, starts: Array, by_gene: bool, used: Array, found: Array, stored: Array
) -> None:
    for line in range(len(starts) - 1):
        for k in range(np.uint64(starts[line]), np.uint64(starts[line + 1])):
            own, other = np.uint64(line), np.uint64(indices[k])
            gene, sample = (own, other) if by_gene else (other, own)
            if used[sample]:
                stored[gene] += 1
                _meet_at(found, gene, data[k])
