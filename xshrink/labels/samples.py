"""Weights, covariates and groups of samples, as numbers."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xshrink.kernels.arrays import Array
from xshrink.labels.checks import as_list, examples
from xshrink.labels.matching import aligned, matching_rows


def sample_weights(samples: pd.DataFrame, weights: Any) -> Array:
    if weights is None:
        return np.ones(len(samples))
    values: Array = pd.to_numeric(aligned(samples, weights, "weights"), errors="coerce").to_numpy(float)
    if (bad := ~(np.isfinite(values) & (values >= 0))).any():
        raise ValueError(f"weights must be finite numbers, 0 or more; those of {examples(samples.index[bad])} are not.")
    if (count := np.count_nonzero(values)) < 3:
        raise ValueError(f"At least 3 samples need a weight above 0, and {count} have one.")
    return values


def covariate_table(samples: pd.DataFrame, covariates: Any) -> pd.DataFrame:
    """Covariates given as names of annotations, or as labelled values, in the samples' order."""
    if covariates is None:
        return samples[[]]
    if isinstance(covariates, pd.DataFrame):
        return covariates.iloc[matching_rows(samples.index, covariates.index, "covariates")].set_axis(samples.index)
    numbers_in_order = isinstance(covariates, np.ndarray) and covariates.ndim == 1 and covariates.dtype.kind in "biuf"
    items = (
        [covariates] if numbers_in_order or isinstance(covariates, pd.Series | xr.DataArray) else as_list(covariates)
    )
    columns = [aligned(samples, item, "covariates") for item in items]
    return pd.concat(columns, axis=1) if columns else samples[[]]


def covariate_matrix(table: pd.DataFrame) -> Array:
    """Samples x columns: numbers as they are, anything else as one indicator for each level but the first."""
    columns = [np.empty((len(table), 0))]
    for name, column in table.items():
        column = column.infer_objects()
        numeric = pd.api.types.is_numeric_dtype(column)
        missing = ~np.isfinite(column.to_numpy(float, na_value=np.nan)) if numeric else column.isna().to_numpy()
        if missing.any():
            raise ValueError(
                f"The covariate {name!r} has no value for {examples(table.index[missing])}. "
                "Fill those in, or leave those samples out."
            )
        if numeric:
            columns.append(column.to_numpy(float)[:, None])
            continue
        codes, levels = pd.factorize(column)
        if len(levels) > max(1, len(table) - 2):
            raise ValueError(
                f"The covariate {name!r} has {len(levels):,} levels among {len(table):,} samples, which leaves "
                "nothing to estimate from. Leave it out or, if it holds numbers as text, convert it."
            )
        columns.append(np.equal.outer(codes, np.arange(1, len(levels))).astype(float))
    return np.hstack(columns)


def is_labelled(*columns: pd.Series | pd.DataFrame) -> Array:
    """Which samples have a value in every column. Empty text is no value."""
    known = np.ones(len(columns[0]), bool)
    for given in columns:
        for _, column in given.items() if isinstance(given, pd.DataFrame) else [(None, given)]:
            codes, levels = pd.factorize(column)
            known &= np.append(~pd.Index(levels).isin([""]), False)[codes]
    return known
