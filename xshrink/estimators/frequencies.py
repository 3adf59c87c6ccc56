"""Shrunken frequencies and entropies of labelled counts."""

import math
import operator
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from xshrink import labels
from xshrink.blocks.arrays import is_lazy, is_sparse
from xshrink.blocks.deferred import Deferred, later
from xshrink.blocks.plan import current_plan
from xshrink.blocks.reduce import summarise
from xshrink.blocks.tasks import compute
from xshrink.kernels.arrays import Array
from xshrink.kernels.frequencies import (
    ENTROPY_METHODS,
    block_entropy,
    cell_sums,
    checked_counts,
    estimated_entropy,
    shrunk_frequencies,
)
from xshrink.kernels.sparse import Block


def shrink_frequencies(
    counts: Any, *, dim: Any = None, target: Any = None, shrinkage: float | None = None
) -> xr.Dataset:
    """Pull observed frequencies toward a target.

    With frequencies ``u`` from ``n`` counts, gives ``(1 - shrinkage) * u + shrinkage * target``, where
    ``shrinkage = (1 - sum(u**2)) / ((n - 1) * sum((u - target)**2))``, at most 1 (Hausser and Strimmer 2009).
    Without any count the estimate is the target, where R's entropy package gives NaN. Dask input stays lazy;
    if whole distributions cannot be gathered within the memory budget, their sums are read now.

    Parameters
    ----------
    counts
        A DataArray, or anything that makes one. Empty cells matter, so include them.
    dim
        The dim or dims whose cells make one distribution; by default all. Each position along the others
        gets its own estimate.
    target
        Uniform by default. Otherwise weights, which are scaled to sum to 1: a DataArray or Series, matched by
        label and broadcast, or a plain array in the shape of ``dim``.
    shrinkage
        From 0 (keep ``u``) to 1 (use the target). Estimated if omitted.

    Returns
    -------
    xarray.Dataset
        ``estimate``, ``target``, and the ``shrinkage`` of each distribution. A dim or annotation of one of
        those names gets ``_annotation`` added.

    Examples
    --------
    >>> found = shrink_frequencies(xr.DataArray([4, 1], dims="allele"))
    >>> found["estimate"].values.round(3), found["shrinkage"].values.round(3).item()  # 0.32 / (4 * 0.18)
    (array([0.667, 0.333]), 0.444)
    """
    counts, dims = _checked(counts, dim, shrinkage)
    values = counts.variable.transpose(..., *dims)
    shrunk = _block_by_block if _too_large_to_gather(values, dims) else _whole_distributions
    estimate, weight, toward = shrunk(values, _target(counts, dims, target), dims, shrinkage)
    variables = {"estimate": estimate.transpose(*counts.dims), "shrinkage": weight, "target": toward}
    return labels.dataset_like(counts, {name: (v.dims, v.data) for name, v in variables.items()})


def entropy(counts: Any, *, dim: Any = None, method: str = "shrinkage", shrinkage: float | None = None) -> xr.DataArray:
    """Estimate the Shannon entropy, in nats, of the distribution behind some counts. Dask input stays lazy.

    Parameters
    ----------
    counts, dim
        As for :func:`shrink_frequencies`.
    method
        ``"shrinkage"`` puts the frequencies of :func:`shrink_frequencies` into ``-sum(f * log(f))`` (Hausser and
        Strimmer 2009), and ``"maximum_likelihood"`` the observed ones. ``"miller_madow"`` corrects the latter's
        bias, and ``"chao_shen"`` allows for unseen cells. The Dirichlet priors add to every cell: ``"jeffreys"``
        1/2, ``"laplace"`` 1, ``"schurmann_grassberger"`` 1 / cells and ``"minimax"`` sqrt(n) / cells. Without any
        count, a method that has no target or prior gives NaN.
    shrinkage
        A fixed intensity, for ``method="shrinkage"``.

    Examples
    --------
    >>> counts = xr.DataArray([[5, 5], [9, 0]], dims=("gene", "bin"))
    >>> entropy(counts, dim="bin").values.round(4)  # log 2, and no uncertainty
    array([0.6931, 0.    ])
    """
    labels.check_choice("method", method, ENTROPY_METHODS)
    if shrinkage is not None and method != "shrinkage":
        raise ValueError(f"shrinkage has no part in method={method!r}. Leave it out, or use method='shrinkage'.")
    counts, dims = _checked(counts, dim, shrinkage)
    values = counts.variable.transpose(..., *dims)
    kept, shape = values.dims[: -len(dims)], values.shape[: -len(dims)]
    rows = values.data if values.size and (is_lazy(values.data) or is_sparse(values.data)) else values.to_numpy()
    cells = math.prod(values.shape[len(kept) :])
    if is_lazy(rows) and len(dims) > 1:  # the cells' order is of no account, and keeping it would gather all blocks
        rows = da.reshape_blockwise(rows.map_blocks(np.asarray, meta=np.asarray(rows._meta)), (*shape, cells))
    if rows.shape != (math.prod(shape), cells):
        rows = rows.reshape(-1, cells)
    found = _entropies(rows, method, shrinkage)
    coords = counts.drop_vars([name for name, c in counts.coords.items() if set(c.dims) & set(dims)]).coords
    return labels.array(kept, found.array(np.asarray, shape), coords, "entropy")


