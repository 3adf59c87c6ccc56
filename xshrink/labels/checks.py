"""Checks on arguments and on values, and the messages that they give."""

import math
import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xshrink.kernels.arrays import Array


def examples(labels: Iterable[Any], most: int = 5) -> str:
    """A few labels for a message."""
    items = [label.item() if isinstance(label, np.generic) else label for label in labels]
    shown = ", ".join(map(repr, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def as_list(labels: Any) -> list[Any]:
    """One label, or any collection of them, as a list."""
    if isinstance(labels, xr.DataArray):
        labels = pd.Index(np.ravel(labels).astype(object if labels.dtype.kind == "T" else labels.dtype))
    return list(labels) if isinstance(labels, Iterable) and not isinstance(labels, str) else [labels]


def refuse_non_finite(labels: Sequence[Any] | pd.Index, bad: Array) -> None:
    """For methods across genes, which need every value."""
    if bad.any():
        raise ValueError(
            f"This method needs complete data, but {np.count_nonzero(bad):,} gene(s) have missing (NaN) or infinite "
            f"values: {examples(pd.Index(labels)[bad])}. Fill gaps with xs.impute (--impute), or drop those genes "
            "with xs.filter_genes (--max-missing 0). Infinity usually comes from the log of 0; xs.log_cpm avoids it."
        )


def refuse_infinite(labels: pd.Index, bad: Array) -> None:
    """For per-gene statistics, which pass over NaN."""
    if bad.any():
        raise ValueError(
            f"{np.count_nonzero(bad):,} gene(s) have infinite values: {examples(labels[bad])}. That usually comes "
            "from the log of 0: use xs.log_cpm, or mark them as missing with x.where(np.isfinite(x))."
        )


def float_type(dtype: Any) -> np.dtype[Any]:
    checked: np.dtype[Any] = np.dtype(dtype)
    check_choice("dtype", checked.name, ["float64", "float32"])
    return checked


def check_fraction(name: str, value: Any) -> None:
    """Allow a number from 0 to 1, or None."""
    if value is not None and not (isinstance(value, numbers.Real) and 0 <= float(value) <= 1):
        raise ValueError(f"{name} must be a number from 0 to 1; got {value!r}.")


def check_rate(name: str, value: Any) -> None:
    if not (isinstance(value, numbers.Real) and 0 < float(value) <= 1):
        raise ValueError(f"{name} must be a number above 0 and at most 1, such as 0.05; got {value!r}.")


def check_positive(name: str, value: Any) -> None:
    if not (isinstance(value, numbers.Real) and 0 < float(value) < math.inf):
        raise ValueError(f"{name} must be a number above 0; got {value!r}.")


def check_count(name: str, value: Any, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, {least} or more; got {value!r}.")


def check_choice(name: str, value: Any, choices: Iterable[Any]) -> None:
    if value not in (choices := list(choices)):
        raise ValueError(f"{name} must be one of {examples(choices, 20)}; got {value!r}.")
