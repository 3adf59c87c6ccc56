"""One function applied to every block of genes x samples, lazily when the input is lazy."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import DTypeLike

from xshrink.blocks.reduce import is_lazy, is_sparse, unique_name
from xshrink.blocks.staging import whole_columns
from xshrink.kernels.sparse import Block, SparseBlock


def empty_block(dtype: DTypeLike, sparse: bool) -> Block:
    """What Dask takes as the description of an array's blocks."""
    return SparseBlock(scipy.sparse.csr_array((0, 0), dtype=dtype)) if sparse else np.empty((0, 0), dtype)


def map_columns(function: Callable[[Block], Block], values: Any, n_rows: int, dtype: DTypeLike) -> Any:
    """``function`` of blocks that hold all genes, each of which it turns into ``n_rows`` rows of the same storage."""
    if not is_lazy(values):
        return function(values)
    values = whole_columns(values)
    meta = empty_block(dtype, is_sparse(values))
    return values.map_blocks(function, chunks=((n_rows,), values.chunks[1]), meta=meta, name=unique_name("columns"))
