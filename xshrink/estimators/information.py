"""Shrinkage mutual information of all pairs of genes."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
import xarray as xr

from xshrink import labels
from xshrink.blocks.ranked import WholeGenes, gene_states
from xshrink.blocks.tiled import Tiled
from xshrink.kernels.adjustment import Adjustment
from xshrink.kernels.arrays import Array
from xshrink.kernels.binning import NOT_FINITE
from xshrink.kernels.information import MutualInformation
from xshrink.results.matrix import GeneMatrix

_MOST_BINS = 128


def mutual_information(
    x: xr.DataArray,
    *,
    bins: int | None = None,
    binning: str = "quantile",
    target: str = "independence",
    shrinkage: float | None = None,
    covariates: Any = None,
) -> GeneMatrix:
    """Estimate the mutual information of every pair of genes, in nats. Nothing is computed until it is needed.

    A pair's table of frequencies ``u`` is shrunk to ``(1 - shrinkage) * u + shrinkage * t``, and its
    information is taken with the margins of that table (Hausser and Strimmer 2009). Their uniform ``t``
    invents dependence between genes with uneven margins, such as counts with many zeros, so the default is
    the product of the margins ``a`` and ``b``. Its intensity is
    ``(1 - sum(a**2)) * (1 - sum(b**2)) / ((n - 1) * sum((u - t)**2))``, at most 1.

    Parameters
    ----------
    x
        Expression on any scale, dense or sparse, without missing values.
    bins
        For each gene, from 2 to 128. By default the cube root of the number of samples, from 3 to 16.
    binning
        ``"quantile"`` gives a gene's bins equal shares of the samples, and keeps tied values together.
        ``"width"`` cuts each gene's range evenly, and ``"pooled"`` the range of all values, as the paper does.
    target
        ``"independence"`` or ``"uniform"``.
    shrinkage
        From 0 (maximum likelihood) to 1, for all pairs. Estimated for each pair if omitted.
    covariates
        Names of sample annotations, or a DataFrame indexed by sample, to remove first. Genes are ranked within
        categories and ranges of numbers, and regressed on those. Ties are broken at random, which costs sparse genes
        power. This needs quantile bins.

    Returns
    -------
    GeneMatrix
        It keeps one byte for each value of ``x``, in memory or in scratch. A constant gene has 0 throughout.

    Examples
    --------
    >>> x = xr.DataArray([[1, 2, 3, 4], [8, 7, 6, 5], [1, 2, 1, 2]], coords={"gene": list("abc"), "sample": range(4)})
    >>> mutual_information(x, bins=2, shrinkage=0).sel("a", ["b", "c"]).values.round(4)  # log 2, and nothing
    array([[0.6931, 0.    ]])
    """
    estimator = Estimator.of(x, bins, binning, target, shrinkage, covariates)
    return GeneMatrix("mutual_information", estimator.data.genes, estimator.tiled, estimator.data.n_samples)


@dataclass(frozen=True)
class Estimator:
    """Checked data and settings, from which the bins are made."""

    data: labels.Expression
    measure: MutualInformation
    binning: str
    adjustment: Adjustment | None
    covariates: list[str]

    @classmethod
    def of(
        cls, x: xr.DataArray, bins: int | None, binning: str, target: str, shrinkage: float | None, covariates: Any
    ) -> "Estimator":
        data = labels.expression(x, min_samples=3)
        labels.check_choice("binning", binning, ["quantile", "width", "pooled"])
        labels.check_choice("target", target, ["independence", "uniform"])
        labels.check_fraction("shrinkage", shrinkage)
        bins = min(max(round(data.n_samples ** (1 / 3)), 3), 16) if bins is None else bins
        labels.check_count("bins", bins, least=2)
        if bins > _MOST_BINS:
            raise ValueError(
                f"bins must be at most {_MOST_BINS}, as a pair's table has its square in cells; got {bins}."
            )
        table, adjustment = labels.covariate_table(data.samples, covariates), None
        if len(table.columns):
            if binning != "quantile":
                raise ValueError(
                    f"Covariates are removed on the scale of ranks, so use binning='quantile', not {binning!r}."
                )
            order = labels.label_order(data.samples.index)
            adjustment = Adjustment.of(order, labels.covariate_matrix(table))
            if 2 * adjustment.used > data.n_samples - 1:
                raise ValueError(
                    f"The covariates use {adjustment.used} of the {data.n_samples - 1} degrees of freedom, and mutual "
                    "information needs half of them to remain. Name fewer covariates."
                )
        measure = MutualInformation(data.n_samples, int(bins), target == "uniform", shrinkage)
        return cls(data, measure, binning, adjustment, list(map(str, table.columns)))

    @property
    def retained(self) -> float:
        """The share of the degrees of freedom that the covariates leave."""
        return 1.0 if self.adjustment is None else 1 - self.adjustment.used / (self.data.n_samples - 1)

    def whole_genes(self) -> WholeGenes:
        """Each gene's random draws follow its label, wherever it stands."""
        names = self.data.genes.index.map(str).to_numpy(object)
        return WholeGenes(self.data.ready().values, self.adjustment, pd.util.hash_array(names, categorize=False))

    def binned(self, genes: WholeGenes) -> tuple[Tiled, Array]:
        """The matrix, and each gene's state."""
        codes = genes.binned(self.measure.bins, self.binning)
        states = gene_states(codes)
        labels.refuse_non_finite(self.data.genes.index, states == NOT_FINITE)
        return Tiled(codes, self.measure), states

    def tiled(self) -> Tiled:
        return self.binned(self.whole_genes())[0]
