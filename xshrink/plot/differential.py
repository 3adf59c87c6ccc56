"""Plots of per-gene statistics."""

import numbers
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from xshrink.blocks.tasks import compute
from xshrink.estimators.variance import shrink_variance
from xshrink.kernels.arrays import Array
from xshrink.labels import annotations, check_count, check_rate, examples, label_rank
from xshrink.plot import style
from xshrink.plot.callouts import call_out

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DRAWN = ("effect", "statistic", "mean_expression", "p_value", "q_value")


def volcano(
    result: xr.Dataset, *, fdr: float = 0.05, highlight: Any = 10, labels: str | None = None, ax: "Axes | None" = None
) -> "Axes":
    """Each gene's evidence against its effect. A lazy result is computed.

    The height is ``-log10(p)``, at most 308 where p has underflowed, or the size of the statistic for a
    method without p-values. Genes that were not tested are left out.

    Parameters
    ----------
    result
        From ``differential_expression`` or ``linear_model``. Choose one ``group`` or ``coefficient`` with ``sel``.
    fdr
        Genes whose q-value is at most this are coloured and counted.
    highlight
        Name this many genes with the most evidence, or the genes in this list.
    labels
        The gene annotation to name them by, or ``"gene"`` for their ids. By default ``symbol``, if there is one.
    ax
        Where to draw; by default a new figure.

    Examples
    --------
    >>> import xshrink as xs
    >>> from matplotlib.figure import Figure
    >>> result = xs.differential_expression(xs.simulate(200, 20), "group", ("B", "A"))
    >>> volcano(result, ax=Figure().subplots()).get_xlabel()
    'Effect (B - A)'
    """
    tests = _Tests(result, fdr, highlight, labels)
    if "p_value" in tests.table:
        height, name = -np.log10(np.maximum(tests.table["p_value"], np.finfo(float).tiny)), "-log10(p-value)"
    else:
        height, name = tests.table["statistic"].abs(), "Absolute statistic"
    ax = style.axes_for(ax)
    style.describe(ax, tests.effect_name, name)
    ax.axvline(0, color=style.DARK, linewidth=0.5)
    tests.draw(ax, np.column_stack([tests.table["effect"], height]))
    return ax


def ma(
    result: xr.Dataset, *, fdr: float = 0.05, highlight: Any = 10, labels: str | None = None, ax: "Axes | None" = None
) -> "Axes":
    """Each gene's effect against its mean expression, which shows whether effects depend on the level.

    The parameters are those of :func:`volcano`.
    """
    tests = _Tests(result, fdr, highlight, labels)
    ax = style.axes_for(ax)
    style.describe(ax, "Mean expression", tests.effect_name)
    ax.axhline(0, color=style.DARK, linewidth=0.5, zorder=3)
    tests.draw(ax, tests.table[["mean_expression", "effect"]].to_numpy())
    return ax


def p_values(result: xr.Dataset | xr.DataArray, *, bins: int = 20, ax: "Axes | None" = None) -> "Axes":
    """A histogram of p-values, with the level that it would have if no gene differed.

    A peak at 0 on a flat floor is healthy. A slope or a hump suggests a batch that the model lacks.

    Parameters
    ----------
    result
        As for :func:`volcano`, or one variable of it, such as ``f_p_value``.
    bins
        The number of bars.
    ax
        Where to draw; by default a new figure.
    """
    check_count("bins", bins)
    if isinstance(result, xr.Dataset) and "statistic" in result and "p_value" not in result:
        raise ValueError("This method ranks genes and gives no p-values. Use method='shrinkage' or 'moderated'.")
    given = result.to_dataset(name="p_value") if isinstance(result, xr.DataArray) else result
    values = compute(_one_comparison(given, ["p_value"]), "Testing")["p_value"].to_numpy()
    values = values[~np.isnan(values)]
    if ((values < 0) | (values > 1)).any():
        raise ValueError(f"p-values lie from 0 to 1, but these reach from {values.min():g} to {values.max():g}.")
    ax = style.axes_for(ax)
    ax.hist(values, bins, range=(0, 1), color=style.BLUE, edgecolor="white", linewidth=0.5)
    flat = ax.axhline(len(values) / bins, color="black", linestyle="--", linewidth=1)
    ax.set_xlim(0, 1)
    ax.margins(y=0.15)
    style.describe(ax, "p-value", "Genes")
    style.legend(ax, [(flat, "If no gene differed")], loc="upper right")
    return ax


