"""Sample weights for a time course."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xshrink import labels
from xshrink.kernels.arrays import Array


def time_weights(x: Any, time: Any = "time") -> xr.DataArray:
    """Weigh each sample by the stretch of time that it stands for.

    A time point gets half the gaps to its neighbours over the whole span, shared equally among its replicates
    (Opgen-Rhein and Strimmer 2006). As ``weights`` in :func:`shrink_covariance`, these give GeneNet's dynamic
    correlation. The weights sum to 1. No expression value is read.

    Parameters
    ----------
    x
        Expression data, or the times themselves as a DataArray, Series or sequence.
    time
        With expression data: the name of a sample annotation, or labelled values. Numbers, dates or durations,
        in any order.

    Examples
    --------
    >>> time_weights([0, 0, 1, 4]).values
    array([0.0625, 0.0625, 0.5   , 0.375 ])
    """
    if np.ndim(x) != 1:
        times = labels.aligned(labels.expression(x).samples, time, "time")
    else:
        times = x.to_series() if isinstance(x, xr.DataArray) else pd.Series(x)
    points, point, replicates = np.unique(_numbers(times), return_inverse=True, return_counts=True)
    if len(points) < 2:
        raise ValueError("Time weights need at least 2 different times. Leave the weights out for a single one.")
    gaps = np.diff(points, prepend=points[0], append=points[-1])
    weights = ((gaps[:-1] + gaps[1:]) / (2 * np.ptp(points) * replicates))[point]
    has_labels = isinstance(x, pd.Series) or (isinstance(x, xr.DataArray) and (x.ndim > 1 or bool(x.indexes)))
    coords = {"sample": times.index.to_numpy()} if has_labels else None
    return xr.DataArray(weights, dims="sample", coords=coords, name="weight")


def _numbers(times: pd.Series) -> Array:
    times = times.astype(object).infer_objects()
    if times.dtype.kind in "mM":
        times = (times - times.min()).dt.total_seconds()
    values: Array = pd.to_numeric(times, errors="coerce").to_numpy(float)
    if (bad := ~np.isfinite(values)).any():
        raise ValueError(
            f"Each time must be a number, a date or a duration, but the samples {labels.examples(times.index[bad])} "
            f"have {labels.examples(times[bad])}. Convert them, or leave those samples out."
        )
    return values
