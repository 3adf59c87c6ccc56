"""Every gene's strength with every witness, at two bytes a pair, in memory or in scratch."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from xshrink.blocks.checkpoint import Checkpoint, remembered
from xshrink.blocks.panels import Panels, gather
from xshrink.blocks.plan import PANEL_UNIT, current_plan
from xshrink.blocks.scratch import fetch
from xshrink.blocks.tasks import Arguments, share
from xshrink.blocks.tiled import TILE_SIDE, Tiled
from xshrink.kernels.arrays import Array, spans
from xshrink.kernels.measure import Measure
from xshrink.kernels.pruning import levels_of, strongest_lists, transposed


@dataclass(frozen=True)
class Levels:
    """``rows`` is genes x witnesses. ``lists`` has each witness's strongest partners among the witnesses."""

    rows: Panels
    lists: Panels
    witnesses: Array

    @classmethod
    def of(cls, matrix: Tiled, regulators: Array | None, step: int, checkpoint: Checkpoint | None) -> "Levels":
        """Compute each pair once, in stripes of ``step`` genes, which the ``checkpoint`` keeps.

        The witnesses are the regulators (sorted positions), or else all genes.
        """
        n, operand, measure = matrix.n_genes, matrix.operand, share(matrix.measure)
        witnesses = np.arange(n) if regulators is None else regulators
        rows = Panels((n, len(witnesses)), np.uint16, step)
        stripes = [operand.selection(np.arange(span.start, span.stop)) for span in rows.spans]
        if regulators is None:
            triangle = Panels((n, (n + step) // 2), np.uint16, step)  # the shape only counts its bytes
            tasks: list[Arguments] = [(measure, *stripe, operand.handles) for stripe in stripes]
            _swept(triangle, _from_diagonal, tasks, checkpoint)
            rows.fill(_mirrored, [(triangle.handles[: k + 1], step) for k in range(len(stripes))], "Mirroring")
            among_witnesses = rows
        else:
            chosen = operand.subset(regulators)
            tasks = [(measure, *stripe, chosen.handles, chosen.rows, regulators) for stripe in stripes]
            among_witnesses = _swept(rows, _against_regulators, tasks, checkpoint).subset(regulators)
        # Among unrelated genes, pairs up to about the root of their number in rank survive.
        length = min(len(witnesses), max(64, 3 * math.isqrt(len(witnesses))))
        lists = among_witnesses.map(_lists, length, width=2 * length, dtype=np.uint32, label="Finding partners")
        return cls(rows, lists, witnesses)


def stripe_rows(matrix: Tiled, regulators: Array | None) -> int:
    n_witnesses = matrix.n_genes if regulators is None else len(regulators)
    return min(matrix.operand.rows, PANEL_UNIT, current_plan().panel_rows(matrix.n_genes, 2 * n_witnesses))


def _swept(panels: Panels, stripe: Callable[..., Array], tasks: list[Arguments], kept: Checkpoint | None) -> Panels:
    numbered = [(kept, number, stripe, *arguments) for number, arguments in enumerate(tasks)]
    return panels.fill(remembered, numbered, "Sweeping pairs")


def screen_error(measure: Measure[Any]) -> float:
    """The error of a screen that has one bound for all pairs and exact zeros. Others are not used."""
    return float(getattr(measure, "screen_error", 0))


def _levels(measure: Measure[Any], left: Any, rows: Array, block: Array, columns: Array) -> Array:
    right = measure.prepare(block, columns)
    screen = measure.screen(left, right) if screen_error(measure) else None
    levels = levels_of(measure.tile(left, right) if screen is None else screen.values, measure.tie)
    own = np.flatnonzero((columns >= rows[0]) & (columns <= rows[-1]))
    levels[columns[own] - rows[0], own] = 0
    return levels


def _from_diagonal(measure: Measure[Any], own: list[Any], panel_rows: int, genes: Array, handles: list[Any]) -> Array:
    """Levels as (gene from the first of ``genes`` on, one of ``genes``), so that any later panel's are together."""
    left, parts = measure.prepare(gather(own, panel_rows, genes), genes), []
    for number in range(genes[0] // panel_rows, len(handles)):
        skipped = max(0, genes[0] - number * panel_rows)
        block = fetch(handles[number])[skipped:]
        columns = number * panel_rows + skipped + np.arange(len(block))
        parts += [transposed(_levels(measure, left, genes, block[s], columns[s])) for s in spans(len(block), TILE_SIDE)]
    return np.concatenate(parts)


def _mirrored(handles: list[Any], step: int) -> Array:
    own, start = fetch(handles[-1]), (len(handles) - 1) * step
    rows = np.empty((own.shape[1], start + len(own)), np.uint16)
    rows[:, start:] = transposed(own)
    for number, handle in enumerate(handles[:-1]):
        rows[:, number * step : (number + 1) * step] = fetch(handle)[start - number * step :][: len(rows)]
    return rows


def _against_regulators(
    measure: Measure[Any], own: list[Any], panel_rows: int, genes: Array, handles: list[Any], step: int, chosen: Array
) -> Array:
    left = measure.prepare(gather(own, panel_rows, genes), genes)
    panels = zip(handles, spans(len(chosen), step), strict=True)
    return np.hstack([_levels(measure, left, genes, fetch(handle), chosen[span]) for handle, span in panels])


def _lists(block: Array, _: slice, length: int) -> Array:
    return strongest_lists(block, length)
