"""False discovery rates from a null that is fitted to the statistics themselves."""

import warnings
from typing import Any

import numpy as np
import xarray as xr

from xshrink import labels
from xshrink.kernels.arrays import Array
from xshrink.kernels.measure import TIE
from xshrink.kernels.null import FEWEST, Correlations, Discovery, Family, Normal, Rates, fit_null
from xshrink.kernels.tally import Values

_FAMILIES: dict[str, type[Family]] = {"normal": Normal, "correlation": Correlations}
_RELIABLE = 200
_MOST_ZEROS = 0.05  # as a share; statistics rounded to one decimal have 4%


def empirical_null(statistic: Any, *, null: str = "normal") -> xr.Dataset:
    """Judge each gene's statistic against a null fitted to the centre of all of them. Dask input stays lazy.

    The null is centred at 0, and its scale is fitted by maximum likelihood to the values within a cutoff.
    With ``F`` the Grenander estimate of the p-values' distribution, ``f`` its density and ``eta0`` the null
    proportion, ``q = eta0 p / F(p)`` and ``local_fdr = eta0 / f(p)`` (Strimmer 2008). Unlike fdrtool, the
    likelihood is maximised exactly and p-values are not floored at 2e-16.

    The rates are estimates, not guarantees. They need most genes to be unchanged, and those to be centred at 0.

    Parameters
    ----------
    statistic
        A result that has the variable ``statistic``, as :func:`differential_expression` gives, or a DataArray,
        Series or array of statistics. A null is fitted along ``gene``, for each label of any other dim.
        NaN is no test.
    null
        ``"normal"`` for t and z statistics, or ``"correlation"``.

    Returns
    -------
    xarray.Dataset
        ``p_value``, ``q_value`` and ``local_fdr`` for each gene; and the null's ``sd`` (or ``kappa``, its degrees
        of freedom), ``null_proportion`` and ``cutoff``.

    Examples
    --------
    >>> z = np.random.default_rng(0).normal(0, 2, 5000)  # twice as wide as theory says
    >>> z[:50] += 20
    >>> result = empirical_null(z)
    >>> round(float(result["sd"]), 1), bool((result["q_value"][:50] < 0.05).all())
    (2.0, True)
    """
    labels.check_choice("null", null, _FAMILIES)
    kind, (array, dim) = _FAMILIES[null], _along_genes(statistic)
    names = [*Rates._fields, kind.parameter, "null_proportion", "cutoff"]
    results = xr.apply_ufunc(
        _judged,
        array.variable if array.chunks is None else array.variable.chunk({dim: -1}),
        kwargs={"kind": kind},
        input_core_dims=[[dim]],
        output_core_dims=[[dim]] * 3 + [[]] * 3,
        vectorize=True,
        dask="parallelized",
        output_dtypes=[np.float64] * len(names),
        keep_attrs=False,
    )
    ordered = (result.transpose(*array.dims, missing_dims="ignore") for result in results)
    return labels.dataset_like(array, {name: (v.dims, v.data) for name, v in zip(names, ordered, strict=True)})


def warn_if_few(count: int) -> None:
    if count < _RELIABLE:
        warnings.warn(f"A null fitted to only {count} statistics is unreliable; it needs {_RELIABLE}.", stacklevel=4)


def _along_genes(statistic: Any) -> tuple[xr.DataArray, Any]:
    if isinstance(statistic, xr.Dataset):
        if "statistic" not in statistic:
            raise ValueError(
                f"The result has no variable 'statistic', only {labels.examples(statistic)}. Pass the one to test."
            )
        statistic = statistic["statistic"]
    array = statistic if isinstance(statistic, xr.DataArray) else xr.DataArray(statistic)
    if array.dtype.kind not in "iuf":
        raise ValueError(f"statistic must hold numbers, but its type is {array.dtype}.")
    if array.dims == ("dim_0",):
        array = array.rename(dim_0="gene")
    dims = array.dims if array.ndim == 1 else [dim for dim in array.dims if dim in labels.DIM_NAMES["gene"]]
    if len(dims) != 1:
        raise ValueError(f"statistic must be a vector or have a dimension 'gene'; its dimensions are {array.dims}.")
    return array, dims[0]


def _judged(statistics: Array, kind: type[Family]) -> tuple[Any, ...]:
    tested = ~np.isnan(statistics)
    values = statistics[tested].astype(np.float64)
    if kind is Correlations and (np.abs(values) > 1 + TIE).any():
        raise ValueError("Correlations lie between -1 and 1, and these do not. Use null='normal'.")
    values = np.clip(values, -1e100, 1e100)  # an infinite statistic is simply beyond all others
    tally = Values(values)
    if (null := fit_null(tally, kind)) is None:
        raise ValueError(
            f"No null can be fitted to these {len(values):,} statistics: it needs at least {FEWEST}, and the "
            "central half must vary. Pass the statistics of all genes, with NaN for those that were not tested."
        )
    warn_if_few(len(values))
    if (zeros := int((values == 0).sum())) > max(_MOST_ZEROS * len(values), 10):
        warnings.warn(
            f"{zeros:,} of {len(values):,} statistics are exactly 0, which can make the null too narrow and the rates "
            "far too low. Give NaN for genes that were not tested, and do not round.",
            stacklevel=2,
        )
    rates = np.full((3, len(statistics)), np.nan)
    rates[:, tested] = Discovery(null, *tally.steps()).rates(values)
    return *rates, *null.summary().values()
