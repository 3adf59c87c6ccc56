"""A per-gene operand kept between passes: in memory while the budget allows, otherwise in scratch."""

import hashlib
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from xshrink.blocks.arrays import blockwise, is_lazy
from xshrink.blocks.plan import active_client, current_plan
from xshrink.blocks.scratch import Scratch, fetch
from xshrink.blocks.staging import whole_rows
from xshrink.blocks.tasks import Arguments, compute_blocks, hold, hold_blocks, run, share, stream
from xshrink.kernels.arrays import Array, grouped, spans, total
from xshrink.kernels.design import row_squares

Result = TypeVar("Result")

_SUMS = 32  # the most partial sums that reach the client
_resident: "weakref.WeakSet[Panels]" = weakref.WeakSet()


class Panels:
    """A matrix in blocks of whole rows.

    Each of ``handles`` is an array, a future or a scratch file. Pass it to a task, and ``fetch`` it there.
    """

    def __init__(self, shape: tuple[int, int], dtype: DTypeLike, rows: int | None = None) -> None:
        plan = current_plan()
        self.shape, self.dtype = shape, np.dtype(dtype)
        self.nbytes = shape[0] * shape[1] * self.dtype.itemsize
        self.rows = rows or plan.panel_rows(shape[0], shape[1] * self.dtype.itemsize)
        self.spans = list(spans(shape[0], self.rows))
        self.handles: list[Any] = []
        self._source: Any = None
        self._place = getattr(active_client(), "id", None)
        held = sum(other.nbytes for other in _resident if other._place == self._place)
        # A sweep brings every panel to every worker, so more workers give no more room.
        self._scratch = Scratch() if held + self.nbytes > plan.resident_bytes else None
        if self._scratch is None:
            _resident.add(self)

    @classmethod
    def of(
        cls,
        values: Any,
        function: Callable[[Any], Array] = np.asarray,
        *,
        width: int | None = None,
        dtype: DTypeLike = np.float64,
        label: str = "Reading",
        rows: int | None = None,
    ) -> "Panels":
        """Read an array in any chunking once, and keep ``function`` of each block of its whole rows."""
        rows = rows or current_plan().panel_rows(values.shape[0], 8 * values.shape[1])
        panels = cls((values.shape[0], values.shape[1] if width is None else width), dtype, rows)
        if not is_lazy(values):
            return panels.fill(function, [(values[span],) for span in panels.spans], label)
        blocks = blockwise(partial(_make, panels._scratch, function), whole_rows(values, rows))
        if panels._scratch is None and active_client() is not None:
            panels._source = blocks  # a lost panel is made again from this, and from any scratch that it reads
        return panels._holding((hold_blocks if panels._scratch is None else compute_blocks)(blocks, label))

    def fill(self, function: Callable[..., Array], tasks: list[Arguments], label: str, spread: bool = True) -> "Panels":
        """Make each panel by one task."""
        execute = hold if self._scratch is None else run
        return self._holding(execute(partial(_make, self._scratch, function), tasks, label, spread=spread))

    def _holding(self, handles: list[Any]) -> "Panels":
        self.handles = handles
        return self

    def map(
        self,
        function: Callable[..., Array],
        *shared: Any,
        width: int,
        dtype: DTypeLike = np.float64,
        label: str,
    ) -> "Panels":
        """New panels from ``function(block, span, *shared)``."""
        panels = Panels((self.shape[0], width), dtype, self.rows)
        panels._source = self._source, self._scratch
        return panels.fill(partial(_visit, function), self._tasks(shared), label, spread=self._scratch is not None)

    def each(self, function: Callable[..., Result], *shared: Any, label: str) -> list[Result]:
        """Small results of ``function(block, span, *shared)``, in order."""
        return run(partial(_visit, function), self._tasks(shared), label, spread=self._scratch is not None)

    def total(self, function: Callable[..., Array], *shared: Any, label: str) -> Array:
        """The sum of ``function(block, span, *shared)``, rounded alike in every run so that checkpoints match."""
        tasks = self._tasks(shared)
        shares = [(function, tasks[span]) for span in spans(len(tasks), -(-len(tasks) // _SUMS))]
        sums = _in_order(stream(_sum_visits, shares, len(shares), label, spread=self._scratch is not None))
        return total(map(np.array, sums))  # what comes from a worker may be read-only

    def fingerprint(self) -> list[str]:
        """Hashes of the content, which also tell how it is cut."""
        return self.each(_digest, label="Fingerprinting")

    def row_squares(self) -> Array:
        return np.concatenate(self.each(_row_squares, label="Measuring rows"))

    def selection(self, positions: Array) -> Arguments:
        """Task arguments from which ``gather`` makes the rows at these positions."""
        owners = np.unique(positions // self.rows)
        return [self.handles[owner] for owner in owners], self.rows, positions

    def take(self, positions: Array) -> Array:
        """A few rows, here."""
        if not len(positions):
            return np.empty((0, self.shape[1]), self.dtype)
        return run(gather, [self.selection(positions)], "Selecting genes")[0]

    def subset(self, positions: Array) -> "Panels":
        """Any number of rows, in panels of their own size."""
        panels = Panels((len(positions), self.shape[1]), self.dtype)
        return panels.fill(gather, [self.selection(positions[span]) for span in panels.spans], "Selecting genes")

    def _tasks(self, shared: Arguments) -> list[Arguments]:
        shared = tuple(map(share, shared))
        return [(handle, span, *shared) for handle, span in zip(self.handles, self.spans, strict=True)]


def gather(handles: list[Any], panel_rows: int, positions: Array) -> Array:
    owners, offsets = np.divmod(positions, panel_rows)
    first = fetch(handles[0])
    rows = np.empty((len(positions), first.shape[1]), first.dtype)
    for number, (handle, (_, group)) in enumerate(zip(handles, grouped(owners), strict=True)):
        block = fetch(handle) if number else first
        if group[-1] - group[0] == len(group) - 1:  # as for sorted positions, which then need no second copy
            np.take(block, offsets[group], axis=0, out=rows[group[0] : group[-1] + 1], mode="clip")
        else:
            rows[group] = block[offsets[group]]
    return rows


def _digest(block: Array, _: slice) -> str:
    return f"{block.shape} {block.dtype} {hashlib.sha256(np.ascontiguousarray(block).data).hexdigest()}"


def _row_squares(block: Array, _: slice) -> Array:
    return row_squares(block)


def _make(scratch: Scratch | None, function: Callable[..., Array], *arguments: Any) -> Any:
    block = function(*arguments)
    return block if scratch is None else scratch.spill(block)


def _visit(function: Callable[..., Result], handle: Any, *arguments: Any) -> Result:
    return function(fetch(handle), *arguments)


def _sum_visits(function: Callable[..., Array], tasks: list[Arguments]) -> Array:
    return total(_visit(function, *arguments) for arguments in tasks)


def _in_order(results: Iterator[tuple[int, Array]]) -> Iterator[Array]:
    early, wanted = {}, 0
    for number, result in results:
        early[number] = result
        while wanted in early:
            yield early.pop(wanted)
            wanted += 1
