"""The shrinkage estimate of the covariance of all genes."""

import math
import numbers
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xshrink import labels
from xshrink.blocks.correlation import Correlation, fit_correlation
from xshrink.blocks.targets import AnyFactor, Model, TowardIdentity, toward_target
from xshrink.blocks.tasks import Kept
from xshrink.blocks.tiled import Tiled
from xshrink.kernels.arrays import Array
from xshrink.kernels.design import Design, inverse_root
from xshrink.kernels.measure import TIE
from xshrink.kernels.shrinkage import Shrunk, shrunk_variances
from xshrink.kernels.signed import signed_product
from xshrink.kernels.targets import OWN_VARIANCES, TARGETS
from xshrink.results.display import Description, Displayed, sweep_plan
from xshrink.results.matrix import GeneMatrix


def shrink_covariance(
    x: xr.DataArray,
    *,
    shrinkage: float | None = None,
    variance_shrinkage: float | None = None,
    weights: Any = None,
    covariates: Any = None,
    target: str = "correlation",
) -> "ShrunkCovariance":
    """Estimate the covariance of all genes, shrinking correlations toward 0 and variances toward their median.

    The correlations are ``(1 - shrinkage) * R + shrinkage * I`` (Schäfer and Strimmer 2005), and the
    variances those of :func:`shrink_variance`. Nothing is computed until a value is needed. The fit then
    runs once and is kept; it takes about the data's size in float64, in memory or in scratch.

    Parameters
    ----------
    x
        Log-scale expression without missing values, genes by samples, in either order.
    shrinkage, variance_shrinkage
        From 0 to 1. Estimated if omitted.
    weights
        Sample weights: the name of an annotation, a labelled Series or DataArray, or a sequence in order.
    covariates
        Names of sample annotations, or a DataFrame indexed by sample. They are regressed out of every gene,
        and their degrees of freedom are counted. Numbers enter linearly, anything else as categories.
    target
        ``"correlation"`` is as above. The others give ``(1 - shrinkage) * S + shrinkage * T`` for the sample
        covariance S, and take no ``variance_shrinkage``. T is the identity (``"A"``), the mean variance
        (``"B"``), that and the mean covariance (``"C"``), each gene's own variance (``"D"``), or that and the mean
        correlation (``"F"``). ``"ledoit_wolf"`` and ``"oas"`` are scikit-learn's forms of B, with divisor n.

    Examples
    --------
    >>> x = xr.DataArray([[1, 2, 3], [0, 2, 4], [3, 0, 3]], coords={"gene": ["a", "b", "c"], "sample": [1, 2, 3]})
    >>> shrink_covariance(x, shrinkage=0.25).correlation().sel(["a", "b"]).values  # from a correlation of 1
    array([[1.  , 0.75],
           [0.75, 1.  ]])
    """
    data = labels.expression(x, min_samples=3)
    labels.check_fraction("shrinkage", shrinkage)
    labels.check_fraction("variance_shrinkage", variance_shrinkage)
    _check_target(target, variance_shrinkage)
    given = labels.sample_weights(data.samples, weights)
    data = data.with_samples(given > 0)
    table = labels.covariate_table(data.samples, covariates)
    design = Design.of(given[given > 0], labels.covariate_matrix(table))
    if data.n_samples - design.basis.shape[1] < 2:
        raise ValueError(
            f"The covariates use {design.basis.shape[1] - 1} of the {data.n_samples - 1} degrees of freedom in "
            f"{data.n_samples} samples, and at least 2 must remain. Name fewer covariates."
        )
    names = list(map(str, table.columns))
    return ShrunkCovariance(data, design, shrinkage, variance_shrinkage, covariates=names, target=target)


def _check_target(target: str, variance_shrinkage: float | None) -> None:
    if target == "E":
        raise ValueError("Target 'E' has rank 1, so it leaves the covariance of many genes singular. Use 'F' or 'D'.")
    labels.check_choice("target", target, ["correlation", *TARGETS])
    if target != "correlation" and variance_shrinkage is not None:
        raise ValueError(f"Target {target!r} has one intensity for the whole matrix. Leave variance_shrinkage out.")


