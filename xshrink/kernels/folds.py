"""Class means and sums of squares of every fold's training set, for a small dense array without gaps.

The general moments keep weights and four powers for each fold, class and gene. With a few samples in each, merging
those into training sets would take about as long as all the rest of a cross-validation.
"""

from typing import Any

import numpy as np

from xshrink.kernels.arrays import Array, compiled, frozen
from xshrink.kernels.classes import Classes


def fold_classes(values: Array, classes: Array, folds: Array) -> list[Classes]:
    """The summary without each fold in turn, and last that of all samples. None has fourth powers."""
    n_classes, n_folds, n_genes = classes.max() + 1, folds.max() + 1, len(values)
    counts, cells = np.zeros((n_folds, n_classes)), np.zeros((n_folds, n_classes, 2, n_genes))
    _add_samples(frozen(values.T, np.float64), frozen(classes, np.int64), frozen(folds, np.int64), counts, cells)
    totals = np.zeros((n_folds + 1, n_classes))
    means, squares = np.zeros((n_folds + 1, n_classes, n_genes)), np.zeros((n_folds + 1, n_genes))
    _pool(counts, cells, totals, means, squares)
    unknown = np.broadcast_to(np.nan, n_genes)
    return [Classes(total, mean.T, square, unknown) for total, mean, square in zip(totals, means, squares, strict=True)]


@compiled
def _add_samples(samples: Array, classes: Array, folds: Array, counts: Array, cells: Array) -> None:
    for k in range(len(samples)):
        cell = cells[folds[k], classes[k]]
        _absorb(cell[0], cell[1], counts[folds[k], classes[k]], samples[k], 1.0)
        counts[folds[k], classes[k]] += 1


@compiled
def _pool(counts: Array, cells: Array, totals: Array, means: Array, squares: Array) -> None:
    for left_out in range(len(totals)):
        pooled = squares[left_out]
        for fold, group in np.ndindex(counts.shape):
            if fold != left_out and counts[fold, group] > 0:
                mean, own = cells[fold, group, 0], cells[fold, group, 1]
                _absorb(means[left_out, group], pooled, totals[left_out, group], mean, counts[fold, group])
                totals[left_out, group] += counts[fold, group]
                for gene in range(len(own)):
                    pooled[gene] += own[gene]


@compiled
def _absorb(mean: Array, squares: Array, count: float, other_mean: Array, other_count: Any) -> None:
    """Welford's update, which leaves a constant gene its exact value and no squares."""
    share = other_count / (count + other_count)
    for gene in range(len(mean)):
        gap = other_mean[gene] - mean[gene]
        mean[gene] += share * gap
        squares[gene] += count * share * gap * gap
