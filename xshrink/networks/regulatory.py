"""A ranking of likely regulatory edges, from two heavily shrunken views of the data."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from xshrink import labels
from xshrink.blocks.correlation import Correlation, fit_correlation
from xshrink.blocks.counting import power_sums
from xshrink.blocks.mapping import map_genes
from xshrink.blocks.panels import Panels, gather
from xshrink.blocks.products import gram_of, mix_rows
from xshrink.blocks.tiled import Tiled
from xshrink.estimators.covariance import ShrunkCovariance, shrink_covariance
from xshrink.kernels.arrays import Array
from xshrink.kernels.design import Design, inverse_root
from xshrink.kernels.measure import TIE, InnerProduct
from xshrink.kernels.ranks import normal_scores
from xshrink.kernels.regulatory import BetterRole, Summed
from xshrink.results.matrix import GeneMatrix

# Both intensities are far above the analytic one, which serves the covariance and not the ranking.
_HUB_SHRINKAGE, _CONTRAST_SHRINKAGE = 0.98, 0.7
_CONTRAST_WEIGHT = 0.5


def regulatory_scores(x: xr.DataArray, *, regulators: Any = None, covariates: Any = None) -> GeneMatrix:
    """Rank pairs of genes by how likely one is to regulate the other. Nothing is computed until it is needed.

    The score adds two views, scaled to means of 1 and 1/2 over the pairs that have a regulator.

    - Hubs. On normal scores, ``a[i, j]`` is the size of the ridge coefficient of regulator ``i`` for gene ``j``,
      given the other regulators and scaled as a partial correlation, at a shrinkage of 0.98. With ``|.|`` the
      fourth root of the mean fourth power, ``t[j] = |a[:, j]|`` is the strength of a gene's best regulators, and
      ``h[i] = |a[i, :] / t|`` tells how often a regulator is among the best. The view is
      ``a[i, j] * h[i] ** 2 / sqrt(t[j])``, or the larger of the two if both genes are regulators.
    - Contrast. The size of the partial correlation given all genes, at a shrinkage of 0.7, divided by both
      genes' mean sizes, so that the members of large modules do not crowd out other pairs.

    The recipe is this library's own, and is the same for all data; docs/accuracy.md compares it with a tree
    ensemble. Scores rank pairs: they have no sign or direction, and imply no significance.

    Parameters
    ----------
    x
        Log-scale expression without missing values, genes by samples, in either order.
    regulators
        Labels of the genes that may regulate, such as transcription factors; by default all genes. A pair
        without one scores 0. Give them also to the result's ``network`` and ``score``.
    covariates
        Names of sample annotations, or a DataFrame indexed by sample, to remove in both views.

    Examples
    --------
    >>> values = np.random.default_rng(0).normal(size=(4, 200))
    >>> values[3] -= 2 * values[1]
    >>> x = xr.DataArray(values, dims=("gene", "sample"), coords={"gene": ["a", "b", "c", "d"]})
    >>> regulatory_scores(x, regulators=["a", "b"]).network(top=1).edges[["source", "target"]].values.tolist()
    [['b', 'd']]
    """
    checked = shrink_covariance(x, covariates=covariates)
    rows = labels.regulator_positions(checked.genes, regulators)
    make = partial(_scores, checked.data, checked.design, rows)
    return GeneMatrix("regulatory_score", checked.genes, make, 24 * min(checked.data.values.shape))


def _scores(data: labels.Expression, design: Design, regulators: Array | None) -> Tiled:
    data = data.ready()
    contrast, roles = _contrast(data, design, regulators)
    hubs = _hubs(data, design, roles)
    views = _with_mean(hubs, 1, roles), _with_mean(contrast, _CONTRAST_WEIGHT, roles)
    width = hubs.operand.shape[1]
    both = Panels((data.n_genes, width + contrast.operand.shape[1]), np.float64)
    genes = np.arange(data.n_genes)
    tasks = [tuple(view.operand.selection(genes[span]) for view in (hubs, contrast)) for span in both.spans]
    return Tiled(both.fill(_side_by_side, tasks, "Joining views"), Summed(*views, width))


class _Roles(NamedTuple):
    varying: Array
    regulates: Array  # varies, and may regulate
    rows: Array | None  # the regulators that were named


def _contrast(data: labels.Expression, design: Design, regulators: Array | None) -> tuple[Tiled, _Roles]:
    covariance = ShrunkCovariance(data, design, _CONTRAST_SHRINKAGE)
    matrix, varying = covariance.partial_correlation().tiled(), covariance.fit().varying
    regulates = varying if regulators is None else varying & np.isin(np.arange(data.n_genes), regulators)
    assert isinstance(matrix.measure, InnerProduct)
    inverse = _reciprocal(power_sums(matrix, 1, np.ones(data.n_genes), None))
    measure = BetterRole(replace(matrix.measure, diagonal=np.zeros(data.n_genes)), inverse * regulates, inverse)
    return Tiled(matrix.operand, measure), _Roles(varying, regulates, regulators)


def _hubs(data: labels.Expression, design: Design, roles: _Roles) -> Tiled:
    refuse = partial(labels.refuse_non_finite, data.genes.index)
    fit = fit_correlation(map_genes(normal_scores, data.values), design, refuse)
    rows, scale = _given_regulators(fit, roles.regulates, roles.rows)
    inner = InnerProduct(scale * roles.varying, np.zeros(data.n_genes))
    per_target = _reciprocal(power_sums(Tiled(rows, inner), 4, roles.regulates * 1.0, roles.rows) ** 0.25)
    hub = power_sums(Tiled(rows, inner), 4, per_target**4, roles.rows) ** 0.25
    return Tiled(rows, BetterRole(inner, hub**2 * roles.regulates, np.sqrt(per_target)))


def _with_mean(view: Tiled, mean: float, roles: _Roles) -> BetterRole:
    assert isinstance(view.measure, BetterRole)
    total = power_sums(view, 1, np.ones(view.n_genes), roles.rows) @ roles.regulates
    factor = mean * roles.regulates.sum() * (roles.varying.sum() - 1) / total if total else 0
    return replace(view.measure, as_target=view.measure.as_target * factor)


def _reciprocal(strengths: Array) -> Array:
    return inverse_root(np.where(strengths > TIE, strengths**2, 0))


def _side_by_side(*selections: tuple[Any, ...]) -> Array:
    return np.hstack([gather(*selection) for selection in selections])


def _given_regulators(fit: Correlation, regulates: Array, regulators: Array | None) -> tuple[Panels, Array]:
    """Rows and their scale, whose inner products are ``a``.

    Whiten every gene's row by the regulators' Gram matrix plus a ridge. Inner products are then ridge coefficients,
    and squared lengths are leverages, which lower a regulator's residual variance and raise any other gene's.
    """
    rows, scale = fit.root
    # A root that was factored in blocks has part of the ridge on its diagonal already.
    ridge = _HUB_SHRINKAGE / (1 - _HUB_SHRINKAGE) - max(0, round(float((rows.row_squares() * scale**2).max()) - 1))
    shrinkage = ridge / (1 + ridge)
    gram = gram_of(rows, scale) if regulators is None else gram_of(rows.subset(regulators), scale[regulators])
    whitener = gram.mix(shrinkage, -1, int(regulates.sum()), gene_side=False).operator
    rows, scale = rows.map(mix_rows, whitener, width=rows.shape[1], label="Factoring"), scale * np.sqrt(shrinkage)
    leverage = rows.row_squares() * scale**2
    return rows, scale / np.sqrt(1 + np.where(regulates, -leverage, leverage))
