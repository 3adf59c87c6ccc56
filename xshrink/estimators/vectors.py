"""Estimates, targets and variances in any labelled or plain form, as arrays of one shape."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from xshrink import labels
from xshrink.results.matrix import GeneMatrix


def as_array(values: Any, what: str) -> xr.DataArray:
    if isinstance(values, xr.Dataset):
        raise ValueError(f"{what} is a Dataset. Pick one of its variables: {labels.examples(values.data_vars, 10)}.")
    if isinstance(values, GeneMatrix):
        raise ValueError(f"{what} is a GeneMatrix. Give the result of xs.shrink_covariance itself, or .to_xarray().")
    return values if isinstance(values, xr.DataArray) else xr.DataArray(values)


def checked_estimate(values: Any) -> xr.DataArray:
    array = as_array(values, "estimate")
    if array.dtype.kind not in "biuf" or array.ndim == 0 or array.size == 0:
        raise ValueError(f"estimate must be an array of numbers; it has shape {array.shape} and type {array.dtype}.")
    return array.copy(deep=False, data=array.variable.astype(np.float64).data)


def main_dim(array: xr.DataArray, dim: Hashable | None) -> Hashable:
    if dim is None:
        return next((name for name in array.dims if name in labels.DIM_NAMES["gene"]), array.dims[-1])
    labels.check_choice("dim", dim, array.dims)
    return dim


def shaped_like(array: xr.DataArray, values: Any, what: str, dim: Hashable) -> xr.Variable:
    """``values`` in the shape of ``array``, matched by label where both have labels. A vector lies along ``dim``."""
    other = as_array(values, what)
    if other.ndim and not isinstance(values, xr.DataArray) and other.ndim in (1, array.ndim):
        names = [dim] if other.ndim == 1 else array.dims
        other = xr.DataArray(
            other.data, [other.indexes.get(old) for old in other.dims] if other.indexes else None, names
        )
    shaped: xr.Variable = labels.reordered(other, array, what).set_dims(array.sizes)  # type: ignore[no-untyped-call]
    return shaped
