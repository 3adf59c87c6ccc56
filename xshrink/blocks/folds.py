"""Cross-validation in two reads: one for the moments of every fold, one to score a whole grid of rules."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import scipy.special

from xshrink.blocks.plan import current_plan
from xshrink.blocks.projection import sample_sums
from xshrink.blocks.reduce import gene_moments
from xshrink.kernels.arrays import Array, spans
from xshrink.kernels.classes import Classes, Path
from xshrink.kernels.linear import first_best
from xshrink.kernels.moments import Moments, merge_moments, moments_bytes
from xshrink.kernels.sparse import Block
from xshrink.kernels.storage import some_rows

_LARGEST_LOSS = -np.log(np.finfo(float).eps)  # where scikit-learn's log loss stops too


Refuse = Callable[[Array], None]


class FoldMoments:
    """The classes of all samples, and of each fold's training set. Class -1 is left out.

    It reads the data once, or once for each batch of folds if their moments together would exceed the budget.
    """

    def __init__(self, values: Any, classes: Array, folds: Array | None, refuse: Refuse) -> None:
        self._values, self._classes, self._n_classes = values, classes, int(classes.max()) + 1
        self._folds = np.zeros(len(classes), int) if folds is None else folds
        fold_bytes = moments_bytes(values.shape[0], self._n_classes)
        self._batches = list(spans(self._folds.max() + 1, max(1, _batch_bytes() // fold_bytes - 1)))
        self._first = self._read(self._batches[0])
        whole = reduce(merge_moments, self._first)
        refuse(~np.isfinite(whole.m2.sum(axis=0)) | (whole.weight.sum(axis=0) < np.count_nonzero(classes >= 0) - 0.5))
        self.whole = Classes.of(whole)

    def training_sets(self) -> Iterator[Classes]:
        for batch in self._batches:
            parts = self._read(batch) if batch.start else self._first
            after = list(accumulate(parts[:0:-1], merge_moments))
            before: list[Moments] = []
            for part in parts[: batch.stop - batch.start]:
                rest = [*before, after.pop()] if after else before
                yield Classes.of(reduce(merge_moments, rest))
                before = [reduce(merge_moments, [*before, part])]

    def _read(self, batch: slice) -> list[Moments]:
        """The moments of each fold of a batch, then of all other folds together, if there are any."""
        inside = (self._folds >= batch.start) & (self._folds < batch.stop)
        slots = np.where(inside, self._folds, batch.stop) - batch.start
        groups = np.where(self._classes >= 0, slots * self._n_classes + self._classes, -1)
        count = (int(groups.max()) // self._n_classes + 1) * self._n_classes
        moments = gene_moments(self._values, groups, count).get("Reading")
        return [Moments(*(field[span] for field in moments)) for span in spans(count, self._n_classes)]


class Tally(NamedTuple):
    """How held-out samples fared at each point of a grid."""

    wrong: Array  # classes x points
    loss: Array  # for each point, the sum of minus the log probability of the true class
    kept: list[tuple[Array, Array]]  # on request, samples' positions and their scores, samples x points x classes


def held_out(values: Any, classes: Array, folds: Array, paths: Iterable[Path], keep_scores: bool) -> Tally:
    """Score each fold's samples by the path that was fitted without them. Fold -1 is not scored."""
    tallies, first = [], 0
    for batch in _batched(paths):
        slots = np.where((folds >= first) & (folds < first + len(batch)), folds - first, -1)
        intercepts = np.array([path.intercepts for path in batch])
        tallies += sample_sums(
            values,
            partial(_products, [path.products for path in batch], intercepts[0].size),
            intercepts[0].size,
            partial(_tally, intercepts, keep_scores),
            per_gene=[path.operand for path in batch],
            per_sample=[np.column_stack([slots, classes, np.arange(len(folds))])],
            label="Cross-validating",
        )
        first += len(batch)
    wrong, loss, kept = zip(*tallies, strict=True)
    return Tally(np.sum(wrong, axis=0), np.sum(loss, axis=0), [item for items in kept for item in items])


def _batch_bytes() -> int:
    return current_plan().task_bytes // 4


def _batched(paths: Iterable[Path]) -> Iterator[list[Path]]:
    batch: list[Path] = []
    room = _batch_bytes()
    for path in paths:
        if batch and (len(batch) + 1) * path.operand.nbytes > room:
            yield batch
            batch = []
        batch.append(path)
    yield batch


def _products(functions: list[Callable[..., Array]], width: int, block: Block, *arrays: Array) -> Array:
    *operands, samples = arrays
    products = np.zeros((block.shape[1], width))
    for slot, (function, operand) in enumerate(zip(functions, operands, strict=True)):
        if len(members := np.flatnonzero(samples[:, 0] == slot)):
            products[members] = function(some_rows(block.T, members).T, operand)
    return products


def _tally(intercepts: Array, keep_scores: bool, products: Array, samples: Array) -> Tally:
    scored = samples[:, 0] >= 0
    slots, classes, positions = samples[scored].T
    scores = products[scored].reshape(len(slots), *intercepts.shape[1:]) + intercepts[slots]
    wrong = np.equal.outer(np.arange(scores.shape[2]), classes).astype(float) @ (first_best(scores) != classes[:, None])
    by_class = np.ascontiguousarray(np.moveaxis(scores, 2, 0))  # NumPy is slow along a short last axis
    logs = scipy.special.log_softmax(by_class, axis=0)[classes, np.arange(len(classes))]
    return Tally(wrong, np.minimum(-logs, _LARGEST_LOSS).sum(axis=0), [(positions, scores)] if keep_scores else [])
