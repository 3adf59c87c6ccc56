"""Variances pulled toward their median."""

from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xshrink import labels
from xshrink.blocks.reduce import gene_moments
from xshrink.kernels.moments import Moments
from xshrink.kernels.shrinkage import Shrunk, shrunk_variances


def shrink_variance(x: xr.DataArray, *, shrinkage: float | None = None, weights: Any = None) -> xr.Dataset:
    """Pull each gene's variance toward the median over genes.

    Gives ``(1 - shrinkage) * v + shrinkage * median(v)``, where ``v`` has divisor n - 1 (Opgen-Rhein and
    Strimmer 2007). Each gene uses the values that it has; with fewer than two it gets NaN. Dask input
    stays lazy and is read once.

    Parameters
    ----------
    x
        Log-scale expression, genes by samples, in either order.
    shrinkage
        From 0 (keep ``v``) to 1 (use the median). Estimated if omitted.
    weights
        Sample weights: the name of an annotation, a labelled Series or DataArray, or a sequence in order.

    Returns
    -------
    xarray.Dataset
        ``estimate`` for each gene, with scalar ``shrinkage`` and ``target``.

    Examples
    --------
    >>> x = xr.DataArray([[1, 2, 3], [0, 2, 4], [0, 3, 6]], dims=("gene", "sample"))
    >>> shrink_variance(x, shrinkage=0.5)["estimate"].values  # from 1, 4, 9
    array([2.5, 4. , 6.5])
    """
    data = labels.expression(x, min_samples=3)
    labels.check_fraction("shrinkage", shrinkage)
    given = labels.sample_weights(data.samples, weights)
    moments = gene_moments(data.values, weights=given / given.max())
    result = moments.then(partial(_from_moments, data.genes.index, shrinkage))
    variables = {name: ((), result.array(attrgetter(name), ())) for name in ("shrinkage", "target")}
    estimate = "gene", result.array(attrgetter("estimate"), (data.n_genes,))
    return labels.dataset({"estimate": estimate, **variables}, data.genes)


def _from_moments(genes: pd.Index, shrinkage: float | None, moments: Moments) -> Shrunk:
    weight, weight_squares, _, m2, _, m4 = (field[0] for field in moments)
    labels.refuse_infinite(genes, ~np.isfinite(m2))
    weight = np.where(weight > 0, weight, np.nan)
    concentration = weight_squares / weight**2
    return shrunk_variances(m2 / weight, m4 / weight, concentration, 1 - concentration, shrinkage)
