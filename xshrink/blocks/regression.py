"""The passes over the data that tests of genes need, for any design and any chunking."""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from xshrink.blocks.arrays import is_lazy, is_sparse, unique_name
from xshrink.blocks.deferred import Deferred, later
from xshrink.blocks.plan import current_plan
from xshrink.blocks.reduce import summarise
from xshrink.blocks.staging import whole_rows
from xshrink.kernels.arrays import Array, cached_spans, joined
from xshrink.kernels.jit import frozen
from xshrink.kernels.least_squares import Fit, Model, fit_block, fit_cells, residual_sums
from xshrink.kernels.log_scale import holds_counts
from xshrink.kernels.moments import Moments, block_moments, merge_moments, moments_bytes, split_groups
from xshrink.kernels.rarity import Ties, block_ties, merge_ties, rare_genes
from xshrink.kernels.sandwich import Hypotheses, Sandwich
from xshrink.kernels.sparse import Block
from xshrink.kernels.storage import centred, count_marked, sliceable_by_row, stored_values

_LARGEST_SUMMARY = 2**27  # bytes; beyond it, merging costs more than reading


class Groups(NamedTuple):
    """Moments within groups; whether the values look like counts; each gene's ties; its products with any vectors."""

    moments: Moments
    whole: bool
    ties: Ties
    products: Array

    @property
    def overall(self) -> Moments:
        return reduce(merge_moments, split_groups(self.moments))


class Fitted(NamedTuple):
    """Each gene's moments and ties over the samples in use, whether they look like counts, and each side's fit."""

    overall: Moments
    ties: Ties
    whole: bool
    fits: list[Fit]

    def rare(self, fit: Fit) -> Array:
        return rare_genes(self.ties, self.overall.weight, fit.spread)


def summarise_groups(
    values: Any, groups: Array, n_groups: int, vectors: Array | None = None, *, ties: bool = True
) -> Deferred[Groups]:
    """One pass. Group -1 is left out; ``vectors`` is samples x any number. Without ``ties``, none are counted."""
    per_sample = [groups.astype(np.min_scalar_type(-n_groups)), *([] if vectors is None else [vectors])]
    size, summary = moments_bytes(values.shape[0], n_groups), partial(_groups, n_groups, ties)
    return summarise(values, summary, _merge, _join, per_sample=per_sample, keeps_sparse=True, summary_bytes=size)


def fit_model(values: Any, model: Model) -> Deferred[Fitted]:
    """Fit every gene, lazily if the values are lazy.

    One pass serves if the design has few cells, whose moments say everything, or if whole genes are at hand. Sparse
    data in memory is quicker in two, which need no copy of it by gene.
    """
    n_genes, n_samples = values.shape
    n_cells = model.columns.shape[1]
    if n_cells <= n_samples // 4 and _is_small(moments_bytes(n_genes, n_cells)):
        return summarise_groups(values, model.cells, n_cells).then(partial(_from_cells, model))
    if is_lazy(values) and values.numblocks[1] > 1:
        if max(values.chunks[0]) * n_samples * values.dtype.itemsize > current_plan().task_bytes // 4:
            return later(partial(_fit_by_samples, values, model), values)
        values = values.rechunk({1: -1}, method="tasks")
    elif not is_lazy(values) and is_sparse(values) and (fitted := _fit_in_two_passes(values, model)) is not None:
        return Deferred(fitted)
    return _fit_whole_genes(values, model)


