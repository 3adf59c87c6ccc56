"""Variables as Zarr can hold them, with notes from which they are restored exactly."""

import datetime
import json
import os
import re
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

MISSING = "_xshrink_missing_"
_TAG = "xshrink_type"
_TAGGED: dict[str, Any] = {
    "interval": pd.Interval,
    "time": pd.Timestamp,
    "date": datetime.date.fromisoformat,
    "bytes": bytes.fromhex,
}


def safe_names(names: Iterable[Hashable]) -> dict[Hashable, str]:
    """A name for each variable and dim that is also a file name on every system."""
    safe: dict[Hashable, str] = {}
    taken = {"zarr.json"}
    for name in names:
        plain = re.sub(r"[^A-Za-z0-9_.-]|^[_.]|\.$", "_", str(name))[:100].lstrip("_") or "unnamed"
        while plain.lower() in taken:
            plain += "_"
        safe[name] = plain
        taken.add(plain.lower())
    return safe


def to_json(value: Any) -> str:
    return json.dumps(value, default=_plain)


def from_json(text: str) -> Any:
    return json.loads(text, object_hook=_restored)


def _restored(fields: dict[str, Any]) -> Any:
    return _TAGGED[fields[_TAG]](*fields["parts"]) if _TAG in fields else fields


def _plain(value: Any) -> Any:
    if isinstance(value, pd.Interval):
        return {_TAG: "interval", "parts": [value.left, value.right, value.closed]}
    if isinstance(value, datetime.datetime | np.datetime64):
        return {_TAG: "time", "parts": [pd.Timestamp(value).isoformat()]}
    if isinstance(value, datetime.date):
        return {_TAG: "date", "parts": [value.isoformat()]}
    if isinstance(value, bytes):
        return {_TAG: "bytes", "parts": [value.hex()]}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise TypeError(
        f"An attribute or label of type {type(value).__name__} cannot be stored. Convert it to text or drop it."
    )


def encode(name: str, variable: xr.Variable) -> tuple[dict[str, xr.Variable], dict[str, Any]]:
    """One or two fresh variables that Zarr round-trips, and the notes that ``decode`` needs."""
    data, notes = variable.data, dict[str, Any]()
    if not isinstance(data, pd.api.extensions.ExtensionArray) and variable.dtype.kind not in "OUTS":
        return {name: xr.Variable(variable.dims, data)}, notes
    column = pd.Series(
        data if variable.ndim == 1 and variable.dtype.kind != "T" else variable.values.astype(object).ravel()
    )
    if isinstance(column.dtype, pd.CategoricalDtype):
        notes = {"categories": column.cat.categories.tolist(), "ordered": bool(column.cat.ordered)}
    elif isinstance(column.dtype, pd.DatetimeTZDtype):
        return {name: xr.Variable(variable.dims, column.dt.tz_convert(None).to_numpy())}, {
            "zone": str(column.dt.tz),
            "unit": column.dt.unit,
        }
    elif isinstance(data, pd.api.extensions.ExtensionArray) and not pd.api.types.is_string_dtype(column.dtype):
        notes = {"extension": str(column.dtype)}
    missing, items = column.isna().to_numpy(), column.to_numpy(object, copy=True)
    if pd.api.types.infer_dtype(items[~missing]) not in ("string", "empty"):
        items, notes["json"] = (
            np.array([to_json(item) for item in np.where(missing, None, items)], object),
            True,
        )
    items[missing] = ""
    variables = {name: xr.Variable(variable.dims, items.reshape(variable.shape))}
    if missing.any():
        variables[MISSING + name] = xr.Variable(variable.dims, missing.reshape(variable.shape))
    return variables, {**notes, "text": True}


def decode(name: str, stored: xr.Dataset, notes: dict[str, Any]) -> Any:
    values = stored.variables[name].values
    if "zone" in notes:
        return pd.DatetimeIndex(values, tz="UTC").tz_convert(notes["zone"]).as_unit(notes["unit"]).array
    if "text" not in notes:
        return values
    values = values.astype(object)
    if "json" in notes:
        for place, text in enumerate(values.ravel().tolist()):
            item = from_json(text or "null")
            values[np.unravel_index(place, values.shape)] = tuple(item) if isinstance(item, list) else item
    if MISSING + name in stored.variables:
        values[stored.variables[MISSING + name].values] = np.nan
    if "categories" in notes:
        return pd.Categorical(values, notes["categories"], notes["ordered"])
    return pd.array(values, notes["extension"]) if "extension" in notes else values
