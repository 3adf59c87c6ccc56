"""A symmetric matrix as the recipe for its tiles, and its values for a few genes or as a Dask array."""

from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from numpy.typing import DTypeLike

import xshrink
from xshrink.blocks.arrays import unique_name
from xshrink.blocks.panels import Panels, gather
from xshrink.blocks.plan import active_client
from xshrink.blocks.scratch import Spilled, fetch
from xshrink.blocks.tasks import Arguments, share, stream
from xshrink.kernels.arrays import Array, spans
from xshrink.kernels.measure import Measure

TILE_SIDE = 1024  # a float32 tile of this side stays in cache between the product and its consumer


@dataclass(frozen=True)
class Tiled:
    """A symmetric matrix, as the recipe for its tiles."""

    operand: Panels
    measure: Measure[Any]

    @property
    def n_genes(self) -> int:
        return self.operand.shape[0]

    def block(self, rows: Array, columns: Array) -> Array:
        """The values of a few genes against a few others."""
        values, same = np.empty((len(rows), len(columns))), np.array_equal(rows, columns)
        step = min(self.operand.rows, TILE_SIDE)
        grid = [
            (i, j) for i in spans(len(rows), step) for j in spans(len(columns), step) if not same or j.start >= i.start
        ]
        measure, select = share(self.measure), self.operand.selection
        tasks = ((measure, select(rows[i]), select(columns[j])) for i, j in grid)
        for number, tile in stream(_selected, tasks, len(grid), "Selecting genes"):
            values[grid[number]] = tile
            if same and grid[number][0] != grid[number][1]:
                values[grid[number][::-1]] = tile.T
        return values

    def fingerprint(self, *settings: Any) -> str:
        """A hash of all that the values depend on."""
        return str(tokenize(xshrink.__version__, self.operand.fingerprint(), self.measure, *settings))

    def to_dask(self, dtype: DTypeLike) -> Any:
        sizes = tuple(span.stop - span.start for span in self.operand.spans)
        # As a future, the panels are fetched by the workers; as an object, Dask does not search them.
        client, parts = active_client(), (self.measure, self.operand.spans, self.operand.handles)
        held = not isinstance(self.operand.handles[0], Spilled | np.ndarray)
        source = _TileSource(*parts) if not held else client.submit(_TileSource, *parts, pure=False)
        numbers = da.arange(len(sizes), chunks=1)
        return da.blockwise(
            _lazy_tile,
            "ij",
            *(numbers, "i", numbers, "j", source, None, np.dtype(dtype), None),
            adjust_chunks={"i": sizes, "j": sizes},
            align_arrays=False,
            meta=np.empty((0, 0), dtype),
            name=unique_name("tile"),
        )


def _whole(measure: Measure[Any], left: Array, right: Array, rows: Array, columns: Array) -> Array:
    return measure.tile(measure.prepare(left, rows), measure.prepare(right, columns))


def _selected(measure: Measure[Any], left: Arguments, right: Arguments) -> Array:
    return _whole(measure, gather(*left), gather(*right), left[-1], right[-1])


class _TileSource:
    def __init__(self, measure: Measure[Any], panel_spans: list[slice], handles: list[Any]) -> None:
        self.measure, self.spans, self.handles = measure, panel_spans, handles


def _lazy_tile(i: Array, j: Array, source: _TileSource, dtype: np.dtype[Any]) -> Array:
    blocks = [fetch(source.handles[k[0]]) for k in (i, j)]
    genes = [np.arange(source.spans[k[0]].start, source.spans[k[0]].stop) for k in (i, j)]
    return _whole(source.measure, *blocks, *genes).astype(dtype, copy=False)
