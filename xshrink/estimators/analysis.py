"""What ``differential_expression`` and ``linear_model`` share: settings, checks on values, and results."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from xshrink import labels
from xshrink.blocks.deferred import Deferred
from xshrink.kernels.arrays import Array
from xshrink.kernels.log_scale import plain_scale
from xshrink.kernels.moderation import Moderation, TTest
from xshrink.kernels.moments import Moments
from xshrink.kernels.significance import benjamini_hochberg

METHODS = ("shrinkage", "moderated", "cui", "efron", "ordinary", "cat")
_WITH_NULL = ("shrinkage", "moderated", "ordinary")

Columns = dict[str, Array]


@dataclass(frozen=True)
class Analysis:
    """The settings of one analysis."""

    genes: pd.Index
    moderation: Moderation
    assume_log: bool

    def __post_init__(self) -> None:
        method, shrinkage, trend = self.moderation
        labels.check_fraction("shrinkage", shrinkage)
        if shrinkage is not None and method not in ("shrinkage", "cat"):
            raise ValueError(f"The method {method!r} sets its own shrinkage. Leave it out, or use method='shrinkage'.")
        if trend and method != "moderated":
            raise ValueError(f"A trend needs method='moderated'; the method is {method!r}.")

    @property
    def has_null(self) -> bool:
        return self.moderation.method in _WITH_NULL

    @property
    def names(self) -> list[str]:
        null = ["df", "p_value", "q_value"] if self.has_null else []
        return ["effect", "standard_error", "statistic", *null, "shrinkage"]

    def check_values(self, overall: Moments, whole: bool) -> None:
        labels.refuse_infinite(self.genes, ~np.isfinite(overall.m2))
        if not self.assume_log and (found := plain_scale(overall, whole)):
            raise ValueError(
                f"This test needs log-scale expression, but the data look like {found}. Transform them with "
                "xs.log_cpm (counts), xs.log_normalize (single cells) or np.log2(x + 1) (TPM). If they are "
                "logs after all, pass assume_log=True (--assume-log)."
            )

    def columns(self, tests: Sequence[TTest], overall: Moments) -> Columns:
        """Tests x genes for each variable, and the genes' means."""
        columns = dict(zip(TTest._fields, map(np.stack, zip(*tests, strict=True)), strict=True))
        if self.has_null:
            columns["q_value"] = q_values(columns["p_value"])
        return columns | {"mean_expression": np.where(overall.weight > 0, overall.mean, np.nan)}

    def variables(self, result: Deferred[Columns], dim: str | None, count: int) -> dict[str, Any]:
        """The variables of a Dataset, with ``count`` tests along ``dim``, or one test and no such dim."""
        variables = {name: variable(result, name, dim, count, len(self.genes)) for name in self.names}
        return variables | {"mean_expression": ("gene", result.array(itemgetter("mean_expression"), self.genes.shape))}


def q_values(p_values: Array) -> Array:
    """Each row is a family of its own."""
    return np.reshape([benjamini_hochberg(row) for row in p_values], p_values.shape)


def variable(result: Deferred[Columns], name: str, dim: str | None, count: int, n_genes: int) -> tuple[Any, Any]:
    dims, shape = (("gene",), (n_genes,)) if dim is None else ((dim, "gene"), (count, n_genes))
    return dims, result.array(itemgetter(name), shape)
