"""Blocks of whole rows from an array in any chunking, in bounded memory."""

from functools import partial
from typing import Any

import numpy as np

from xshrink.blocks.plan import current_plan
from xshrink.blocks.reduce import blockwise, from_blocks, is_lazy
from xshrink.blocks.scratch import Piece, Scratch
from xshrink.blocks.tasks import compute_blocks
from xshrink.kernels.arrays import Array
from xshrink.kernels.sparse import Block


def whole_rows(values: Any, rows: int) -> Any:
    """A Dask array in blocks of ``rows`` whole rows.

    Dask's own rechunk holds a full band of the input at once. Where that would not fit, the input is
    copied to scratch now, and the result reads from there.
    """
    band = max(values.chunks[0]) * values.shape[1] * values.dtype.itemsize
    if values.numblocks[1] == 1 or band <= current_plan().task_bytes // 2:
        return values.rechunk((rows, -1), method="tasks")
    scratch = Scratch()
    targets = np.arange(values.shape[0]) // rows
    written = compute_blocks(blockwise(partial(_cut, scratch), values, per_gene=[targets]), "Staging")
    bands = [written[start : start + values.numblocks[1]] for start in range(0, len(written), values.numblocks[1])]
    grids = [
        (scratch, [[cut[target] for cut in band] for band in bands if target in band[0]])
        for target in range(targets[-1] + 1)
    ]
    return from_blocks(_assemble, grids, (tuple(np.bincount(targets).tolist()), (values.shape[1],)), values._meta)


def whole_columns(values: Any) -> Any:
    """The array in blocks of all genes that fit a task when dense; input in memory is left as it is."""
    return whole_rows(values.T, current_plan().block_rows(8 * values.shape[0])).T if is_lazy(values) else values


def _cut(scratch: Scratch, block: Block, targets: Array) -> dict[int, Piece]:
    names, starts, counts = np.unique(targets, return_index=True, return_counts=True)
    pieces = [block[start : start + count] for start, count in zip(starts, counts, strict=True)]
    return dict(zip(names.tolist(), scratch.spill_pieces(pieces), strict=True))


def _assemble(grid: tuple[Scratch, list[list[Piece]]]) -> Any:
    """The scratch directory comes along only so that it lives as long as the array."""
    bands = [np.concatenate([piece.load() for piece in band], axis=1) for band in grid[1]]
    return bands[0] if len(bands) == 1 else np.concatenate(bands)
