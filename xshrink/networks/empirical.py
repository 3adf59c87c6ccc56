"""GeneNet's edge test and edge directions: a null fitted to the centre of the values of all pairs."""

import bisect
from typing import Any

import numpy as np

from xshrink.blocks.consumers import check_edge_count, stream_above
from xshrink.blocks.correlation import Correlation
from xshrink.blocks.counting import histogram
from xshrink.blocks.panels import Panels
from xshrink.blocks.products import paired_products
from xshrink.blocks.tiled import Tiled
from xshrink.estimators.empirical_null import warn_if_few
from xshrink.kernels.arrays import Array
from xshrink.kernels.measure import Measure
from xshrink.kernels.null import FEWEST, Correlations, Discovery, Normal, fit_null
from xshrink.kernels.selection import NO_PAIRS, Pairs, join_pairs
from xshrink.kernels.tally import Histogram, Values
from xshrink.networks.conditional import Tested
from xshrink.results.edges import count_pairs

_MOST_HELD = 2**19  # pairs, or 1,024 genes; fixed, so that the budget cannot change the answer
_BEYOND_CUT = 20_000  # pairs


def empirical_test(fit: Correlation, partial: Tiled, column: str, level: float, regulators: Array | None) -> Tested:
    """The pairs whose ``column``, ``q_value`` or ``local_fdr``, is below the level."""
    n_pairs = count_pairs(partial.n_genes, regulators, among=fit.varying)
    tally = _tally(partial, n_pairs, regulators)
    summary: dict[str, Any] = {"pairs": {"possible": n_pairs, "significant": 0}}
    if (null := fit_null(tally, Correlations)) is None:
        columns = dict.fromkeys(("p_value", "q_value", "local_fdr", "correlation"), np.empty(0))
        return Tested(NO_PAIRS, columns, {**summary, "reason": _no_null(n_pairs)})
    warn_if_few(n_pairs)
    values, reaching = tally.steps()
    discovery = Discovery(null, values, reaching)

    def fails(step: int) -> bool:
        return bool(getattr(discovery.rates(values[step : step + 1]), column)[0] >= level)

    n_steps = bisect.bisect_left(range(len(values)), True, key=fails)
    expected = int(reaching[n_steps - 1]) if n_steps else 0
    check_edge_count(expected, "about ")
    # The strongest pairs replace their bins, to well beyond the cut, so that the edges' rates rest on exact values.
    last = int(np.searchsorted(reaching, expected + expected // 4 + _BEYOND_CUT))
    floor = values[min(last, len(values) - 1)]
    pairs = join_pairs(stream_above(partial, floor, regulators))
    if isinstance(tally, Histogram):
        exact, weaker = Values(pairs.value).steps(), reaching > len(pairs.value)
        discovery = Discovery(null, np.append(exact[0], values[weaker]), np.append(exact[1], reaching[weaker]))
    rates = discovery.rates(pairs.value)._asdict()
    keep = rates[column] < level
    edges, (rows, scale) = pairs.take(keep), fit.root
    columns = {name: rate[keep] for name, rate in rates.items()}
    columns["correlation"] = paired_products(rows, edges.first, edges.second) * scale[edges.first] * scale[edges.second]
    summary["pairs"]["significant"] = len(edges.value)
    if not keep.any():
        summary["reason"] = f"None of {n_pairs:,} pairs has a {column} below {level:g} under the fitted null."
    return Tested(edges, columns, {"null": null.summary(), **summary})


def directed(tested: Tested, unexplained: Array, varying: Array, rank: Array, level: float) -> Tested:
    """Point edges from the gene with the larger ``unexplained`` share of variance, where the two differ enough."""
    (first, second, weight), logs = tested.edges, np.log(unexplained)
    ratio, local_fdr, summary = logs[first] - logs[second], np.ones(len(first)), dict(tested.summary)
    if len(first):
        by_label = logs[varying][np.argsort(rank[varying])]  # the fit sees signs, which must not follow gene order
        tally = _tally(Tiled(Panels.of(by_label[:, None]), _Difference()), count_pairs(len(by_label)), None)
        if (null := fit_null(tally, Normal)) is not None:
            local_fdr = Discovery(null, *tally.steps()).rates(ratio).local_fdr
            summary["direction_null"] = null.summary()
    arrow = local_fdr < level
    swap = arrow & (ratio < 0)
    edges = Pairs(np.where(swap, second, first), np.where(swap, first, second), weight)
    summary["pairs"] = {**summary["pairs"], "directed": int(arrow.sum())}
    return Tested(edges, {**tested.columns, "directed": arrow, "direction_local_fdr": local_fdr}, summary)


def _tally(matrix: Tiled, n_pairs: int, rows: Array | None) -> Values | Histogram:
    """The sweep also meets the zeros of constant genes, which are not among the ``n_pairs``."""
    if n_pairs <= _MOST_HELD:
        values = join_pairs(stream_above(matrix, 0, rows)).value
        return Values(np.pad(values, (0, n_pairs - len(values))))
    counts = histogram(matrix, rows)
    counts[:, 0] = n_pairs - counts[:, 1:].sum(), 0
    return Histogram(counts)


def _no_null(n_pairs: int) -> str:
    if n_pairs < FEWEST:
        return f"No null can be fitted to {n_pairs} pair(s) of varying genes. Use test='conditional'."
    return (
        "No null can be fitted, because most partial correlations are equal. At a shrinkage of 1 all are 0: "
        "the samples then show no more correlation than chance would give."
    )


class _Difference(Measure[Array]):
    """The row's number less the column's. It is not symmetric, so it serves only for the upper triangle."""

    def prepare(self, block: Array, genes: Array) -> Array:
        return block[:, 0]

    def tile(self, left: Array, right: Array) -> Array:
        return np.subtract.outer(left, right)
