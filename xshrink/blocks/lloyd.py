"""Lloyd's iterations, with centroids shrunk toward the overall mean, from k-means++ seeds."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from xshrink.blocks.items import Items, Nearest, Request
from xshrink.kernels.arrays import Array, grouped
from xshrink.kernels.clusters import Shape
from xshrink.kernels.design import row_squares
from xshrink.kernels.linear import first_best
from xshrink.kernels.stein import bock_factor

_REMEMBERED = 2**20  # values in the shapes of clusters that another iteration or restart may meet again


class TooFewItemsError(ValueError):
    """There are fewer distinct items than clusters."""


class Clustering(NamedTuple):
    centres: Array  # relative to the overall mean
    nearest: Nearest
    factors: Array
    dimensions: Array
    iterations: int
    settled: bool

    @property
    def inertia(self) -> float:
        return float(self.nearest.distance.sum())


@dataclass
class Lloyd:
    """The runs of k-means on one set of items. ``order`` lists them by sorted label, which settles draws and ties."""

    items: Items
    order: Array
    n_clusters: int
    covariance: str | None
    diagonal: bool
    max_iter: int
    tolerance: float  # on the centres' summed squared moves
    _known: dict[bytes, Shape] = field(default_factory=dict)

    def best_of(self, restarts: int, random: Any) -> Clustering:
        """The run with the least inertia; of tied ones, the first."""
        best = self.run(self.seeds(random))
        for _ in range(restarts - 1):
            if (other := self.run(self.seeds(random))).inertia < best.inertia * (1 - 1e-10):
                best = other
        return best

    def seeds(self, random: Any) -> Array:
        """Greedy k-means++ (Arthur and Vassilvitskii 2007): of a few draws by squared distance, the best is kept."""
        items, order = self.items, self.order
        centres = [items.take(order[[random.randint(items.count)]])[0]]
        closest = items.distances(np.array(centres))[order, 0]
        for _ in range(self.n_clusters - 1):
            totals = np.cumsum(closest)
            if not totals[-1]:
                raise TooFewItemsError
            draws = np.searchsorted(totals, random.uniform(size=2 + int(np.log(self.n_clusters))) * totals[-1], "right")
            candidates = items.take(order[draws])
            distances = np.minimum(items.distances(candidates)[order], closest[:, None])
            best = first_best(-distances.sum(axis=0) / totals[-1])
            centres.append(candidates[best])
            closest = distances[:, best]
        return np.array(centres)

    def run(self, centres: Array) -> Clustering:
        """Iterate until the assignment repeats, as it does at a fixed point or in a cycle, or the centres stand."""
        nearest = self._assign(centres, centres.copy(), np.ones(len(centres)))
        seen, shapes, settled, iterations = {hash(nearest.cluster.tobytes())}, [Shape(row) for row in centres], False, 0
        while not settled and iterations < self.max_iter:
            shapes = self._shapes(nearest.cluster, shapes)
            means = np.array([shape.mean for shape in shapes])
            dimensions, distances = np.array([(shape.dimension, shape.distance) for shape in shapes]).T
            if self.covariance == "centroid":
                distances = distances * np.bincount(nearest.cluster)
            factors = np.ones(len(means)) if self.covariance is None else bock_factor(dimensions, distances)
            earlier, centres = centres, means * factors[:, None]
            nearest = self._assign(centres, means, factors)
            state = hash(nearest.cluster.tobytes())
            settled = state in seen or row_squares(centres - earlier).sum() <= self.tolerance
            seen.add(state)
            iterations += 1
        return Clustering(centres, nearest, factors, dimensions, iterations, settled)

    def _assign(self, centres: Array, means: Array, factors: Array) -> Nearest:
        """Each item's nearest centre, after changing ``centres`` and ``factors`` until no cluster is empty.

        An empty cluster first gets back its unshrunken mean. If that fails, it moves to the worst-fitted item.
        """
        while True:
            nearest = self.items.nearest(centres)
            empty = np.bincount(nearest.cluster, minlength=len(centres)) == 0
            if not empty.any():
                return nearest
            if (shrunken := empty & (factors < 1)).any():
                centres[shrunken], factors[shrunken] = means[shrunken], 1
                continue
            if not (worst := nearest.distance.max()):
                raise TooFewItemsError
            farthest = self.order[[first_best(nearest.distance[self.order] / worst)]]
            centres[empty.argmax()] = self.items.take(farthest)[0]

    def _shapes(self, clusters: Array, earlier: list[Shape]) -> list[Shape]:
        """Every cluster's shape, worked out only for memberships that are new."""
        memberships = [members for _, members in grouped(clusters.astype(np.min_scalar_type(self.n_clusters)))]
        keys = [members.tobytes() for members in memberships]
        if new := [cluster for cluster, key in enumerate(keys) if key not in self._known]:
            if self.covariance is None:
                shapes = self.items.plain_shapes([memberships[cluster] for cluster in new])
            elif self.diagonal:
                shapes = self.items.diagonal_shapes([memberships[cluster] for cluster in new])
            else:
                shapes = self.items.full_shapes([Request(k, memberships[k], earlier[k].axis) for k in new])
            self._known.update(zip((keys[cluster] for cluster in new), shapes, strict=True))
        current = [self._known[key] for key in keys]
        if len(self._known) * (2 * self.items.width + self.items.count // self.n_clusters) > _REMEMBERED:
            self._known = dict(zip(keys, current, strict=True))
        return current
