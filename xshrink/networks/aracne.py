"""ARACNE: from expression data to the significant dependences that no third gene explains."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from xshrink import labels
from xshrink.blocks.checkpoint import Checkpoint, remembered
from xshrink.blocks.consumers import check_edge_count
from xshrink.blocks.pairwise import evaluate_pairs, exact_values
from xshrink.blocks.progress import progress_bar
from xshrink.blocks.pruning import P_GRID, Pruner
from xshrink.blocks.ranked import with_samples
from xshrink.blocks.tiled import Tiled
from xshrink.estimators.information import Estimator
from xshrink.kernels.arrays import Array
from xshrink.kernels.binning import CONSTANT
from xshrink.kernels.dependence import independence_p_values
from xshrink.kernels.information import Binned, MutualInformation
from xshrink.kernels.selection import Pairs
from xshrink.kernels.significance import benjamini_hochberg
from xshrink.results.edges import count_pairs
from xshrink.results.matrix import checked_tolerance
from xshrink.results.network import Network

_SUBSAMPLE = 1 - np.exp(-1)  # the share of the samples that a bootstrap draw has, without its repeats
_EXPECTED_EDGES = 20  # for each gene; with more, pruning is run again with room for them


def aracne(
    x: xr.DataArray,
    *,
    regulators: Any = None,
    fdr: float | None = 0.05,
    tolerance: float = 0,
    resamples: int | None = None,
    min_support: float = 0.5,
    seed: int = 0,
    bins: int | None = None,
    binning: str = "quantile",
    target: str = "independence",
    shrinkage: float | None = None,
    covariates: Any = None,
) -> Network:
    """Find the significant dependences between genes that no third gene explains. This computes.

    A pair falls if a third gene has more :func:`mutual_information` with both its genes (Margolin et al.
    2006). Those left get a G-test of independence, whose null follows both genes' margins. The original tests
    first and prunes afterwards, but false pairs survive pruning more often than true ones, so here the error
    rate is set among the edges that are reported.

    Parameters
    ----------
    x
        Expression on any scale, dense or sparse, without missing values.
    regulators
        Gene labels. Only pairs that have one are computed, and only a regulator can explain a pair away.
    fdr
        The false discovery rate, by Benjamini and Hochberg over all pairs, of which pruned ones have p = 1.
        ``None`` keeps every positive pair that survives pruning.
    tolerance
        A pair falls only if it is below ``1 - tolerance`` times both other sides of a triangle.
    resamples
        The number of networks to make, each from 63% of the samples, for a consensus.
    min_support
        The share of those networks that must have an edge.
    seed
        Decides the subsamples.
    bins, binning, target, shrinkage, covariates
        See :func:`mutual_information`.

    Returns
    -------
    Network
        ``weight`` is the mutual information and ``correlation`` Spearman's, after any covariates. These,
        ``p_value`` and ``q_value`` come from all samples. With ``resamples`` there is also ``support``.

    Examples
    --------
    >>> values = np.random.default_rng(0).normal(size=(3, 500)).cumsum(axis=0)  # a -> b -> c
    >>> x = xr.DataArray(values, dims=("gene", "sample"), coords={"gene": ["a", "b", "c"]})
    >>> aracne(x).edges[["source", "target"]].values.tolist()
    [['b', 'c'], ['a', 'b']]
    """
    estimator = Estimator.of(x, bins, binning, target, shrinkage, covariates)
    if fdr is not None:
        labels.check_rate("fdr", fdr)
    if resamples is not None:
        labels.check_count("resamples", resamples, least=0)
    labels.check_rate("min_support", min_support)
    labels.check_count("seed", seed, least=0)
    tolerance, data = checked_tolerance(tolerance), estimator.data
    rows, genes = labels.regulator_positions(data.genes, regulators), estimator.whole_genes()
    matrix, states = estimator.binned(genes)

    varying = states != CONSTANT
    n_tests = count_pairs(data.n_genes, rows, among=varying)
    search = _Search(rows, tolerance, fdr, n_tests, estimator.retained)
    stages = {"possible": count_pairs(data.n_genes, rows), "varying": n_tests}
    if resamples:
        order = labels.label_order(data.samples.index)
        pairs, columns = search.consensus(matrix, _Subsamples(order, seed), resamples, min_support, stages)
    else:
        pairs, columns = search.network(matrix, stages)
    support = {"support": columns.pop("support")} if resamples else {}
    columns |= {"correlation": genes.spearman(pairs.first, pairs.second), **support}

    summary = {
        "method": "aracne",
        "fdr": fdr,
        "tolerance": tolerance,
        "samples": data.n_samples,
        "bins": estimator.measure.bins,
        "binning": binning,
        "target": target,
        "shrinkage": shrinkage,
        "covariates": estimator.covariates,
        "constant_genes": int((~varying).sum()),
        **({"resamples": resamples, "min_support": min_support, "seed": seed} if resamples else {}),
        "pairs": stages,
    }
    rank = labels.label_rank(data.genes.index)
    return Network.from_pairs(pairs, data.genes, summary, rank=rank, columns=columns, regulators=rows)


@dataclass(frozen=True)
class _Subsamples:
    order: Array  # of the samples' sorted labels, which the draws follow
    seed: int

    def draw(self, number: int) -> Array:
        shuffled = np.random.default_rng((self.seed, number)).permutation(self.order)
        return np.sort(shuffled[: round(_SUBSAMPLE * len(shuffled))])


@dataclass(frozen=True)
class _Search:
    """Its methods give edges and their columns, and add the count after each of their stages to ``stages``."""

    regulators: Array | None
    tolerance: float
    fdr: float | None
    n_tests: int
    retained: float

    def network(self, matrix: Tiled, stages: dict[str, int]) -> tuple[Pairs, dict[str, Array]]:
        with Pruner(matrix, self.tolerance, regulators=self.regulators) as pruner:
            return self._edges(pruner, matrix.n_genes, stages)

    def _edges(self, pruner: Pruner, n_genes: int, stages: dict[str, int]) -> tuple[Pairs, dict[str, Array]]:
        if self.fdr is None:
            pairs = pruner.survivors().pairs
            stages["unpruned"] = len(pairs.value)
            return pairs, {}
        # R edges need p <= fdr R / n_tests, so larger p-values are only counted, in case R was guessed too low.
        step = self.fdr / max(self.n_tests, 1)
        cut = min(self.fdr, step * _EXPECTED_EDGES * n_genes)
        found = pruner.survivors(partial(_p_values, self.retained, cut), cut)
        most = len(found.p_values) + np.cumsum(found.rejected)
        if (needed := float(np.max(step * most[1:], initial=0, where=step * most[1:] > P_GRID[:-1]))) > cut:
            found = pruner.survivors(partial(_p_values, self.retained, needed), needed)
        stages["unpruned"] = len(found.p_values) + int(found.rejected.sum())
        return self._significant(found.pairs, {"p_value": found.p_values}, stages)

    def consensus(
        self, matrix: Tiled, subsamples: _Subsamples, resamples: int, min_support: float, stages: dict[str, int]
    ) -> tuple[Pairs, dict[str, Array]]:
        n, keys = matrix.n_genes, np.empty(0, np.int64)
        counts: Array = np.empty(0)
        checkpoint = Checkpoint.of(lambda: matrix.fingerprint(self, subsamples))
        with progress_bar("Resampling", resamples) as bar:
            for number in range(resamples):
                pairs = remembered(checkpoint, number, self._of_samples, matrix, subsamples.draw(number))
                keys, places = np.unique(
                    np.append(keys, pairs.first.astype(np.int64) * n + pairs.second), return_inverse=True
                )
                counts = np.bincount(places, np.append(counts, np.ones(len(pairs.value))))
                check_edge_count(len(keys), "a choice of at least ")
                bar.update()
        supported = counts / resamples >= min_support - 1e-12
        first, second = np.divmod(keys[supported], n)
        pairs = Pairs(first, second, evaluate_pairs(matrix, exact_values, first, second, "Weighing edges"))
        positive = pairs.value > matrix.measure.tie
        pairs, columns = pairs.take(positive), {"support": counts[supported][positive] / resamples}
        stages |= {"in any resample": len(keys), "supported": len(pairs.value)}
        if self.fdr is None:
            return pairs, columns
        p_values = evaluate_pairs(matrix, partial(_p_values, self.retained, 1), *pairs[:2], "Testing edges")
        return self._significant(pairs, {"p_value": p_values, **columns}, stages)

    def _of_samples(self, matrix: Tiled, samples: Array) -> Pairs:
        assert isinstance(matrix.measure, MutualInformation)
        drawn = Tiled(with_samples(matrix.operand, samples), replace(matrix.measure, n_samples=len(samples)))
        return self.network(drawn, {})[0]

    def _significant(
        self, pairs: Pairs, columns: dict[str, Array], stages: dict[str, int]
    ) -> tuple[Pairs, dict[str, Array]]:
        columns["q_value"] = benjamini_hochberg(columns["p_value"], self.n_tests)
        keep = columns["q_value"] <= self.fdr
        stages["significant"] = int(keep.sum())
        return pairs.take(keep), {name: column[keep] for name, column in columns.items()}


def _p_values(
    retained: float, cut: float, measure: MutualInformation, left: Binned, right: Binned, rows: Array, columns: Array
) -> Array:
    batches = measure.tables(left, right, rows, columns)
    return np.concatenate([independence_p_values(tables, retained, cut) for _, tables in batches])
