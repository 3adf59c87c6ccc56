"""The default edge test: screen with shrunken partial correlations, then confirm each candidate.

A shrunken partial correlation is partly a marginal one, so it only picks each gene's few neighbours.
A candidate must then pass an ordinary partial-correlation test given the neighbours of either end, both
with and without the hidden factors of the data.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from xshrink.blocks.consumers import top_partners
from xshrink.blocks.correlation import Correlation, Factor
from xshrink.blocks.panels import gather
from xshrink.blocks.plan import current_plan
from xshrink.blocks.products import gram_squares, paired_products
from xshrink.blocks.tasks import run
from xshrink.blocks.tiled import Tiled
from xshrink.estimators.covariance import partial_correlations
from xshrink.kernels.arrays import Array
from xshrink.kernels.conditional import TWIN, conditional_correlations
from xshrink.kernels.design import inverse_root
from xshrink.kernels.measure import InnerProduct
from xshrink.kernels.selection import Pairs
from xshrink.kernels.significance import benjamini_hochberg
from xshrink.results.edges import count_pairs

_MOST_SHRINKAGE = 0.999  # at 1, even strong pairs vanish
_MOST_NEIGHBORS = 32
_COPY, _MOST_COPIES = 1 - 1e-6, 3  # a squared correlation, and how many such partners are looked for
_HEAVY_TAIL = 4  # kurtosis; a Gaussian's is 3


class Tested(NamedTuple):
    edges: Pairs
    columns: dict[str, Array]
    summary: dict[str, Any]


def conditional_test(fit: Correlation, shrinkage: float, fdr: float, rank: Array, regulators: Array | None) -> Tested:
    n, p = fit.design.df + 1, int(np.count_nonzero(fit.varying))
    most = max(2, min(int(n // 8), _MOST_NEIGHBORS, p - 2))
    shrinkage = min(shrinkage, _MOST_SHRINKAGE)
    inverse = fit.power(shrinkage, -1)
    near = _neighbors(fit, inverse, most, rank)
    first, second = _candidates(near, regulators)
    n_tests = count_pairs(len(rank), regulators, among=fit.varying)
    loadings = fit.loadings(2 * (1 + np.sqrt(p / n)) ** 2, most)

    # Pairs that were screened out count as tests, so no larger p-value than this can be significant.
    hopeless = fdr * len(first) / max(n_tests, 1)
    correlation, p_values = _confirm(fit, near, first, second, loadings, hopeless)
    q_values = benjamini_hochberg(p_values, n_tests)
    keep = q_values < fdr
    first, second = first[keep], second[keep]
    weight = -_entries(inverse, first, second) / np.sqrt(inverse.diagonal[first] * inverse.diagonal[second])

    stages = {"possible": n_tests, "screened": len(keep), "significant": len(first)}
    summary: dict[str, Any] = {"shrinkage": shrinkage, "hidden_factors": loadings.shape[1], "pairs": stages}
    if not len(first):
        summary["reason"] = _reason(stages, n, fdr)
    columns = {"p_value": p_values[keep], "q_value": q_values[keep], "correlation": correlation[keep]}
    return Tested(Pairs(first, second, weight), columns, summary)


def _reason(stages: dict[str, int], n: float, fdr: float) -> str:
    if not stages["possible"]:
        return "There is no pair of varying genes to test."
    found = f"None of {stages['screened']:,} candidate pairs was significant at fdr={fdr:g}."
    few = " The test finds little below about 50 samples." if n < 50 else ""
    return f"{found}{few} For a plain ranking, use shrink_covariance(x).partial_correlation().network(top=...)."


def _neighbors(fit: Correlation, inverse: Factor, most: int, rank: Array) -> Array:
    """Each gene's strong partial partners, and its strongest marginal one; padded with -1."""
    n, p = fit.design.df + 1, max(2, int(fit.varying.sum()))
    chance = -special.ndtri(0.5 / p)  # one gene in p gets this far by chance

    # Shrinkage hides a large hub from its targets.
    marginal = Tiled(fit.root[0], InnerProduct(fit.root[1], np.ones(len(rank))))
    best, r = top_partners(marginal, _MOST_COPIES + 1, rank, chance * n**-0.5, label="Screening correlations")

    scale = inverse.scale * inverse_root(inverse.diagonal)
    lengths = inverse.rows.row_squares() * scale**2
    spread = np.sqrt(max(0.0, gram_squares(inverse.rows, scale) - (lengths**2).sum()) / (p * (p - 1)))
    partial = partial_correlations(_copies_merged(inverse, best, r))
    near, _ = top_partners(partial, most, rank, chance * min(spread, n**-0.5), label="Screening partial correlations")

    best[:, 1:][r[:, :-1] ** 2 < 1 - TWIN] = -1  # look further only past a near copy
    best[(near[:, :, None] == best[:, None]).any(axis=1)] = -1
    return np.hstack([near, best])


