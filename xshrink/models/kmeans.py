"""k-means with James-Stein centroids."""

import numbers
import warnings
from contextlib import suppress
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.base import ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from xshrink import labels
from xshrink.blocks.items import Items, Nearest, Streamed
from xshrink.blocks.lloyd import Clustering, Lloyd, TooFewItemsError
from xshrink.blocks.reduce import gene_moments
from xshrink.kernels.arrays import Array
from xshrink.models.base import Learned, Model, oriented, refuse_incomplete

# Both rules depend on the data's size alone, so that the memory budget never changes an answer.
_DIAGONAL_FROM = 1000  # on the smaller side
_TRIAL_VALUES, _TRIAL_MEMBERS = 2**24, 50  # the restarts' subset: this many values, or items for each cluster


class ShrinkageKMeans(ClusterMixin, Model):  # type: ignore[misc]
    """k-means whose centroids are shrunk toward the overall mean in every iteration (Gao and Hitchcock 2010).

    With d a cluster's mean less the overall mean, V its covariance and ``p = tr V / (largest eigenvalue of V)``,
    its centre is ``overall mean + (1 - (p - 2) / (d' V^-1 d))+ d``. Departures from the paper: the factor is never
    above 1; a singular V is replaced by the shrinkage covariance, and every V by that one's diagonal when the data
    has 1,000 or more genes and samples both; and a cluster that would be left empty is not shrunk.

    Parameters
    ----------
    n_clusters
        None is ever empty.
    dim
        Cluster each ``"sample"`` or each ``"gene"`` of a DataArray. The rows of a plain array are its samples.
    covariance
        V describes the ``"centroid"`` (V / n), or one ``"observation"`` as in the paper, which shrinks far more.
        None gives ordinary k-means.
    n_init
        Restarts from k-means++ seeds; the least inertia wins. Beyond about 33 million values they run on a random
        subset of the items, and the winner goes on with all.
    max_iter, tol
        A run ends when its assignment repeats, when the centres' summed squared moves are within ``tol`` times the
        data's total variance, or after ``max_iter`` iterations.
    random_state
        Seeds the restarts.

    Attributes
    ----------
    labels_, cluster_centers_
        Each item's nearest centre, and the shrunken centres as clusters x features.
    factors_, effective_dimensions_
        For each cluster, the share of d that is kept, and p. With under 3 members p is NaN and the factor 1.
    inertia_, n_iter_
        The summed squared distance of the items to their centres, and the iterations of the winning run.

    Examples
    --------
    >>> x = xr.DataArray([[0, 1, 2, 10, 11, 12], [1, 0, 1, 9, 8, 9]], dims=("gene", "sample"))
    >>> ShrinkageKMeans(2).fit(x).labels_.values
    array([1, 1, 1, 0, 0, 0])
    """

    labels_ = Learned()
    cluster_centers_ = Learned()
    factors_ = Learned()
    effective_dimensions_ = Learned()
    inertia_ = Learned()
    n_iter_ = Learned()

    def __init__(
        self,
        n_clusters: int = 8,
        dim: str = "sample",
        *,
        covariance: str | None = "centroid",
        n_init: int = 10,
        max_iter: int = 300,
        tol: float = 1e-6,
        random_state: Any = 0,
    ):
        self.n_clusters = n_clusters
        self.dim = dim
        self.covariance = covariance
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, x: Any, y: Any = None) -> Self:
        """Cluster a DataArray, or the rows of a plain array, without missing values. This computes; ``y`` is unused."""
        across = self._checked_feature_dim(x)
        values, features, items = oriented(self._training_data(x, across), across)
        dim = items.index.name
        if self.n_clusters > len(items):
            raise ValueError(
                f"n_clusters is {self.n_clusters}, but x has only {len(items)} {dim}(s) to cluster. "
                "Ask for fewer clusters, or check dim."
            )
        moments = gene_moments(values).get("Reading")
        origin, squares = moments.mean[0], moments.m2[0]
        if not np.isfinite(squares).all() or (moments.weight < len(items)).any():
            genes = features if across == "gene" else items
            refuse_incomplete(values if across == "gene" else values.T, np.arange(len(genes)), genes.index)
        try:
            found, used = self._cluster(values, origin, squares, labels.label_rank(items.index))
        except TooFewItemsError:
            raise ValueError(
                f"n_clusters is {self.n_clusters}, but fewer of the {len(items):,} {dim}s than that are distinct. "
                "Ask for fewer clusters."
            ) from None
        if not found.settled:
            message = f"The clusters were still changing after max_iter={self.max_iter} iterations."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        centres = np.tile(origin, (self.n_clusters, 1))
        centres[:, used] += found.centres
        variables = {
            "labels": (dim, found.nearest.cluster),
            "cluster_centers": (("cluster", across), centres),
            "overall_mean": (across, origin),
            "sizes": ("cluster", np.bincount(found.nearest.cluster)),
            "factors": ("cluster", found.factors),
            "effective_dimensions": ("cluster", found.dimensions),
            "inertia": found.inertia,
            "n_iter": found.iterations,
        }
        return self._keep(labels.dataset(variables, features, items, cluster=np.arange(self.n_clusters)), x)

    def predict(self, x: Any) -> Any:
        """Each new item's nearest centre. A DataArray's features are matched by label, and its result is labelled."""
        nearest, items = self._nearest(x)
        if not isinstance(x, xr.DataArray):
            return nearest.cluster
        return labels.dataset({"labels": (items.index.name, nearest.cluster)}, items)["labels"]

    def score(self, x: Any, y: Any = None) -> float:
        """Minus the summed squared distance of the items to their nearest centres."""
        return -float(self._nearest(x)[0].distance.sum())

    def _checked_feature_dim(self, x: Any) -> str:
        for name in ("n_clusters", "n_init", "max_iter"):
            labels.check_count(name, getattr(self, name))
        if not (isinstance(self.tol, numbers.Real) and float(self.tol) >= 0):
            raise ValueError(f"tol must be a number, 0 or more; got {self.tol!r}.")
        labels.check_choice("covariance", self.covariance, ["observation", "centroid", None])
        labels.check_choice("dim", self.dim, [*labels.DIM_NAMES["sample"], *labels.DIM_NAMES["gene"]])
        if self.dim in labels.DIM_NAMES["sample"]:
            return "gene"
        if not isinstance(x, xr.DataArray):
            raise ValueError("dim='gene' needs a DataArray. Of a plain array the rows are clustered, so transpose it.")
        return "sample"

    def _cluster(self, values: Any, origin: Array, squares: Array, rank: Array) -> tuple[Clustering, Array]:
        """The clustering, and the features that it is in: constant ones would make every covariance singular."""
        used = squares > 0 if squares.any() else np.ones(len(squares), bool)
        random, order = check_random_state(self.random_state), np.argsort(rank)
        diagonal, tolerance = min(int(used.sum()), len(rank)) >= _DIAGONAL_FROM, self.tol * squares.sum() / len(rank)
        settings = self.n_clusters, self.covariance, diagonal, self.max_iter, tolerance
        lloyd = Lloyd(Items.of(values, origin, used), order, *settings)
        size = max(_TRIAL_VALUES // int(used.sum()), _TRIAL_MEMBERS * self.n_clusters)
        if len(rank) > 2 * size:
            subset = np.sort(order[random.choice(len(rank), size, replace=False)])
            with suppress(TooFewItemsError):  # the distinct items may be rare
                trial = Lloyd(Items.of(values[:, subset], origin, used), np.argsort(rank[subset]), *settings)
                centres = trial.best_of(self.n_init, random).centres
                del trial
                return lloyd.run(centres), used
        return lloyd.best_of(self.n_init, random), used

    def _nearest(self, x: Any) -> tuple[Nearest, pd.DataFrame]:
        check_is_fitted(self)
        mean = self.result_["overall_mean"]
        across = str(mean.dims[0])
        if across == "sample" and not isinstance(x, xr.DataArray):
            raise ValueError("This model clusters genes, so new data must be a DataArray with the same samples.")
        values, items, rows = self._new_data(x, np.arange(len(mean)), across)
        origin, used, order = np.zeros(len(values)), np.zeros(len(values), bool), np.argsort(rows)
        origin[rows], used[rows] = mean.values, True
        nearest = Streamed(values, origin, used).nearest(
            (self.result_["cluster_centers"].values - mean.values)[:, order]
        )
        if not np.isfinite(nearest.distance).all():
            if across == "gene":
                refuse_incomplete(values, rows, mean.indexes["gene"])
            refuse_incomplete(values[rows].T, np.arange(len(items)), items.index)
        return nearest, items
