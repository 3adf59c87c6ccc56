"""Nearest shrunken centroids."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from xshrink import labels
from xshrink.kernels.arrays import Array
from xshrink.kernels.classes import Classes, Path, Rule, log_shares, soft_path
from xshrink.kernels.design import inverse_root
from xshrink.kernels.linear import soft, soft_squares, survives
from xshrink.models.base import Learned
from xshrink.models.classifier import Fitted, LinearClassifier, Search
from xshrink.models.tuning import grid_of, is_fixed

_STEPS = 30


class NearestShrunkenCentroids(LinearClassifier):
    """Classify by the nearest class centroid, after shrinking the centroids until most genes drop out.

    With ``s`` a gene's standard deviation within classes plus the median of those that are not 0, and
    ``m = sqrt(1 / n_class - 1 / n)``, each ``d = (class mean - overall mean) / (m * s)`` is moved toward 0 by
    ``threshold`` (Tibshirani, Hastie, Narasimhan and Chu 2002). Fitting reads the data once, or twice to tune.

    Parameters
    ----------
    threshold
        A number, or a list to choose from by cross-validation. By default, 30 even steps from 0 to the largest ``d``.
    cv
        The number of stratified folds, or a scikit-learn splitter that holds out each sample once.
    scoring
        A scikit-learn scorer or its name, applied to all held-out samples together. Ties go to the fewest genes.
    random_state
        Seeds the folds.

    Attributes
    ----------
    threshold_
        The threshold in use.
    selected_genes_, cv_results_
        The surviving genes, strongest first, and the error curve as a DataFrame.
    centroids_, differences_
        Classes x genes: the shrunken centroids in the data's units, and the shrunken ``d``.
    importance_
        Each gene's largest absolute ``d``: the threshold at which it drops out.

    Examples
    --------
    >>> import xshrink as xs
    >>> x = xs.simulate(200, 60)
    >>> model = NearestShrunkenCentroids().fit(x, "group")
    >>> bool(x["changed"].sel(gene=model.selected_genes_[0])), model.predict_proba(x).dims
    (True, ('sample', 'group'))
    """

    threshold_ = Learned()
    centroids_ = Learned()
    differences_ = Learned()

    def __init__(self, threshold: Any = None, *, cv: Any = 10, scoring: Any = "accuracy", random_state: Any = 0):
        self.threshold = threshold
        self.cv = cv
        self.scoring = scoring
        self.random_state = random_state

    def _is_tuned(self) -> bool:
        grid_of("threshold", self.threshold)
        return not is_fixed(self.threshold)

    def _search(self, data: labels.Expression, classes: Array, whole: Classes) -> Search:
        centroids = _Centroids(whole)
        thresholds = grid_of("threshold", self.threshold)
        if thresholds is None:
            thresholds = np.linspace(0, centroids.importance.max(), _STEPS)
        counts = [np.count_nonzero(survives(centroids.importance, threshold)) for threshold in thresholds]
        grid = pd.DataFrame({"threshold": thresholds, "n_genes": counts})
        return Search(grid, partial(_path, thresholds), lambda point: centroids.fitted(thresholds[point]))


class _Centroids:
    """The standardised differences of one training set."""

    def __init__(self, classes: Classes) -> None:
        self.shares = classes.shares
        self.centre, offsets = classes.around(self.shares)
        deviation = np.sqrt(classes.squares / classes.df)
        self.deviation = deviation + np.median(deviation[classes.informative])
        self.scale = inverse_root(self.deviation**2)
        error_squares = 1 / np.maximum(classes.counts, 1) - 1 / classes.n
        self.error = np.sqrt(error_squares)
        self.differences = offsets * self.scale[:, None] * inverse_root(error_squares)

    @property
    def importance(self) -> Array:
        return np.asarray(np.abs(self.differences).max(axis=1))

    def fitted(self, threshold: float) -> Fitted:
        differences = soft(self.differences, threshold)
        shifts = differences * self.error
        rule = Rule(self.centre, shifts * self.scale[:, None], log_shares(self.shares) - (shifts**2).sum(axis=0) / 2)
        variables = {
            "threshold": threshold,
            "priors": ("group", self.shares),
            "centroids": (("group", "gene"), self.centre + self.deviation * shifts.T),
            "differences": (("group", "gene"), differences.T),
        }
        return Fitted(rule, self.importance, variables)


def _path(thresholds: Array, _: Array, classes: Classes) -> Path:
    fold = _Centroids(classes)
    shifts, steps = fold.differences * fold.error, np.outer(fold.error, thresholds)
    intercepts = log_shares(fold.shares)[:, None] - soft_squares(np.ones(len(shifts)), shifts, steps) / 2
    return soft_path(fold.centre, fold.scale, shifts, steps[None], intercepts[None])