def _copies_merged(inverse: Factor, best: Array, r: Array) -> Factor:
    """A gene's copy explains all of it and so hides its partners. Give each the diagonal of their union."""
    gene, place = np.nonzero(r**2 > _COPY)
    copy = best[gene, place]
    shared = _entries(inverse, gene.astype(np.int32), copy) * np.sign(r[gene, place])
    merged = inverse.diagonal + np.bincount(gene, shared, len(r))
    count = 1 + np.bincount(gene, minlength=len(r))
    return inverse._replace(diagonal=np.where(merged > 0, merged / count, inverse.diagonal))


def _entries(factor: Factor, first: Array, second: Array) -> Array:
    products = paired_products(factor.rows, first, second)
    products *= factor.sign * factor.scale[first] * factor.scale[second]
    return products


def _candidates(near: Array, regulators: Array | None) -> tuple[Array, Array]:
    gene, place = np.nonzero(near >= 0)
    partner = near[gene, place]
    keys = np.unique(np.minimum(gene, partner) * len(near) + np.maximum(gene, partner))
    first, second = (end.astype(np.int32) for end in np.divmod(keys, len(near)))
    if regulators is None:
        return first, second
    keep = np.isin(first, regulators) | np.isin(second, regulators)
    return first[keep], second[keep]


def _confirm(
    fit: Correlation, near: Array, first: Array, second: Array, loadings: Array, hopeless: float
) -> tuple[Array, Array]:
    """Each pair's correlation, and its largest p-value over both ends and both views (1 if hopeless)."""
    if not len(first):
        return np.empty(0), np.empty(0)
    marginal, partial, given = _from_ends(fit, near, np.append(first, second), np.append(second, first), loadings)
    r = partial.reshape(2, -1, 2)
    df = fit.design.df - 1 - given.reshape(2, -1, 1) - np.array([0, loadings.shape[1]])
    t = r * np.sqrt(np.maximum(df, 0) / np.maximum(1 - r * r, 1e-300))
    # A t is never more significant than a normal of its size, which rules most pairs out cheaply.
    open_ = np.nanmin(t, axis=(0, 2)) >= -special.ndtri(hopeless / 2)
    heavy = fit.kurtosis > _HEAVY_TAIL
    if (guarded := open_ & heavy[first] & heavy[second]).any():  # one shared outlier is no evidence
        spread = np.sqrt(fit.square_products(first[guarded], second[guarded]))
        t[:, guarded] = np.minimum(t[:, guarded], r[:, guarded] / np.maximum(spread, 1e-300)[:, None])
    t[:, heavy[first] != heavy[second]] /= np.sqrt(_unevenness(fit))
    p_values = np.ones(len(first))
    p_values[open_] = np.nanmax(2 * special.stdtr(np.maximum(df[:, open_], 1e-3), -t[:, open_]), axis=(0, 2))
    return marginal[: len(first)], p_values


def _unevenness(fit: Correlation) -> float:
    """The factor by which samples of unequal noise inflate the variance of every correlation; 1 unless that is clear.

    For Gaussian genes, the mean product of two genes' squared z-scores is 1 plus twice their squared correlation.
    """
    p = int(fit.varying.sum())
    factor = (fit.fourth - fit.kurtosis.sum() - 2 * (fit.gram.squares - p)) / (p * (p - 1))
    return float(factor) if factor > 1.1 + 15 / (p * np.sqrt(fit.design.df)) else 1.0


def _from_ends(fit: Correlation, near: Array, ends: Array, others: Array, loadings: Array) -> list[Array]:
    """``conditional_correlations`` of ordered pairs, in batches whose genes fit a task."""
    rows, scale = fit.root
    plan, order = current_plan(), np.argsort(ends, kind="stable")
    ends, others = ends[order], others[order]
    new_end = np.diff(ends, prepend=-1) > 0
    cost = np.cumsum(1 + new_end * (1 + (near >= 0).sum(axis=1)[ends]))
    step = max(4096, cost[-1] // (2 * plan.slots) + 1)
    if 2 * rows.nbytes > plan.task_bytes:  # otherwise a task has room for every gene
        step = min(step, plan.block_rows(8 * rows.shape[1]))
    cuts = np.flatnonzero(np.diff(cost // step)) + 1
    tasks = []
    for end, other in zip(np.split(ends, cuts), np.split(others, cuts), strict=True):
        own = np.unique(end)
        genes = np.unique(np.concatenate([own, other, near[own][near[own] >= 0]]))
        tasks.append((rows.selection(genes), scale[genes], loadings[genes], own, near[own], end, other))
    results = [np.concatenate(parts) for parts in zip(*run(_test_batch, tasks, "Testing edges"), strict=True)]
    for result in results:
        result[order] = result.copy()
    return results


def _test_batch(
    selection: tuple[Any, ...],
    scale: Array,
    loadings: Array,
    own: Array,
    near: Array,
    ends: Array,
    others: Array,
) -> tuple[Array, Array, Array]:
    genes, unit = selection[-1], gather(*selection)
    unit *= scale[:, None]
    local_near = np.full((len(genes), near.shape[1]), -1, np.int32)
    local_near[np.searchsorted(genes, own)] = np.where(near >= 0, np.searchsorted(genes, near), -1)
    return conditional_correlations(unit, loadings, local_near, *np.searchsorted(genes, [ends, others]))
