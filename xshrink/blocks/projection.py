"""Sums over genes for every sample, from one read of an array in any chunking."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import dask.array as da
import numpy as np

from xshrink.blocks.arrays import TASK_VALUES, blockwise, cut, is_lazy, unique_name
from xshrink.blocks.plan import current_plan, local_threads
from xshrink.blocks.reduce import summarise
from xshrink.blocks.tasks import compute_blocks, run
from xshrink.kernels.arrays import Array, spans, total
from xshrink.kernels.storage import is_column_major, stored_values

Result = TypeVar("Result")


def sample_sums(
    values: Any,
    terms: Callable[..., Array],
    width: int,
    finish: Callable[..., Result],
    *,
    per_gene: Sequence[Array] = (),
    per_sample: Sequence[Array] = (),
    label: str,
) -> list[Result]:
    """``finish(sums, *per_sample)`` for consecutive bands of samples.

    ``terms(block, *per_gene, *per_sample)`` gives samples x ``width`` for one block, and ``sums`` is its total over
    all genes; it keeps a sparse block sparse, or densifies a little at a time. The sums are finished where they are
    made, so they need never fit in memory together.
    """
    if not is_lazy(values):
        return _in_memory(values, terms, width, finish, per_gene, per_sample, label)
    if max(values.chunks[1]) > (most := current_plan().block_rows(8 * width)):
        sizes = tuple(span.stop - span.start for size in values.chunks[1] for span in spans(size, most))
        values = values.rechunk({1: sizes}, method="tasks")
    parts = blockwise(terms, values, per_gene=per_gene, per_sample=per_sample)
    layers = da.map_blocks(
        _as_layer,
        parts,
        new_axis=2,
        chunks=((1,) * values.numblocks[0], values.chunks[1], (width,)),
        meta=np.empty((0, 0, 0)),
        name=unique_name("terms"),
    )
    finished = blockwise(partial(_finish, finish), layers.sum(axis=0).T, per_sample=per_sample)
    return compute_blocks(finished, label)


def _in_memory(
    values: Any,
    terms: Callable[..., Array],
    width: int,
    finish: Callable[..., Result],
    per_gene: Sequence[Array],
    per_sample: Sequence[Array],
    label: str,
) -> list[Result]:
    def band(span: slice) -> Result:
        return finish(terms(*cut(values, 1, span, per_gene, per_sample)), *(a[span] for a in per_sample))

    n_samples = values.shape[1]
    sample_size = max(stored_values(values).size // n_samples, width)
    if n_samples * sample_size <= 4 * TASK_VALUES:
        return [band(slice(None))]
    plan = current_plan()
    if not is_column_major(values) and n_samples <= min(TASK_VALUES // width, plan.block_rows(64 * width)):
        sums = summarise(values, terms, None, total, per_gene=per_gene, per_sample=per_sample, keeps_sparse=True)
        return [finish(sums.get(label), *per_sample)]
    step = min(-(-n_samples // local_threads()), plan.block_rows(64 * sample_size))
    return run(band, [(span,) for span in spans(n_samples, step)], label, local=True)


def _as_layer(terms: Array) -> Array:
    return terms[None]


def _finish(finish: Callable[..., Result], sums: Array, *per_sample: Array) -> Result:
    return finish(sums.T, *per_sample)
