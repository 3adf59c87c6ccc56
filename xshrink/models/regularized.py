"""Shrunken centroids regularised discriminant analysis."""

from typing import Any

import numpy as np
import pandas as pd

from xshrink import labels
from xshrink.blocks.scatter import Scatter, scatters
from xshrink.kernels.arrays import Array
from xshrink.kernels.classes import Classes, Path, Rule, log_shares, soft_path
from xshrink.kernels.design import inverse_root
from xshrink.kernels.linear import soft, soft_squares, survives
from xshrink.models.base import Learned
from xshrink.models.classifier import Fitted, LinearClassifier, Search
from xshrink.models.tuning import grid_of, is_fixed

_STEPS = 10


class RegularizedLDA(LinearClassifier):
    """Discriminant analysis with a regularised covariance, and coefficients shrunk until most genes drop out.

    With S the covariance within classes (divisor n), ``Sigma = alpha * S + (1 - alpha) * T``, and a class has the
    coefficients ``Sigma^-1 (class mean - overall mean)``, each moved toward 0 by ``delta`` (Guo, Hastie and
    Tibshirani 2007). It works on the smaller side of the data, so few samples need no genes x genes matrix.

    Parameters
    ----------
    alpha
        From 0 to below 1, or a list to choose from by cross-validation. By default, 10 even steps from 0 to 0.99.
    delta
        A number or a list, in the units of the coefficients. By default, for each ``alpha``, 10 even steps from 0
        toward its largest coefficient.
    target
        T: the ``"identity"``, or the ``"diagonal"`` of S.
    cv, scoring, random_state
        As in :class:`NearestShrunkenCentroids`.

    Attributes
    ----------
    alpha_, delta_
        The values in use.
    selected_genes_, cv_results_
        The surviving genes, strongest first, and the error at each point of the grid as a DataFrame.
    importance_
        Each gene's largest absolute coefficient before shrinking: the ``delta`` at which it drops out.

    Examples
    --------
    >>> import xshrink as xs
    >>> model = RegularizedLDA(alpha=0.5).fit(xs.simulate(200, 60), "group")
    >>> model.alpha_, len(model.cv_results_)
    (0.5, 10)
    """

    alpha_ = Learned()
    delta_ = Learned()

    def __init__(
        self,
        alpha: Any = None,
        delta: Any = None,
        *,
        target: str = "identity",
        cv: Any = 10,
        scoring: Any = "accuracy",
        random_state: Any = 0,
    ):
        self.alpha = alpha
        self.delta = delta
        self.target = target
        self.cv = cv
        self.scoring = scoring
        self.random_state = random_state

    def _is_tuned(self) -> bool:
        labels.check_choice("target", self.target, ["identity", "diagonal"])
        grid_of("alpha", self.alpha, below=1)
        grid_of("delta", self.delta)
        return not (is_fixed(self.alpha) and is_fixed(self.delta))

    def _search(self, data: labels.Expression, classes: Array, whole: Classes) -> Search:
        given_alphas, given_deltas = grid_of("alpha", self.alpha), grid_of("delta", self.delta)
        alphas = np.linspace(0, 0.99, _STEPS) if given_alphas is None else given_alphas
        used = classes >= 0
        scatter_of = scatters(data.with_samples(used).values, classes[used])

        def solve(train: Array, summary: Classes) -> _Solutions:
            return _Solutions(scatter_of(train[used], summary), summary, alphas, self.target)

        solutions = solve(used, whole)
        importance = np.abs(solutions.weights).max(axis=2).T
        if given_deltas is None:
            deltas = np.linspace(0, importance.max(axis=1), _STEPS, endpoint=False, axis=1)
        else:
            deltas = np.tile(given_deltas, (len(alphas), 1))
        counts = [survives(sizes, steps[:, None]).sum(axis=1) for sizes, steps in zip(importance, deltas, strict=True)]
        grid = {"alpha": alphas.repeat(deltas.shape[1]), "delta": deltas.ravel(), "n_genes": np.concatenate(counts)}
        return Search(
            pd.DataFrame(grid),
            lambda train, summary: solve(train, summary).path(deltas),
            lambda point: solutions.fitted(point // deltas.shape[1], deltas.flat[point]),
        )


class _Solutions:
    """The coefficients of one training set at every alpha, before shrinking."""

    def __init__(self, scatter: Scatter, classes: Classes, alphas: Array, target: str) -> None:
        self.scatter, self.alphas, self.shares = scatter, alphas, classes.shares
        self.centre = classes.around(self.shares)[0]
        self.target = classes.squares / classes.n if target == "diagonal" else np.ones(len(self.centre))
        solved = scatter.solve(alphas, inverse_root(self.target) if target == "diagonal" else None)
        self.weights = solved.reshape(len(solved), len(alphas), -1)  # genes x alphas x classes

    def path(self, deltas: Array) -> Path:
        thresholds = np.repeat(deltas[:, None], len(self.shares), axis=1)
        weights = self.weights.reshape(len(self.centre), -1)
        intercepts = self._intercepts(self.alphas, weights, thresholds)
        return soft_path(self.centre, np.ones(len(weights)), weights, thresholds, intercepts)

    def fitted(self, place: int, delta: float) -> Fitted:
        weights = self.weights[:, place]
        intercepts = self._intercepts(self.alphas[[place]], weights, np.full((1, len(self.shares), 1), delta))
        variables = {"alpha": self.alphas[place], "delta": delta, "priors": ("group", self.shares)}
        rule = Rule(self.centre, soft(weights, delta), intercepts.ravel())
        return Fitted(rule, np.abs(weights).max(axis=1), variables)

    def _intercepts(self, alphas: Array, weights: Array, thresholds: Array) -> Array:
        """``log prior - b' Sigma b / 2``, shaped like ``thresholds``: alphas x classes x steps."""
        steps, alphas = np.concatenate(thresholds), alphas[:, None, None]
        spread = self.scatter.spread(weights, steps).reshape(thresholds.shape)
        size = soft_squares(self.target, weights, steps).reshape(thresholds.shape)
        return np.asarray(log_shares(self.shares)[:, None] - (alphas * spread + (1 - alphas) * size) / 2)
