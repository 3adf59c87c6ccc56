"""The clustered heat map."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from xshrink.blocks.tasks import compute
from xshrink.kernels.arrays import Array
from xshrink.labels import aligned, check_count, expression, label_order, refuse_infinite
from xshrink.plot import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_GENES, _MOST_GROUPS = 2000, 60
_MOST_NAMES = 60  # more names than this cannot be read along an axis
_TREE, _STRIP = 0.12, 0.035  # shares of the map's size


def heatmap(
    x: xr.DataArray,
    genes: Any = None,
    *,
    group: Any = None,
    split: bool = False,
    standardize: bool = True,
    max_samples: int = 1000,
    labels: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Chosen genes by samples, both ordered by Ward's clustering. Only the values that are drawn are loaded.

    Missing values are grey, and count as the gene's mean in the clustering. The colours end at the 1st and 99th
    percentiles.

    Parameters
    ----------
    x
        Log-scale expression.
    genes
        Up to 2,000 ids or names, such as ``model.selected_genes_[:40]``; by default all. Up to 60 are named.
    group
        Classes to mark above the samples: an annotation's name, a labelled Series or a sequence in order.
    split
        Keep each group's samples together and name the groups on the axis. With more than 10 groups, which
        colours cannot tell apart, this is always done.
    standardize
        Show each gene in standard deviations from its mean over the samples drawn.
    max_samples
        Of more samples than this, a fixed random choice is drawn, and the axis says so.
    labels
        The gene annotation to name them by, or ``"gene"`` for their ids. By default ``symbol``, if there is one.
    ax
        Where to draw; by default a new figure.

    Examples
    --------
    >>> import xshrink as xs
    >>> from matplotlib.figure import Figure
    >>> ax = heatmap(xs.simulate(100, 5000), ["G001", "G002"], max_samples=50, ax=Figure().subplots())
    >>> ax.get_xlabel()
    'Samples (50 of 5,000, at random)'
    """
    data = expression(x)
    check_count("max_samples", max_samples)
    rows = np.arange(data.n_genes) if genes is None else np.sort(style.find_genes(data.genes, genes, labels))
    if not 0 < len(rows) <= _MOST_GENES:
        raise ValueError(
            f"A heat map shows from 1 to {_MOST_GENES:,} genes, and got {len(rows):,}. Choose them with genes=, or "
            "take the most variable with xs.filter_genes(x, top=50)."
        )
    by_label = label_order(data.samples.index)
    columns = np.sort(np.random.default_rng(0).permutation(by_label)[:max_samples])
    table, samples = data.genes.iloc[rows], data.samples.index[columns]
    names = style.gene_names(table, labels)
    classes = None if group is None else _classes(aligned(data.samples, group, "group").iloc[columns])
    if split and classes is None:
        raise ValueError("split keeps the samples of each group together, so it needs group=.")
    split = split or (classes is not None and len(classes.categories) > style.MOST_COLOURS)

    values = np.asarray(compute(data.values[rows][:, columns], "Reading genes"), float)
    refuse_infinite(table.index, np.isinf(values).any(axis=1))
    centred = _centred(values, standardize)
    filled = np.nan_to_num(centred)
    gene_order, gene_tree = _clustered(filled, table.index)
    if split and classes is not None:
        members = (np.flatnonzero(classes.codes == code) for code in range(len(classes.categories)))
        sample_order = np.concatenate([part[_clustered(filled.T[part], samples[part])[0]] for part in members])
        sample_tree = np.empty((0, 4, 2))
    else:
        sample_order, sample_tree = _clustered(filled.T, samples)

    height, width = values.shape
    ax = style.axes_for(ax, (7.5, 2.8 + 0.135 * (height if height <= _MOST_NAMES else 30)))
    _cells(ax, (centred if standardize else values)[np.ix_(gene_order, sample_order)], standardize)
    some = f" ({width:,} of {data.n_samples:,}, at random)" if width < data.n_samples else ""
    style.describe(ax, f"Samples{some}", "Genes")
    for axis, texts in (ax.yaxis, names[gene_order]), (ax.xaxis, samples[sample_order]):
        named = len(texts) if len(texts) <= (_MOST_NAMES if axis is ax.yaxis else 40) else 0
        style.name_ticks(axis, np.arange(named) + 0.5, texts[:named], fontsize=8, rotation=90 * (axis is ax.xaxis))
    top = 0.0
    if classes is not None and split:
        _name_groups(ax, classes, height)
    elif classes is not None:
        top = _mark_groups(ax, classes[sample_order], height)
    _trees(ax, gene_tree, sample_tree, values.shape, top)
    return ax


