"""Annotations used as genes' names."""

import pandas as pd


def as_names(values: pd.Series) -> pd.Series:
    """Text, or missing where a value is blank. Whole numbers that gaps have made floats lose their ``.0``."""
    text = values.astype(object).convert_dtypes().astype("string").str.strip()
    return text.mask(text.fillna("") == "")