def variances(
    x: xr.DataArray, *, shrinkage: float | None = None, weights: Any = None, ax: "Axes | None" = None
) -> "Axes":
    """Histograms of the genes' variances before and after shrinkage, on a log scale. Lazy input is read once.

    Constant genes have no place on that scale, and are left out of both.

    Parameters
    ----------
    x, shrinkage, weights
        As for ``shrink_variance``.
    ax
        Where to draw; by default a new figure.
    """
    if isinstance(x, xr.Dataset):
        raise TypeError("variances takes the expression data, as shrink_variance does, and not a result.")
    both = shrink_variance(x, shrinkage=shrinkage, weights=weights).reset_coords(drop=True)
    both["raw"] = shrink_variance(x, shrinkage=0, weights=weights)["estimate"].variable
    both = compute(both, "Variances")
    before, after = (both[name].to_numpy() for name in ("raw", "estimate"))
    shown, target = (before > 0) & (after > 0), float(both["target"])
    if not shown.any():
        raise ValueError("No gene has a variance above 0, so there is nothing to draw. Leave out the constant genes.")
    before, after = before[shown], after[shown]
    edges = np.geomspace(min(before.min(), after.min()) / 1.05, max(before.max(), after.max()) * 1.05, 61)
    ax = style.axes_for(ax)
    entries: list[tuple[Any, str]] = [
        (ax.stairs(np.histogram(before, edges)[0], edges, fill=True, color=style.GREY), "Before"),
        (ax.stairs(np.histogram(after, edges)[0], edges, color=style.BLUE, linewidth=1.5), "After"),
    ]
    if target > 0:
        entries.append((ax.axvline(target, color="black", linestyle="--", linewidth=1), "Target (median)"))
    ax.set_xscale("log")
    style.describe(ax, "Variance", "Genes")
    style.legend(ax, entries, loc="best", title=f"Shrinkage {float(both['shrinkage']):.2g}")
    return ax


class _Tests:
    """One comparison as a table, and the genes to name."""

    def __init__(self, result: xr.Dataset, fdr: float, highlight: Any, labels: str | None) -> None:
        check_rate("fdr", fdr)
        one = _one_comparison(result, _DRAWN[:3], _DRAWN[3:])
        genes = annotations(one, "gene")
        by_count = highlight is None or isinstance(highlight, numbers.Real)
        if by_count:
            check_count("highlight", highlight or 0, least=0)
        else:
            self.named = style.find_genes(genes, highlight, labels)
        self.names, self.fdr = style.gene_names(genes, labels), fdr
        self.table = pd.DataFrame({name: v.to_numpy() for name, v in compute(one, "Testing").data_vars.items()})
        if by_count:
            size = self.table["statistic"].abs()
            self.named = np.lexsort((label_rank(genes.index), -size, self.table.get("p_value", -size)))
            self.named = self.named[: highlight or 0]
        self.effect_name = f"Effect ({name})" if (name := _comparison_name(one)) else "Effect"

    def draw(self, ax: "Axes", points: Array) -> None:
        tested = np.isfinite(points).all(axis=1) & self.table["statistic"].notna().to_numpy()

        def dots(chosen: Array, colour: str) -> Any:
            many = bool(chosen.sum() > 2000)  # as vectors, these would make a PDF slow to open
            look = {"color": colour, "markersize": 2 if many else 3, "markeredgewidth": 0}
            return ax.plot(*points[chosen].T, "o", rasterized=many, **look)[0]  # type: ignore[arg-type]

        if "q_value" in self.table:
            called, up = tested & (self.table["q_value"] <= self.fdr).to_numpy(), (self.table["effect"] > 0).to_numpy()
            dots(tested & ~called, style.GREY)
            sides = [(called & up, style.RED, "Higher"), (called & ~up, style.BLUE, "Lower")]
            entries = [(dots(chosen, colour), f"{word}: {chosen.sum():,}") for chosen, colour, word in sides]
            look = {"markerscale": 2, "handletextpad": 0, "columnspacing": 1, "borderaxespad": 0}
            entries.insert(0, (style.matplotlib("lines").Line2D([], [], linestyle=""), f"q ≤ {self.fdr:g}"))
            style.legend(ax, entries, loc="lower right", bbox_to_anchor=(1, 1), ncols=3, **look)
        else:
            dots(tested, style.DARK)
        named = self.named[tested[self.named]]
        ax.margins(0.08)
        if len(named):
            ax.plot(*points[named].T, "o", markersize=5, color="black", fillstyle="none", markeredgewidth=0.6)
            call_out(ax, points[named], self.names[named], points[tested])


def _one_comparison(result: Any, needed: Any, optional: Any = ()) -> xr.Dataset:
    """The variables to draw, along ``gene`` alone. Nothing is computed."""
    if not isinstance(result, xr.Dataset):
        raise TypeError(
            "This plot takes the Dataset from xs.differential_expression or xs.linear_model, "
            f"not {type(result).__name__}."
        )
    if absent := [name for name in needed if name not in result.data_vars]:
        raise ValueError(
            f"This plot needs {examples(absent)}, as from xs.differential_expression or xs.linear_model. "
            f"The Dataset has {examples(result.data_vars, 10) or 'no variables'}."
        )
    one = result[[*needed, *(name for name in optional if name in result.data_vars)]]
    if "gene" not in one.dims or "sample" in one.dims:
        raise ValueError(f"This plot needs one result for each gene, but the dimensions are {tuple(one.dims)}.")
    others = [dim for dim in one.dims if dim != "gene"]
    for dim in others:
        if one.sizes[dim] != 1:
            choices = one.get_index(dim)
            raise ValueError(
                f"The result has {len(choices)} comparisons along {dim!r}: {examples(choices, 10)}. "
                f"Choose one, as in result.sel({dim}={examples(choices[-1:])})."
            )
    return one.squeeze(others)


def _comparison_name(one: xr.Dataset) -> str:
    if "coefficient" in one.coords and one["coefficient"].ndim == 0:
        return str(one["coefficient"].item())
    if "group" in one.coords and one["group"].ndim == 0:
        return f"{style.short(one['group'].item())} - the rest"
    return str(one.attrs.get("contrast", ""))
