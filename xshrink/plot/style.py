"""What all plots share: axes, colours, legends, and users' labels as plain text."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from xshrink import labels
from xshrink.extras import require
from xshrink.kernels.arrays import Array
from xshrink.labels import as_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BLUE, RED, GREY, DARK = "#0072B2", "#D55E00", "#BBBBBB", "#444444"
# Both are made for colour-blind readers: Okabe and Ito's, and Paul Tol's "muted".
_FEW = (BLUE, "#E69F00", "#009E73", "#CC79A7", "#56B4E9", RED, "#000000", "#F0E442")
_MORE = ("#332288", "#88CCEE", "#44AA99", "#117733", "#999933", "#DDCC77", "#CC6677", "#882255", "#AA4499", "#777777")
MOST_COLOURS = len(_MORE)

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}  # so that "$" and "_" in a label mean themselves
_LONGEST = 28  # characters of a label; longer ones would squeeze the plot out of its figure


def matplotlib(module: str) -> Any:
    return require(f"matplotlib.{module}", extra="plot")


def axes_for(ax: "Axes | None", size: tuple[float, float] = (6, 4.2)) -> "Axes":
    if ax is None:
        ax = matplotlib("pyplot").subplots(figsize=size, layout="constrained")[1]
    if not isinstance(ax, matplotlib("axes").Axes):
        raise TypeError(f"ax must be one Matplotlib Axes, as from plt.subplots(), not {type(ax).__name__}.")
    axes: Axes = ax
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def colours(count: int) -> list[str]:
    """Distinct up to ``MOST_COLOURS``, and then repeating."""
    palette = _FEW if count <= len(_FEW) else _MORE
    return [palette[number % len(palette)] for number in range(count)]


def describe(ax: "Axes", x: str, y: str, title: str | None = None) -> None:
    ax.set_xlabel(x, **PLAIN)
    ax.set_ylabel(y, **PLAIN)
    if title:
        ax.set_title(title, **PLAIN)


def legend(ax: "Axes", entries: Iterable[tuple[Any, str]], **options: Any) -> None:
    handles, texts = zip(*entries, strict=True)
    # Matplotlib would drop a label that starts with an underscore, so the texts are set afterwards.
    box = ax.legend(handles, ["label"] * len(handles), **{"frameon": False, "fontsize": "small", **options})
    for text, words in zip(box.get_texts(), texts, strict=True):
        text.set(text=words, **PLAIN)
    box.get_title().set(fontsize="small", **PLAIN)


def legend_beside(ax: "Axes", entries: Iterable[tuple[Any, str]], **options: Any) -> None:
    legend(ax, entries, loc="upper left", bbox_to_anchor=(1, 1), **options)


def legend_below(ax: "Axes", entries: Iterable[tuple[Any, str]], columns: int) -> None:
    """For axes that have no ticks or label underneath."""
    legend(ax, entries, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=columns)


def name_ticks(axis: Any, places: Any, names: Iterable[Any], **options: Any) -> None:
    axis.set_ticks(places, [short(name) for name in names], **{"fontsize": "small", **PLAIN, **options})


def slanted(names: Sequence[Any] | Array) -> dict[str, Any]:
    """Options for ticks along x: level if they fit side by side."""
    if len(names) * max(len(short(name)) for name in names) <= 50:
        return {}
    return {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if len(names) <= 20 else {"rotation": 90}


def short(label: Any) -> str:
    text = " ".join(str(label).split())
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST // 2]}…{text[1 - _LONGEST // 2 :]}"


def gene_names(genes: pd.DataFrame, annotation: str | None) -> Array:
    """What to call each gene: an annotation, by default ``symbol``, or else its id."""
    ids = np.array([str(gene) for gene in genes.index], object)
    if annotation == "gene" or (annotation is None and "symbol" not in genes):
        return ids
    names = as_names(labels.aligned(genes, annotation or "symbol", "labels"))
    return np.where(names.isna(), ids, names.to_numpy(object))


def find_genes(genes: pd.DataFrame, wanted: Any, annotation: str | None) -> Array:
    """The positions of genes given by id or by the name that a plot shows, which several may share."""
    wanted = labels.as_list(wanted)
    known = genes.index.get_indexer(wanted) >= 0
    if not known.all():
        sharing = pd.Series(genes.index).groupby(gene_names(genes, annotation))
        wanted = [
            gene
            for name, is_id in zip(wanted, known, strict=True)
            for gene in ([name] if is_id or name not in sharing.indices else sharing.get_group(name))
        ]
    return np.asarray(pd.unique(labels.gene_positions(genes, wanted)))
