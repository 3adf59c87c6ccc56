"""A ``GeneMatrix`` in a store: written a tile at a time, and swept again from there."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from xshrink.blocks.location import Location
from xshrink.blocks.panels import Panels
from xshrink.blocks.plan import PANEL_UNIT
from xshrink.blocks.sweep import sweep
from xshrink.blocks.tiled import Tiled
from xshrink.io.chunks import StoredArray
from xshrink.kernels.arrays import Array
from xshrink.kernels.measure import Measure
from xshrink.kernels.tile import Tile

_TILES = ".xshrink-tiles-"


def write_matrix(location: Location, matrix: Tiled, dtype: np.dtype[Any]) -> StoredArray:
    """Write the tiles beside ``location``, continuing from those that an interrupted call left there."""
    n, rows = matrix.n_genes, matrix.operand.rows
    side = min(n, PANEL_UNIT) if rows >= n else math.gcd(rows, PANEL_UNIT)
    identity = matrix.fingerprint(dtype.name)
    target = StoredArray(location.sibling(_TILES + identity), identity)
    if not (target.location / "zarr.json").exists():
        target.create((n, n), (side, side), dtype, ["gene_0", "gene_1"])
    present = set(target.location.files())  # Zarr gives a chunk its name only when it is whole

    def finished(row_genes: Array, column_genes: Array) -> bool:
        places = product(row_genes[::side] // side, column_genes[::side] // side)
        return all({f"c/{i}/{j}", f"c/{j}/{i}"} <= present for i, j in places)

    for _ in sweep(matrix, lambda *_: partial(_write_tiles, target), "Saving", skip=finished):
        pass
    target.check_visible()
    for name in present:
        if name.endswith(".partial"):
            (target.location / name).remove()
    return target


def discard_tiles(location: Location) -> None:
    """Remove what interrupted saves of other matrices to this path left."""
    for found, rest in location.sibling(_TILES).with_suffixes():
        if re.fullmatch("[0-9a-f]{32}", rest):
            found.remove()


def stored_matrix(source: StoredArray, n_genes: int, tie: float) -> Tiled:
    return Tiled(Panels.of(np.zeros((n_genes, 1))), _Stored(source, tie))


def _write_tiles(target: StoredArray, tiles: Iterator[Tile]) -> None:
    array = target.open(writable=True)
    for tile in tiles:
        values, rows, columns = (
            tile.whole().astype(array.dtype, copy=False),
            _index(tile.rows),
            _index(tile.columns),
        )
        if rows == columns:  # rounding must not leave the halves different
            values = np.triu(values) + np.triu(values, 1).T
        else:
            array[columns, rows] = values.T
        array[rows, columns] = values


def _index(genes: Array) -> Any:
    return slice(int(genes[0]), int(genes[-1]) + 1) if (np.diff(genes) == 1).all() else genes


@dataclass
class _Stored(Measure[Any]):
    source: StoredArray
    tie: float

    def prepare(self, block: Array, genes: Array) -> Any:
        return _index(genes)

    def tile(self, left: Any, right: Any) -> Array:
        return np.ascontiguousarray(self.source.read(left, right), np.float64)
