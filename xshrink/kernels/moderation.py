"""Residual variances that borrow strength across genes, and the t and F tests made from them."""

from typing import NamedTuple

import numpy as np
import scipy.special

from xshrink.kernels.arrays import Array
from xshrink.kernels.moments import Moments
from xshrink.kernels.shrinkage import blend, shrunk_variances
from xshrink.kernels.stein import bock_factor

_FAR = 35  # a normal deviate whose p-value has not yet vanished


class Spread(NamedTuple):
    """For each gene, the number of residuals, their degrees of freedom, and their sums of powers."""

    count: Array  # type: ignore[assignment]
    df: Array
    m2: Array
    m4: Array

    @classmethod
    def within(cls, *groups: Moments) -> "Spread":
        """Around the mean of each group. One in which a gene has no value costs it no degree of freedom."""
        count, m2, m4 = (
            np.sum(fields, axis=0) for fields in zip(*((g.weight, g.m2, g.m4) for g in groups), strict=True)
        )
        return cls(count, count - sum(group.weight > 0 for group in groups), m2, m4)


class Variance(NamedTuple):
    """For each gene, an estimate, the degrees of freedom that it is worth, and the weight of its target."""

    estimate: Array
    df: Array
    shrinkage: Array


class TTest(NamedTuple):
    effect: Array
    standard_error: Array
    statistic: Array
    df: Array
    p_value: Array
    shrinkage: Array


class Moderation(NamedTuple):
    """A way to estimate variances."""

    method: str
    shrinkage: float | None = None
    trend: bool = False

    def variance(self, spread: Spread, overall: Moments) -> Variance:
        """A gene that is constant, or has no degree of freedom left, gets NaN and has no say."""
        usable = (spread.df > 0) & (overall.m2 > 0)
        result = Variance(*np.full((3, len(usable)), np.nan))
        if usable.any():
            part = self._estimate(Spread(*(field[usable] for field in spread)), overall.mean[usable])
            result.estimate[usable], result.shrinkage[usable] = part.estimate, part.shrinkage
            # No estimate knows more than all genes together do.
            result.df[usable] = np.minimum(part.df, spread.df[usable].sum())
        return result

    def test(self, effect: Array, *parts: tuple[Array, Variance]) -> TTest:
        """The t test of an effect whose variance is a sum of parts, each a multiple of a gene's variance."""
        return _with_p_value(self.untested(effect, *parts))

    def untested(self, effect: Array, *parts: tuple[Array, Variance]) -> TTest:
        """``test`` with NaN for its p-values, which cost more than all the rest."""
        with np.errstate(divide="ignore", invalid="ignore"):
            terms = [factor * variance.estimate for factor, variance in parts]
            total = np.sum(terms, axis=0)
            df = 1 / np.sum([(t / total) ** 2 / v.df for t, (_, v) in zip(terms, parts, strict=True)], axis=0)
            shrinkage = sum(f * v.shrinkage for f, v in parts) / np.sum([factor for factor, _ in parts], axis=0)
            error = np.sqrt(total)
            if self.method == "efron" and (known := ~np.isnan(error)).any():
                offset = np.quantile(error[known], 0.9)
                error += offset
                shrinkage = offset / error
            statistic = effect / np.where(error > 0, error, np.nan)
        return TTest(effect, error, statistic, df, np.full(len(df), np.nan), shrinkage)

    def _estimate(self, spread: Spread, mean: Array) -> Variance:
        if self.method in ("shrinkage", "cat"):
            return _toward_median(spread, self.shrinkage)
        variance = spread.m2 / spread.df
        if self.method in ("ordinary", "efron") or not variance.any():
            return Variance(variance, spread.df, np.zeros(len(variance)))
        if self.method == "cui":
            return _on_log_scale(variance, spread.df)
        return _posterior(variance, spread.df, mean if self.trend else np.zeros(len(mean)))


def more_cautious(separate: TTest, pooled: TTest) -> TTest:
    """For each gene, the test with the larger p-value, which is filled in; no result where either has none."""
    (low_separate, high_separate), (low_pooled, high_pooled) = _deviate_bounds(separate), _deviate_bounds(pooled)
    pool = high_pooled < low_separate
    close = np.flatnonzero(~((pool & (high_pooled < _FAR)) | (high_separate < np.minimum(low_pooled, _FAR))))
    a, b = (_with_p_value(TTest(*(field[close] for field in test))) for test in (pooled, separate))
    margin = 1 + 1e-9  # so that rounding cannot decide a tie
    vanished = np.maximum(a.p_value, b.p_value) < 1e-300
    larger = np.where(vanished, a.standard_error > margin * b.standard_error, a.p_value > margin * b.p_value)
    pool[close] = larger | np.isnan(a.p_value)
    chosen = TTest(*(np.where(pool, first, second) for first, second in zip(pooled, separate, strict=True)))
    chosen.p_value[close] = np.where(pool[close], a.p_value, b.p_value)
    clear = np.delete(np.arange(len(pool)), close)
    chosen.p_value[clear] = _p_value(chosen.statistic[clear], chosen.df[clear])
    return chosen


