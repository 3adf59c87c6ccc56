"""Differences between groups of samples."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xshrink import labels
from xshrink.blocks.arrays import is_sparse
from xshrink.blocks.deferred import Deferred, later
from xshrink.blocks.regression import Fitted, Groups, fit_model, summarise_groups
from xshrink.estimators import sample_design
from xshrink.estimators.analysis import METHODS, Analysis, Columns
from xshrink.estimators.covariance import ShrunkCovariance
from xshrink.kernels.arrays import Array
from xshrink.kernels.design import Design
from xshrink.kernels.least_squares import Model
from xshrink.kernels.moderation import Moderation, Spread, TTest, Variance, more_cautious
from xshrink.kernels.moments import Moments, merge_moments, split_groups

_LOPSIDED = 0.1  # the share of samples below which a side is small


def differential_expression(
    x: xr.DataArray,
    group: Any,
    contrast: Any = None,
    *,
    method: str = "shrinkage",
    equal_variance: bool | None = None,
    covariates: Any = None,
    paired_by: Any = None,
    trend: bool = False,
    shrinkage: float | None = None,
    assume_log: bool = False,
) -> xr.Dataset:
    """Test each gene for a difference in mean between groups of samples.

    The default is the shrinkage t of Opgen-Rhein and Strimmer (2007), ``d / sqrt(v1 / n1 + v2 / n2)`` with
    variances pulled toward their median. Unlike the st package it uses the true group sizes, and gives a
    p-value: a variance shrunk by λ counts its degrees of freedom divided by 1 - λ. Each gene uses the values
    that it has. A constant gene gets no p-value and has no say in the shrinkage. Dask input stays lazy.

    Parameters
    ----------
    x
        Log-scale expression, genes by samples, in either order.
    group
        The name of a sample annotation, a labelled Series or DataArray, or a sequence in order.
    contrast
        ``(a, b)`` tests a minus b; either may be a list of groups, taken as one. If omitted, every group is
        tested against all other samples, along a ``group`` dim.
    method
        ``"shrinkage"``, ``"moderated"`` (limma's) or ``"ordinary"``; or, as rankings without p-values,
        ``"cui"``, ``"efron"`` or ``"cat"`` (the shrinkage t, adjusted for correlation).
    equal_variance
        True pools the groups' variances and False keeps them separate. If unset, ``"shrinkage"`` and
        ``"ordinary"`` report for each gene the test with the larger p-value, and the other methods pool.
    covariates
        Names of sample annotations, or a DataFrame indexed by sample, to adjust for. Numbers enter linearly,
        anything else as categories. Variances are then pooled. By default, a rarely detected or heavy-tailed gene
        gets a larger standard error where a few of its values would decide the test.
    paired_by
        The subject of each sample, given like ``group``, for a paired test.
    trend
        For ``"moderated"``, let the prior variance depend on the gene's mean.
    shrinkage
        For the shrinkage t, from 0 (the ordinary t) to 1 (ranks as the difference of means). Estimated if omitted.
    assume_log
        Go on even if the values look like counts or TPM.

    Returns
    -------
    xarray.Dataset
        ``effect`` (in the units of ``x``), ``standard_error``, ``statistic``, ``df``, ``p_value``, ``q_value``
        (Benjamini-Hochberg within each comparison), ``shrinkage`` and ``mean_expression``. Attributes count the
        samples used (``n_samples``), and those left out for lack of a group or covariate (``n_unlabelled``)
        or of a partner (``n_unpaired``).

    Examples
    --------
    >>> x = xr.DataArray([[5, 6, 7, 1, 2, 3], [1, 3, 5, 1, 3, 5]], dims=("gene", "sample"))
    >>> result = differential_expression(x, list("aaabbb"), ("a", "b"), shrinkage=0)
    >>> result["effect"].values, result["statistic"].values.round(3)  # 4 / sqrt(1/3 + 1/3)
    (array([4., 0.]), array([4.899, 0.   ]))
    """
    data = labels.expression(x, min_samples=4)
    labels.check_choice("method", method, METHODS)
    analysis = Analysis(data.genes.index, Moderation(method, shrinkage, trend), assume_log)
    given = labels.aligned(data.samples, group, "group")
    table = labels.covariate_table(data.samples, covariates)
    adjusted = bool(table.shape[1]) or paired_by is not None
    pool = _pooling(method, equal_variance, adjusted)

    labelled = labels.is_labelled(given, table)
    codes, names = sample_design.group_codes(given, labelled)
    if contrast is not None:
        codes, names = sample_design.contrast_sides(codes, names, contrast)
    n_sides, n_chosen = len(names) if contrast is None else 1, int((codes >= 0).sum())
    testable = sample_design.large_enough(codes, names, n_sides, 2 if pool or method != "shrinkage" else 3)
    if paired_by is not None:
        subjects = labels.aligned(data.samples, paired_by, "paired_by")
        codes = np.where(sample_design.complete_pairs(codes, names, subjects), codes, -1)
        table = pd.concat([table, subjects.astype("category").rename(subjects.name or "paired_by")], axis=1)

    guarded = method == "shrinkage" and equal_variance is None
    if pool and equal_variance is None and not guarded and analysis.has_null and is_sparse(data.values):
        _warn_if_lopsided(codes, names, testable)
    if adjusted:
        model = _checked_model(codes, names, testable, table)
        start = partial(_fit_and_test, data.values, model, analysis, testable, paired_by is not None, guarded)
    else:
        start = partial(_summarise_and_test, data.values, codes, len(names), analysis, testable, pool)
    result = later(partial(_decorrelated, start, data, codes, table), data.values) if method == "cat" else start()

    dim, coords = ("group", {"group": names.to_numpy()}) if contrast is None else (None, {})
    n_used = int((codes >= 0).sum())
    return labels.dataset(analysis.variables(result, dim, n_sides), data.genes, **coords).assign_attrs(
        method=method,
        contrast="each group - the rest" if contrast is None else " - ".join(names),
        n_samples=n_used,
        n_unlabelled=int((~labelled).sum()),
        n_unpaired=n_chosen - n_used,
    )


def _pooling(method: str, equal_variance: bool | None, adjusted: bool) -> bool | None:
    """Whether variances are pooled; None for the more cautious of both tests."""
    labels.check_choice("equal_variance", equal_variance, [None, True, False])
    must_pool = adjusted or method == "cat"
    if equal_variance is None:
        return True if must_pool or method not in ("shrinkage", "ordinary") else None
    if must_pool and not equal_variance:
        raise ValueError("Covariates, pairs and the CAT score need pooled variances. Leave out equal_variance=False.")
    return bool(equal_variance)


def _warn_if_lopsided(codes: Array, names: pd.Index, testable: Array) -> None:
    """A rare gene seen by chance in a small group has a pooled variance that is far too low there."""
    shares = np.bincount(codes[codes >= 0], minlength=len(names))[: len(testable)] / np.count_nonzero(codes >= 0)
    if (lopsided := np.flatnonzero(testable & (np.minimum(shares, 1 - shares) < _LOPSIDED))).size:
        warnings.warn(
            f"This test pools variances, which on sparse data gives rarely seen genes p-values that are too small "
            f"when one side has few of the samples, as for {labels.examples(names[lopsided])}. Use the default method "
            "or xs.pseudobulk, or drop rare genes and pass equal_variance=True to go on.",
            stacklevel=3,
        )


def _checked_model(codes: Array, names: pd.Index, testable: Array, table: pd.DataFrame) -> Model:
    def build(covariates: pd.DataFrame) -> Model:
        return sample_design.build_model(codes >= 0, covariates, sides=codes, n_sides=len(testable))

    model = build(table)
    for side in np.flatnonzero(testable).tolist():
        projection = model.projection(side)
        if not projection.estimable.all():
            alone = (build(table.iloc[:, [k]]).projection(side).estimable.all() for k in range(table.shape[1]))
            culprits = [name for name, harmless in zip(table.columns, alone, strict=True) if not harmless]
            raise ValueError(
                f"The design is confounded: {labels.examples(culprits or table.columns)} "
                f"{'' if culprits else 'together '}already tell(s) which samples are in the group "
                f"{labels.examples(names[[side]])}, so no effect of the group can be told apart. Leave that covariate "
                "out. If it names donors, combine each donor's samples with xs.pseudobulk."
            )
        sample_design.check_residual_df(projection.df, int(projection.weights.sum()))
    return model


def _summarise_and_test(
    values: Any, codes: Array, n_groups: int, analysis: Analysis, testable: Array, pool: bool | None
) -> Deferred[Columns]:
    return summarise_groups(values, codes, n_groups, ties=False).then(partial(_test_groups, analysis, testable, pool))


def _fit_and_test(
    values: Any, model: Model, analysis: Analysis, testable: Array, paired: bool, guarded: bool
) -> Deferred[Columns]:
    return fit_model(values, model).then(partial(_test_fits, analysis, testable, paired, guarded))


def _test_groups(analysis: Analysis, testable: Array, pool: bool | None, groups: Groups) -> Columns:
    overall = groups.overall
    analysis.check_values(overall, groups.whole)
    pairs = zip(testable, _each_and_rest(split_groups(groups.moments)), strict=False)
    tests = [_two_groups(analysis.moderation, *pair, overall, pool) if ok else _no_test(overall) for ok, pair in pairs]
    return analysis.columns(tests, overall)


def _each_and_rest(groups: list[Moments]) -> Iterator[tuple[Moments, Moments]]:
    """The rest is merged from both ends, since taking a group out of the total would cancel digits."""
    before = nothing = Moments(*np.zeros_like(groups[0]))
    after = list(accumulate(groups[:0:-1], merge_moments, initial=nothing))
    for group in groups:
        yield group, merge_moments(before, after.pop())
        before = merge_moments(before, group)


def _two_groups(moderation: Moderation, a: Moments, b: Moments, overall: Moments, pool: bool | None) -> TTest:
    factor_a, factor_b = (1 / np.where(side.weight > 0, side.weight, np.nan) for side in (a, b))
    effect = np.where(np.isnan(factor_a + factor_b), np.nan, a.mean - b.mean)

    def variance(*sides: Moments) -> Variance:
        return moderation.variance(Spread.within(*sides), overall)

    def parts(pooled: bool) -> list[tuple[Array, Variance]]:
        return [(factor_a + factor_b, variance(a, b))] if pooled else [(factor_a, variance(a)), (factor_b, variance(b))]

    if pool is not None:
        return moderation.test(effect, *parts(pool))
    return more_cautious(moderation.untested(effect, *parts(False)), moderation.untested(effect, *parts(True)))


def _test_fits(analysis: Analysis, testable: Array, paired: bool, guarded: bool, fitted: Fitted) -> Columns:
    analysis.check_values(fitted.overall, fitted.whole)
    tests = []
    for ok, fit in zip(testable, fitted.fits, strict=True):
        # The two residuals of a pair mirror each other, and so are one observation: their difference.
        spread = Spread(fit.n_residuals / 2, fit.df, fit.m2, 2 * fit.m4) if paired else fit.spread
        variance = analysis.moderation.variance(spread, fitted.overall)
        variance = fit.guarded(variance, 0, fitted.rare(fit)) if guarded else variance
        test = analysis.moderation.test(fit.effect[0], (fit.unscaled[0], variance))
        tests.append(test if ok else _no_test(fitted.overall))
    return analysis.columns(tests, fitted.overall)


def _no_test(overall: Moments) -> TTest:
    return TTest(*np.full((len(TTest._fields), len(overall.mean)), np.nan))


def _decorrelated(
    start: Callable[[], Deferred[Columns]], data: labels.Expression, codes: Array, covariates: pd.DataFrame
) -> Columns:
    """Zuber and Strimmer's (2009) score: t times the residuals' shrunken correlation to the power -1/2."""
    keep = codes >= 0
    columns = start().get("Testing")
    terms = covariates[keep].infer_objects()
    sample_design.check_design_size(len(terms), int(terms.select_dtypes(exclude="number").nunique().sum()))
    removed = np.hstack([sample_design.indicators(codes[keep]), labels.covariate_matrix(terms)])
    covariance = ShrunkCovariance(data.with_samples(keep), Design.of(np.ones(len(terms)), removed), as_one_sample=True)
    t = columns["statistic"]
    scores = covariance.fit().apply_power(covariance.shrinkage, -0.5, np.nan_to_num(t.T)).T
    return columns | {"statistic": np.where(np.isnan(t), np.nan, scores)}
