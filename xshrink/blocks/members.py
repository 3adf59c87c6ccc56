"""One cluster's members, read from panels within a task: at once if they fit, and otherwise in pieces."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from xshrink.blocks.scratch import fetch
from xshrink.kernels.arrays import Array, spans
from xshrink.kernels.clusters import FEWEST, SMALL, Shape, own_shape, tall_shape, wide_shape


def cluster_shape(handles: list[Any], by_item: bool, room: int, positions: Array, start: Array | None) -> Shape:
    """The shape of the items at these rising positions, in pieces of ``room`` bytes.

    The panels hold whole items as rows if ``by_item``, and otherwise whole features.
    """
    members = _Members([fetch(handle) for handle in handles], by_item, room, positions)
    count, width = len(positions), members.width
    if 8 * count * width <= room:
        block = members.rows(positions)
        mean = _remove_mean(block)
        if count < FEWEST:
            return Shape(mean)
        if width < count or width <= SMALL:
            return tall_shape(lambda: [block], mean, count, start)
        return wide_shape(lambda: [block.T], mean, count, start)
    if width < count:
        first = members.rows(positions[:1])[0]
        mean = first + sum(piece.sum(axis=0) for piece in members.bands(first)) / count
        return tall_shape(lambda: members.bands(mean), mean, count, start)
    mean = np.concatenate([part for part, _ in members.strips()])
    if count < FEWEST:
        return Shape(mean)
    return wide_shape(lambda: (piece for _, piece in members.strips()), mean, count, start)


class RunningScatter:
    """A large cluster's sums of products. Few members change in an iteration, so only those are visited."""

    def __init__(self, rows: Array) -> None:
        self.rows, self.members = rows, np.empty(0, int)
        self.mean = self.matrix = self.peak = np.empty(0)

    def shape(self, members: Array, start: Array | None) -> Shape | None:
        """The shape of these members, or None if their covariance is singular."""
        if not self._updated(members):
            block = self.rows[members]
            self.mean = _remove_mean(block)
            self.matrix = block.T @ block
            self.peak = self.matrix.diagonal().copy()
        self.members = members
        return own_shape(self.matrix, self.mean, len(members), start)

    def _updated(self, members: Array) -> bool:
        changed = np.setxor1d(members, self.members, assume_unique=True)
        if 3 * len(changed) > len(members):
            return False
        signs, offsets = (
            np.where(np.isin(changed, members, assume_unique=True), 1.0, -1.0),
            self.rows[changed] - self.mean,
        )
        step = signs @ offsets / len(members)
        offsets, signs = np.vstack([offsets, step]), np.append(signs, -len(members))
        self.matrix += (offsets.T * signs) @ offsets
        self.mean, self.peak = self.mean + step, np.maximum(self.peak, self.matrix.diagonal())
        # What is left of a sum that has mostly cancelled is rounding noise.
        return bool((self.matrix.diagonal() > self.peak / 100).all() and self.peak.all())


class _Members:
    def __init__(self, panels: list[Array], by_item: bool, room: int, positions: Array) -> None:
        self.panels, self.by_item, self.room, self.positions = panels, by_item, room, positions
        self.width = panels[0].shape[1] if by_item else sum(map(len, panels))

    def rows(self, positions: Array, features: slice = slice(None)) -> Array:
        """A copy of some items."""
        if not self.by_item:
            return np.concatenate([panel[:, positions] for panel in self.panels]).T
        if len(self.panels) == 1:
            return self.panels[0][positions, features]
        length = len(self.panels[0])
        parts = np.split(positions % length, np.searchsorted(positions, length * np.arange(1, len(self.panels))))
        return np.concatenate([panel[part, features] for panel, part in zip(self.panels, parts, strict=True)])

    def bands(self, origin: Array) -> Iterator[Array]:
        """Some members x all features, less ``origin``."""
        for span in spans(len(self.positions), max(1, self.room // (8 * self.width))):
            yield self.rows(self.positions[span]) - origin

    def strips(self) -> Iterator[tuple[Array, Array]]:
        """The means of some features, and their residuals in all members."""
        if self.by_item:
            step = max(1, self.room // (8 * len(self.positions)))
            blocks = (self.rows(self.positions, span) for span in spans(self.width, step))
        else:
            blocks = (panel[:, self.positions].T for panel in self.panels)
        for block in blocks:
            yield _remove_mean(block), block.T


def _remove_mean(rows: Array) -> Array:
    """Centre in place, to exactly 0 in a constant feature, and return the mean."""
    first = rows[0].copy()
    rows -= first
    step = np.ones(len(rows)) @ rows / len(rows)
    rows -= step
    return np.asarray(first + step)
