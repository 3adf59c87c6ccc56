"""Rows that arrive in batches: in memory while they are few, and in scratch beyond that."""

from concurrent.futures import Executor
from typing import Any

import numpy as np

from xshrink.blocks.arrays import from_blocks
from xshrink.blocks.options import option
from xshrink.blocks.scratch import Scratch, Spilled
from xshrink.kernels.arrays import Array

_MOST_HELD = 256 * 2**20
_BLOCK_BYTES = 16 * 2**20


def most_held() -> int:
    """The bytes of values that reading may keep in memory."""
    return int(min(_MOST_HELD, (option("memory") or np.inf) / 2))


class Spool:
    """Collects rows of float64 in blocks of one size, so that saving them needs no rechunk."""

    def __init__(self, width: int, pool: Executor) -> None:
        """``pool`` writes to scratch while the caller reads on."""
        self._most, self._pool = most_held(), pool
        self._shape = (max(1, min(_BLOCK_BYTES, self._most // 4) // (8 * width)), width)
        self._block, self._filled = np.empty(self._shape), 0
        self._blocks: list[Any] = []
        self._scratch: Scratch | None = None

    def add(self, rows: Array) -> None:
        while len(rows):
            if self._filled == len(self._block):
                self._keep_block()
            count = min(len(rows), len(self._block) - self._filled)
            self._block[self._filled : self._filled + count] = rows[:count]
            self._filled, rows = self._filled + count, rows[count:]

    def finish(self) -> Any:
        """All rows: a NumPy array, or a Dask array that keeps its scratch files alive."""
        heights = (*[self._shape[0]] * len(self._blocks), self._filled)
        last = self._block[: self._filled]
        if self._scratch is not None:
            blocks = [*(block.result() for block in self._blocks), self._scratch.spill(last)]
            return from_blocks(load_spilled, blocks, (heights, self._shape[1:]), np.empty((0, 0)))
        values = np.empty((sum(heights), self._shape[1]))
        values[len(values) - len(last) :] = last
        while self._blocks:  # freed one by one, so that the values are never held twice
            block = self._blocks.pop()
            values[len(self._blocks) * len(block) :][: len(block)] = block
        return values

    def _keep_block(self) -> None:
        self._blocks.append(self._block)
        if self._scratch is not None:
            self._blocks[-2].result()  # so that blocks do not pile up behind a slow disk
            self._blocks[-1] = self._pool.submit(self._scratch.spill, self._block)
        elif (len(self._blocks) + 1) * self._block.nbytes > self._most:
            self._scratch = Scratch()
            self._blocks = [self._pool.submit(self._scratch.spill, block) for block in self._blocks]
        self._block = np.empty(self._shape)
        self._filled = 0


def load_spilled(block: Spilled) -> Array:
    try:
        return block.load()
    except FileNotFoundError as error:
        raise FileNotFoundError(
            f"A worker cannot see {block.file}, where part of a large table was put. Convert the table to Zarr first, "
            "or use set_options(scratch=...) to name a directory or URL that all workers share."
        ) from error
