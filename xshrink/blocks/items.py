"""The items that k-means clusters: centred in memory if the budget allows, and otherwise read in blocks."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from xshrink.blocks.panels import Panels
from xshrink.blocks.plan import current_plan
from xshrink.blocks.projection import sample_sums
from xshrink.blocks.reduce import gene_moments, is_lazy
from xshrink.blocks.scratch import fetch
from xshrink.blocks.tasks import compute, run
from xshrink.kernels.arrays import Array, spans
from xshrink.kernels.clusters import FEWEST, Shape, diagonal_shape, tall_shape, wide_shape
from xshrink.kernels.design import row_squares
from xshrink.kernels.linear import centred_tiles
from xshrink.kernels.measure import TIE
from xshrink.kernels.moments import Moments
from xshrink.kernels.sparse import Block

_WORTH_THREADS = 2**20  # values


class Nearest(NamedTuple):
    """Each item's nearest centre, and the squared distance to it."""

    cluster: Array
    distance: Array


class Items(ABC):
    """Features x items less ``origin``, in the features that ``used`` marks. Centres are rows in those features."""

    def __init__(self, values: Any, origin: Array, used: Array) -> None:
        self.values, self.origin, self.used = values, origin, used
        self.count, self.width = values.shape[1], int(used.sum())

    @staticmethod
    def of(values: Any, origin: Array, used: Array) -> "Items":
        fits = 8 * values.shape[1] * int(used.sum()) <= current_plan().resident_bytes
        return (_Resident if fits else Streamed)(values, origin, used)

    @abstractmethod
    def take(self, positions: Array) -> Array:
        """A few items, as rows."""

    @abstractmethod
    def distances(self, centres: Array) -> Array:
        """Items x centres: squared distances, for a few centres."""

    @abstractmethod
    def nearest(self, centres: Array) -> Nearest: ...

    @abstractmethod
    def moments(self, clusters: Array, count: int) -> Moments:
        """The moments of each cluster's features."""

    @abstractmethod
    def full_shapes(self, memberships: list[Array], starts: list[Array | None]) -> list[Shape]:
        """The shapes of clusters, each given as its members' rising positions."""

    def diagonal_shapes(self, memberships: list[Array]) -> list[Shape]:
        clusters = np.full(self.count, -1)
        for cluster, members in enumerate(memberships):
            clusters[members] = cluster
        moments = self.moments(clusters, len(memberships))
        return list(map(diagonal_shape, moments.mean, moments.m2, moments.m4, map(len, memberships)))


