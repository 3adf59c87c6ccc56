"""Square matrices larger than the budget, as row panels of their lower triangle in scratch."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.linalg

from xshrink.blocks.panels import Panels
from xshrink.blocks.plan import current_plan
from xshrink.blocks.progress import progress_bar
from xshrink.blocks.scratch import Scratch, Spilled, fetch
from xshrink.blocks.tasks import hold, run, share
from xshrink.kernels.arrays import Array, spans

_MOST_SHARES = 4  # one task adds up all shares of a step, so they must fit it together


@dataclass(frozen=True)
class Triangle:
    """Each panel has the rows of its span, and the columns up to that span's end."""

    spans: list[slice]
    panels: list[Spilled]

    @property
    def size(self) -> int:
        return int(self.spans[-1].stop)

    def parts(self) -> Iterable[tuple[slice, Array]]:
        return ((span, panel.load()) for span, panel in zip(self.spans, self.panels, strict=True))

    def shares(self, most: int) -> list["Triangle"]:
        """The panels dealt out to tasks."""
        count = min(most, len(self.spans))
        return [Triangle(self.spans[first::count], self.panels[first::count]) for first in range(count)]

    def solved(self, block: Array) -> Array:
        """In a task: ``block @ T.T`` for this triangular T. The block may stop at the end of a span."""
        product = np.zeros((len(block), self.size))
        for span, panel in self.parts():
            if span.stop <= block.shape[1]:
                product[:, span] = block[:, : span.stop] @ panel.T
        return product

    def squared(self, block: Array) -> Array:
        """In a task: ``block @ T.T @ T``, summed over these panels."""
        product = np.zeros(block.shape)
        for span, panel in self.parts():
            product[:, : span.stop] += (block[:, : span.stop] @ panel.T) @ panel
        return product

    def mirrored(self, block: Array) -> Array:
        """In a task: ``block @ S`` for the symmetric S that has this lower half, summed over these panels."""
        product = np.zeros(block.shape)
        for span, panel in self.parts():
            product[:, : span.stop] += block[:, span] @ panel
            product[:, span] += block[:, : span.start] @ panel[:, : span.start].T
        return product

    def spread(self, method: Any, vectors: Array, label: str) -> Array:
        """``squared`` or ``mirrored`` of a few rows, with the panels shared among the workers."""
        tasks = [(part, vectors) for part in self.shares(current_plan().slots)]
        return np.asarray(sum(run(method, tasks, label)))


def gram_triangle(rows: Panels, scale: Array) -> tuple[Triangle, float]:
    """The lower half of Z'Z for the scaled rows Z, and the sum of the squares of all its cells."""
    size = rows.shape[1]
    cuts = list(spans(size, current_plan().panel_rows(size, 8 * size)))
    scratch, weights = Scratch(), share(scale**2)
    tasks = [(scratch, span, rows.handles, rows.spans, weights) for span in reversed(cuts)]  # the longest first
    panels, squares = zip(*reversed(run(_gram_panel, tasks, "Correlating")), strict=True)
    return Triangle(cuts, list(panels)), float(sum(squares))


def inverse_cholesky(gram: Triangle, weight: float, ridge: Array) -> tuple[Triangle, float]:
    """K with K'K the inverse of ``weight * gram + diag(ridge)``, and that matrix's log determinant.

    Each panel of K follows from those above it. A singular matrix raises ``LinAlgError``.
    """
    scratch, done, log_determinant = Scratch(), Triangle([], []), 0.0
    shares = min(_MOST_SHARES, current_plan().slots)
    with progress_bar("Factoring", len(gram.spans)) as bar:
        for span, panel in zip(gram.spans, gram.panels, strict=True):
            tasks = [(part, panel, span, weight) for part in done.shares(shares)]
            sums = hold(_border_share, tasks, "") if tasks else []
            step = (scratch, panel, span, weight, ridge[span], gram.size, sums)
            ((made, logs),) = run(_next_panel, [step], "")
            done, log_determinant = Triangle([*done.spans, span], [*done.panels, made]), log_determinant + logs
            bar.update()
    return done, log_determinant


def _gram_panel(
    scratch: Scratch, span: slice, handles: list[Any], row_spans: list[slice], weights: Array
) -> tuple[Spilled, float]:
    panel = np.zeros((span.stop - span.start, span.stop))
    for handle, rows in zip(handles, row_spans, strict=True):
        block = fetch(handle)
        panel += (block[:, span] * weights[rows, None]).T @ block[:, : span.stop]
    return scratch.spill(panel), float(2 * np.vdot(panel, panel) - (panel[:, span] ** 2).sum())


def _border_share(done: Triangle, panel: Spilled, span: slice, weight: float) -> Array:
    return done.squared(weight * panel.load()[:, : span.start])


def _next_panel(
    scratch: Scratch, source: Spilled, span: slice, weight: float, ridge: Array, size: int, shares: list[Array]
) -> tuple[Spilled, float]:
    panel = source.load()
    border = sum(shares, np.zeros((len(panel), span.start)))
    corner = weight * panel[:, span] + np.diag(ridge)
    factor = np.linalg.cholesky(corner - weight * panel[:, : span.start] @ border.T)
    if (np.diag(factor) ** 2 < 16 * size * np.finfo(float).eps * np.diag(corner)).any():
        raise np.linalg.LinAlgError("singular")
    rows = scipy.linalg.solve_triangular(factor, np.hstack([-border, np.eye(len(panel))]), lower=True)
    return scratch.spill(rows), float(2 * np.log(np.diag(factor)).sum())
