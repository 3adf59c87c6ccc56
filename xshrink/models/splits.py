"""Each sample's class, and its fold."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.utils import assert_all_finite, check_random_state, column_or_1d
from sklearn.utils.multiclass import type_of_target

from xshrink import labels
from xshrink.kernels.arrays import Array
from xshrink.models.tuning import is_fixed


def sample_values(x: Any, samples: pd.DataFrame, given: Any, what: str) -> Array:
    """One value for each sample: matched by label for a DataArray, and by position otherwise."""
    if not isinstance(x, xr.DataArray):
        if isinstance(given, str):
            raise ValueError(f"{what} can name an annotation only if x is a DataArray. Give one value for each sample.")
        if isinstance(x, pd.DataFrame) and isinstance(given, pd.Series) and _reordered(x.index, given.index):
            warnings.warn(
                f"{what} has the labels of x's rows in another order, and as in scikit-learn is taken by position. "
                f"To match by label, give {what}.loc[x.index]; to keep this order, give {what}.to_numpy().",
                stacklevel=4,
            )
        given = column_or_1d(given, warn=True)
        if given.dtype.kind == "f":
            assert_all_finite(given, input_name=what)
    column = labels.aligned(samples, given, what)
    if (missing := ~labels.is_labelled(column)).any():
        raise ValueError(
            f"{what} has no value for the samples {labels.examples(samples.index[missing])}. "
            "Fill those in, or leave those samples out."
        )
    values: Array = given if isinstance(given, np.ndarray) else column.to_numpy()
    if values.dtype == object:
        if pd.api.types.infer_dtype(values) in ("mixed", "mixed-integer"):
            raise ValueError(f"{what} mixes kinds of label: {labels.examples(column.unique())}. Make them all text.")
        values = pd.Series(values, dtype=object).infer_objects().to_numpy()
    return values


def _reordered(a: pd.Index, b: pd.Index) -> bool:
    return bool(not a.equals(b) and len(a) == len(b) and a.nlevels == b.nlevels and a.isin(b).all())


def class_codes(x: Any, samples: pd.DataFrame, y: Any) -> tuple[Array, Array]:
    """The sorted classes, and each sample's place among them."""
    if y is None:
        raise ValueError(
            "A classifier requires y to be passed, but the target y is None. "
            "Give each sample's class or, with a DataArray, the name of the annotation that holds it."
        )
    codes, names = pd.factorize(sample_values(x, samples, y, "y"), sort=True)
    if names.dtype.kind == "f" and type_of_target(names[:20], input_name="y") == "continuous":
        raise ValueError(f"Unknown label type: y must hold classes, but is continuous: {labels.examples(names)}.")
    if len(names) < 2:
        raise ValueError(f"A classifier needs at least 2 classes, and y has 1 class: {labels.examples(names)}.")
    if len(names) == len(codes):
        raise ValueError(
            f"Each of the {len(names):,} classes has one sample, so variation within classes cannot be estimated. "
            "Check that y holds classes and not sample names."
        )
    return names, codes


def assign_folds(cv: Any, samples: pd.DataFrame, classes: Array, groups: Array | None, random_state: Any) -> Array:
    """The fold that holds out each sample. Samples are dealt in the order of their sorted labels."""
    order = labels.label_order(samples.index)
    units = None if groups is None else pd.factorize(groups, sort=True)[0]
    if units is not None and units.max() == 0:
        raise ValueError("Cross-validation needs at least 2 groups, and all samples are in one.")
    if is_fixed(cv):
        labels.check_count("cv", cv, least=2)
        random = check_random_state(random_state)
        if units is not None:
            return _deal_groups(int(cv), classes, units, random)
        order = random.permutation(order)
        folds = np.empty(len(order), int)
        folds[order[np.argsort(classes[order], kind="stable")]] = np.arange(len(order)) % int(cv)
        return folds
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise ValueError(f"cv must be a number of folds, a scikit-learn splitter or a list of splits; got {cv!r}.")
    if hasattr(cv, "split"):
        splits = cv.split(order[:, None], classes[order], *([] if units is None else [units[order]]))
        cv = ((order[train], order[test]) for train, test in splits)
    folds = _partition(cv, len(order))
    if units is not None and len(np.unique(units * len(folds) + folds)) > units.max() + 1:
        raise ValueError(
            "cv puts samples of one group in different folds. Give a number of folds, or a group splitter."
        )
    return folds


def _deal_groups(count: int, classes: Array, units: Array, random: Any) -> Array:
    """Give each group, largest first, to the fold that is shortest of its classes."""
    table = np.zeros((units.max() + 1, classes.max() + 1))
    np.add.at(table, (units, classes), 1)
    sizes, shares = table.sum(axis=1), table / table.sum(axis=0)
    order = random.permutation(len(table))
    filled, totals = np.zeros((min(count, len(table)), table.shape[1])), np.zeros(min(count, len(table)))
    folds = np.empty(len(table), int)
    for unit in order[np.argsort(-sizes[order], kind="stable")]:
        fold = folds[unit] = np.lexsort((totals, filled @ shares[unit]))[0]
        filled[fold] += shares[unit]
        totals[fold] += sizes[unit]
    return folds[units]


def _partition(splits: Iterable[tuple[Any, Any]], n: int) -> Array:
    folds, everyone, sound = np.full(n, -1), np.arange(n), True
    for fold, (train, test) in enumerate(splits):
        train, test = everyone[train], everyone[test]
        sound &= bool(
            len(test) and (folds[test] < 0).all() and np.array_equal(np.sort(train), np.delete(everyone, test))
        )
        folds[test] = fold
    if not sound or folds.min() < 0 or folds.max() == 0:
        raise ValueError(
            "cv must hold out every sample exactly once and train on all the others, as KFold, StratifiedKFold, "
            "GroupKFold and LeaveOneOut do."
        )
    return folds