class _Resident(Items):
    def __init__(self, values: Any, origin: Array, used: Array) -> None:
        super().__init__(values, origin, used)
        self.rows = np.empty((self.count, self.width))
        # Part by part, so that joining Dask's blocks does not double the memory.
        for span in spans(self.count, max(1, current_plan().task_bytes // (32 * len(origin)))):
            part = compute(values[:, span], "Reading") if is_lazy(values) else values[:, span]
            self.rows[span] = _centred(origin, used, part.T)
        self.squares = row_squares(self.rows)

    def take(self, positions: Array) -> Array:
        return self.rows[positions]

    def distances(self, centres: Array) -> Array:
        return _distances(row_squares(centres), (centres @ self.rows.T).T, self.squares)

    def nearest(self, centres: Array) -> Nearest:
        return _nearest(row_squares(centres), (centres @ self.rows.T).T, self.squares)

    def moments(self, clusters: Array, count: int) -> Moments:
        return gene_moments(self.rows.T, clusters, count).get("Averaging")

    def full_shapes(self, memberships: list[Array], starts: list[Array | None]) -> list[Shape]:
        if self.rows.size < _WORTH_THREADS:
            return [
                _shape([self.rows], True, self.rows.nbytes, *task) for task in zip(memberships, starts, strict=True)
            ]
        shape = partial(_shape, [self.rows], True, current_plan().task_bytes // 3)
        return run(shape, list(zip(memberships, starts, strict=True)), "Shrinking", local=True)


class Streamed(Items):
    """Distances and moments each take one read of the input. Full covariances work on a copy in panels."""

    _panels: Panels | None = None

    def take(self, positions: Array) -> Array:
        block = self.values[:, positions]
        return _centred(self.origin, self.used, (compute(block, "Reading") if is_lazy(block) else block).T)

    def distances(self, centres: Array) -> Array:
        return np.concatenate(self._measure(centres, _distances))

    def nearest(self, centres: Array) -> Nearest:
        return Nearest(*map(np.concatenate, zip(*self._measure(centres, _nearest), strict=True)))

    def moments(self, clusters: Array, count: int) -> Moments:
        moments = gene_moments(self.values, clusters, count).get("Averaging")
        return Moments(*(field[:, self.used] for field in moments._replace(mean=moments.mean - self.origin)))

    def full_shapes(self, memberships: list[Array], starts: list[Array | None]) -> list[Shape]:
        by_item = self.count >= self.width
        if self._panels is None and by_item:
            self._panels = Panels.of(self.values.T, partial(_centred, self.origin, self.used), width=self.width)
        elif self._panels is None:
            used = np.flatnonzero(self.used)
            raw = Panels.of(self.values if self.used.all() else self.values[used], dtype=self.values.dtype)
            self._panels = raw.map(_less, self.origin[used], width=self.count, label="Centring")
        shared = self._panels.handles, by_item, current_plan().task_bytes // 3
        return run(_shape, [(*shared, *task) for task in zip(memberships, starts, strict=True)], "Shrinking")

    def _measure(self, centres: Array, function: Any) -> list[Any]:
        weights = np.zeros((len(self.used), len(centres)))
        weights[self.used] = centres.T
        finish = partial(_from_sums, function, row_squares(centres))
        per_gene = self.origin, self.used, weights
        return sample_sums(self.values, _terms, len(centres) + 1, finish, per_gene=per_gene, label="Assigning")


def _centred(origin: Array, used: Array, rows: Block) -> Array:
    dense = np.asarray(rows)
    return np.subtract(dense if used.all() else dense[:, used], origin[used], dtype=np.float64, order="C")


def _less(block: Array, span: slice, origin: Array) -> Array:
    return np.subtract(block, origin[span, None], dtype=np.float64)


def _terms(block: Block, origin: Array, used: Array, weights: Array) -> Array:
    """Each item's products with the centres, then its squared length."""
    if not used.all():
        block, origin, weights = block[np.flatnonzero(used)], origin[used], weights[used]
    with np.errstate(invalid="ignore"):
        return np.vstack([np.column_stack([t.T @ weights, row_squares(t.T)]) for t in centred_tiles(block, origin)])


def _from_sums(function: Any, centre_squares: Array, sums: Array) -> Any:
    with np.errstate(invalid="ignore"):
        return function(centre_squares, sums[:, :-1], sums[:, -1])


def _distances(centre_squares: Array, products: Array, squares: Array) -> Array:
    """Rounding noise is set to 0, so that an item is seen to lie on its copy."""
    distances: Array = squares[:, None] + centre_squares - 2 * products
    distances[distances < TIE * squares[:, None]] = 0
    return distances


def _nearest(centre_squares: Array, products: Array, squares: Array) -> Nearest:
    """Of centres that are equally near within rounding, the first."""
    distances = _distances(centre_squares, products, squares)
    least = distances.min(axis=1)
    return Nearest((distances <= (least + TIE * (least + squares))[:, None]).argmax(axis=1), least)


def _shape(handles: list[Any], by_item: bool, room: int, members: Array, start: Array | None) -> Shape:
    """One cluster's shape from panels of whole items or of whole features. Its members are held if they fit."""
    panels, count = [fetch(handle) for handle in handles], len(members)
    width = panels[0].shape[1] if by_item else sum(map(len, panels))
    if 8 * count * width <= room:
        block = _gathered(panels, by_item, members)
        mean = _remove_mean(block)
        if count < FEWEST:
            return Shape(mean)
        if count > width or width <= 64:
            return tall_shape(lambda: [block], mean, count, start)
        return wide_shape(lambda: [block.T], mean, count, start)
    if by_item and count > width:
        first, parts = _gathered(panels, True, members[:1])[0], np.array_split(members, 1 + 8 * count * width // room)
        step = (
            np.sum([(_gathered(panels, True, part) - first).sum(axis=0) for part in parts if len(part)], axis=0) / count
        )
        residuals = lambda: (_gathered(panels, True, part) - first - step for part in parts if len(part))  # noqa: E731
        return tall_shape(residuals, first + step, count, start)

    def centred() -> Iterator[tuple[Array, Array]]:
        for span in spans(width, max(1, room // (8 * count))) if by_item else range(len(panels)):
            block = _gathered([p[:, span] for p in panels], True, members) if by_item else panels[span][:, members].T
            yield _remove_mean(block), block.T

    mean = np.concatenate([part for part, _ in centred()])
    return Shape(mean) if count < FEWEST else wide_shape(lambda: (piece for _, piece in centred()), mean, count, start)


def _gathered(panels: list[Array], by_item: bool, members: Array) -> Array:
    """A copy of some items, as rows."""
    if not by_item:
        return np.concatenate([panel[:, members] for panel in panels]).T
    if len(panels) == 1:
        return panels[0][members]
    rows = len(panels[0])
    parts = np.split(members % rows, np.searchsorted(members, rows * np.arange(1, len(panels))))
    return np.concatenate([panel[part] for panel, part in zip(panels, parts, strict=True)])


def _remove_mean(rows: Array) -> Array:
    """Centre in place, to exactly 0 in a constant feature, and return the mean."""
    first = rows[0].copy()
    rows -= first
    step = np.ones(len(rows)) @ rows / len(rows)
    rows -= step
    return np.asarray(first + step)
