"""The bridge to numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike

import xshrink
from xshrink.kernels.arrays import Array

Function = TypeVar("Function", bound=Callable[..., Any])


# Sums may be reordered, so that loops vectorise, but NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz"}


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
