"""Streaming reductions over genes x samples, in any chunking, lazy when the input is."""

import uuid
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, Generic, TypeVar

import dask
import dask.array as da
import dask.core
import numpy as np
from numpy.typing import DTypeLike

from xshrink.blocks.plan import current_plan, local_threads
from xshrink.blocks.tasks import compute_blocks, run
from xshrink.kernels.arrays import Array, spans
from xshrink.kernels.moments import Moments, block_moments, join_moments, merge_moments, moments_bytes
from xshrink.kernels.sparse import SparseBlock

Summary = TypeVar("Summary")
Result = TypeVar("Result")

_OBJECTS = np.empty((0, 0), object)
_SMALLEST_TASK = 2**19  # values; a thread is not worth starting for fewer
_LARGE_SUMMARY = 2**23  # bytes


def is_lazy(values: Any) -> bool:
    return bool(dask.is_dask_collection(values))


def is_sparse(values: Any) -> bool:
    return isinstance(getattr(values, "_meta", values), SparseBlock)


class Deferred(Generic[Summary]):
    """A small Python object that is at hand, or is the one block of a Dask array."""

    def __init__(self, value: Any) -> None:
        self._value = value

    @classmethod
    def of_array(cls, values: Any) -> "Deferred[Array]":
        """A small NumPy or Dask array, whole."""
        if not is_lazy(values):
            return Deferred(np.asarray(values))
        whole = partial(np.reshape, shape=values.shape)
        return Deferred(values.rechunk(-1).reshape(1, -1).map_blocks(whole, meta=_OBJECTS, name=unique_name("whole")))

    def then(self, function: Callable[..., Result], *others: "Deferred[Any]") -> "Deferred[Result]":
        """``function(this, *others)``, as lazy as they are."""
        values = [self._value, *(other._value for other in others)]
        if not any(map(is_lazy, values)):
            return Deferred(function(*values))
        known = {place: value for place, value in enumerate(values) if not is_lazy(value)}
        lazy = [item for value in values if is_lazy(value) for item in (value, "ij")]
        task = partial(_call_with, function, known)
        return Deferred(da.blockwise(task, "ij", *lazy, meta=_OBJECTS, name=unique_name("finish")))

    def array(self, pick: Callable[[Summary], Any], shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> Any:
        """A part of the object as an array, Dask-backed if this is lazy."""
        if not is_lazy(self._value):
            return np.asarray(pick(self._value), dtype)
        axes = tuple(range(len(shape)))
        return da.blockwise(
            partial(_pick, pick, dtype),
            axes,
            self._value,
            (len(axes), len(axes) + 1),
            new_axes=dict(zip(axes, shape, strict=True)),
            meta=np.empty((0,) * len(shape), dtype),
            name=unique_name("result"),
        )

    def get(self, label: str) -> Summary:
        value: Summary = compute_blocks(self._value, label)[0] if is_lazy(self._value) else self._value
        return value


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
    return from_blocks(_same, blocks, chunks, values[(slice(0, 0),) * values.ndim])


def blockwise(
    function: Callable[..., Any],
    values: Any,
    *,
    per_gene: Sequence[Array] = (),
    per_sample: Sequence[Array] = (),
    meta: Any = _OBJECTS,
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


def summarise(
    values: Any,
    summary: Callable[..., Summary],
    merge: Callable[[Summary, Summary], Summary] | None,
    join: Callable[[list[Summary]], Summary] | None,
    *,
    per_gene: Sequence[Array] = (),
    per_sample: Sequence[Array] = (),
    keeps_sparse: bool = False,
    fan_in: int = 4,
) -> Deferred[Summary]:
    """Reduce genes x samples in one read.

    ``summary(block, *per_gene, *per_sample)`` sees one dense or sparse block. ``merge`` combines the same
    genes over two sets of samples, and ``join`` consecutive blocks of genes. With no ``join``, blocks hold
    all genes; Dask input must then come that way (see ``whole_columns``). Likewise, with no ``merge``, blocks
    hold all samples. If ``summary`` never densifies, ``keeps_sparse`` lets it have larger blocks of sparse
    data in memory. ``fan_in`` summaries are merged in one task.
    """
    if not is_lazy(values):
        return Deferred(_summarise_in_memory(values, summary, merge, join, per_gene, per_sample, keeps_sparse))
    parts = blockwise(summary, values, per_gene=per_gene, per_sample=per_sample)
    if merge is not None and values.numblocks[1] > 1:
        parts = _tree(parts, partial(_combine, partial(reduce, merge)), axis=1, fan_in=fan_in)
    if join is not None and values.numblocks[0] > 1:
        parts = _tree(parts, partial(_combine, join), axis=0, fan_in=values.numblocks[0])
    return Deferred(parts)


def gene_moments(
    values: Any, groups: Array | None = None, n_groups: int = 1, weights: Array | None = None
) -> Deferred[Moments]:
    """The moments of every gene within each group of samples; group -1 is left out."""
    n = values.shape[1]
    groups = np.broadcast_to(np.int8(0), n) if groups is None else groups
    weights = np.broadcast_to(np.int8(1), n) if weights is None else weights
    summary = partial(block_moments, n_groups=n_groups)
    options: dict[str, Any] = {"keeps_sparse": True, "fan_in": fan_in_for(moments_bytes(values.shape[0], n_groups))}
    return summarise(values, summary, merge_moments, join_moments, per_sample=(groups, weights), **options)


def fan_in_for(summary_bytes: int) -> int:
    """Large summaries are merged in twos, so that fewer of them wait in memory."""
    return 4 if summary_bytes < _LARGE_SUMMARY else 2


def _summarise_in_memory(
    values: Any,
    summary: Callable[..., Summary],
    merge: Callable[[Summary, Summary], Summary] | None,
    join: Callable[[list[Summary]], Summary] | None,
    per_gene: Sequence[Array],
    per_sample: Sequence[Array],
    keeps_sparse: bool,
) -> Summary:
    if values.size <= _SMALLEST_TASK:
        return summary(values, *per_gene, *per_sample)
    # Cut along the axis that is stored outermost, so that blocks are views.
    by_sample = values.matrix.format == "csc" if is_sparse(values) else values.flags.f_contiguous
    if by_sample and merge is None and is_sparse(values):
        values = SparseBlock(values.matrix.tocsr())
    by_sample = merge is not None and (by_sample or join is None)
    length, width = values.shape[::-1] if by_sample else values.shape
    plan, stays_sparse = current_plan(), keeps_sparse and is_sparse(values)
    row_bytes = max(1, values.nbytes // length) if stays_sparse else 8 * width
    if stays_sparse and by_sample:  # every block pays for a summary of all genes, so make the fewest
        step = min(-(-length // local_threads()), max(1, plan.task_bytes // 6 // row_bytes))
    else:
        step = min(max(1, _SMALLEST_TASK // width, length // (4 * local_threads())), plan.block_rows(row_bytes))

    def part(span: slice) -> Summary:
        genes, samples = (slice(None), span) if by_sample else (span, slice(None))
        block = _outer_slice(values, genes, samples)
        return summary(block, *(a[genes] for a in per_gene), *(a[samples] for a in per_sample))

    cuts = list(spans(length, step))
    if join is not None and not by_sample:
        return join(run(part, [(span,) for span in cuts], "Summarising", local=True))
    assert merge is not None
    shares = [(cuts[first :: local_threads()],) for first in range(min(local_threads(), len(cuts)))]
    return reduce(merge, run(lambda share: reduce(merge, map(part, share)), shares, "Summarising", local=True))


def _outer_slice(values: Any, genes: slice, samples: slice) -> Any:
    """Some genes or some samples, as a view if the storage allows it. SciPy copies on slicing and transposing."""
    by_sample = genes == slice(None)
    if not (is_sparse(values) and values.matrix.format == ("csc" if by_sample else "csr")):
        return values[genes, samples]
    whole, span = values.matrix, samples if by_sample else genes
    starts = whole.indptr[span.start : span.stop + 1]
    shape = (whole.shape[0], len(starts) - 1) if by_sample else (len(starts) - 1, whole.shape[1])
    part = SparseBlock(type(whole)(shape, dtype=whole.dtype))
    part.matrix.indptr = starts - starts[0]
    part.matrix.data, part.matrix.indices = whole.data[starts[0] : starts[-1]], whole.indices[starts[0] : starts[-1]]
    return part


def _tree(parts: Any, combine: Callable[..., Any], axis: int, fan_in: int) -> Any:
    options = {"keepdims": True, "concatenate": False, "dtype": object, "meta": _OBJECTS}
    return da.reduction(parts, _same, combine, axis=axis, split_every=fan_in, name=unique_name("merge"), **options)


def _same(part: Any, **_: Any) -> Any:
    return part


def _from_cell(make: Callable[[Any], Any], cell: Array) -> Any:
    return make(cell.item())


def _combine(function: Callable[[list[Any]], Any], parts: Any, **options: Any) -> Any:
    if isinstance(parts, np.ndarray) and parts.dtype == object:  # Dask asking for the type of the result
        return parts
    return function(list(dask.core.flatten(parts)) if isinstance(parts, list) else [parts])


def _call_with(function: Callable[..., Any], known: dict[int, Any], *computed: Any) -> Any:
    rest = iter(computed)
    return function(*(known[k] if k in known else next(rest) for k in range(len(known) + len(computed))))


def _pick(pick: Callable[[Any], Any], dtype: DTypeLike, nested: list[list[Any]]) -> Array:
    return np.asarray(pick(nested[0][0]), dtype)
