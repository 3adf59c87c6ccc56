"""An honest estimate of a classifier's accuracy."""

from collections.abc import Generator, Iterator
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse
import scipy.special
import xarray as xr
from dask.utils import format_bytes
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from xshrink import labels
from xshrink.blocks.arrays import is_lazy
from xshrink.blocks.folds import held_out
from xshrink.blocks.plan import current_plan
from xshrink.blocks.progress import progress_bar
from xshrink.kernels.arrays import Array
from xshrink.kernels.classes import Path, Rule, listed_path
from xshrink.kernels.linear import first_best
from xshrink.models.base import plain_samples
from xshrink.models.classifier import LinearClassifier
from xshrink.models.splits import assign_folds, class_codes, sample_values

_REPLACED = ("fit", "predict", "predict_proba")  # by ``_own_predictions``, so a model must have them unchanged


def cross_validate(
    model: Any, x: Any, y: Any, *, groups: Any = None, cv: Any = 10, random_state: Any = 0
) -> xr.Dataset:
    """Predict every sample by a copy of the model that never saw it.

    Each copy does its own tuning and gene selection on its training samples. The best error in a model's
    ``cv_results_`` is optimistic, because it was picked for being the best; this one is not.

    Parameters
    ----------
    model
        A classifier of xshrink or scikit-learn, or a Pipeline. It is not changed. Any but xshrink's own get a
        DataArray's values as a plain array in memory.
    x, y, groups
        As in the classifiers' ``fit``. A group stays in one fold, in the model's own tuning too.
    cv
        The number of stratified folds, or a scikit-learn splitter that holds out each sample once.
    random_state
        Seeds the folds.

    Returns
    -------
    xarray.Dataset
        ``observed``, ``predicted`` and ``fold`` for each sample; ``probability`` (sample, group), if the model gives
        probabilities; ``accuracy`` and ``balanced_accuracy``; and for xshrink's classifiers ``selection_frequency``,
        the share of folds that selected each gene.

    Examples
    --------
    >>> import xshrink as xs
    >>> result = cross_validate(xs.NearestShrunkenCentroids(), xs.simulate(400, 60).compute(), "group", cv=5)
    >>> bool(result["accuracy"] > 0.8), result["probability"].shape
    (True, (60, 2))
    """
    if isinstance(model, type) or not (hasattr(model, "__sklearn_tags__") and is_classifier(model)):
        raise ValueError(f"model must be a classifier, such as xs.NearestShrunkenCentroids(); got {model!r}.")
    own = all(getattr(type(model), name, None) is getattr(LinearClassifier, name) for name in _REPLACED)
    data: Any = clone(model)._checked_data(x) if own else _as_rows(x)
    names, classes = class_codes(x, data.samples, y)
    units = None if groups is None else sample_values(x, data.samples, groups, "groups")
    folds = assign_folds(cv, data.samples, classes, units, random_state)
    with closing(_training_sets(names, classes, folds)) as trains:  # or an error would leave the bar open
        if own:
            predicted, extra = _own_predictions(model, data, names, classes, units, trains, folds)
        else:
            predicted, extra = _other_predictions(model, data, names, classes, units, trains)
    right = predicted == names[classes]
    variables: dict[str, Any] = {
        "observed": ("sample", names[classes]),
        "predicted": ("sample", predicted),
        "fold": ("sample", folds),
        "accuracy": right.mean(),
        "balanced_accuracy": (np.bincount(classes, right) / np.bincount(classes)).mean(),
    }
    return labels.dataset(variables | extra, data.samples, *([data.genes] if own else []), group=names)


class _Rows(NamedTuple):
    """The input of a model from outside xshrink."""

    values: Any  # samples x genes
    samples: pd.DataFrame


def _as_rows(x: Any) -> _Rows:
    if not isinstance(x, xr.DataArray | xr.Dataset):
        rows = x.tocsr() if scipy.sparse.issparse(x) else x if hasattr(x, "shape") else np.asarray(x)
        return _Rows(rows, plain_samples(x, rows.shape[0]))
    data = labels.expression(x)
    if is_lazy(data.values) and data.values.nbytes > (budget := current_plan().budget):
        raise MemoryError(
            f"A model from outside xshrink needs the data whole: {format_bytes(data.values.nbytes)}, and the "
            f"memory budget is {format_bytes(budget)}. Use one of xshrink's classifiers, which read in blocks, "
            "or raise the budget with set_options(memory=...)."
        )
    return _Rows(np.asarray(data.values).T, data.samples)


def _training_sets(names: Array, classes: Array, folds: Array) -> Generator[Array, None, None]:
    """A mask for each fold, with progress."""
    with progress_bar("Folds", folds.max() + 1) as bar:
        for fold in range(folds.max() + 1):
            if len(left := np.flatnonzero(np.bincount(classes[folds != fold]))) < 2:
                raise ValueError(
                    f"Without fold {fold}, only the class {labels.examples(names[left])} is left to train on. At least "
                    "two classes need samples in more than one fold, and so in more than one group."
                )
            yield folds != fold
            bar.update()


def _own_predictions(
    model: LinearClassifier,
    data: labels.Expression,
    names: Array,
    classes: Array,
    units: Array | None,
    trains: Iterator[Array],
    folds: Array,
) -> tuple[Array, dict[str, Any]]:
    """Each fold's rule is learned in place, and one more read scores them all."""
    times_selected = np.zeros(data.n_genes)

    def path(train: Array) -> Path:
        codes = np.full(len(classes), -1)
        present, codes[train] = class_codes(None, data.samples[[]][train], classes[train])
        rule = clone(model)._learn(data, names[present], codes, units).rule
        coefficients, intercept = np.zeros((data.n_genes, len(names))), np.full(len(names), -np.inf)
        coefficients[:, present], intercept[present] = rule.coefficients, rule.intercept
        times_selected[coefficients.any(axis=1)] += 1
        return listed_path([Rule(rule.centre, coefficients, intercept)])

    scores, paths = np.empty((len(classes), len(names))), map(path, trains)
    for positions, part in held_out(data.values, classes, folds, paths, keep_scores=True).kept:
        scores[positions] = part[:, 0]
    return names[first_best(scores)], {
        "probability": (("sample", "group"), scipy.special.softmax(scores, axis=1)),
        "selection_frequency": ("gene", times_selected / (folds.max() + 1)),
    }


def _other_predictions(
    model: Any, data: _Rows, names: Array, classes: Array, units: Array | None, trains: Iterator[Array]
) -> tuple[Array, dict[str, Any]]:
    predicted, probability = names[classes], np.zeros((len(classes), len(names)))
    for train in trains:
        options = {} if units is None else dict.fromkeys(_group_keywords(model), units[train])
        fitted, unseen = clone(model).fit(data.values[train], names[classes[train]], **options), data.values[~train]
        predicted[~train] = fitted.predict(unseen)
        if hasattr(fitted, "predict_proba"):
            probability[np.ix_(~train, np.searchsorted(names, fitted.classes_))] = fitted.predict_proba(unseen)
    return predicted, {"probability": (("sample", "group"), probability)} if hasattr(fitted, "predict_proba") else {}


def _group_keywords(model: Any) -> list[str]:
    """The keywords of ``fit`` by which groups reach every part of a model that splits its samples."""
    if isinstance(model, Pipeline):
        return [
            f"{name}__{word}" for name, step in model.steps if hasattr(step, "fit") for word in _group_keywords(step)
        ]
    searches = hasattr(model, "param_grid") or hasattr(model, "param_distributions")
    return ["groups"] if searches or has_fit_parameter(model, "groups") else []
