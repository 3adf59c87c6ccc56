"""Streaming reductions over genes x samples, in any chunking, lazy when the input is."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, TypeVar

import dask
import dask.array as da
import dask.core
import numpy as np

from xshrink.blocks.arrays import OBJECTS, TASK_VALUES, blockwise, cut, is_lazy, is_sparse, same, unique_name
from xshrink.blocks.deferred import Deferred
from xshrink.blocks.plan import current_plan, local_threads
from xshrink.blocks.tasks import run
from xshrink.kernels.arrays import Array, joined, spans
from xshrink.kernels.moments import Moments, block_moments, merge_moments, moments_bytes
from xshrink.kernels.storage import is_column_major, sliceable_by_row

Summary = TypeVar("Summary")

_LARGE_SUMMARY = 2**23  # bytes
_JOINED_AT_ONCE = 32  # a join may add its parts up, and then they must not all wait for it


def summarise(
    values: Any,
    summary: Callable[..., Summary],
    merge: Callable[[Summary, Summary], Summary] | None,
    join: Callable[[list[Summary]], Summary] | None,
    *,
    per_gene: Sequence[Array] = (),
    per_sample: Sequence[Array] = (),
    keeps_sparse: bool = False,
    summary_bytes: int = 0,
) -> Deferred[Summary]:
    """Reduce genes x samples in one read.

    ``summary(block, *per_gene, *per_sample)`` sees one dense or sparse block. ``merge`` combines the same
    genes over consecutive sets of samples, and ``join`` consecutive blocks of genes. With no ``join``, blocks hold
    all genes; Dask input must then come that way (see ``in_columns``). Likewise, with no ``merge``, blocks
    hold all samples. If ``summary`` never densifies, ``keeps_sparse`` lets it have larger blocks of sparse
    data in memory. Where ``summary_bytes`` is large, fewer summaries wait in memory to be merged.
    """
    if not is_lazy(values):
        # Joining the parts of a summary that is as large as the data costs more than threads gain on a few.
        if values.size <= TASK_VALUES * (4 if 2 * summary_bytes > values.nbytes else 1):
            return Deferred(summary(values, *per_gene, *per_sample))
        return Deferred(_summarise_in_memory(values, summary, merge, join, per_gene, per_sample, keeps_sparse))
    parts = blockwise(summary, values, per_gene=per_gene, per_sample=per_sample)
    if merge is not None and values.numblocks[1] > 1:
        fan_in = 4 if summary_bytes < _LARGE_SUMMARY else 2
        parts = _tree(parts, partial(_combine, partial(reduce, merge)), axis=1, fan_in=fan_in)
    if join is not None and values.numblocks[0] > 1:
        parts = _tree(parts, partial(_combine, join), axis=0, fan_in=_JOINED_AT_ONCE)
    return Deferred(parts)


def gene_moments(
    values: Any, groups: Array | None = None, n_groups: int = 1, weights: Array | None = None
) -> Deferred[Moments]:
    """The moments of every gene within each group of samples; group -1 is left out."""
    n = values.shape[1]
    groups = np.broadcast_to(np.int8(0), n) if groups is None else groups
    weights = np.broadcast_to(np.int8(1), n) if weights is None else weights
    summary = partial(block_moments, n_groups=n_groups)
    options: dict[str, Any] = {"keeps_sparse": True, "summary_bytes": moments_bytes(values.shape[0], n_groups)}
    return summarise(values, summary, merge_moments, joined, per_sample=(groups, weights), **options)


def _summarise_in_memory(
    values: Any,
    summary: Callable[..., Summary],
    merge: Callable[[Summary, Summary], Summary] | None,
    join: Callable[[list[Summary]], Summary] | None,
    per_gene: Sequence[Array],
    per_sample: Sequence[Array],
    keeps_sparse: bool,
) -> Summary:
    # Cut along the axis that is stored outermost, so that blocks are views.
    by_sample = merge is not None and (is_column_major(values) or join is None)
    values = values if by_sample else sliceable_by_row(values)
    length, width = values.shape[::-1] if by_sample else values.shape
    plan, stays_sparse = current_plan(), keeps_sparse and is_sparse(values)
    row_bytes = max(1, values.nbytes // length) if stays_sparse else 8 * width
    if stays_sparse and by_sample:  # every block pays for a summary of all genes, so make the fewest
        step = min(-(-length // local_threads()), max(1, plan.task_bytes // 6 // row_bytes))
    else:
        step = min(max(1, TASK_VALUES // width, length // (4 * local_threads())), plan.block_rows(row_bytes))

    def part(span: slice) -> Summary:
        return summary(*cut(values, by_sample, span, per_gene, per_sample))

    cuts = list(spans(length, step))
    if join is not None and not by_sample:
        found: list[Summary] = []
        for batch in spans(len(cuts), max(_JOINED_AT_ONCE, 4 * local_threads())):
            found = [join(found + run(part, [(span,) for span in cuts[batch]], "Summarising", local=True))]
        return found[0]
    assert merge is not None
    shares = [(cuts[share],) for share in spans(len(cuts), -(-len(cuts) // local_threads()))]
    return reduce(merge, run(lambda share: reduce(merge, map(part, share)), shares, "Summarising", local=True))


def _tree(parts: Any, combine: Callable[..., Any], axis: int, fan_in: int) -> Any:
    options = {"keepdims": True, "concatenate": False, "dtype": object, "meta": OBJECTS}
    return da.reduction(parts, same, combine, axis=axis, split_every=fan_in, name=unique_name("merge"), **options)


def _combine(function: Callable[[list[Any]], Any], parts: Any, **options: Any) -> Any:
    if isinstance(parts, np.ndarray) and parts.dtype == object:  # Dask asking for the type of the result
        return parts
    return function(list(dask.core.flatten(parts)) if isinstance(parts, list) else [parts])