def _is_small(size: int) -> bool:
    return size <= min(current_plan().task_bytes // 4, _LARGEST_SUMMARY)


def _groups(n_groups: int, with_ties: bool, block: Block, groups: Array, vectors: Array | None = None) -> Groups:
    used, products = groups >= 0, np.empty((len(block), 0))
    ties = block_ties(block, used) if with_ties else Ties(*np.zeros((len(Ties._fields), len(block))))
    if vectors is not None:
        chosen = block if used.all() else block[:, used]
        with np.errstate(invalid="ignore"):
            products = getattr(chosen, "matrix", chosen) @ vectors[used]
    return Groups(block_moments(block, groups, np.ones(len(groups)), n_groups), holds_counts(block), ties, products)


def _merge(a: Groups, b: Groups) -> Groups:
    with np.errstate(invalid="ignore"):
        return Groups(
            merge_moments(a.moments, b.moments),
            a.whole and b.whole,
            merge_ties(a.ties, b.ties),
            a.products + b.products,
        )


def _join(parts: list[Groups]) -> Groups:
    moments, whole, ties, products = zip(*parts, strict=True)
    return Groups(joined(moments), all(whole), joined(ties), np.concatenate(products))


def _from_cells(model: Model, cells: Groups) -> Fitted:
    overall = cells.overall
    return Fitted(overall, cells.ties, cells.whole, fit_cells(cells.moments, model, overall))


def _fit_whole_genes(values: Any, model: Model) -> Deferred[Fitted]:
    return summarise(values, partial(_fit_block, model), None, _join_fitted, keeps_sparse=True)


def _fit_block(model: Model, block: Block) -> Fitted:
    together = _groups(1, True, block, np.minimum(model.cells, 0))
    return Fitted(together.overall, together.ties, together.whole, fit_block(block, model, together.overall))


def _join_fitted(parts: list[Fitted]) -> Fitted:
    overall, ties, whole, fits = zip(*parts, strict=True)
    return Fitted(joined(overall), joined(ties), all(whole), [joined(side) for side in zip(*fits, strict=True)])


def _fit_by_samples(values: Any, model: Model) -> Fitted:
    """Blocks hold only some samples. Read twice if the sums are small and complete; else regroup through scratch."""
    if (fitted := _fit_in_two_passes(values, model)) is not None:
        return fitted
    if not is_sparse(values):
        rows = current_plan().block_rows(values.shape[1] * values.dtype.itemsize)
        return _fit_whole_genes(whole_rows(values, rows), model).get("Fitting")
    rows = _sparse_rows(summarise(values, _stored, operator.add, np.concatenate).get("Counting"), values.dtype.itemsize)
    by_gene = values.map_blocks(sliceable_by_row, meta=values._meta, name=unique_name("by-gene"))
    return _fit_whole_genes(whole_rows(by_gene, rows), model).get("Fitting")


def _fit_in_two_passes(values: Any, model: Model) -> Fitted | None:
    """Coefficients, then residuals. None if the sums are large, or values are missing and need their own designs."""
    n_levels = 1 if model.levels is None else int(model.levels.max()) + 1
    vectors_bytes = 8 * values.shape[1] * model.n_sides * model.contrasts.shape[1]
    if not (_is_small(moments_bytes(len(values), n_levels)) and _is_small(vectors_bytes)):
        return None
    used = model.cells >= 0
    levels = np.where(used, 0 if model.levels is None else model.levels[model.cells].astype(np.int32), -1)
    projections = [model.projection(side) for side in range(model.n_sides)]
    vectors = np.hstack([projection.directions.T for projection in projections])[model.cells]
    first = summarise_groups(values, levels, n_levels, vectors).get("Fitting")
    overall = first.overall
    if (overall.weight < used.sum()).any():
        return None
    origins = projections[0].origin(overall)[:, None] if model.levels is None else first.moments.mean.T
    ends = np.cumsum([0, *(len(projection.directions) for projection in projections)])
    sides = list(map(slice, ends[:-1], ends[1:]))
    with np.errstate(invalid="ignore"):
        constant = np.concatenate([projection.constant for projection in projections])
        coordinates = first.products - np.outer(projections[0].origin(overall), constant)
        coordinates[(overall.m2 == 0) & projections[0].has_intercept] = 0
        join: Callable[[list[Array]], Array] = partial(np.concatenate, axis=-1)
        measure = partial(_powers, sides, [projection.hypotheses for projection in projections])
        operands: dict[str, Any] = {"per_gene": (origins, coordinates), "per_sample": (levels, vectors)}
        powers = summarise(values, measure, operator.add, join, **operands).get("Measuring residuals")
        fits = [
            p.finish(coordinates[:, side], own, overall)
            for p, side, own in zip(projections, sides, powers, strict=True)
        ]
    return Fitted(overall, first.ties, first.whole, fits)


def _powers(
    sides: list[slice],
    hypotheses: list[Hypotheses],
    block: Block,
    origins: Array,
    coordinates: Array,
    levels: Array,
    vectors: Array,
) -> Array:
    """The ``residual_sums`` of each side, made a tile at a time."""
    used = levels >= 0
    block = sliceable_by_row(block if used.all() else block[:, used])
    levels, directions, ones = levels[used], np.ascontiguousarray(vectors[used].T), frozen(np.ones(used.sum()))

    sandwiches = [Sandwich(own, directions[side], ones) for own, side in zip(hypotheses, sides, strict=True)]

    def side_sums(offsets: Array, span: slice, side: slice, sandwich: Sandwich) -> Array:
        residuals = coordinates[span, side] @ directions[side]
        residuals -= offsets
        return residual_sums(residuals, ones, (), coordinates[span, side], sandwich)

    def tile(span: slice) -> list[Array]:
        offsets = centred(block[span], origins[span] if origins.shape[1] == 1 else origins[span].take(levels, axis=1))
        return [side_sums(offsets, span, side, own) for side, own in zip(sides, sandwiches, strict=True)]

    with np.errstate(invalid="ignore"):
        return np.concatenate([tile(span) for span in cached_spans(block.shape)], axis=-1)


def _stored(block: Block) -> Array:
    """The number of stored values of each gene."""
    return count_marked(block, np.ones(stored_values(block).shape, bool))


def _sparse_rows(stored: Array, itemsize: int) -> int:
    """The most genes in a block such that even the fullest block fits a task."""
    rows, room = len(stored), current_plan().block_rows(itemsize + 4)
    while rows > 1 and np.add.reduceat(stored.astype(np.int64), np.arange(0, len(stored), rows)).max() > room:
        rows = rows * 3 // 4
    return rows
