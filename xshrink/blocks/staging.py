"""An array in any chunking cut anew, in bounded memory: into whole rows, or blocks that fit a task."""

from functools import partial
from typing import Any

import numpy as np

from xshrink.blocks.arrays import as_lazy, blockwise, from_blocks, is_lazy
from xshrink.blocks.plan import current_plan
from xshrink.blocks.scratch import Piece, Scratch
from xshrink.blocks.tasks import compute_blocks
from xshrink.kernels.arrays import Array
from xshrink.kernels.sparse import Block
from xshrink.kernels.storage import is_column_major


def in_blocks(values: Any) -> Any:
    """A Dask array whose blocks fit a task as dense float64. Blocks are only ever split, never joined."""
    axis = int(values.numblocks[1] > values.numblocks[0] if is_lazy(values) else is_column_major(values))
    chunks = list(values.chunks) if is_lazy(values) else [(size,) for size in values.shape]
    most = current_plan().block_rows(8 * max(chunks[1 - axis]))
    chunks[axis] = tuple(part for size in chunks[axis] for part in _even_parts(size, most))
    return values.rechunk(tuple(chunks), method="tasks") if is_lazy(values) else as_lazy(values, tuple(chunks))


def in_rows(values: Any) -> Any:
    """As ``in_blocks``, of whole rows. Input in memory is left there."""
    if not is_lazy(values):
        return values
    rows = current_plan().block_rows(8 * values.shape[1])
    if values.numblocks[1] == 1 and 8 * max(values.chunks[0]) > rows:  # joining such blocks would gain nothing
        return in_blocks(values)
    return whole_rows(values, rows)


def in_columns(values: Any) -> Any:
    """As ``in_rows``, of whole columns."""
    return in_rows(values.T).T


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


def _even_parts(size: int, most: int) -> list[int]:
    count = -(-size // most)
    return [(size + k) // count for k in range(count)]


def _cut(scratch: Scratch, block: Block, targets: Array) -> dict[int, Piece]:
    names, starts, counts = np.unique(targets, return_index=True, return_counts=True)
    pieces = [block[start : start + count] for start, count in zip(starts, counts, strict=True)]
    return dict(zip(names.tolist(), scratch.spill_pieces(pieces), strict=True))


def _assemble(grid: tuple[Scratch, list[list[Piece]]]) -> Any:
    """The scratch directory comes along only so that it lives as long as the array."""
    bands = [np.concatenate([piece.load() for piece in band], axis=1) for band in grid[1]]
    return bands[0] if len(bands) == 1 else np.concatenate(bands)
