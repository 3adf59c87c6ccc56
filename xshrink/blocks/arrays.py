"""Genes x samples in memory or in Dask, and their blocks."""

import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np

from xshrink.kernels.arrays import Array
from xshrink.kernels.sparse import Block, SparseBlock

OBJECTS = np.empty((0, 0), object)  # describes a Dask array whose blocks are any Python objects
TASK_VALUES = 2**19  # in memory, a thread is not worth starting for fewer


def is_lazy(values: Any) -> bool:
    return bool(dask.is_dask_collection(values))


def is_sparse(values: Any) -> bool:
    return isinstance(getattr(values, "_meta", values), SparseBlock)


def unique_name(word: str) -> str:
    """A Dask name that spares hashing the data."""
    return f"{word}-{uuid.uuid4().hex}"


def from_blocks(make: Callable[[Any], Any], items: Sequence[Any], chunks: Any, meta: Any) -> Any:
    """A Dask array whose blocks, in C order, are ``make(item)``. Items are neither copied nor hashed."""
    cells = np.empty(tuple(map(len, chunks)), object)
    for place, item in zip(np.ndindex(cells.shape), items, strict=True):
        cells[place] = item
    lazy_cells = da.from_array(cells, 1, name=unique_name("items"))
    return da.map_blocks(partial(_from_cell, make), lazy_cells, chunks=chunks, meta=meta, name=unique_name("block"))


def as_lazy(values: Any, chunks: Any) -> Any:
    """Dense or sparse values in memory as a Dask array, without the copy that Dask's own way makes."""
    chunks = da.core.normalize_chunks(chunks, values.shape)
    blocks = [values[region] for region in da.core.slices_from_chunks(chunks)]
    return from_blocks(same, blocks, chunks, values[(slice(0, 0),) * values.ndim])


def blockwise(
    function: Callable[..., Any],
    values: Any,
    *,
    per_gene: Sequence[Array] = (),
    per_sample: Sequence[Array] = (),
    meta: Any = OBJECTS,
) -> Any:
    """Lazily call ``function(block, *per_gene, *per_sample)``, with each array's rows cut to the block."""
    arguments: list[Any] = [values, (0, 1)]
    for axis, arrays in enumerate((per_gene, per_sample)):
        for array in arrays:
            chunks = (values.chunks[axis], *array.shape[1:])
            own_axes = range(len(arguments) * 4, len(arguments) * 4 + array.ndim - 1)
            arguments += [da.from_array(array, chunks, name=unique_name("rows")), (axis, *own_axes)]
    name = unique_name(getattr(getattr(function, "func", function), "__name__", "block").strip("_"))
    return da.blockwise(function, (0, 1), *arguments, concatenate=True, align_arrays=False, meta=meta, name=name)


def cut(values: Block, axis: int, span: slice, per_gene: Sequence[Array], per_sample: Sequence[Array]) -> list[Any]:
    """The arguments that ``blockwise`` would pass for some genes (axis 0) or some samples of an array in memory."""
    genes, samples = (slice(None), span) if axis else (span, slice(None))
    return [values[genes, samples], *(a[genes] for a in per_gene), *(a[samples] for a in per_sample)]


def same(block: Any, **_: Any) -> Any:
    return block


def _from_cell(make: Callable[[Any], Any], cell: Array) -> Any:
    return make(cell.item())
