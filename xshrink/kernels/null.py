"""An empirical null fitted to the centre of many statistics, and the false discovery rates that follow.

After Strimmer (2008), "A unified approach to false discovery rate estimation".
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import optimize, special

from xshrink.kernels.arrays import Array
from xshrink.kernels.jit import compiled, frozen
from xshrink.kernels.measure import TIE
from xshrink.kernels.tally import Tally

FEWEST = 10  # statistics; below this there is no centre to speak of
_SMALLEST_P = 1e-290  # keeps slopes finite where a tail underflows
_SEARCH = np.log(1e6)  # the rate is sought this far either side of the rough fit


@dataclass(frozen=True)
class Family(ABC):
    """A null whose density is proportional to ``exp(-rate * distance(x))``."""

    rate: float
    parameter: ClassVar[str]

    @property
    @abstractmethod
    def value(self) -> float:
        """The parameter, as the paper has it."""

    @staticmethod
    @abstractmethod
    def distance(x: Array) -> Array: ...

    @abstractmethod
    def tail(self, x: Array | float) -> Array:
        """The two-sided p-value of absolute values."""

    @abstractmethod
    def critical(self, p: Array | float) -> Array:
        """The inverse of ``tail``."""

    @classmethod
    def with_quartile(cls, quartile: float) -> Self:
        guess = np.log(special.ndtri(0.75) ** 2 / (2 * quartile**2))
        return cls._solved(lambda null: null.tail(quartile) - 0.5, guess)

    def censored(self, cutoff: float, mean_distance: float) -> Self:
        """The likeliest null, given the values within the cutoff. It has their mean distance there."""
        nodes, weights = _quadrature()

        def excess(null: Family) -> float:
            distances = self.distance(nodes * min(cutoff, 7 / np.sqrt(null.rate)))  # no mass lies beyond that
            return float(np.average(distances, weights=weights * np.exp(-null.rate * distances))) - mean_distance

        return self._solved(excess, np.log(self.rate))

    @classmethod
    def _solved(cls, falling: Callable[[Self], Any], guess: float) -> Self:
        def at(log_rate: float) -> float:
            return float(falling(cls(np.exp(log_rate))))

        low, high = guess - _SEARCH, guess + _SEARCH
        root = low if at(low) <= 0 else high if at(high) >= 0 else optimize.brentq(at, low, high, xtol=1e-14)
        return cls(float(np.exp(root)))


class Normal(Family):
    parameter = "sd"

    @property
    def value(self) -> float:
        return float((2 * self.rate) ** -0.5)

    @staticmethod
    def distance(x: Array) -> Array:
        return x * x

    def tail(self, x: Array | float) -> Array:
        return np.asarray(2 * special.ndtr(-x / self.value))

    def critical(self, p: Array | float) -> Array:
        return np.asarray(-self.value * special.ndtri(p / 2))


class Correlations(Family):
    """A correlation coefficient with ``kappa`` degrees of freedom."""

    parameter = "kappa"

    @property
    def value(self) -> float:
        return 2 * self.rate + 3

    @staticmethod
    def distance(x: Array) -> Array:
        return np.asarray(-np.log1p(-np.minimum(x * x, 1 - 1e-16)))

    def tail(self, x: Array | float) -> Array:
        df = self.value - 1
        return np.asarray(2 * special.stdtr(df, -x * np.sqrt(df / np.maximum(1 - x * x, 1e-32))))

    def critical(self, p: Array | float) -> Array:
        return np.asarray(np.sqrt(special.betainccinv(0.5, (self.value - 1) / 2, p)))


class Null(NamedTuple):
    family: Family
    proportion: float  # eta0
    cutoff: float

    def summary(self) -> dict[str, float]:
        return {self.family.parameter: self.family.value, "null_proportion": self.proportion, "cutoff": self.cutoff}


def fit_null(tally: Tally, kind: type[Family], tie: float = TIE) -> Null | None:
    """None if the statistics are too few, or if those in the centre all lie within ``tie``."""
    if tally.total < FEWEST or (spread := tally.spread()) <= 2 * tie:
        return None
    rough = kind.with_quartile(spread / 2)
    levels = np.arange(1, 19) / 20
    shares = tally.count_below(rough.critical(levels)) / tally.total / (1 - levels)
    proportion = float(np.quantile(np.minimum(np.append(1, shares), 1), 0.1))

    def missed(cutoff: float) -> float:
        """The share of the values within a cutoff that are not null."""
        within = float(tally.count_below(cutoff)) / tally.total
        return max(0.0, 1 - proportion * float(1 - rough.tail(cutoff)) / within) if within else np.inf

    cutoff = tally.quantile(min(0.99, proportion))
    while missed(0.9 * cutoff) < missed(cutoff):
        cutoff *= 0.9
    values, counts = tally.up_to(cutoff)
    if not (counts @ (values > tie)):
        return None
    family = rough.censored(cutoff, float(np.average(kind.distance(values), weights=counts)))
    return Null(family, min(1.0, float(counts.sum() / tally.total / (1 - family.tail(cutoff)))), cutoff)


class Rates(NamedTuple):
    p_value: Array
    q_value: Array
    local_fdr: Array


class Discovery:
    """Grenander's concave estimate of the distribution of p-values, held to the null proportion."""

    def __init__(self, null: Null, values: Array, reaching: Array) -> None:
        """``values`` fall, and ``reaching`` counts the statistics that reach each."""
        self.null, share = null, null.proportion
        p = np.maximum.accumulate(np.maximum(null.family.tail(values), _SMALLEST_P))
        last = (np.diff(p, append=1) > 0) & (p < 1)
        p = p[last]
        upper = 1 - share * (1 - p)
        below = np.clip(reaching[last] / reaching[-1], share * p, upper)
        below[-1:] = upper[-1:]
        p, below = np.concatenate([[0], p, [1]]), np.concatenate([[0], below, [1]])
        knots = _concave_majorant(frozen(p), frozen(below))
        self._p, self._below = p[knots], below[knots]
        self._slopes = np.maximum(np.diff(self._below) / np.diff(self._p), share)

    def rates(self, statistics: Array) -> Rates:
        p_value = self.null.family.tail(np.abs(statistics))
        p, share = np.maximum(p_value, _SMALLEST_P), self.null.proportion
        # A knot takes the slope on its right, and so must a statistic that equals it but for rounding.
        piece = np.minimum(np.searchsorted(self._p, p * (1 + 1e-9), "right"), len(self._slopes)) - 1
        piece[p_value <= _SMALLEST_P] = 0
        return Rates(
            p_value, np.minimum(share * p / np.interp(p, self._p, self._below), 1), share / self._slopes[piece]
        )


@cache
def _quadrature() -> tuple[Array, Array]:
    nodes, weights = special.roots_legendre(128)
    return (nodes + 1) / 2, weights


@compiled
def _concave_majorant(x: Array, y: Array) -> Array:
    knots, size = np.empty(len(x), np.int64), 0
    for k in range(len(x)):
        while size > 1:
            a, b = knots[size - 2], knots[size - 1]
            if (y[b] - y[a]) * (x[k] - x[b]) > (y[k] - y[b]) * (x[b] - x[a]):
                break
            size -= 1
        knots[size] = k
        size += 1
    return knots[:size]
