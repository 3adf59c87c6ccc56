"""Normal scores, which tame outliers and skew."""

import numbers
from functools import partial

import xarray as xr

from xshrink import labels
from xshrink.blocks.mapping import map_genes
from xshrink.kernels.ranks import BLOM, normal_scores
from xshrink.prepare.common import like


def inverse_normal(x: xr.DataArray, *, offset: float = BLOM) -> xr.DataArray:
    """Replace the values of each gene by the normal quantiles of their ranks.

    Rank ``r`` of ``n`` becomes the quantile at ``(r - offset) / (n + 1 - 2 * offset)``. Ties share their average
    rank, so a constant gene becomes 0. NaN stays NaN and is not counted in ``n``. The result is dense, and lazy
    with Dask input, which is first copied to scratch if whole genes cannot be gathered within the budget.

    Parameters
    ----------
    x
        Genes by samples, in either order. Correct counts for library size first.
    offset
        From 0 to 0.5: Blom's 3/8 by default, 0 for van der Waerden's ``r / (n + 1)``, 0.5 for rankits.

    Examples
    --------
    >>> x = xr.DataArray([[5, 1000, 2]], dims=("gene", "sample"))
    >>> inverse_normal(x, offset=0).values.round(3)  # the quartiles
    array([[ 0.   ,  0.674, -0.674]])
    """
    data = labels.expression(x)
    if not (isinstance(offset, numbers.Real) and 0 <= offset <= 0.5):
        raise ValueError(f"offset must be a number from 0 to 0.5; got {offset!r}.")
    return like(x, map_genes(partial(normal_scores, offset=offset), data.values), data.genes, data.samples)
