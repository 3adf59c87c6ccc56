"""One function applied to every block of genes x samples, lazily when the input is lazy."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from xshrink.blocks.arrays import TASK_VALUES, blockwise, cut, is_lazy, is_sparse, unique_name
from xshrink.blocks.plan import current_plan
from xshrink.blocks.reduce import summarise
from xshrink.blocks.staging import in_blocks, in_columns, in_rows
from xshrink.blocks.tasks import run
from xshrink.kernels.arrays import Array, spans
from xshrink.kernels.sparse import Block, SparseBlock
from xshrink.kernels.storage import empty_block, is_column_major, sliceable_by_row, some_rows, stored_values


def map_values(
    function: Callable[..., Block],
    values: Any,
    *,
    per_gene: Sequence[Array] = (),
    per_sample: Sequence[Array] = (),
    keeps_sparse: bool,
) -> Any:
    """float64 of the same shape, from ``function(block, *per_gene, *per_sample)``, which works cell by cell."""
    sparse = keeps_sparse and is_sparse(values)
    if is_lazy(values) or (not sparse and _too_large_when_dense(values)):
        blocks = values if sparse else in_blocks(values)
        return blockwise(function, blocks, per_gene=per_gene, per_sample=per_sample, meta=empty_block(float, sparse))
    return _filled(function, values, is_column_major(values), per_gene, per_sample, sparse)


def map_genes(function: Callable[[Block], Array], values: Any) -> Any:
    """Dense float64 of the same shape, from ``function`` of blocks of whole genes."""
    if not (is_lazy(values) or _too_large_when_dense(values)):
        return _filled(function, sliceable_by_row(values), 0, (), (), sparse=False)
    blocks = in_rows(values) if is_lazy(values) else in_blocks(sliceable_by_row(values))
    return blockwise(function, blocks, meta=empty_block(float, False))


def map_columns(function: Callable[[Block], Block], values: Any, n_rows: int, dtype: DTypeLike) -> Any:
    """``function`` of blocks that hold all genes, each of which it turns into ``n_rows`` rows of the same storage."""
    ready = is_lazy(values) and values.numblocks[0] == 1 and is_sparse(values)
    return _map_all_genes(function, values if ready else in_columns(values), n_rows, dtype)


def take_rows(values: Any, rows: Array) -> Any:
    """The rows at these sorted positions, as lazy and as sparse as before."""
    if len(rows) == values.shape[0]:
        return values
    if is_lazy(values) and values.numblocks[0] > 1:
        return values[rows]
    return _map_all_genes(partial(some_rows, rows=rows), values, len(rows), values.dtype)


def each_row(function: Callable[..., Array], values: Any, per_row: Sequence[Array], label: str) -> Array:
    """Compute ``function(block, *per_row)`` of blocks of whole rows, which gives a few numbers for each row."""
    return summarise(in_rows(values), function, None, np.concatenate, per_gene=per_row).get(label)


def _map_all_genes(function: Callable[[Block], Block], values: Any, n_rows: int, dtype: DTypeLike) -> Any:
    if is_sparse(values) and not is_lazy(values) and is_column_major(values):
        tasks = [(values[:, span],) for span in _task_spans(values.shape[1], values.matrix.nnz)]
        return np.concatenate(run(function, tasks, "Transforming", local=True), axis=1)
    if not is_lazy(values):
        return function(values)
    meta = empty_block(dtype, is_sparse(values))
    return values.map_blocks(function, chunks=((n_rows,), values.chunks[1]), meta=meta, name=unique_name("genes"))


def _too_large_when_dense(values: Block) -> bool:
    return isinstance(values, SparseBlock) and values.size > TASK_VALUES and 8 * values.size > current_plan().budget


def _filled(
    function: Callable[..., Block],
    values: Any,
    axis: int,
    per_gene: Sequence[Array],
    per_sample: Sequence[Array],
    sparse: bool,
) -> Block:
    """A result in memory, made in parts that stay in cache."""
    result = np.empty(values.matrix.nnz) if sparse else np.empty(values.shape, order="F" if axis else "C")

    def fill(span: slice) -> None:
        part = function(*cut(values, axis, span, per_gene, per_sample))
        if sparse:
            result[values.matrix.indptr[span.start] : values.matrix.indptr[span.stop]] = stored_values(part)
        else:
            result[(slice(None), span) if axis else span] = part

    run(fill, [(span,) for span in _task_spans(values.shape[axis], result.size)], "Transforming", local=True)
    return values.with_stored(result) if sparse else result


def _task_spans(length: int, n_values: int) -> Iterator[slice]:
    return spans(length, max(1, TASK_VALUES * length // max(1, n_values)))
