"""Edges listed under their regulators, with the columns that each consumer expects."""

import warnings

import numpy as np
import pandas as pd

from xshrink.kernels.arrays import Array

REGULON_FORMATS = ("decoupler", "pyviper", "viper", "aracne")
_CORRELATIONS = ("correlation", "partial_correlation")  # methods whose weight can stand in for the correlation


def regulon_table(edges: pd.DataFrame, regulators: pd.Series, format: str, method: str) -> pd.DataFrame:
    """Each edge under each of its ends that is a regulator: regulators in sorted order, strongest target first."""
    ends = edges[["source", "target"]].to_numpy()
    row, side = np.nonzero(edges[["source", "target"]].isin(regulators.tolist()).to_numpy())
    order = np.argsort(pd.factorize(ends[row, side], sort=True)[0], kind="stable")
    row, side = row[order], side[order]
    regulator, target, edges = ends[row, side], ends[row, 1 - side], edges.iloc[row]
    strength = edges["weight"].abs().to_numpy()
    if format == "decoupler":
        return pd.DataFrame({"source": regulator, "target": target, "weight": strength * _signs(edges, method)})
    if format == "pyviper":
        scores = {"mor": _correlation(edges, method), "likelihood": strength / strength.max(initial=1e-300)}
        return pd.DataFrame({"regulator": regulator, "target": target, **scores})
    table = pd.DataFrame({"Regulator": regulator, "Target": target, "MI": strength})
    if format == "aracne":
        table["pvalue"] = edges["p_value"].to_numpy() if "p_value" in edges else np.nan
    return table


def _correlation(edges: pd.DataFrame, method: str) -> Array:
    if "correlation" not in edges and method not in _CORRELATIONS:
        raise ValueError(
            f"pyviper needs each edge's correlation, which this {method} network does not have. "
            "Build it with xs.aracne, or use the format 'viper', from which R's viper works out the signs."
        )
    return np.asarray(edges["correlation" if "correlation" in edges else "weight"], float)


def _signs(edges: pd.DataFrame, method: str) -> Array:
    if "correlation" in edges or method in (*_CORRELATIONS, "covariance"):
        return np.where(edges["correlation" if "correlation" in edges else "weight"] < 0, -1, 1)
    warnings.warn(
        f"This {method} network has no correlations, so every weight is positive and decoupler will take "
        "repression for activation. A network from xs.aracne has signs.",
        stacklevel=5,
    )
    return np.ones(len(edges))