class ShrunkCovariance(Displayed):
    """A shrunken covariance of genes, held as a diagonal plus a low-rank factor. See :func:`shrink_covariance`.

    A constant gene has no correlation with any other, and 1 on the diagonal.
    """

    def __init__(
        self,
        data: labels.Expression,
        design: Design,
        shrinkage: float | None = None,
        variance_shrinkage: float | None = None,
        *,
        covariates: list[str] | None = None,
        as_one_sample: bool = False,
        target: str = "correlation",
    ) -> None:
        """``as_one_sample`` estimates both intensities as if only the mean had been removed, as st and sda do."""
        self.data, self.design, self.covariates = data, design, covariates or []
        self._shrinkage, self._variance_shrinkage = shrinkage, variance_shrinkage
        self._retained = 1 - design.concentration if as_one_sample else design.retained
        refuse = partial(labels.refuse_non_finite, data.genes.index)
        self.fit: Kept[Correlation] = Kept(partial(fit_correlation, data.values, design, refuse))
        self.target = target
        self._model: Kept[Model] = Kept(partial(_model, self.fit, target, shrinkage, self._retained))
        self._inverse: Kept[AnyFactor] = Kept(partial(_inverse, self._model))

    @property
    def genes(self) -> pd.DataFrame:
        """The genes and their annotations."""
        return self.data.genes

    @property
    def shrinkage(self) -> float:
        """The intensity for correlations, or for the whole matrix. Runs the fit if it has to be estimated."""
        return self._model().shrinkage if self._shrinkage is None else self._shrinkage

    @property
    def variance_shrinkage(self) -> float:
        """The intensity for variances. Runs the fit if it has to be estimated."""
        if self.target != "correlation":
            return 0.0 if self.target in OWN_VARIANCES else self.shrinkage
        return self._variances.shrinkage if self._variance_shrinkage is None else self._variance_shrinkage

    def variance(self) -> xr.DataArray:
        """Each gene's shrunken variance: the diagonal of ``covariance()``."""
        return self._per_gene("variance", self._variance.copy())

    def partial_variance(self, *, standardized: bool = False) -> xr.DataArray:
        """The variance of each gene that the others do not explain, or its share if ``standardized``."""
        whole = 1 if standardized else self._variance
        return self._per_gene("partial_variance", whole / self._inverse().diagonal)

    def covariance(self) -> GeneMatrix:
        """The shrunken covariance matrix."""
        return self._matrix("covariance", partial(self._tiles, 1, scaled=True))

    def correlation(self) -> GeneMatrix:
        """The shrunken correlation matrix."""
        return self._matrix("correlation", partial(self._tiles, 1))

    def precision(self) -> GeneMatrix:
        """The inverse of the shrunken covariance matrix."""
        return self._matrix("precision", partial(self._tiles, -1, scaled=True))

    def partial_correlation(self) -> GeneMatrix:
        """The correlation of two genes given all others, with 1 on the diagonal."""
        return self._matrix("partial_correlation", self._partial_tiles)

    def correlation_power(self, a: float) -> GeneMatrix:
        """The shrunken correlation matrix to the matrix power ``a``; -1/2 decorrelates."""
        if not (isinstance(a, numbers.Real) and math.isfinite(a)):
            raise ValueError(f"The power must be a finite number; got {a!r}.")
        return self._matrix("correlation_power", partial(self._tiles, a))

    def solve(self, v: Any) -> xr.DataArray:
        """The inverse covariance times ``v``, without forming the inverse.

        ``v`` is a DataArray with a ``gene`` dim and any others, or a Series or DataFrame indexed by gene,
        all matched by label; or a plain array with genes first, in order.
        """
        v = labels.along_genes(self.genes, v, "v")
        first = v.transpose("gene", ...)
        vectors = np.asarray(first, np.float64).reshape(len(self.genes), -1)
        labels.refuse_non_finite(self.genes.index, ~np.isfinite(vectors.sum(axis=1)))
        scale = self._deviations(-1)[:, None]
        solved = scale * self._model().solve(scale * vectors)
        return xr.DataArray(solved.reshape(first.shape), first.coords, first.dims).transpose(*v.dims)

    def log_determinant(self) -> float:
        """The natural log of the covariance's determinant; minus infinity if it is singular."""
        with np.errstate(divide="ignore"):
            return self._model().log_determinant() + float(np.log(self._variance).sum())

    def _description(self) -> Description:
        facts = {
            "target": self.target,
            "shrinkage": "estimated by the fit" if self._shrinkage is None else self._shrinkage,
            "covariates": ", ".join(self.covariates) or "none",
        }
        title = f"ShrunkCovariance of {self.data.n_genes:,} genes from {self.data.n_samples:,} samples"
        return title, facts | sweep_plan(self.data.n_genes, self._row_bytes), None

    def to_stored(self) -> tuple[xr.Dataset, dict[str, Any]]:
        """The data and the design, which are smaller than any matrix and give the fit again."""
        variables = {
            "xshrink_expression": self.data.to_xarray(),
            "xshrink_weights": ("sample", self.design.weights),
            "xshrink_basis": (("sample", "xshrink_term"), self.design.basis),
        }
        settings = {"shrinkage": self._shrinkage, "variance_shrinkage": self._variance_shrinkage}
        return xr.Dataset(variables), {**settings, "covariates": self.covariates, "target": self.target}

    @classmethod
    def from_stored(cls, stored: xr.Dataset, settings: dict[str, Any]) -> "ShrunkCovariance":
        design = Design(stored["xshrink_weights"].values, stored["xshrink_basis"].values)
        return cls(labels.expression(stored["xshrink_expression"]), design, **settings)

    @property
    def _row_bytes(self) -> int:
        return 8 * min(self.data.n_genes, self.data.n_samples)

    @property
    def _variance(self) -> Array:
        target = self._model().target
        return self._variances.estimate if target is None else target.shrunk_variance

    @cached_property
    def _variances(self) -> Shrunk:
        fit = self.fit()
        fourth = fit.kurtosis * fit.second**2
        shrunk = shrunk_variances(
            fit.second, fourth, self.design.concentration, self._retained, self._variance_shrinkage
        )
        correction = self._retained / self.design.retained
        return Shrunk(shrunk.estimate * correction, shrunk.shrinkage, shrunk.target * correction)

    def _deviations(self, power: int) -> Array:
        variances = self._variance
        if power < 0 and (flat := variances == 0).any():
            raise ValueError(
                f"The covariance has no inverse, because {labels.examples(self.genes.index[flat])} have no "
                "variance even after shrinkage. Drop constant genes with xs.filter_genes, or use partial_correlation()."
            )
        return inverse_root(variances) if power < 0 else np.sqrt(variances)

    def _tiles(self, power: float, scaled: bool = False) -> Tiled:
        factor = self._inverse() if power == -1 else self._model().power(power)
        return _tiled(factor, self._deviations(int(power)) if scaled else None)

    def _partial_tiles(self) -> Tiled:
        return partial_correlations(self._inverse())

    def _matrix(self, name: str, make: Callable[[], Tiled]) -> GeneMatrix:
        return GeneMatrix(name, self.genes, make, self._row_bytes)

    def _per_gene(self, name: str, values: Array) -> xr.DataArray:
        return labels.dataset({name: ("gene", values)}, self.genes)[name]


def partial_correlations(inverse: AnyFactor) -> Tiled:
    scale = inverse.scale * inverse_root(inverse.diagonal)
    return Tiled(inverse.rows, signed_product(scale, np.ones(len(scale)), -inverse.sign))


def _model(fit: Kept[Correlation], target: str, shrinkage: float | None, retained: float) -> Model:
    if target != "correlation":
        return toward_target(fit(), target, shrinkage)
    return TowardIdentity(fit(), fit().intensity(retained) if shrinkage is None else shrinkage)


def _inverse(model: Kept[Model]) -> AnyFactor:
    return model().power(-1)


def _tiled(factor: AnyFactor, deviations: Array | None = None) -> Tiled:
    if deviations is None:
        return Tiled(factor.rows, signed_product(factor.scale, factor.diagonal, factor.sign))
    diagonal = factor.diagonal * deviations**2
    tie = TIE * float(np.median(diagonal[diagonal > 0])) if diagonal.any() else TIE  # in the data's own units
    return Tiled(factor.rows, signed_product(factor.scale * deviations, diagonal, factor.sign, tie))
