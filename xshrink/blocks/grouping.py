"""Sums over groups of samples, from one read, however many groups there are."""

import operator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from xshrink.blocks.arrays import blockwise, from_blocks, is_lazy
from xshrink.blocks.plan import current_plan
from xshrink.blocks.reduce import summarise
from xshrink.blocks.scratch import Piece, Scratch
from xshrink.blocks.staging import in_blocks
from xshrink.blocks.tasks import compute_blocks
from xshrink.kernels.arrays import Array, spans
from xshrink.kernels.grouping import group_sums, sample_group_sums, sum_type
from xshrink.kernels.sparse import Block, SparseBlock


class _Part(NamedTuple):
    """One block's sums, as groups x genes, for some groups of one band."""

    first_gene: int
    groups: Array
    piece: Piece


def sum_samples(values: Any, groups: Array, n_groups: int) -> Any:
    """Dense genes x groups, in memory if it fits a task and otherwise read from scratch. Group -1 is left out.

    The sums are made now, because later passes over a lazy result would each read all the samples again.
    """
    n_genes = values.shape[0]
    if n_genes * n_groups <= 2**16 or n_groups <= (width := current_plan().block_rows(8 * n_genes)):
        summary = partial(sample_group_sums, n_groups=n_groups)
        options: dict[str, Any] = {"keeps_sparse": True, "summary_bytes": 8 * n_genes * n_groups}
        return summarise(values, summary, operator.add, np.concatenate, per_sample=[groups], **options).get("Summing")
    scratch, values = Scratch(), values if is_lazy(values) else in_blocks(values)
    spill = partial(_spill, scratch, width)
    written = compute_blocks(blockwise(spill, values, per_gene=[np.arange(n_genes)], per_sample=[groups]), "Summing")
    widths = tuple(span.stop - span.start for span in spans(n_groups, width))
    bands = [
        (scratch, (n_genes, size), [parts[band] for parts in written if band in parts])
        for band, size in enumerate(widths)
    ]
    dtype = sum_type(values.dtype)
    return from_blocks(partial(_added, dtype), bands, ((n_genes,), widths), np.empty((0, 0), dtype))


def _by_group(block: Block, groups: Array, n_groups: int) -> Block:
    if isinstance(block, SparseBlock):
        return SparseBlock(group_sums(block.matrix.T, groups, n_groups))
    return np.asarray(group_sums(block.T, groups, n_groups))


def _spill(scratch: Scratch, width: int, block: Block, genes: Array, groups: Array) -> dict[int, _Part]:
    present = np.unique(groups[groups >= 0])
    sums = _by_group(block, np.where(groups >= 0, np.searchsorted(present, groups), -1), len(present))
    bands, starts, counts = np.unique(present // width, return_index=True, return_counts=True)
    cuts = [slice(start, start + count) for start, count in zip(starts, counts, strict=True)]
    pieces = scratch.spill_pieces([sums[cut] for cut in cuts])
    parts = (_Part(int(genes[0]), present[cut] % width, piece) for cut, piece in zip(cuts, pieces, strict=True))
    return dict(zip(bands.tolist(), parts, strict=True))


def _added(dtype: np.dtype[Any], band: tuple[Scratch, tuple[int, int], list[_Part]]) -> Array:
    """The scratch directory comes along only so that it lives as long as the array."""
    _, shape, parts = band
    total = np.zeros(shape[::-1], dtype)
    for first_gene, groups, piece in parts:
        sums = np.asarray(piece.load())
        total[groups, first_gene : first_gene + sums.shape[1]] += sums
    return total.T
