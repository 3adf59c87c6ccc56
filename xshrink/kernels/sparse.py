"""Sparse blocks that are safe inside a DataArray."""

import copy
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import scipy.sparse
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from xshrink.kernels.arrays import Array


class SparseBlock(NDArrayOperatorsMixin):
    """A CSR or CSC matrix that behaves as a NumPy array.

    Selecting, transposing, casting and joining keep it sparse. Everything else sees its dense values,
    so xarray's arithmetic is right, while xshrink's kernels read ``matrix`` directly.
    """

    ndim = 2

    def __init__(self, matrix: Any) -> None:
        by_column = getattr(matrix, "format", None) == "csc"
        self.matrix = scipy.sparse.csc_array(matrix) if by_column else scipy.sparse.csr_array(matrix)
        if not self.matrix.has_canonical_format:
            self.matrix = self.matrix.copy()
            self.matrix.sum_duplicates()

    @classmethod
    def unchecked(cls, matrix: Any) -> "SparseBlock":
        """Wrap a matrix known to hold no entry twice, without the pass that checks it."""
        block = cls.__new__(cls)
        block.matrix = matrix
        return block

    @classmethod
    def sharing(cls, format: str, data: Array, indices: Array, starts: Array, shape: tuple[int, ...]) -> "SparseBlock":
        """As ``unchecked``, from its arrays. SciPy's constructor would copy any that is a small part of another."""
        matrix = copy.copy(_blank(format, shape))
        matrix.data, matrix.indices, matrix.indptr = data, indices, starts.astype(indices.dtype, copy=False)
        return cls.unchecked(matrix)

    @property
    def shape(self) -> tuple[int, int]:
        rows, columns = self.matrix.shape
        return int(rows), int(columns)

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = self.matrix.dtype
        return dtype

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def nbytes(self) -> int:
        return int(self.matrix.data.nbytes + self.matrix.indices.nbytes + self.matrix.indptr.nbytes)

    @property
    def T(self) -> "SparseBlock":
        own = self.matrix
        return self.sharing("csr" if own.format == "csc" else "csc", own.data, own.indices, own.indptr, own.shape[::-1])

    def with_stored(self, data: Array) -> "SparseBlock":
        """Other values in the same places."""
        return self.sharing(self.matrix.format, data, self.matrix.indices, self.matrix.indptr, self.shape)

    def transpose(self, *axes: Any) -> "SparseBlock":
        order = axes[0] if len(axes) == 1 else axes or None
        return self if order is not None and order[0] % 2 == 0 else self.T

    def astype(self, dtype: DTypeLike, **options: Any) -> "SparseBlock | Array":
        if np.dtype(dtype).kind in "biuf" and np.dtype(dtype) != np.float16:
            return self.unchecked(self.matrix.astype(dtype, copy=options.get("copy", True)))
        return np.asarray(self).astype(dtype, **options)

    def copy(self, *_: Any, **__: Any) -> "SparseBlock":
        return self.unchecked(self.matrix.copy())

    def __len__(self) -> int:
        return self.shape[0]

    def __sizeof__(self) -> int:
        return self.nbytes

    def __repr__(self) -> str:
        return f"<SparseBlock {self.shape[0]} x {self.shape[1]}, {self.dtype}, {self.matrix.nnz} stored>"

    def __getitem__(self, key: Any) -> Any:
        parts = list(key) if isinstance(key, tuple) else [key]
        if len(parts) == 3 and parts[2] is Ellipsis:
            parts.pop()
        lists = sum(not isinstance(part, slice) and np.ndim(part) == 1 for part in parts)
        plain = all(isinstance(part, slice | int | np.integer) or np.ndim(part) == 1 for part in parts)
        if len(parts) > 2 or lists > 1 or not plain:
            return np.asarray(self)[key]
        rows, columns = [*parts, slice(None), slice(None)][:2]
        outer, inner = (columns, rows) if self.matrix.format == "csc" else (rows, columns)
        if (
            isinstance(outer, slice)
            and outer.step in (None, 1)
            and _covers(inner, self.shape[self.matrix.format == "csr"])
        ):
            return self._lines(outer)
        picked = self.matrix[rows, columns]
        if not scipy.sparse.issparse(picked):
            return picked
        return self.unchecked(picked) if picked.ndim == 2 else picked.toarray()

    def _lines(self, span: slice) -> "SparseBlock":
        """Consecutive rows of CSR or columns of CSC, as a view. Nothing here writes to stored values in place."""
        whole, by_column = self.matrix, self.matrix.format == "csc"
        lines = range(len(whole.indptr) - 1)[span]
        starts = whole.indptr[lines.start : lines.start + len(lines) + 1]
        shape = (len(self), len(lines)) if by_column else (len(lines), self.shape[1])
        stored = slice(starts[0], starts[-1])
        return self.sharing(whole.format, whole.data[stored], whole.indices[stored], starts - starts[0], shape)

    def __setitem__(self, key: Any, value: Any) -> None:
        values = np.asarray(self)
        values[key] = value
        self.matrix = type(self.matrix)(values)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self.matrix.toarray(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: Any, *inputs: Any, **options: Any) -> Any:
        return getattr(ufunc, method)(*_densified(inputs), **_densified(options))

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, options: Any) -> Any:
        if function is np.transpose:
            return self.transpose(*args[1:], *options.values())
        if function is np.concatenate and all(isinstance(part, SparseBlock) for part in args[0]):
            axis = args[1] if len(args) > 1 else options.get("axis", 0)
            if axis is not None:
                stack = scipy.sparse.hstack if axis % 2 else scipy.sparse.vstack
                return self.unchecked(stack([part.matrix for part in args[0]], format=self.matrix.format))
        if function is np.take and len(args) == 2 and options.keys() == {"axis"} and options["axis"] is not None:
            return self[:, args[1]] if options["axis"] % 2 else self[args[1]]
        if function in (np.shape, np.ndim, np.result_type):
            stand_in = np.broadcast_to(self.dtype.type(0), self.shape)
            return function(*(stand_in if arg is self else arg for arg in args))
        return function(*_densified(args), **_densified(options))

    def __getattr__(self, name: str) -> Any:
        if name in ("real", "imag", "flat"):
            return getattr(np.asarray(self), name)
        if name.startswith("_") or not callable(getattr(np.ndarray, name, None)):
            raise AttributeError(name)
        return lambda *args, **options: getattr(np.asarray(self), name)(*args, **options)


Block = Array | SparseBlock


@lru_cache(maxsize=16)
def _blank(format: str, shape: tuple[int, ...]) -> Any:
    """Making one costs more than most slices do."""
    return (scipy.sparse.csc_array if format == "csc" else scipy.sparse.csr_array)(shape)


def _covers(key: Any, length: int) -> bool:
    return isinstance(key, slice) and key.indices(length) == (0, length, 1)


def _densified(value: Any) -> Any:
    if isinstance(value, SparseBlock):
        return np.asarray(value)
    if isinstance(value, list | tuple):
        return type(value)(_densified(item) for item in value)
    if isinstance(value, dict):
        return {key: _densified(item) for key, item in value.items()}
    return value
