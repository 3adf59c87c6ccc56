"""Array aliases and the bridge to numba."""

import operator
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

import xshrink

Array: TypeAlias = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that loops vectorise, but NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz"}
_CACHED_VALUES = 2**17


def compiled(function: Function) -> Function:
    """Compile a serial kernel that releases the GIL, cached on disk where that can be written.

    Give tasks a plain function that calls the kernel: a kernel itself is pickled without its cache.

    numba renews a cached kernel only when the kernel's own file changes. After editing one that another file calls,
    delete ``kernels/__pycache__``.
    """
    import numba

    function.__qualname__ += f"_{xshrink.__version__}".replace(".", "_")  # names the cache, so an upgrade renews it
    options = {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy"}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:
        return cast(Function, numba.njit(**options)(function))


def frozen(values: Any, dtype: DTypeLike | None = None) -> Array:
    """A contiguous read-only view, so that a kernel is compiled for one kind of array."""
    view = np.ascontiguousarray(values, dtype).view()
    view.flags.writeable = False
    return view


def floating(values: Array) -> Array:
    """The values in one of the two types that kernels are compiled for."""
    return values if values.dtype in (np.float32, np.float64) else values.astype(np.float64)


def spans(length: int, step: int) -> Iterator[slice]:
    """Consecutive slices of at most ``step`` that cover ``length``."""
    return (slice(start, min(start + step, length)) for start in range(0, length, step))


def cached_spans(shape: tuple[int, ...], least: int = 1) -> Iterator[slice]:
    """Slices of the rows of such a matrix, so few at a time that they and their temporaries stay in cache."""
    return spans(shape[0], max(least, _CACHED_VALUES // max(1, shape[1])))


def grouped(keys: Array) -> Iterator[tuple[int, Array]]:
    """Each distinct key in rising order, and the rising positions that have it."""
    order = np.argsort(keys, kind="stable")
    for group in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        if len(group):
            yield int(keys[group[0]]), group


def places_in(items: Array, wanted: Array) -> Array:
    """Where each of ``wanted`` is among distinct items in any order."""
    order = np.argsort(items)
    return order[np.searchsorted(items, wanted, sorter=order)].astype(np.int32)


def total(parts: Iterable[Array]) -> Array:
    """The sum, in the order given. It is made in the first part, to spare the memory of another."""
    return reduce(operator.iadd, parts)
