"""Large arrays in a store: written by the workers, and read back strictly."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import scipy.sparse
import zarr
import zarr.codecs
import zarr.storage
from dask.base import tokenize

from xshrink.blocks.arrays import is_lazy, is_sparse, unique_name
from xshrink.blocks.location import Location
from xshrink.blocks.tasks import compute_blocks, run
from xshrink.kernels.arrays import Array
from xshrink.kernels.sparse import Block, SparseBlock
from xshrink.kernels.storage import empty_block, is_column_major

_CHUNK_BYTES = 16 * 2**20
SPARSE_CHUNK_BYTES = 128 * 2**20  # when dense, as xarray's own arithmetic makes it
_SPARSE_PARTS = ("data", "indices", "indptr")
CODECS = (zarr.codecs.BloscCodec(cname="lz4", clevel=5, shuffle="shuffle"), zarr.codecs.Crc32cCodec())


class DamagedStoreError(OSError):
    """Part of a store is missing, unreadable, or not what was opened."""


@contextmanager
def damage_reported(location: Location) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, KeyError, RuntimeError, ValueError) as error:
        raise DamagedStoreError(f"{location} is damaged: {error}. Restore it, or save it again.") from error


class _StrictStore(zarr.storage.WrapperStore[Any]):
    """Zarr reads an absent chunk as zeros or NaN. Every chunk is written here, so an absent one is damage."""

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        content = await self._store.get(key, prototype, byte_range)
        if content is None and re.search(r"(^|/)c(/\d+)*$", key):
            raise FileNotFoundError(f"the chunk {key} is missing")
        return content


def zarr_store(location: Location, *, writable: bool = False) -> Any:
    store: Any
    if location.is_local:
        store = zarr.storage.LocalStore(location.path, read_only=not writable)
    else:
        store = zarr.storage.FsspecStore.from_mapper(location.filesystem.get_mapper(location.path), not writable)
    return store if writable else _StrictStore(store)


@dataclass(frozen=True)
class StoredArray:
    """One array of one store. ``identity`` tells it from whatever may later be saved at the same path."""

    location: Location
    identity: str

    def __truediv__(self, name: str) -> "StoredArray":
        return StoredArray(self.location / name, self.identity)

    def create(self, shape: tuple[int, ...], chunks: tuple[int, ...], dtype: Any, dims: Any = None) -> Any:
        return zarr.create_array(
            zarr_store(self.location, writable=True),
            shape=shape,
            chunks=tuple(max(1, size) for size in chunks),
            dtype=dtype,
            compressors=CODECS,
            dimension_names=dims,
            attributes={"xshrink_identity": self.identity},
            config={"write_empty_chunks": True},
            overwrite=True,
        )

    def open(self, *, writable: bool = False) -> Any:
        self.check_visible()
        store = zarr_store(self.location, writable=writable)
        array = zarr.open_array(store, mode="r+" if writable else "r", zarr_format=3)
        if array.attrs.get("xshrink_identity") != self.identity:
            raise DamagedStoreError(f"{self.location} was replaced after it was loaded. Load it again.")
        return array.with_config({"write_empty_chunks": True}) if writable else array

    def check_visible(self) -> None:
        if not (self.location / "zarr.json").exists():
            raise DamagedStoreError(
                f"{self.location} cannot be found. Either the store was moved or replaced, or this worker cannot "
                "see it: on a cluster, use a directory or URL that all workers share."
            )

    def read(self, *selection: Any) -> Array:
        with damage_reported(self.location):
            return np.asarray(self.open().oindex[selection])


def write_blocks(target: StoredArray, values: Any, dims: list[str]) -> dict[str, Any]:
    """Store a dense or sparse array, and return the notes that ``read_blocks`` needs."""
    sparse = is_sparse(values)
    shape = _chunk_shape(values, SPARSE_CHUNK_BYTES if sparse else _CHUNK_BYTES)
    if sparse:
        zarr.create_group(zarr_store(target.location, writable=True))
    else:
        target.create(values.shape, shape, values.dtype, dims)
    write = partial(_write_sparse if sparse else _write_dense, target, shape)
    if is_lazy(values):
        blocks, meta = values.rechunk(shape, method="tasks"), np.empty((0,) * values.ndim, object)
        compute_blocks(da.map_blocks(write, blocks, meta=meta, name=unique_name("write")), "Saving")
    else:
        places = np.ndindex(*(-(-size // step) for size, step in zip(values.shape, shape, strict=True)))
        run(write, [(values[_region(shape, place)], place) for place in places], "Saving", local=True)
    return {"shape": values.shape, "chunks": shape, "dtype": values.dtype.name, "sparse": sparse}


def read_blocks(source: StoredArray, notes: dict[str, Any]) -> Any:
    shape, dtype = tuple(notes["shape"]), np.dtype(notes["dtype"])
    meta = empty_block(dtype, True) if notes["sparse"] else np.empty((0,) * len(shape), dtype)
    read = partial(_read_sparse if notes["sparse"] else _read_dense, source, tuple(notes["chunks"]))
    chunks = da.core.normalize_chunks(tuple(notes["chunks"]), shape)
    name = f"load-{tokenize(str(source.location), source.identity)}"
    return da.map_blocks(read, chunks=chunks, dtype=dtype, meta=meta, name=name)


def _chunk_shape(values: Any, target: int) -> tuple[int, ...]:
    """Even chunks, cut along the axis that the input is cut along, so that writing needs no transpose."""
    outer = int(np.argmax(values.numblocks) if is_lazy(values) else is_sparse(values) and is_column_major(values))
    shape = [max(1, size) for size in values.shape]
    if is_lazy(values) and max(values.chunks[outer]) * values.nbytes // shape[outer] > 4 * target:
        shape = [max(1, *sizes) for sizes in values.chunks]
    line = math.prod(shape) // shape[outer] * values.dtype.itemsize
    shape[outer] = max(1, min(values.shape[outer], target // line))
    return tuple(shape)


def _region(shape: tuple[int, ...], place: tuple[int, ...]) -> tuple[slice, ...]:
    return tuple(slice(k * size, (k + 1) * size) for k, size in zip(place, shape, strict=True))


def _write_dense(target: StoredArray, shape: tuple[int, ...], block: Block, block_id: Any = None) -> None:
    target.open(writable=True)[_region(shape, block_id)] = np.asarray(block)


def _read_dense(source: StoredArray, shape: tuple[int, ...], block_id: Any = None) -> Array:
    return source.read(*_region(shape, block_id))


def _write_sparse(target: StoredArray, _: tuple[int, ...], block: Block, block_id: Any = None) -> None:
    target.check_visible()
    matrix = (block if isinstance(block, SparseBlock) else SparseBlock(block)).matrix
    layout = np.array([*matrix.shape, matrix.format == "csc"])
    for part, values in {"layout": layout, **{part: getattr(matrix, part) for part in _SPARSE_PARTS}}.items():
        (target / f"{block_id[0]}.{block_id[1]}.{part}").create(values.shape, values.shape, values.dtype)[:] = values


def _read_sparse(source: StoredArray, _: tuple[int, ...], block_id: Any = None) -> SparseBlock:
    layout, *parts = (
        (source / f"{block_id[0]}.{block_id[1]}.{part}").read(slice(None)) for part in ("layout", *_SPARSE_PARTS)
    )
    kind = scipy.sparse.csc_array if layout[2] else scipy.sparse.csr_array
    return SparseBlock(kind(tuple(parts), shape=tuple(layout[:2])))
