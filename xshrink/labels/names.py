"""Annotations used as genes' names."""

import pandas as pd


def as_names(values: pd.Series) -> pd.Series:
    """Text, or missing where a value is blank. Whole numbers that gaps have made floats lose their ``.0``."""
    items = values.to_numpy(object)
    if pd.api.types.infer_dtype(items, skipna=False) != "string":
        items = values.astype(object).convert_dtypes().astype("string").to_numpy(object, na_value="")
    return pd.Series([item.strip() or pd.NA for item in items.tolist()], values.index, "string", values.name)