def _classes(given: pd.Series) -> pd.Categorical:
    classes = pd.Categorical(given).remove_unused_categories()
    if len(classes.categories) > _MOST_GROUPS:
        raise ValueError(
            f"group has {len(classes.categories):,} values, and at most {_MOST_GROUPS} can be shown. "
            "Cut numbers into a few classes first, as with pandas.qcut."
        )
    if classes.isna().any():
        classes = classes.set_categories(pd.Index([*classes.categories, "(none)"]).unique()).fillna("(none)")
    return classes


def _centred(values: Array, standardize: bool) -> Array:
    frame = pd.DataFrame(values.T)
    deviation = frame.std().where(frame.max() > frame.min(), np.inf)  # a constant gene becomes 0
    return np.asarray((frame - frame.mean()) / (deviation if standardize else 1)).T


def _clustered(points: Array, names: pd.Index) -> tuple[Array, Array]:
    """The order of the rows, and their tree as links x corners x (place, height from 0 to 1)."""
    from scipy.cluster import hierarchy

    by_label = label_order(names)  # so that ties do not follow the input's order
    if len(points) < 2:
        return by_label, np.empty((0, 4, 2))
    merges = hierarchy.linkage(points[by_label], "ward")
    order = hierarchy.leaves_list(merges)
    # SciPy's dendrogram recurses, and overflows the stack on many identical rows.
    nodes = [(place + 0.5, 0.0) for place in np.argsort(order)]
    links = []
    for left, right, height in zip(*merges[:, :2].astype(int).T, merges[:, 2] / (merges[-1, 2] or 1), strict=True):
        links.append([nodes[left], (nodes[left][0], height), (nodes[right][0], height), nodes[right]])
        nodes.append(((nodes[left][0] + nodes[right][0]) / 2, height))
    return by_label[order], np.array(links)


def _cells(ax: "Axes", values: Array, standardize: bool) -> None:
    present = values[~np.isnan(values)]
    low, high = np.percentile(present, [1, 99]) if len(present) else (0, 0)
    if standardize:
        high = max(-low, high) or 1
        low = -high
    palette = style.matplotlib("pyplot").get_cmap("RdBu_r" if standardize else "viridis").with_extremes(bad="#999999")
    extent = (0, values.shape[1], len(values), 0)
    image = ax.imshow(values, palette, vmin=low, vmax=high, aspect="auto", interpolation="nearest", extent=extent)
    name = "Standard deviations" if standardize else "Expression"
    ax.figure.colorbar(image, ax=ax, label=name, shrink=0.5, aspect=12, pad=0.02, extend="both")
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)


def _mark_groups(ax: "Axes", classes: pd.Categorical, height: int) -> float:
    """A coloured strip above the cells. Returns where it ends."""
    colours, top = style.colours(len(classes.categories)), -1.3 * _STRIP * height
    strip = style.matplotlib("colors").to_rgba_array(colours)[classes.codes][None]
    ax.imshow(strip, aspect="auto", interpolation="nearest", extent=(0, len(classes), top + _STRIP * height, top))
    keys = [style.matplotlib("patches").Patch(color=colour) for colour in colours]
    names = list(map(style.short, classes.categories))
    columns = max(1, 72 // (max(map(len, names)) + 5))
    look = {"ncols": columns, "handlelength": 1, "columnspacing": 1.2, "borderaxespad": 0}
    style.legend(ax, zip(keys, names, strict=True), loc="lower left", bbox_to_anchor=(0, 1), **look)
    return top


def _name_groups(ax: "Axes", classes: pd.Categorical, height: int) -> None:
    sizes = np.bincount(classes.codes)
    ends = np.cumsum(sizes)
    ax.vlines(ends[:-1], 0, height, color="black", linewidth=0.6)
    style.name_ticks(ax.xaxis, ends - sizes / 2, classes.categories, rotation=90, fontsize=8)


def _trees(ax: "Axes", genes: Array, samples: Array, shape: tuple[int, ...], top: float) -> None:
    """Both trees lie inside the axes, beside the cells, so the map fits wherever it is put."""
    height, width = shape
    right = genes[..., ::-1] * [_TREE * width, 1] + [width, 0]
    above = samples * [1, -_TREE * height] + [0, top]
    lines = style.matplotlib("collections").LineCollection([*right, *above], colors=style.DARK, linewidths=0.5)
    ax.add_collection(lines, autolim=False)
    ax.set_xlim(0, width * (1 + 1.05 * _TREE * bool(len(genes))))
    ax.set_ylim(height, top - 1.05 * _TREE * height * bool(len(samples)))