def _checked(counts: Any, dim: Any, shrinkage: float | None) -> tuple[xr.DataArray, list[Hashable]]:
    labels.check_fraction("shrinkage", shrinkage)
    array = counts if isinstance(counts, xr.DataArray) else xr.DataArray(counts)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"counts must hold numbers, but its type is {array.dtype}. Count the values first.")
    dims = list(array.dims) if dim is None else list(dict.fromkeys(labels.as_list(dim)))
    if not dims or not set(dims) <= set(array.dims):
        raise ValueError(f"dim must name one or more dims of counts, which has {array.dims}; got {dim!r}.")
    if not all(array.sizes[name] for name in dims):
        raise ValueError(f"A distribution needs at least one cell, but the sizes of counts are {dict(array.sizes)}.")
    return array, dims


def _target(counts: xr.DataArray, dims: list[Hashable], given: Any) -> xr.Variable:
    """The frequencies, along only those dims in which they vary."""
    shape = tuple(counts.sizes[name] for name in dims)
    if given is None:
        return xr.Variable((), 1 / math.prod(shape))
    if isinstance(given, pd.Series) and len(dims) == 1:
        given = xr.DataArray(given.rename_axis(dims[0]))
    if not isinstance(given, xr.DataArray):
        if np.shape(given) != shape:
            raise ValueError(f"target needs the shape {shape} of the dims {dims}; its shape is {np.shape(given)}.")
        given = xr.DataArray(np.asarray(given), dims=dims)
    weights = labels.reordered(given, counts, "target")
    copies = math.prod(counts.sizes[name] for name in dims if name not in weights.dims)
    total = copies * weights.sum([name for name in dims if name in weights.dims], skipna=False).compute()
    if not ((weights >= 0).all() and np.isfinite(total).all() and (total > 0).all()):
        raise ValueError("target must be finite, 0 or more, and not 0 throughout a distribution.")
    return weights / total


def _too_large_to_gather(values: xr.Variable, dims: list[Hashable]) -> bool:
    """Whether joining the blocks along ``dims`` would exceed the budget."""
    if not values.chunks or all(len(values.chunksizes[name]) == 1 for name in dims):
        return False
    band = math.prod(size if name in dims else max(values.chunksizes[name]) for name, size in values.sizes.items())
    return band > current_plan(wait=False).block_rows(8)


def _whole_distributions(
    values: xr.Variable, target: xr.Variable, dims: list[Hashable], shrinkage: float | None
) -> tuple[xr.Variable, xr.Variable, xr.Variable]:
    def shrunk(counts: Block, toward: Array) -> tuple[Array, Array]:
        axes = tuple(range(-len(dims), 0))
        add_up = partial(np.sum, axis=axes, keepdims=True)
        estimate, weight = shrunk_frequencies(_dense_counts(counts), toward, shrinkage, add_up)
        return estimate, weight.squeeze(axes)

    target = target * xr.Variable(dims, np.ones(values.shape[-len(dims) :]))
    if values.chunks:
        values = values.chunk(dict.fromkeys(dims, -1))
    target = _chunked_like(values, target) if values.chunks and target.chunks else target.compute()
    estimate, weight = xr.apply_ufunc(
        shrunk,
        values,
        target,
        input_core_dims=[dims, dims],
        output_core_dims=[dims, []],
        dask="parallelized",
        output_dtypes=[np.float64] * 2,
    )
    return estimate, weight, target


def _block_by_block(
    values: xr.Variable, target: xr.Variable, dims: list[Hashable], shrinkage: float | None
) -> tuple[xr.Variable, xr.Variable, xr.Variable]:
    """The sums are made now. Left lazy, they would make Dask keep every block until they are known."""
    axes, kept = tuple(range(-len(dims), 0)), values.dims[: -len(dims)]

    def add_up(terms: Any) -> Array:
        return np.asarray(compute(terms.sum(axes, keepdims=True), "Counting"))

    counts = values.data.map_blocks(_dense_counts, meta=np.empty((0,) * values.ndim))
    target = _chunked_like(values, target)
    toward = da.broadcast_to(target.set_dims(values.dims).data, counts.shape, counts.chunks)  # type: ignore[no-untyped-call]
    estimate, weight = shrunk_frequencies(counts, toward, shrinkage, add_up)
    cells = xr.Variable(dims, da.ones(values.shape[len(kept) :], chunks=counts.chunks[len(kept) :]))
    return xr.Variable(values.dims, estimate), xr.Variable(kept, weight.squeeze(axes)), target * cells


def _chunked_like(values: xr.Variable, target: xr.Variable) -> xr.Variable:
    return target.chunk({name: values.chunksizes[name] for name in target.dims})


def _dense_counts(block: Block) -> Array:
    return checked_counts(np.asarray(block, np.float64))


def _entropies(rows: Any, method: str, shrinkage: float | None) -> Deferred[Array]:
    """One read of whole rows, and otherwise one for each sum that the method needs."""
    if not is_lazy(rows) or rows.numblocks[1] == 1:
        whole = partial(block_entropy, method=method, shrinkage=shrinkage)
        return summarise(rows, whole, None, np.concatenate, keeps_sparse=True)
    return later(partial(estimated_entropy, partial(_read_sums, rows), rows.shape[1], method, shrinkage), rows)


def _read_sums(rows: Any, term: Callable[..., Array], *per_row: Array) -> Array:
    def of_block(block: Block, *own: Array) -> Array:
        return cell_sums(block, term, *own)

    return np.asarray(summarise(rows, of_block, operator.add, np.concatenate, per_gene=per_row).get("Counting"))
