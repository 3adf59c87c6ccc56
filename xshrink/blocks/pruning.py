"""The exact data-processing inequality in bounded memory, however many pairs pass the threshold.

No list of all pairs is ever made. Each task takes one panel of genes and narrows its pairs in three steps:
by the witnesses' lists of strongest partners, by both genes' whole rows of levels, and in float64.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from dask.base import tokenize

from xshrink.blocks.checkpoint import Checkpoint
from xshrink.blocks.consumers import check_edge_count, edge_limit
from xshrink.blocks.levels import Levels, screen_error, stripe_rows
from xshrink.blocks.pairwise import OfPairs, Operand, exact_values
from xshrink.blocks.scratch import fetch
from xshrink.blocks.tasks import share, stream
from xshrink.blocks.tiled import Tiled
from xshrink.kernels.arrays import Array, grouped, spans
from xshrink.kernels.measure import Measure
from xshrink.kernels.pruning import Bars, Rule, best_witnesses, transposed, unrefuted
from xshrink.kernels.selection import NO_PAIRS, Pairs, join_pairs

_BATCH = 2**17  # pairs, or triangles, that are settled together
_CELLS = 2**21  # levels that are searched for close calls together
P_GRID = 2.0 ** (np.arange(-512, 1) / 8)


class Survivors(NamedTuple):
    """The pairs that stay and their p-values, and how many others had a p-value up to each step of ``P_GRID``."""

    pairs: Pairs
    p_values: Array
    rejected: Array


class Pruner:
    """Sweeps a matrix once, on first need, and then finds the pairs that no witness prunes.

    With the ``checkpoint`` option, the sweep's stripes and each panel's survivors are kept. Use it in a ``with``
    block: the stripes are large, and are deleted when that ends without an error.
    """

    def __init__(self, matrix: Tiled, tolerance: float, threshold: float = 0, regulators: Array | None = None) -> None:
        step = stripe_rows(matrix, regulators)
        self._matrix, self._n_panels = matrix, -(-matrix.n_genes // step)
        self._rule = Rule(tolerance, threshold, matrix.measure.tie, screen_error(matrix.measure))
        self._fingerprint = cache(lambda: matrix.fingerprint("levels", regulators, step))
        self._stripes = stripes = Checkpoint.of(self._fingerprint)
        self._levels = cache(lambda: Levels.of(matrix, regulators, step, stripes))

    def __enter__(self) -> "Pruner":
        return self

    def __exit__(self, error: type[BaseException] | None, *_: Any) -> None:
        if error is None and self._stripes is not None:
            self._stripes.clear()

    def survivors(self, test: OfPairs | None = None, cut: float = 1.0) -> Survivors:
        """With a ``test`` that gives p-values, only those up to ``cut``."""
        parts, count, limit = [], 0, edge_limit()
        for part in self._parts(test, cut, limit):
            parts.append(part)
            if (count := count + len(part.p_values)) > limit:
                check_edge_count(count, "at least ")
        return _joined(parts)

    def _parts(self, test: OfPairs | None, cut: float, limit: int) -> Iterator[Survivors]:
        waiting = set(range(self._n_panels))
        checkpoint = Checkpoint.of(lambda: str(tokenize(self._fingerprint(), self._rule, test, cut)))
        for number, part in checkpoint.finished() if checkpoint else ():
            waiting.remove(number)
            yield part
        if not waiting:
            return
        rows, lists, witnesses = self._levels().rows, self._levels().lists, self._levels().witnesses
        rank = np.full(rows.shape[0], rows.shape[0], np.int32)  # a pair of two witnesses belongs to the later one
        rank[witnesses] = witnesses
        job = _Job(self._rule, self._rule.bars(), witnesses, rank, rows.rows, lists.rows, test, cut, limit)
        measure, *operand = Operand.of(self._matrix)
        shared = share(job), rows.handles, lists.handles, share(measure), *operand
        numbers = sorted(waiting, reverse=True)
        for place, part in stream(_prune_panel, [(number, *shared) for number in numbers], len(numbers), "Pruning"):
            if checkpoint and len(part.p_values) <= limit:  # a longer one was cut short
                checkpoint.keep(numbers[place], part)
            yield part


def _joined(parts: list[Survivors]) -> Survivors:
    pairs, p_values, rejected = zip(Survivors(NO_PAIRS, np.empty(0), np.zeros(len(P_GRID))), *parts, strict=True)
    return Survivors(join_pairs(pairs), np.concatenate(p_values), np.sum(rejected, axis=0))


@dataclass(frozen=True)
class _Job:
    rule: Rule
    bars: Bars
    witnesses: Array
    rank: Array
    panel_rows: int
    list_rows: int
    test: OfPairs | None
    cut: float
    limit: int


def _prune_panel(
    number: int, job: _Job, levels: list[Any], lists: list[Any], measure: Measure[Any], handles: list[Any], rows: int
) -> Survivors:
    panel, parts, count = _Panel(number, job, levels, Operand(measure, handles, rows)), [], 0
    for batch in _batched(panel.candidates(lists)):
        parts.append(panel.settle(batch))
        if (count := count + len(parts[-1].p_values)) > job.limit:  # the caller will refuse this many
            break
    return _joined(parts)


def _batched(parts: Iterator[Array]) -> Iterator[Array]:
    held, count = [], 0
    for part in parts:
        held.append(part)
        if (count := count + len(part)) >= _BATCH:
            yield np.concatenate(held)
            held, count = [], 0
    if count:
        yield np.concatenate(held)


class _Panel:
    """The pairs of one panel's genes. ``own`` are places in the panel, ``other`` positions among all genes."""

    def __init__(self, number: int, job: _Job, levels: list[Any], operand: Operand) -> None:
        self.job, self.levels, self.operand = job, levels, operand
        self.block, self.start = fetch(levels[number]), number * job.panel_rows

    def candidates(self, lists: list[Any]) -> Iterator[Array]:
        job, by_witness = self.job, transposed(self.block)
        ranks = job.witnesses, job.rank[self.start : self.start + len(self.block)]
        for handle, span in zip(lists, spans(len(job.witnesses), job.list_rows), strict=True):
            if job.witnesses[span.start] < ranks[1].max():
                yield unrefuted(by_witness, fetch(handle), span.start, ranks, job.bars)

    def settle(self, candidates: Array) -> Survivors:
        job, (witness, own, certain) = self.job, candidates.T
        other, level = job.witnesses[witness].astype(np.int32), self.block[own, witness]
        best, unsure = np.zeros(len(own), np.uint16), np.flatnonzero(certain == 0)
        for rows, places, among in self._rows_of(other[unsure]):
            best[unsure[among]] = best_witnesses(rows, self.block, places, own[unsure[among]])

        kept = best < job.bars.sure[level]
        own, other, best, bar = own[kept], other[kept], best[kept], job.bars.maybe[level[kept]]
        genes, n = self.start + own, len(own)
        p_values = np.zeros(n) if job.test is None else self.operand.evaluate(job.test, genes, other)
        # Pairs that fail the test are only counted, so they need a value only if they may be pruned or be 0.
        passed, close = p_values <= job.cut, best >= bar
        weighed, values, closest = passed | close | (bar == 1), np.full(n, np.inf), np.zeros(n)
        values[weighed] = self.operand.evaluate(exact_values, genes[weighed], other[weighed])
        closest[close] = self._exact_witnesses(own[close], other[close], bar[close])
        stays = job.rule.keeps(np.abs(values), closest)
        rejected = np.bincount(np.searchsorted(P_GRID, p_values[stays & ~passed]), minlength=len(P_GRID))
        return Survivors(Pairs(other, genes, values).take(stays & passed), p_values[stays & passed], rejected)

    def _rows_of(self, genes: Array) -> Iterator[tuple[Array, Array, Array]]:
        for number, among in grouped(genes // self.job.panel_rows):
            yield fetch(self.levels[number]), genes[among] % self.job.panel_rows, among

    def _exact_witnesses(self, own: Array, other: Array, bar: Array) -> Array:
        """The strength of each pair's best witness, among those whose levels reach its bar."""

        def triangles() -> Iterator[Array]:
            for rows, places, among in self._rows_of(other):
                for span in spans(len(among), max(1, _CELLS // rows.shape[1])):
                    pairs = among[span]
                    near = np.minimum(rows[places[span]], self.block[own[pairs]]) >= bar[pairs, None]
                    pair, witness = np.divmod(np.flatnonzero(near), rows.shape[1])
                    for part in spans(len(pair), _BATCH):
                        yield np.column_stack([pairs[pair[part]], self.job.witnesses[witness[part]]])

        closest, n = np.zeros(len(own)), len(self.job.rank)
        for pair, witness in (batch.T for batch in _batched(triangles())):
            ends = np.concatenate([self.start + own[pair], other[pair]]).astype(np.int64)
            sides, places = np.unique(ends * n + np.tile(witness, 2), return_inverse=True)
            strength = np.abs(self.operand.evaluate(exact_values, *np.divmod(sides, n)))[places]
            np.maximum.at(closest, pair, strength.reshape(2, -1).min(axis=0))
        return closest
