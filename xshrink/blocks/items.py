"""The items that k-means clusters: centred in memory if the budget allows, and otherwise read in blocks."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from xshrink.blocks.grouping import sum_samples
from xshrink.blocks.members import RunningScatter, cluster_shape
from xshrink.blocks.panels import Panels
from xshrink.blocks.plan import current_plan
from xshrink.blocks.projection import sample_sums
from xshrink.blocks.reduce import gene_moments
from xshrink.blocks.tasks import compute, run
from xshrink.kernels.arrays import Array, cached_spans, joined, spans
from xshrink.kernels.clusters import SMALL, Shape, diagonal_shape
from xshrink.kernels.design import row_squares
from xshrink.kernels.linear import products_and_squares
from xshrink.kernels.measure import TIE
from xshrink.kernels.moments import Moments
from xshrink.kernels.sparse import Block
from xshrink.kernels.storage import centred, sliceable_by_row, some_rows

_WORTH_THREADS = 2**20  # values


class Nearest(NamedTuple):
    """Each item's nearest centre, and the squared distance to it."""

    cluster: Array
    distance: Array


class Request(NamedTuple):
    """A cluster whose shape is wanted."""

    cluster: int
    members: Array  # rising positions
    axis: Array | None  # its leading eigenvector before the members changed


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
    def _measure(self, centres: Array, function: Any) -> Sequence[Any]:
        """``function(the centres' squared lengths, the items' products with them, the items' own)``, in parts."""

    def distances(self, centres: Array) -> Array:
        """Items x centres: squared distances, for a few centres."""
        return np.concatenate(self._measure(centres, _distances))

    def nearest(self, centres: Array) -> Nearest:
        parts: Sequence[Nearest] = self._measure(centres, _nearest)
        return joined(parts)

    @abstractmethod
    def means(self, clusters: Array, sizes: Array) -> Array:
        """Clusters x features."""

    @abstractmethod
    def moments(self, clusters: Array, count: int) -> Moments:
        """The moments of each cluster's features."""

    @abstractmethod
    def full_shapes(self, requests: list[Request]) -> list[Shape]:
        """The clusters' shapes, from their whole covariances."""

    def plain_shapes(self, memberships: list[Array]) -> list[Shape]:
        """Only the clusters' means, which cost far less than their moments."""
        sizes = np.array(list(map(len, memberships)))
        return [Shape(mean.copy()) for mean in self.means(self._clusters(memberships), sizes)]

    def diagonal_shapes(self, memberships: list[Array]) -> list[Shape]:
        moments = self.moments(self._clusters(memberships), len(memberships))
        means = map(np.copy, moments.mean)  # a view would keep all the moments for as long as its shape is remembered
        return list(map(diagonal_shape, means, moments.m2, moments.m4, map(len, memberships)))

    def _clusters(self, memberships: list[Array]) -> Array:
        clusters = np.full(self.count, -1)
        for cluster, members in enumerate(memberships):
            clusters[members] = cluster
        return clusters


