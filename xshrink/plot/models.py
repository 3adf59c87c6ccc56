"""Plots of fitted models."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from xshrink.kernels.arrays import Array
from xshrink.labels import aligned, annotations, check_choice, check_count, label_rank
from xshrink.plot import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CLASSIFIERS = "NearestShrunkenCentroids, ShrinkageLDA or RegularizedLDA"
_METRICS = {"error": "error", "balanced_error": "balanced error", "log_loss": "log loss", "score": "score"}
_METRIC_OF_SCORING = {
    None: "error",
    "accuracy": "error",
    "balanced_accuracy": "balanced_error",
    "neg_log_loss": "log_loss",
}
# What each classifier has for a class and a gene; the first that is present is drawn.
_CONTRASTS = {"differences": "Shrunken centroid", "cat_scores": "CAT score", "coef": "Coefficient"}
_MARKERS = "os^Dv"
_MOST_NAMES = 50


def cv_curve(model: Any, *, metric: str | None = None, ax: "Axes | None" = None) -> "Axes":
    """A classifier's cross-validated error against the number of genes, with the point that it chose.

    The error has a band of one standard error. ``RegularizedLDA`` gets a line for each ``alpha``. The chosen
    point was picked for being best, so its error is optimistic: report that of ``cross_validate``.

    Parameters
    ----------
    model
        A fitted classifier that had something to tune.
    metric
        ``"error"``, ``"balanced_error"``, ``"log_loss"`` or ``"score"``; by default the one that it was tuned by.
    ax
        Where to draw; by default a new figure.

    Examples
    --------
    >>> import xshrink as xs
    >>> from matplotlib.figure import Figure
    >>> model = xs.NearestShrunkenCentroids().fit(xs.simulate(100, 30), "group")
    >>> cv_curve(model, ax=Figure().subplots()).get_ylabel()
    'Cross-validated error'
    """
    _fitted(model, "cv_results_", _CLASSIFIERS)
    if (table := model.cv_results_) is None:
        raise ValueError(
            "This model tuned nothing, so it has no curve. Leave threshold, alpha or delta unset or give a list, "
            "or fit ShrinkageLDA(n_genes='cv')."
        )
    metric = metric or _METRIC_OF_SCORING.get(model.scoring, "score")
    check_choice("metric", metric, _METRICS)
    ax = style.axes_for(ax)
    lines = list(table.groupby("alpha")) if "alpha" in table else [(None, table)]
    shades = style.matplotlib("pyplot").get_cmap("viridis")(np.linspace(0, 0.85, len(lines)))
    entries, chosen = [], table[table["chosen"]].iloc[0]
    for (alpha, points), shade in zip(lines, shades if len(lines) > 1 else [style.BLUE], strict=True):
        (line,) = ax.plot(points["n_genes"], points[metric], ".-", color=shade, linewidth=1.2)
        if alpha is not None:
            entries.append((line, f"alpha {alpha:.2g}"))
        if metric == "error" and points["chosen"].any():
            low, high = (points["error"] + sign * points["standard_error"] for sign in (-1, 1))
            ax.fill_between(points["n_genes"], low, high, color=shade, alpha=0.2, linewidth=0)
    (ring,) = ax.plot(chosen["n_genes"], chosen[metric], "o", color=style.RED, markersize=10, fillstyle="none", mew=2)
    entries.append((ring, f"Chosen: {chosen['n_genes']:,} gene{'s' * (int(chosen['n_genes']) != 1)}"))
    ax.set_xscale("symlog", linthresh=1, linscale=0.3)  # a log scale with room for 0 genes
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.set_xlim(max(-0.2, table["n_genes"].min() / 1.3 - 0.2), 1.3 * table["n_genes"].max() + 0.2)
    style.describe(ax, "Genes used", f"Cross-validated {_METRICS[metric]}")
    (style.legend_beside if len(entries) > 3 else style.legend)(ax, entries)
    return ax


def centroids(model: Any, *, top: int = 30, labels: str | None = None, ax: "Axes | None" = None) -> "Axes":
    """The genes that mark each class: a column of bars for each class, to the right where the gene is high.

    The bars are ``NearestShrunkenCentroids``' shrunken standardised differences, ``ShrinkageLDA``'s CAT scores
    or ``RegularizedLDA``'s coefficients. All columns have one scale, and the axis gives the longest bar's value.

    Parameters
    ----------
    model
        A fitted classifier.
    top
        How many of its ``selected_genes_`` to show. They are sorted by the class with their longest bar.
    labels
        The gene annotation to name them by, or ``"gene"`` for their ids. By default ``symbol``, if there is one.
    ax
        Where to draw; by default a new figure.
    """
    result = _fitted(model, "selected_genes_", _CLASSIFIERS)
    check_count("top", top)
    if not len(selected := model.selected_genes_):
        raise ValueError("This model uses no gene, so there is nothing to draw. Fit it with a lower threshold.")
    shown = result.sel(gene=selected[:top])
    variable = next(name for name in _CONTRASTS if name in shown.data_vars)
    values = shown[variable].transpose("group", "gene").to_numpy()
    order = np.argsort(np.abs(values).argmax(axis=0) if len(values) > 2 else values.argmax(axis=0), kind="stable")
    values, names = values[:, order], style.gene_names(annotations(shown, "gene"), labels)[order]
    longest, rows = np.abs(values).max(), np.arange(len(names))

    ax = style.axes_for(ax, (min(12, max(6, 2 + 0.7 * len(values))), 2 + 0.14 * min(len(rows), 2 * _MOST_NAMES)))
    for column, row in enumerate(values):
        bars = np.flatnonzero(row)
        colours = np.where(row[bars] > 0, style.RED, style.BLUE)
        ax.barh(bars, 0.47 * row[bars] / longest, 0.75, left=column, color=colours)
        ax.axvline(column, color=style.DARK, linewidth=0.5)
    style.name_ticks(ax.xaxis, range(len(values)), model.classes_, **style.slanted(model.classes_))
    named = rows if len(rows) <= 2 * _MOST_NAMES else rows[:0]
    style.name_ticks(ax.yaxis, named, names[named], fontsize=8)
    ax.set(xlim=(-0.55, len(values) - 0.45), ylim=(len(rows) - 0.3, -0.7), axisbelow=True)
    ax.grid(axis="y", color="#EEEEEE")
    some = f" (top {len(rows):,} of {len(selected):,})" if len(rows) < len(selected) else ""
    style.describe(ax, f"{_CONTRASTS[variable]} of each class (longest bar: {longest:.3g})", f"Genes{some}")
    return ax


def cluster_profiles(
    model: Any, *, top: int = 30, by: Any = None, labels: str | None = None, ax: "Axes | None" = None
) -> "Axes":
    """The shrunken centre of each k-means cluster, as a line.

    Clusters of genes are drawn across the samples. Clusters of samples are drawn across the genes that differ
    most among them, less each gene's overall mean.

    Parameters
    ----------
    model
        A fitted ``ShrinkageKMeans``.
    top
        For clusters of samples, the number of genes.
    by
        For clusters of genes, a sample annotation, such as time or tissue, whose levels are averaged.
    labels
        The gene annotation to name them by, or ``"gene"`` for their ids. By default ``symbol``, if there is one.
    ax
        Where to draw; by default a new figure.
    """
    result = _fitted(model, "cluster_centers_", "ShrinkageKMeans")
    check_count("top", top)
    if "sample" in result["cluster_centers"].dims:
        profiles, member, height = _over_samples(result, by), "gene", "Cluster centre"
        across = by if isinstance(by, str) else "Samples"
    elif by is None:
        profiles, member, height = _over_genes(result, top, labels), "sample", "Cluster centre - overall mean"
        across = "Genes that differ most"
    else:
        raise ValueError("by averages samples, so it needs clusters of genes, from ShrinkageKMeans(dim='gene').")
    measured = by is not None and profiles.index.dtype.kind in "iufM"
    places = profiles.index if measured else np.arange(len(profiles))

    ax = style.axes_for(ax, (7.5, 4.2))
    entries, few = [], len(places) <= _MOST_NAMES
    for cluster, (size, colour) in enumerate(
        zip(result["sizes"].values, style.colours(profiles.shape[1]), strict=True)
    ):
        look = {"color": colour, "linestyle": ("-", "--", ":")[cluster // style.MOST_COLOURS % 3], "linewidth": 1.2}
        marker = _MARKERS[cluster % len(_MARKERS)] if few else ""
        (line,) = ax.plot(places, profiles[cluster], marker=marker, markersize=4, **look)  # type: ignore[arg-type]
        entries.append((line, f"{cluster}: {size:,} {member}{'s' * (int(size) > 1)}"))
    if few and not measured:
        style.name_ticks(ax.xaxis, places, profiles.index, fontsize=8, **style.slanted(profiles.index))
    style.describe(ax, across, height)
    style.legend_beside(ax, entries, title="Cluster", ncols=1 + (len(entries) - 1) // 18)
    return ax


def _over_samples(result: xr.Dataset, by: Any) -> pd.DataFrame:
    samples = annotations(result, "sample")
    profiles = pd.DataFrame(result["cluster_centers"].to_numpy().T, samples.index)
    return profiles if by is None else profiles.groupby(aligned(samples, by, "by"), observed=True).mean()


def _over_genes(result: xr.Dataset, top: int, labels: str | None) -> pd.DataFrame:
    offsets: Array = result["cluster_centers"].to_numpy() - result["overall_mean"].to_numpy()
    genes = annotations(result, "gene")
    chosen = np.lexsort((label_rank(genes.index), -(result["sizes"].to_numpy() @ offsets**2)))[:top]
    chosen = chosen[np.argsort(offsets[:, chosen].argmax(axis=0), kind="stable")]
    return pd.DataFrame(offsets[:, chosen].T, style.gene_names(genes.iloc[chosen], labels))


def _fitted(model: Any, attribute: str, kinds: str) -> xr.Dataset:
    """All that a model of the right kind has learned."""
    if not any(attribute in vars(kind) for kind in type(model).__mro__):
        raise TypeError(f"This plot takes a fitted {kinds}, not {type(model).__name__}.")
    if not hasattr(model, "result_"):
        raise ValueError(f"This {type(model).__name__} is not fitted yet. Call its fit first.")
    result: xr.Dataset = model.result_
    return result