def _deviate_bounds(test: TTest) -> tuple[Array, Array]:
    """Wallace's (1959) bounds on the normal deviate that has the test's p-value, widened against rounding."""
    with np.errstate(over="ignore", invalid="ignore"):
        high = np.sqrt(test.df * np.log1p(test.statistic**2 / test.df))
        return high * np.sqrt(1 - 0.5 / test.df) - 1e-6, high + 1e-6


def _with_p_value(test: TTest) -> TTest:
    return test._replace(p_value=_p_value(test.statistic, test.df))


def _p_value(statistic: Array, df: Array) -> Array:
    return np.asarray(2 * scipy.special.stdtr(df, -np.abs(statistic)))


def f_test(squares: Array, n_coefficients: Array, variance: Variance) -> tuple[Array, Array]:
    """F and its p-value, from the sum of squares that some coefficients explain."""
    statistic = squares / n_coefficients / np.where(variance.estimate > 0, variance.estimate, np.nan)
    return statistic, scipy.special.fdtrc(n_coefficients, variance.df, statistic)


def _toward_median(spread: Spread, shrinkage: float | None) -> Variance:
    """Opgen-Rhein and Strimmer (2007). As in st, the noise is judged as if the residuals were one sample."""
    count, df, m2, m4 = spread
    rescale = (count - 1) / df
    shrunk = shrunk_variances(rescale * m2 / count, rescale**2 * m4 / count, 1 / count, 1 - 1 / count, shrinkage)
    with np.errstate(divide="ignore"):
        return Variance(shrunk.estimate, df / (1 - shrunk.shrinkage), np.full(len(df), shrunk.shrinkage))


def _on_log_scale(variance: Array, df: Array) -> Variance:
    """Cui et al. (2005). A variance of 0 has no say, and is then treated as the smallest of the others."""
    positive = variance > 0
    logs = np.log(np.maximum(variance, variance[positive].min())) - _log_bias(df / 2)
    centre = logs[positive].mean()
    distance = ((logs[positive] - centre) ** 2).sum() / _trigamma(df[positive] / 2).mean()
    shrinkage = 1 - bock_factor(np.count_nonzero(positive) - 1, distance)
    return Variance(np.exp(blend(logs, centre, shrinkage)), df, np.full(len(df), shrinkage))


def _posterior(variance: Array, df: Array, covariate: Array) -> Variance:
    """Smyth (2004): the prior's scale and degrees of freedom match the moments of the log variances."""
    floored = np.maximum(variance, 1e-5 * (np.median(variance) or np.median(variance[variance > 0])))
    logs = np.log(floored) - _log_bias(df / 2)
    fitted, n_parameters = _smooth(logs, covariate)
    excess = ((logs - fitted) ** 2).sum() / max(1, len(df) - n_parameters) - _trigamma(df / 2).mean()
    if excess <= 0:
        prior = np.exp(fitted) if n_parameters > 1 else np.full(len(df), floored.mean())
        return Variance(prior, np.full(len(df), np.inf), np.ones(len(df)))
    prior_df = 2 * _inverse_trigamma(excess)
    shrinkage = prior_df / (prior_df + df)
    return Variance(blend(variance, np.exp(fitted + _log_bias(prior_df / 2)), shrinkage), prior_df + df, shrinkage)


def _smooth(values: Array, covariate: Array) -> tuple[Array, int]:
    """Fitted values of a natural cubic spline with up to four knots at quantiles, and its number of parameters."""
    n_knots = 1 + sum(len(values) >= needed for needed in (3, 6, 30))
    knots = np.unique(np.quantile(covariate, np.linspace(0, 1, n_knots)))
    if len(knots) == 1:
        return np.full(len(values), values.mean()), 1
    from scipy.interpolate import CubicSpline

    basis = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")(covariate)
    coefficients, _, rank, _ = np.linalg.lstsq(basis, values)
    return basis @ coefficients, int(rank)


def _log_bias(half_df: Array | float) -> Array:
    """The mean of log(chi-square / df)."""
    return np.asarray(scipy.special.digamma(half_df) - np.log(half_df))


def _trigamma(values: Array) -> Array:
    distinct, places = np.unique(values, return_inverse=True)
    return np.asarray(scipy.special.polygamma(1, distinct)[places])


def _inverse_trigamma(value: float) -> float:
    """Newton's method on 1 / trigamma, which is convex and almost straight."""
    root = 0.5 + 1 / value
    for _ in range(100):
        trigamma, slope = scipy.special.polygamma([1, 2], root)
        step = trigamma * (1 - trigamma / value) / slope
        root += step
        if abs(step) < 1e-14 * root:
            break
    return root
