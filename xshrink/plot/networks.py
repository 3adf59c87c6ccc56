"""Plots of networks."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from xshrink.extras import require
from xshrink.kernels.arrays import Array
from xshrink.labels import check_count, examples
from xshrink.plot import style
from xshrink.plot.callouts import call_out
from xshrink.results import scoring
from xshrink.results.edges import end_positions
from xshrink.results.matrix import GeneMatrix
from xshrink.results.network import Network

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_UNSIGNED = ("aracne", "mutual_information", "clr", "regulatory_score")  # methods whose weights are never negative
_EDGE_LOOKS = {
    1: (style.RED, "solid", "Positive"),
    -1: (style.BLUE, "dashed", "Negative"),
    0: (style.DARK, "solid", "Edge"),
}
_CURVE = "xshrink_precision_recall"  # marks the curves, so that a later call on the same axes adds to them


def neighborhood(
    network: Network,
    gene: Any,
    *,
    depth: int = 1,
    max_genes: int = 30,
    labels: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """A gene, the genes near it, and all edges among those.

    An edge's width follows its strength, and its colour the sign of its weight or, for ARACNE, of its correlation.
    Directed edges are arrows and regulators are squares. Places have no meaning, so there are no axis lines.

    Parameters
    ----------
    network
        From ``partial_correlation_network``, ``aracne`` or a ``GeneMatrix``'s ``network``.
    gene
        Its id or its name.
    depth
        How many edges away to go.
    max_genes
        Nearer genes, then those with stronger edges, are kept. The title says if any were left out.
    labels
        The gene annotation to name them by, or ``"gene"`` for their ids. By default ``symbol``, if there is one.
    ax
        Where to draw; by default a new figure.

    Examples
    --------
    >>> import xshrink as xs
    >>> from matplotlib.figure import Figure
    >>> network = xs.shrink_covariance(xs.simulate(3, 20)).correlation().network(top=3)
    >>> neighborhood(network, "G1", ax=Figure().subplots()).get_title()
    'G1 and its 2 neighbours'
    """
    if not isinstance(network, Network):
        remedy = " Choose its edges first, as in matrix.network(top=1000)." if isinstance(network, GeneMatrix) else ""
        raise TypeError(f"neighborhood takes a Network, not {type(network).__name__}.{remedy}")
    check_count("depth", depth)
    check_count("max_genes", max_genes)
    found = style.find_genes(network.genes, gene, labels)
    if len(found) != 1:
        raise ValueError(f"Name one gene by its id; {gene!r} gives {examples(network.genes.index[found]) or 'none'}.")
    ends = np.column_stack(end_positions(network))
    near = _within(ends, np.abs(network.edges["weight"].to_numpy()), found, depth)
    shown = near[:max_genes]
    inside = np.isin(ends, shown).all(axis=1)
    pairs = pd.Index(shown).get_indexer(ends[inside].ravel()).reshape(-1, 2)
    places, genes = _layout(len(shown), pairs), network.genes.iloc[shown]
    names = style.gene_names(genes, labels)

    ax = style.axes_for(ax, (6, 5))
    entries = _edges(ax, network.edges[inside], places[pairs], network.summary.get("method"))
    regulating = genes.index.isin([] if network.regulators is None else network.regulators)
    fill = np.where(np.arange(len(shown)) == 0, "black", "white")
    for chosen, marker in (~regulating, "o"), (regulating, "s"):
        ax.scatter(*places[chosen].T, s=70, c=fill[chosen], marker=marker, edgecolors="black", zorder=3)  # type: ignore[misc]
    if regulating.any():
        square = {"marker": "s", "linestyle": "", "color": "black", "fillstyle": "none"}
        entries.append((style.matplotlib("lines").Line2D([], [], **square), "Regulator"))
    reach = 1.3 * max(1, np.abs(places).max())
    ax.set(xlim=(-reach, reach), ylim=(-reach, reach))
    ax.set_axis_off()
    along = np.linspace(places[pairs[:, 0]], places[pairs[:, 1]], 40).reshape(-1, 2)
    call_out(ax, places, names, np.concatenate([places, along]), clearance=3)
    ax.set_title(_title(style.short(names[0]), len(shown) - 1, len(near) - 1, depth), **style.PLAIN)
    if entries:
        style.legend_below(ax, entries, columns=len(entries))
    return ax


def precision_recall(
    result: Any, known: Any, *, regulators: Any = None, label: str | None = None, ax: "Axes | None" = None
) -> "Axes":
    """Precision against recall of known edges, as pairs are taken from the strongest down.

    The curve is exact, and the area under it is ``score``'s ``aupr``, which the legend gives. A matrix is swept
    twice and never held. A network's curve ends with its edges, in a dot.

    Parameters
    ----------
    result
        A ``GeneMatrix``, a ``Network``, or a dict of them by name. A further call on the same axes adds a curve.
    known, regulators
        As for ``score``.
    label
        The name of a single result in the legend; by default its method.
    ax
        Where to draw; by default a new figure.
    """
    results = result if isinstance(result, Mapping) else {label: result}
    if wrong := [type(item).__name__ for item in results.values() if not isinstance(item, GeneMatrix | Network)]:
        raise TypeError(f"precision_recall takes a GeneMatrix, a Network or a dict of them, not {wrong[0]}.")
    if not results:
        raise ValueError("There is nothing to draw: the dict of results is empty.")
    curves = [_curve(item, name, known, regulators) for name, item in results.items()]
    ax = style.axes_for(ax, (6.5, 4.2))
    earlier = sum(line.get_gid() == _CURVE for line in ax.lines)
    for number, (name, recall, precision, chance, whole) in enumerate(curves, earlier):
        look = {"color": style.colours(7)[number % 7], "linestyle": ("-", "--", "-.")[number // 7 % 3]}
        dot = {} if whole else {"marker": "o", "markevery": [-1]}
        ax.plot(recall, precision, drawstyle="steps-pre", gid=_CURVE, label=name, clip_on=False, **look, **dot)  # type: ignore[arg-type]
        floor = ax.axhline(chance, color=style.DARK, linestyle=":", linewidth=1)
    ax.set(xlim=(0, 1), ylim=(-0.02, 1.02))
    style.describe(ax, "Recall (share of known edges found)", "Precision (share of pairs that are known)")
    entries = [(line, str(line.get_label())) for line in ax.lines if line.get_gid() == _CURVE]
    style.legend(ax, [*entries, (floor, "Chance")], loc="best")
    return ax


def _curve(result: Any, name: Any, known: Any, regulators: Any) -> tuple[str, Array, Array, float, bool]:
    """The legend's text, recall, precision, the chance level, and whether all pairs are ranked."""
    if isinstance(result, GeneMatrix):
        ranking, method = scoring.rank_matrix(result.genes, result.tiled, known, regulators, None), result.name
        recall, precision = ranking.curve()
    else:
        ranking, whole = scoring.rank_network(result, known, regulators, None)
        recall, precision = (values[ranking.curve()[0] <= whole["recall"]] for values in ranking.curve())
        recall, precision = np.append(recall, whole["recall"]), np.append(precision, whole["precision"])
        method = result.summary.get("method", "network")
    scores = ranking.scores()
    text = f"{method.replace('_', ' ') if name is None else name} (AUPR {scores['aupr']:.2g})"
    return (
        text,
        np.append(0, recall),
        np.append(precision[0], precision),
        scores["chance"],
        isinstance(result, GeneMatrix),
    )


