"""Names beside points, placed so that they cover neither each other nor many points."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from xshrink.kernels.arrays import Array
from xshrink.plot.style import DARK, PLAIN, matplotlib, short

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Lengths are in typographic points.
_FONT = 8
_GAPS = np.array([4, 10, 18, 28, 40, 56, 76, 100])
_ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_SLACK = 0.92  # the figure's layout may yet shrink the axes
_GRAIN = 3  # points closer than this count as one obstacle


def call_out(ax: "Axes", points: Array, names: Iterable[Any], obstacles: Array, clearance: float = 0) -> None:
    """Name ``points`` in turn, each in the best place left. The limits of the axes must be final."""
    size = np.array(ax.bbox.size) * 72 / ax.figure.dpi * _SLACK
    ax.autoscale_view()
    to_axes = ax.transData - ax.transAxes
    spots = to_axes.transform(points.reshape(-1, 2)) * size
    cells = np.round(to_axes.transform(obstacles) * size / _GRAIN)
    crowd = np.unique(cells @ [1, 1j]).view(float).reshape(-1, 2) * _GRAIN
    directions = np.tile(np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]), (len(_GAPS), 1))
    gaps = np.repeat(_GAPS, len(_ANGLES))
    taken, halves = spots, np.full(spots.shape, 2.0 + clearance)  # the centre and half the size of each box

    for point, spot, name in zip(points, spots, map(short, names), strict=True):
        half = np.array([_width(name) / 2 + 1.5, _FONT * 0.65])
        centres = spot + directions * (gaps[:, None] + clearance) + np.clip(2 * directions, -1, 1) * half
        clashes = _overlaps(centres, taken, half + halves)
        outside = ((centres < half) | (centres > size - half)).any(axis=1)
        covered = _overlaps(centres, crowd, half + 1)
        best = np.argmin(gaps + 12 * np.sqrt(covered) + 1000 * outside + 2000 * clashes)
        taken, halves = np.vstack([taken, centres[best]]), np.vstack([halves, half])
        line = {"arrowstyle": "-", "color": DARK, "linewidth": 0.5, "shrinkA": 0, "shrinkB": 2 + clearance}
        ax.annotate(
            name,
            tuple(point),
            tuple(centres[best] / size),
            textcoords="axes fraction",
            arrowprops=line,
            bbox={"boxstyle": "round,pad=0.1", "facecolor": "white", "alpha": 0.7, "linewidth": 0},
            ha="center",
            va="center",
            fontsize=_FONT,
            in_layout=False,
            **PLAIN,
        )


def _overlaps(centres: Array, others: Array, reach: Array) -> Array:
    """For each centre, how many of the others are within reach both across and up."""
    across, up = (np.abs(np.subtract.outer(centres[:, k], others[:, k])) < reach[..., k] for k in range(2))
    return np.asarray(np.count_nonzero(across & up, axis=1))


def _width(text: str) -> float:
    font = matplotlib("font_manager").FontProperties(size=_FONT)
    return float(matplotlib("textpath").text_to_path.get_text_width_height_descent(text, font, ismath=False)[0])
