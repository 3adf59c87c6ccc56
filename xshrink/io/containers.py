"""Matrices inside HDF5 files and other tools' Zarr stores, read block by block in the workers."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import scipy.sparse
import zarr

from xshrink.blocks.arrays import from_blocks, unique_name
from xshrink.blocks.location import Location
from xshrink.extras import require
from xshrink.io.chunks import SPARSE_CHUNK_BYTES
from xshrink.io.sources import reading
from xshrink.kernels.arrays import Array, spans
from xshrink.kernels.sparse import SparseBlock
from xshrink.kernels.storage import empty_block

_DENSE_BYTES = 32 * 2**20


@dataclass(frozen=True)
class Container:
    """An HDF5 file or a Zarr store. ``stamp`` tells it from whatever is later written at the same path."""

    location: Location
    is_zarr: bool
    stamp: Any

    @classmethod
    def at(cls, location: Location, is_zarr: bool) -> "Container":
        with reading(location):
            return cls(location, is_zarr, _stamp(location, is_zarr))

    @contextmanager
    def open(self) -> Iterator[Any]:
        with reading(self.location), ExitStack() as stack:
            if _stamp(self.location, self.is_zarr) != self.stamp:
                raise ValueError(f"{self.location} has changed since it was opened. Read it again.")
            try:
                if self.is_zarr:
                    yield zarr.open_group(str(self.location), mode="r")
                else:
                    file = (
                        self.location.path if self.location.is_local else stack.enter_context(self.location.open("rb"))
                    )
                    yield stack.enter_context(require("h5py", extra="anndata").File(file, "r"))
            except RuntimeError as error:  # how codecs report damage
                raise OSError(str(error)) from error


def _stamp(location: Location, is_zarr: bool) -> Any:
    if is_zarr and not location.is_local:
        return None
    details = location.filesystem.info(location.path)
    return [details.get(key) for key in (("mtime",) if is_zarr else ("size", "mtime", "ETag", "generation"))]


def lazy_matrix(container: Container, element: Any, shapes: list[tuple[int, int]]) -> Any:
    """A dense array, or a group in AnnData's sparse encoding, whose labels call for one of these shapes."""
    sparse = not hasattr(element, "dtype")
    shape = tuple(map(int, element.attrs.get("shape", ()) if sparse else element.shape))
    if shape not in shapes or 0 in shape:
        raise ValueError(
            f"{container.location} has labels for {shapes[0][0]:,} x {shapes[0][1]:,} values, but {element.name} has "
            f"the shape {shape}. It is empty or corrupt: write or download it again."
        )
    if not sparse:
        chunks = dense_chunks(shape, element.chunks or (1, shape[1]), element.dtype.itemsize)
        source = _Dense(container, element.name, shape, element.dtype.newbyteorder("="))
        return da.from_array(source, chunks, name=unique_name("read"), meta=np.empty((0, 0), source.dtype), fancy=False)
    by_column = element.attrs["encoding-type"] == "csc_matrix"
    length, width = shape[::-1] if by_column else shape
    pointers, stored = element["indptr"], element["data"].shape[0]
    if pointers.shape != (length + 1,) or not pointers[-1] == stored == element["indices"].shape[0]:
        raise ValueError(f"{container.location} is corrupt: the parts of {element.name} disagree. Get it again.")
    if container.is_zarr:
        _check_chunks(container.location, element)
    dtype = element["data"].dtype.newbyteorder("=")
    read = partial(_read_sparse, container, element.name, width, dtype)
    rows = _in_blocks(read, list(_sparse_spans(length, width, dtype)), width, dtype)
    return rows.T if by_column else rows


def lazy_sparse(matrix: Any) -> Any:
    """A SciPy matrix as a Dask array of sparse blocks, cut along its major axis, that share its memory.

    xarray's own arithmetic then makes one block dense at a time. A matrix of only one block needs no Dask for that.
    """
    if matrix.format == "csc":
        return lazy_sparse(matrix.T).T
    matrix = matrix.tocsr()
    cuts = list(_sparse_spans(matrix.shape[0], matrix.shape[1], matrix.dtype))
    if len(cuts) == 1:
        return SparseBlock(matrix)
    pointers = [matrix.indptr[span.start : span.stop + 1] for span in cuts]
    views = [(matrix.data[p[0] : p[-1]], matrix.indices[p[0] : p[-1]], p) for p in pointers]
    return _in_blocks(partial(_sparse_block, matrix.shape[1]), cuts, matrix.shape[1], matrix.dtype, views)


def _sparse_spans(length: int, width: int, dtype: np.dtype[Any]) -> Iterator[slice]:
    return spans(length, max(1, SPARSE_CHUNK_BYTES // (width * max(4, dtype.itemsize))))


def _in_blocks(make: Any, cuts: list[slice], width: int, dtype: np.dtype[Any], items: Any = None) -> Any:
    chunks = (tuple(span.stop - span.start for span in cuts), (width,))
    return from_blocks(make, items or cuts, chunks, empty_block(dtype, sparse=True))


def _sparse_block(width: int, parts: tuple[Array, Array, Array]) -> SparseBlock:
    data, indices, pointers = parts
    pointers = (pointers - pointers[0]).astype(np.int32 if len(data) < 2**31 else np.int64)
    return SparseBlock(scipy.sparse.csr_array((data, indices, pointers), shape=(len(pointers) - 1, width)))


def _read_sparse(container: Container, name: str, width: int, dtype: np.dtype[Any], span: slice) -> SparseBlock:
    with container.open() as root:
        group = root[name]
        pointers = group["indptr"][span.start : span.stop + 1].astype(np.int64)
        # SciPy trusts these numbers, and would crash the process on wrong ones.
        if pointers[0] < 0 or (np.diff(pointers) < 0).any() or pointers[-1] > group["data"].shape[0]:
            raise OSError(f"the row pointers of {name} are out of order")
        data, indices = (group[part][int(pointers[0]) : int(pointers[-1])] for part in ("data", "indices"))
        if len(indices) and not 0 <= indices.min() <= indices.max() < width:
            raise OSError(f"{name} has entries outside its shape")
    return _sparse_block(width, (data.astype(dtype, copy=False), indices, pointers))


def _check_chunks(location: Location, group: Any) -> None:
    """Zarr reads an absent chunk as zeros, which only the last of these arrays' chunks can really be."""
    for array in (group["data"], group["indices"]) if location.is_local else ():
        count = -(-array.shape[0] // (array.shards or array.chunks)[0])
        for key in (f"{array.path}/{array.metadata.encode_chunk_key((k,))}" for k in range(count - 1)):
            if not (location / key).exists():
                raise ValueError(f"{location} is incomplete: the chunk {key} is missing. Copy or write it again.")


def dense_chunks(shape: tuple[int, ...], stored: tuple[int, ...], itemsize: int) -> tuple[int, int]:
    """Whole stored chunks, joined into whole rows or columns where those fit."""
    outer = int(stored[1] * shape[0] < stored[0] * shape[1])
    fitting = max(1, _DENSE_BYTES // (stored[0] * stored[1] * itemsize))
    in_band = -(-shape[1 - outer] // stored[1 - outer])
    sizes = max(1, fitting // in_band) * stored[outer], min(fitting, in_band) * stored[1 - outer]
    return sizes[::-1] if outer else sizes


@dataclass(frozen=True)
class _Dense:
    container: Container
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    ndim: int = 2

    def __getitem__(self, key: Any) -> Array:
        with self.container.open() as root:
            return np.asarray(root[self.name][key], self.dtype)
