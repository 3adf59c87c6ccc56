"""What dense and sparse blocks do alike, each in the way that suits its storage."""

from itertools import pairwise

import numpy as np
import scipy.sparse
from numpy.typing import DTypeLike

from xshrink.kernels.arrays import Array, spans
from xshrink.kernels.jit import compiled, floating, frozen
from xshrink.kernels.sparse import Block, SparseBlock

_STRIP = 256  # columns that are transposed together, and so stay in cache


def is_column_major(block: Block) -> bool:
    """Whether each column's values are stored together."""
    if isinstance(block, SparseBlock):
        return bool(block.matrix.format == "csc")
    return abs(block.strides[0]) < abs(block.strides[1])


def sliceable_by_row(block: Block) -> Block:
    """Sparse data as CSR, since every cut across CSC would read all of it."""
    return SparseBlock.unchecked(block.matrix.tocsr()) if isinstance(block, SparseBlock) else block


def stored_values(block: Block) -> Array:
    """All the values of a dense block, and those of a sparse one that are not implied zeros."""
    return np.asarray(block.matrix.data) if isinstance(block, SparseBlock) else block


def centred(block: Block, origin: Array) -> Array:
    """``block - origin`` as a new dense C-ordered float64 array."""
    result, origin = np.empty(block.shape), np.broadcast_to(origin, block.shape)
    if isinstance(block, SparseBlock):
        _add_stored(*stored_arrays(block), np.subtract(0, origin, out=result, dtype=np.float64))
        return result
    with np.errstate(invalid="ignore"):  # values that are not finite are refused once their genes are known
        for span in spans(block.shape[1], _STRIP if is_column_major(block) else max(1, block.shape[1])):
            np.subtract(block[:, span], origin[:, span], out=result[:, span], dtype=np.float64)
    return result


def empty_block(dtype: DTypeLike, sparse: bool) -> Block:
    """What Dask takes as the description of an array's blocks."""
    return SparseBlock(scipy.sparse.csr_array((0, 0), dtype=dtype)) if sparse else np.empty((0, 0), dtype)


def stored_arrays(block: SparseBlock, data: Array | None = None) -> tuple[Array, Array, Array, bool]:
    """For a kernel: values, indices, where each line starts, and whether the lines are genes."""
    matrix = block.matrix
    values = frozen(floating(matrix.data if data is None else data))
    return values, _unsigned(matrix.indices), frozen(matrix.indptr, np.int64), matrix.format == "csr"


def along_stored(block: Block, values: Array, axis: int) -> Array:
    """Values for the rows (axis 0) or the columns, set out to go with the block's ``stored_values``."""
    if not isinstance(block, SparseBlock):
        return values if axis else values[:, None]
    if is_column_major(block) == axis:
        return np.repeat(values, np.diff(block.matrix.indptr))
    return np.asarray(values.take(block.matrix.indices))


def count_marked(block: Block, marked: Array) -> Array:
    """How many of each row's ``stored_values`` are marked."""
    if not isinstance(block, SparseBlock):
        return np.asarray(marked.sum(axis=1, dtype=np.uint32), np.int64)  # twice as fast as a sum in 64 bits
    if is_column_major(block):
        return np.bincount(block.matrix.indices[marked], minlength=len(block))
    return np.array([np.count_nonzero(marked[a:b]) for a, b in pairwise(block.matrix.indptr.tolist())], int)


def some_rows(block: Block, rows: Array) -> Block:
    """The rows at these sorted positions. Indexing is several times slower on data stored by column."""
    if not isinstance(block, SparseBlock):
        return block.T.take(rows, axis=1).T if block.flags.f_contiguous else block[rows]
    matrix = block.matrix
    if matrix.format == "csr":
        return SparseBlock.unchecked(matrix[rows])
    places = np.full(len(block), -1, np.int32)
    places[rows] = np.arange(len(rows))
    indices, starts = _unsigned(matrix.indices), frozen(matrix.indptr, np.int64)
    count = _count_kept(indices, places)
    data, genes = np.empty(count + 1, matrix.dtype), np.empty(count + 1, np.int32)
    new_starts = np.zeros(len(starts), np.int64)
    bits = f"u{data.itemsize}"  # values are only moved, so one kernel serves every type of a size
    _copy_kept(frozen(matrix.data).view(bits), indices, starts, places, data.view(bits), genes, new_starts)
    parts = data[:count], genes[:count], new_starts.astype(np.int32 if count < 2**31 else np.int64)
    return SparseBlock.unchecked(scipy.sparse.csc_array(parts, (len(rows), block.shape[1])))


def _unsigned(indices: Array) -> Array:
    """This spares numba its check for negative indices."""
    return frozen(indices).view(f"u{indices.itemsize}")


@compiled
def _add_stored(data: Array, indices: Array, starts: Array, by_row: bool, out: Array) -> None:
    for line in range(len(starts) - 1):
        for k in range(np.uint64(starts[line]), np.uint64(starts[line + 1])):
            if by_row:
                out[line, indices[k]] += data[k]
            else:
                out[indices[k], line] += data[k]


@compiled
def _count_kept(indices: Array, places: Array) -> int:
    count = 0
    for k in range(len(indices)):
        count += places[indices[k]] >= 0
    return count


@compiled
def _copy_kept(
    data: Array, indices: Array, starts: Array, places: Array, new_data: Array, genes: Array, new_starts: Array
) -> None:
    count = np.uint64(0)
    for sample in range(len(starts) - 1):
        values, own = data[starts[sample] : starts[sample + 1]], indices[starts[sample] : starts[sample + 1]]
        for k in range(len(values)):  # without a branch: what is not kept is overwritten
            place = places[own[k]]
            new_data[count], genes[count] = values[k], place
            count += np.uint64(place >= 0)
        new_starts[sample + 1] = count
