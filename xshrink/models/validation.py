"""An honest estimate of a classifier's accuracy."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import xarray as xr
from dask.utils import format_bytes
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from xshrink import labels
from xshrink.blocks.arrays import is_lazy
from xshrink.blocks.plan import current_plan
from xshrink.blocks.progress import progress_bar
from xshrink.kernels.arrays import Array
from xshrink.kernels.linear import first_best
from xshrink.models.base import plain_samples
from xshrink.models.classifier import LinearClassifier
from xshrink.models.splits import assign_folds, class_codes, sample_values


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
    rows, samples = _by_sample(x, keep_labels=isinstance(model, LinearClassifier))
    names, classes = class_codes(x, samples, y)
    units = None if groups is None else sample_values(x, samples, groups, "groups")
    folds = assign_folds(cv, samples, classes, units, random_state)
    observed, predicted = names[classes], names[classes].copy()
    probability, selected = np.zeros((len(classes), len(names))), []
    with progress_bar("Folds", folds.max() + 1) as bar:
        for fold in range(folds.max() + 1):
            train, test = folds != fold, folds == fold
            if len(left := np.unique(observed[train])) < 2:
                raise ValueError(
                    f"Without fold {fold}, only the class {labels.examples(left)} is left to train on. At least two "
                    "classes need samples in more than one fold, and so in more than one group."
                )
            options = {} if units is None else dict.fromkeys(_group_keywords(model), units[train])
            fitted, unseen = clone(model).fit(_take(rows, train), observed[train], **options), _take(rows, test)
            if hasattr(fitted, "predict_proba"):
                probability[np.ix_(test, np.searchsorted(names, fitted.classes_))] = fitted.predict_proba(unseen)
            if isinstance(fitted, LinearClassifier):  # its probabilities spare a second read
                predicted[test] = names[first_best(probability[test])]
                selected.append(fitted.result_["selected"])
            else:
                predicted[test] = fitted.predict(unseen)
            bar.update()
    right = predicted == observed
    variables: dict[str, Any] = {
        "observed": ("sample", observed),
        "predicted": ("sample", predicted),
        "fold": ("sample", folds),
        "accuracy": right.mean(),
        "balanced_accuracy": (np.bincount(classes, right) / np.bincount(classes)).mean(),
    }
    if hasattr(fitted, "predict_proba"):
        variables["probability"] = (("sample", "group"), probability)
    if not selected:
        return labels.dataset(variables, samples, group=names)
    genes = labels.expression(x).genes if isinstance(x, xr.DataArray) else labels.annotations(selected[0], "gene")
    variables["selection_frequency"] = ("gene", np.mean([mask.values for mask in selected], axis=0))
    return labels.dataset(variables, samples, genes, group=names)


def _by_sample(x: Any, keep_labels: bool) -> tuple[Any, pd.DataFrame]:
    """The data, checked or with samples in rows, and the samples' table."""
    if isinstance(x, xr.DataArray | xr.Dataset):
        data = labels.expression(x)
        if keep_labels:  # only the ids, since each fold would copy the annotations twice
            return labels.Expression(data.ready().values, data.genes[[]], data.samples[[]]), data.samples
        if is_lazy(data.values) and data.values.nbytes > (budget := current_plan().budget):
            raise MemoryError(
                f"A model from outside xshrink needs the data whole: {format_bytes(data.values.nbytes)}, and the "
                f"memory budget is {format_bytes(budget)}. Use one of xshrink's classifiers, which read in blocks, "
                "or raise the budget with set_options(memory=...)."
            )
        return np.asarray(data.values).T, data.samples
    rows = x.tocsr() if scipy.sparse.issparse(x) else x if hasattr(x, "shape") else np.asarray(x)
    return rows, plain_samples(x, rows.shape[0])


def _take(rows: Any, chosen: Array) -> Any:
    return rows.with_samples(chosen).to_xarray() if isinstance(rows, labels.Expression) else rows[chosen]


def _group_keywords(model: Any) -> list[str]:
    """The keywords of ``fit`` by which groups reach every part of a model that splits its samples."""
    if isinstance(model, Pipeline):
        return [
            f"{name}__{word}" for name, step in model.steps if hasattr(step, "fit") for word in _group_keywords(step)
        ]
    searches = hasattr(model, "param_grid") or hasattr(model, "param_distributions")
    return ["groups"] if searches or has_fit_parameter(model, "groups") else []
