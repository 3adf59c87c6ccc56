"""The fitting, tuning and prediction that the linear classifiers share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import scipy.special
import xarray as xr
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score, get_scorer
from sklearn.utils.validation import check_is_fitted

from xshrink import labels
from xshrink.blocks.folds import FoldMoments, held_out
from xshrink.blocks.projection import sample_sums
from xshrink.kernels.arrays import Array
from xshrink.kernels.classes import Classes, Path, Rule
from xshrink.kernels.linear import centred_products, first_best
from xshrink.kernels.measure import TIE
from xshrink.kernels.selection import falling
from xshrink.models.base import Learned, Model, refuse_incomplete
from xshrink.models.splits import assign_folds, class_codes, sample_values
from xshrink.models.tuning import TALLIED, error_curve

_CURVE = "cv_"


class Fitted(NamedTuple):
    rule: Rule
    importance: Array  # orders the selected genes
    variables: dict[str, Any]


class Search(NamedTuple):
    """A classifier's candidates on one data set."""

    grid: pd.DataFrame  # a row of tuning values for each point, with ``n_genes`` when all samples train
    path: Callable[[Array, Classes], Path]  # the rules of a training set, given as a mask and its summary
    fitted: Callable[[int], Fitted]  # the rule of all samples at one point


class LinearClassifier(ClassifierMixin, Model, ABC):  # type: ignore[misc]
    """A classifier whose class scores are linear in the genes, and whose probabilities are their softmax."""

    cv: Any
    scoring: Any
    random_state: Any

    coef_ = Learned()
    intercept_ = Learned()
    importance_ = Learned()
    means_ = Learned()
    priors_ = Learned()

    @abstractmethod
    def _is_tuned(self) -> bool:
        """Check the parameters, and say whether they leave a choice to cross-validation."""

    @abstractmethod
    def _search(self, data: labels.Expression, classes: Array, whole: Classes) -> Search:
        """The candidates, from the samples whose class is not -1."""

    def fit(self, x: Any, y: Any = None, groups: Any = None) -> Self:
        """Learn the classes, choosing any unset tuning values by cross-validation. This computes.

        Parameters
        ----------
        x
            Log-scale expression without missing values: a DataArray of genes and samples in either order, or a
            plain array, sparse matrix or DataFrame of samples x genes.
        y
            Each sample's class. With a DataArray it may name an annotation, and a Series is matched by label.
        groups
            Given like ``y``. Samples of one group, such as a patient, stay in one fold.
        """
        data = self._checked_data(x)
        names, classes = class_codes(x, data.samples, y)
        units = None if groups is None else sample_values(x, data.samples, groups, "groups")
        (centre, coefficients, intercept), importance, own = self._learn(data, names, classes, units)
        variables = {
            "coef": (("group", "gene"), coefficients.T),
            "intercept": ("group", intercept - centre @ coefficients),
            "center": ("gene", centre),
            "centered_intercept": ("group", intercept),
            "importance": ("gene", importance),
            "selected": ("gene", coefficients.any(axis=1)),
        }
        return self._keep(labels.dataset(variables | own, data.genes, group=names), x)

    def _checked_data(self, x: Any) -> labels.Expression:
        """The training data, once the parameters have been checked."""
        self._is_tuned()
        get_scorer(self.scoring)
        return self._training_data(x)

    def _learn(self, data: labels.Expression, names: Array, classes: Array, units: Array | None) -> Fitted:
        """Samples of class -1 are left out, which spares a copy of the others."""
        used, folds = classes >= 0, None
        if self._is_tuned():
            folds, own_units = np.full(len(classes), -1), None if units is None else units[used]
            folds[used] = assign_folds(self.cv, data.samples[[]][used], classes[used], own_units, self.random_state)
        moments = FoldMoments(data.values, classes, folds, partial(labels.refuse_non_finite, data.genes.index))
        search, point, curve = self._search(data, classes, moments.whole), 0, {}
        if folds is not None:
            summaries = enumerate(moments.training_sets())
            paths = (search.path(used & (folds != fold), summary) for fold, summary in summaries)
            scoring = self.scoring or "accuracy"
            tally = held_out(data.values, classes, folds, paths, keep_scores=scoring not in TALLIED)
            table = error_curve(search.grid, tally, names, classes, scoring)
            point = int(table["chosen"].argmax())
            curve = {f"{_CURVE}{name}": ("cv_point", column.to_numpy()) for name, column in table.items()}
        rule, importance, own = search.fitted(point)
        return Fitted(rule, importance, {"means": (("group", "gene"), moments.whole.means.T)} | own | curve)

    @property
    def classes_(self) -> Array:
        """The classes, sorted."""
        check_is_fitted(self)
        return self.result_["group"].values

    @property
    def selected_genes_(self) -> pd.Index:
        """The genes that the scores depend on, most important first: their labels, or else their positions."""
        check_is_fitted(self)
        genes = self.result_.indexes["gene"]
        order = ranked(self.result_["importance"].values, labels.label_rank(genes))
        return genes[order[self.result_["selected"].values[order]]]

    @property
    def cv_results_(self) -> pd.DataFrame | None:
        """The error curve, with a row for each point of the grid; None if nothing was left to choose."""
        check_is_fitted(self)
        curve = {
            str(name).removeprefix(_CURVE): variable.values
            for name, variable in self.result_.data_vars.items()
            if variable.dims == ("cv_point",)
        }
        return pd.DataFrame(curve) if curve else None

    def class_scores(self, x: Any) -> Any:
        """Samples x classes: the log probabilities, up to a constant for each sample.

        A DataArray's genes are matched by label. It needs only ``selected_genes_``, and gives a labelled result.
        """
        return self._answer(x, "class_score", lambda scores: scores)

    def decision_function(self, x: Any) -> Any:
        """``class_scores`` or, with two classes, the log odds of the second."""
        return self._answer(x, "decision", lambda scores: scores if scores.shape[1] > 2 else np.diff(scores)[:, 0])

    def predict(self, x: Any) -> Any:
        """Each sample's most probable class; of tied ones, the first."""
        return self._answer(x, "predicted", lambda scores: self.classes_[first_best(scores)])

    def predict_proba(self, x: Any) -> Any:
        """Samples x classes: probabilities, which neither overflow nor are clipped."""
        return self._answer(x, "probability", partial(scipy.special.softmax, axis=1))

    def predict_log_proba(self, x: Any) -> Any:
        """The logs of the probabilities, finite even where a probability rounds to 0."""
        return self._answer(x, "log_probability", partial(scipy.special.log_softmax, axis=1))

    def score(self, x: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of samples that get their class ``y``, which is given as in ``fit``."""
        if isinstance(x, xr.DataArray):
            samples = labels.expression(x).samples
            y = sample_values(x, samples, y, "y")
            sample_weight = None if sample_weight is None else labels.aligned(samples, sample_weight, "sample_weight")
        return float(accuracy_score(y, np.asarray(self.predict(x)), sample_weight=sample_weight))

    def _answer(self, x: Any, name: str, from_scores: Callable[[Array], Array]) -> Any:
        check_is_fitted(self)
        learned = self.result_.variables
        needed = np.flatnonzero(learned["selected"].values)
        values, samples, rows = self._new_data(x, needed)
        centre, weights = np.zeros(len(values)), np.zeros((len(values), len(self.classes_)))
        centre[rows], weights[rows] = learned["center"].values[needed], learned["coef"].values.T[needed]
        bands = sample_sums(
            values, centred_products, weights.shape[1], np.asarray, per_gene=(centre, weights), label="Classifying"
        )
        scores = np.concatenate(bands) + learned["centered_intercept"].values
        if not np.isfinite(scores).all():
            refuse_incomplete(values, rows, self.result_.indexes["gene"][needed])
        answer = from_scores(scores)
        if not isinstance(x, xr.DataArray):
            return answer
        coords = {"group": self.classes_} if answer.ndim == 2 else {}
        return labels.dataset({name: (("sample", *coords), answer)}, samples, **coords)[name]


def ranked(importance: Array, rank: Array) -> Array:
    """Positions by falling importance. Values within rounding of each other follow ``rank``."""
    return falling(importance, rank.take, TIE * importance.max())