def _within(ends: Array, strength: Array, start: Array, depth: int) -> Array:
    """The genes up to ``depth`` edges from the start: nearer ones first, then those with a stronger edge."""
    ends, near = ends[np.argsort(-strength, kind="stable")], start
    for _ in range(depth):
        is_near = np.isin(ends, near)
        if not len(new := pd.unique(ends[~is_near & is_near[:, ::-1]])):
            break
        near = np.append(near, new)
    return near


def _layout(count: int, pairs: Array) -> Array:
    """Rings around gene 0. Each branch has an angle to itself, so no spoke runs through another gene."""
    networkx = require("networkx", extra="plot")
    graph = networkx.empty_graph(count)
    graph.add_edges_from(pairs.tolist())
    springs = networkx.spring_layout(graph, seed=0)  # their order around the centre keeps linked genes together
    bearing = {node: np.arctan2(*(place - springs[0])) for node, place in springs.items()}
    tree = networkx.bfs_tree(graph, 0, sort_neighbors=lambda nodes: sorted(nodes, key=bearing.__getitem__))
    angle, leaves = np.zeros(count), 0
    for node in networkx.dfs_postorder_nodes(tree, 0):
        children = list(tree[node])
        angle[node] = angle[children].mean() if children else leaves
        leaves += not children
    steps = networkx.shortest_path_length(tree, 0)
    places = np.array([steps[node] for node in range(count)]) ** 0.7 * np.exp(2j * np.pi * angle / leaves)
    return np.column_stack([places.real, places.imag])


def _edges(ax: "Axes", edges: pd.DataFrame, segments: Array, method: Any) -> list[tuple[Any, str]]:
    """Draw the edges, and return their entries in the legend."""
    weight = edges["weight"].to_numpy()
    signs = np.sign(edges.get("correlation", 0 * weight) if method in _UNSIGNED else weight)
    widths = 0.5 + 2 * np.abs(weight) / (np.abs(weight).max(initial=0) or 1)
    directed, entries = np.asarray(edges.get("directed", np.zeros(len(edges))), bool), []
    for sign, (colour, dashes, word) in _EDGE_LOOKS.items():
        if not (chosen := np.asarray(signs == sign)).any():
            continue
        look = {"colors": colour, "linestyles": dashes, "linewidths": widths[chosen], "alpha": 0.8, "label": word}
        ax.add_collection(style.matplotlib("collections").LineCollection(segments[chosen], **look))
        entries.append((style.matplotlib("lines").Line2D([], [], color=colour, linestyle=dashes), word))
        for source, target in segments[chosen & directed]:
            head = {"arrowstyle": "-|>", "color": colour, "linewidth": 0, "shrinkB": 4, "mutation_scale": 20}
            ax.annotate("", tuple(target), tuple(source), arrowprops=head)
    return entries


def _title(name: str, shown: int, near: int, depth: int) -> str:
    if not near:
        return f"{name} has no edge"
    count = f"{near:,}" if shown == near else f"{shown:,} of {near:,}"
    plural = "s" * (near > 1)
    if depth > 1:
        return f"{name} and {count} gene{plural} within {depth} edges"
    return f"{name} and {'its ' * (shown == near)}{count} neighbour{plural}"
