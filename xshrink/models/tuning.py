"""Grids of tuning values, their cross-validated scores, and the choice among them."""

import numbers
from typing import Any

import numpy as np
import pandas as pd
import scipy.special
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer

from xshrink.blocks.folds import Tally
from xshrink.kernels.arrays import Array
from xshrink.kernels.linear import first_best
from xshrink.kernels.measure import TIE

# These follow from counts and sums, so that no sample's scores need be kept.
TALLIED = ("accuracy", "balanced_accuracy", "neg_log_loss")


def is_fixed(value: Any) -> bool:
    return isinstance(value, numbers.Real)


def grid_of(name: str, value: Any, below: float = np.inf) -> Array | None:
    """One number or several as a rising grid; None stays None."""
    if value is None:
        return None
    grid = np.unique(np.ravel(value))
    if not (len(grid) and grid.dtype.kind in "iuf" and ((grid >= 0) & (grid < below)).all()):
        limit = "0 or more" if below == np.inf else f"from 0 to below {below:g}"
        raise ValueError(f"{name} must be a number, {limit}, or a list of them to choose from; got {value!r}.")
    return grid.astype(float)


def error_curve(grid: pd.DataFrame, tally: Tally, names: Array, classes: Array, scoring: Any) -> pd.DataFrame:
    """The grid with its held-out results, and the point ``chosen``: the best score, then the fewest genes."""
    sizes = np.bincount(classes[classes >= 0])
    error, loss = tally.wrong.sum(axis=0) / sizes.sum(), tally.loss / sizes.sum()
    balanced = (tally.wrong / sizes[:, None]).mean(axis=0)
    if scoring in TALLIED:
        score = (1 - error, 1 - balanced, -loss)[TALLIED.index(scoring)]
    else:
        score = _custom_scores(get_scorer(scoring), tally, names, classes)
    if np.isnan(score).all():
        raise ValueError(f"scoring={scoring!r} gave no number for these classes. Use another, such as 'accuracy'.")
    best = np.flatnonzero(score >= np.nanmax(score) - TIE)
    chosen = best[np.lexsort((loss[best].round(9), grid["n_genes"].to_numpy()[best]))[0]]
    results = {
        "error": error,
        "standard_error": np.sqrt(error * (1 - error) / sizes.sum()),
        "balanced_error": balanced,
        "log_loss": loss,
        "score": score,
        "chosen": np.arange(len(grid)) == chosen,
    }
    return pd.concat([grid, pd.DataFrame(results)], axis=1)


def _custom_scores(scorer: Any, tally: Tally, names: Array, classes: Array) -> Array:
    truth = names[classes[np.concatenate([positions for positions, _ in tally.kept])]]
    points = (np.concatenate([scores[:, point] for _, scores in tally.kept]) for point in range(len(tally.loss)))
    return np.array([scorer(_Scored(names), scores, truth) for scores in points], float)


class _Scored(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier whose input is already class scores, for scikit-learn's scorers to call."""

    def __init__(self, classes_: Array) -> None:
        self.classes_ = classes_

    def predict(self, scores: Array) -> Array:
        return np.asarray(self.classes_[first_best(scores)])

    def predict_proba(self, scores: Array) -> Array:
        return np.asarray(scipy.special.softmax(scores, axis=1))