class _Resident(Items):
    def __init__(self, values: Any, origin: Array, used: Array) -> None:
        super().__init__(values, origin, used)
        self.rows = np.empty((self.count, self.width))

        def fill(part: Block, rows: Array, span: slice) -> None:
            rows[span] = _centred(origin, used, part[span])

        # Part by part, so that joining Dask's blocks does not double the memory.
        for span in spans(self.count, max(1, current_plan().task_bytes // (32 * len(origin)))):
            part = sliceable_by_row(compute(values[:, span], "Reading").T)
            tasks = [(part, self.rows[span], some) for some in cached_spans(part.shape, least=32)]
            run(fill, tasks, "", local=True)
        self.squares = row_squares(self.rows)
        self._running: dict[int, RunningScatter] = {}

    def take(self, positions: Array) -> Array:
        return self.rows[positions]

    def _measure(self, centres: Array, function: Any) -> Sequence[Any]:
        def part(span: slice) -> Any:
            return function(row_squares(centres), (centres @ self.rows[span].T).T, self.squares[span])

        # On BLAS's own threads, these would go on spinning while the clusters' shapes need the cores.
        return run(part, [(span,) for span in spans(self.count, max(1, _WORTH_THREADS // self.width))], "", local=True)

    def means(self, clusters: Array, sizes: Array) -> Array:
        return _means(self.rows.T, clusters, sizes)

    def moments(self, clusters: Array, count: int) -> Moments:
        return gene_moments(self.rows.T, clusters, count).get("Averaging")

    def full_shapes(self, requests: list[Request]) -> list[Shape]:
        if self.rows.size < _WORTH_THREADS:
            return [
                cluster_shape([self.rows], True, self.rows.nbytes, members, start) for _, members, start in requests
            ]
        plan = current_plan()
        # The kept matrices are together smaller than the rows, since each is of a cluster that is taller than wide.
        shape = partial(self._shape, plan.task_bytes // 3, 2 * self.rows.nbytes <= plan.resident_bytes)
        return run(shape, list(requests), "Shrinking", local=True)

    def _shape(self, room: int, keep: bool, cluster: int, members: Array, start: Array | None) -> Shape:
        if keep and len(members) > self.width > SMALL and 8 * len(members) * self.width <= room:
            running = self._running.setdefault(cluster, RunningScatter(self.rows))
            if (shape := running.shape(members, start)) is not None:
                return shape
        self._running.pop(cluster, None)
        return cluster_shape([self.rows], True, room, members, start)


class Streamed(Items):
    """Distances and moments each take one read of the input. Full covariances work on a copy in panels."""

    _panels: Panels | None = None

    def take(self, positions: Array) -> Array:
        return _centred(self.origin, self.used, compute(self.values[:, positions], "Reading").T)

    def means(self, clusters: Array, sizes: Array) -> Array:
        return np.asarray((_means(self.values, clusters, sizes) - self.origin)[:, self.used])

    def moments(self, clusters: Array, count: int) -> Moments:
        moments = gene_moments(self.values, clusters, count).get("Averaging")
        return Moments(*(field[:, self.used] for field in moments._replace(mean=moments.mean - self.origin)))

    def full_shapes(self, requests: list[Request]) -> list[Shape]:
        by_item = self.count >= self.width
        if self._panels is None and by_item:
            self._panels = Panels.of(self.values.T, partial(_centred, self.origin, self.used), width=self.width)
        elif self._panels is None:
            used = np.flatnonzero(self.used)
            raw = Panels.of(self.values if self.used.all() else self.values[used], dtype=self.values.dtype)
            self._panels = raw.map(_less, self.origin[used], width=self.count, label="Centring")
        shared = self._panels.handles, by_item, current_plan().task_bytes // 3
        return run(cluster_shape, [(*shared, members, start) for _, members, start in requests], "Shrinking")

    def _measure(self, centres: Array, function: Any) -> Sequence[Any]:
        weights = np.zeros((len(self.used), len(centres)))
        weights[self.used] = centres.T
        finish = partial(_from_sums, function, row_squares(centres))
        per_gene = self.origin, self.used, weights
        return sample_sums(self.values, _terms, len(centres) + 1, finish, per_gene=per_gene, label="Assigning")


def _centred(origin: Array, used: Array, rows: Block) -> Array:
    return centred(rows, origin) if used.all() else centred(some_rows(rows.T, np.flatnonzero(used)).T, origin[used])


def _means(values: Any, clusters: Array, sizes: Array) -> Array:
    return np.asarray(compute(sum_samples(values, clusters, len(sizes)), "Averaging") / sizes).T


def _less(block: Array, span: slice, origin: Array) -> Array:
    return np.asarray(block - origin[span, None])


def _terms(block: Block, origin: Array, used: Array, weights: Array) -> Array:
    if not used.all():
        block, origin, weights = some_rows(block, np.flatnonzero(used)), origin[used], weights[used]
    return products_and_squares(block, origin, weights)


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
