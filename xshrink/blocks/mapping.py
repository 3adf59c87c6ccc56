"""One function applied to every block of genes x samples, lazily when the input is lazy."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import DTypeLike

from xshrink.blocks.plan import current_plan
from xshrink.blocks.reduce import as_lazy, blockwise, is_lazy, is_sparse, unique_name
from xshrink.blocks.staging import whole_columns, whole_rows
from xshrink.blocks.tasks import compute_blocks, run
from xshrink.kernels.arrays import Array, spans
from xshrink.kernels.sparse import Block, SparseBlock
from xshrink.kernels.stored import some_genes

_TASK_VALUES = 2**19  # of input in memory; a thread is not worth starting for fewer


def empty_block(dtype: DTypeLike, sparse: bool) -> Block:
    """What Dask takes as the description of an array's blocks."""
    return SparseBlock(scipy.sparse.csr_array((0, 0), dtype=dtype)) if sparse else np.empty((0, 0), dtype)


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
    if sparse and not is_lazy(values):
        return function(values, *per_gene, *per_sample)
    if is_lazy(values) or _too_large_when_dense(values):
        blocks = values if sparse else in_blocks(values)
        return blockwise(function, blocks, per_gene=per_gene, per_sample=per_sample, meta=empty_block(float, sparse))
    return _filled(function, values, _outer_axis(values), per_gene, per_sample)


def map_genes(function: Callable[[Block], Array], values: Any) -> Any:
    """Dense float64 of the same shape, from ``function`` of blocks of whole genes."""
    if not (is_lazy(values) or _too_large_when_dense(values)):
        return _filled(function, _by_rows(values), 0, (), ())
    return blockwise(function, in_rows(values if is_lazy(values) else _by_rows(values)), meta=empty_block(float, False))


def map_columns(function: Callable[[Block], Block], values: Any, n_rows: int, dtype: DTypeLike) -> Any:
    """``function`` of blocks that hold all genes, each of which it turns into ``n_rows`` rows of the same storage."""
    ready = is_sparse(values) and is_lazy(values) and values.numblocks[0] == 1
    return _map_all_genes(function, values if ready else whole_columns(values), n_rows, dtype)


def take_genes(values: Any, rows: Array) -> Any:
    """The genes at these sorted positions, as lazy and as sparse as before."""
    if len(rows) == values.shape[0]:
        return values
    if is_lazy(values) and values.numblocks[0] > 1:
        return values[rows]
    return _map_all_genes(partial(some_genes, rows=rows), values, len(rows), values.dtype)


def each_row(function: Callable[..., Array], values: Any, per_row: Sequence[Array], label: str) -> Array:
    """Compute ``function(block, *per_row)`` of blocks of whole rows, which gives a few numbers for each row."""
    if is_lazy(values):
        return np.concatenate(compute_blocks(blockwise(function, in_rows(values), per_gene=per_row), label))
    values = _by_rows(values)
    tasks = [(span,) for span in spans(len(values), max(1, _TASK_VALUES // values.shape[1]))]
    parts = run(lambda span: function(values[span], *(a[span] for a in per_row)), tasks, label, local=True)
    return np.concatenate(parts)


def in_rows(values: Any) -> Any:
    """As ``in_blocks``, of whole rows. Input that comes in whole rows is not regrouped."""
    if is_lazy(values) and values.numblocks[1] > 1:
        return whole_rows(values, current_plan().block_rows(8 * values.shape[1]))
    return in_blocks(values)


def in_blocks(values: Any) -> Any:
    """A Dask array whose blocks fit a task as dense float64. Blocks are only ever split, never joined."""
    axis = int(values.numblocks[1] > values.numblocks[0]) if is_lazy(values) else _outer_axis(values)
    chunks = list(values.chunks) if is_lazy(values) else [(size,) for size in values.shape]
    most = current_plan().block_rows(8 * max(chunks[1 - axis]))
    chunks[axis] = tuple(part for size in chunks[axis] for part in _even_parts(size, most))
    return values.rechunk(tuple(chunks), method="tasks") if is_lazy(values) else as_lazy(values, tuple(chunks))


def _map_all_genes(function: Callable[[Block], Block], values: Any, n_rows: int, dtype: DTypeLike) -> Any:
    if not is_lazy(values):
        return function(values)
    meta = empty_block(dtype, is_sparse(values))
    return values.map_blocks(function, chunks=((n_rows,), values.chunks[1]), meta=meta, name=unique_name("genes"))


def _even_parts(size: int, most: int) -> list[int]:
    count = -(-size // most)
    return [(size + k) // count for k in range(count)]


def _too_large_when_dense(values: Block) -> bool:
    return isinstance(values, SparseBlock) and values.size > _TASK_VALUES and 8 * values.size > current_plan().budget


def _outer_axis(values: Block) -> int:
    if isinstance(values, SparseBlock):
        return int(values.matrix.format == "csc")
    return int(abs(values.strides[0]) < abs(values.strides[1]))


def _by_rows(values: Block) -> Block:
    """Cutting rows from CSC would read all of it for every cut."""
    return SparseBlock(values.matrix.tocsr()) if isinstance(values, SparseBlock) else values


def _filled(
    function: Callable[..., Block], values: Block, axis: int, per_gene: Sequence[Array], per_sample: Sequence[Array]
) -> Array:
    result = np.empty(values.shape, order="F" if axis else "C")

    def fill(span: slice) -> None:
        genes, samples = (slice(None), span) if axis else (span, slice(None))
        cut = *(a[genes] for a in per_gene), *(a[samples] for a in per_sample)
        result[genes, samples] = function(values[genes, samples], *cut)

    step = max(1, _TASK_VALUES // values.shape[1 - axis])
    run(fill, [(span,) for span in spans(values.shape[axis], step)], "Transforming", local=True)
    return result
