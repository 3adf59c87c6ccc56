"""Removing covariates before binning, in a way that leaves independent genes independent.

Plain residuals will not do. Where a gene has ties, a spike or an outlier, the error in its coefficients
orders its samples by the covariate, and all such genes then look dependent. Normal scores have none of
those, so the last regression is always made on them. They are taken within strata, which if narrow also remove
a curved effect, and one on the spread of counts.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from xshrink.kernels.arrays import Array, cached_spans
from xshrink.kernels.design import Design, residuals, row_squares
from xshrink.kernels.grouping import group_sums
from xshrink.kernels.ranks import doubled_ranks
from xshrink.kernels.sparse import Block

_CLEAR_EFFECT = 0.1  # the share of its ranks' variance, beyond chance, from which a gene's values are regressed
_HEAVY_TIES = 0.1  # the share of the samples that have one value
_SMALLEST_STRATA = 8  # on average; ranks within smaller groups say too little
_LARGEST_STRATA = 40  # or the root of the number of samples; wider ranges of a number leave some of its effect


@dataclass(frozen=True)
class Adjustment:
    """Covariates and groups of samples, both in the order ``order``, which is that of the sorted labels."""

    order: Array
    design: Design
    strata: Array
    on_scores: Design  # also has the trends within strata, which ranking there leaves as a sawtooth

    @classmethod
    def of(cls, order: Array, covariates: Array) -> "Adjustment":
        """Strata combine the covariates that take two values, as indicators do, with ranges of the others."""
        ordered, n = covariates[order], len(order)
        two_valued = ((ordered == ordered.min(axis=0)) | (ordered == ordered.max(axis=0))).all(axis=0)
        strata = _combinations(ordered[:, two_valued])
        if n < _SMALLEST_STRATA * (strata.max() + 1):
            strata[:] = 0
        numbers, most = ordered[:, ~two_valued].T, min(n / _SMALLEST_STRATA, max(np.sqrt(n), n / _LARGEST_STRATA))
        design, count = Design.of(np.ones(n), ordered), (most / (strata.max() + 1)) ** (1 / max(1, len(numbers)))
        if not len(numbers) or (count := int(count + 1e-9)) < 2:
            return cls(order, design, strata, design)
        strata = _combinations(np.c_[strata, (doubled_ranks(numbers, n).astype(np.int64) * count // (2 * n)).T])
        within = numbers.T - numbers.T[np.unique(strata, return_index=True)[1]][strata]  # exactly 0 where constant
        within -= (group_sums(within, strata, strata.max() + 1) / np.bincount(strata)[:, None])[strata]
        return cls(order, design, strata, Design.of(np.ones(n), np.c_[ordered, within]))

    @property
    def used(self) -> int:
        """The degrees of freedom that the covariates take."""
        plain, with_trends = len(self.design.basis.T), len(self.on_scores.basis.T)
        return max(plain - 1, int(self.strata.max())) + with_trends - plain

    def scores(self, block: Block, seeds: Array) -> Array:
        """Values that order each gene's samples apart from the covariates; ``seeds`` break its ties."""
        scores = np.empty(block.shape, np.float32)
        for part in cached_spans(block.shape):
            scores[part, self.order] = self._scores(np.asarray(block[part], np.float64)[:, self.order], seeds[part])
        return scores

    def _scores(self, values: Array, seeds: Array) -> Array:
        n, finite = values.shape[1], np.isfinite(values).all(axis=1)
        values[~finite] = 0
        ranks, left = doubled_ranks(values, n) - float(n), residuals(values, self.design)
        spread, unexplained = row_squares(ranks), row_squares(residuals(ranks, self.design)) * n
        clear = unexplained / (n - self.design.basis.shape[1]) < (1 - _CLEAR_EFFECT) * spread / (n - 1)
        ordered, run = np.sort(values, axis=1), max(2, int(_HEAVY_TIES * n))
        tied = (ordered[:, run:] == ordered[:, :-run]).any(axis=1)
        values[clear & ~tied] = left[clear & ~tied]
        draws = np.array([np.random.default_rng(seed).random(n) for seed in seeds])
        scores = residuals(ndtri(self._uniform_within_strata(values, draws)), self.on_scores)
        scores[~left.any(axis=1)] = 0
        scores[~finite] = np.nan
        return scores

    def _uniform_within_strata(self, values: Array, draws: Array) -> Array:
        order = np.lexsort((draws, values, np.broadcast_to(self.strata, values.shape)), axis=1)
        sizes = np.bincount(self.strata)
        place = np.arange(len(self.strata)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        # Drawn within its rank's interval, a value is exactly uniform in strata of any size.
        shares = (place + np.clip(draws, 1e-3, 1 - 1e-3)) / np.repeat(sizes, sizes)
        uniform = np.empty(values.shape)
        np.put_along_axis(uniform, order, shares, axis=1)
        return uniform


def _combinations(columns: Array) -> Array:
    """Each row's kind, numbered by their first rows, as the draws must not follow the way in which they were coded."""
    _, first, kinds = np.unique(np.c_[np.zeros(len(columns)), columns], axis=0, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[kinds.ravel()]
