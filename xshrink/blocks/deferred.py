"""Small results that are at hand for input in memory, and wait for ``compute`` with Dask input."""

from collections.abc import Callable
from functools import partial
from typing import Any, Generic, TypeVar

import dask
import dask.array as da
import numpy as np
from numpy.typing import DTypeLike

from xshrink.blocks.arrays import OBJECTS, from_blocks, is_lazy, unique_name
from xshrink.blocks.tasks import compute_blocks
from xshrink.kernels.arrays import Array

Summary = TypeVar("Summary")
Result = TypeVar("Result")


class Deferred(Generic[Summary]):
    """A small Python object that is at hand, or is the one block of a Dask array."""

    def __init__(self, value: Any) -> None:
        self._value = value

    @classmethod
    def of_array(cls, values: Any) -> "Deferred[Array]":
        """A small NumPy or Dask array, whole."""
        if not is_lazy(values):
            return Deferred(np.asarray(values))
        whole = partial(np.reshape, shape=values.shape)
        return Deferred(values.rechunk(-1).reshape(1, -1).map_blocks(whole, meta=OBJECTS, name=unique_name("whole")))

    def then(self, function: Callable[..., Result], *others: "Deferred[Any]") -> "Deferred[Result]":
        """``function(this, *others)``, as lazy as they are."""
        values = [self._value, *(other._value for other in others)]
        if not any(map(is_lazy, values)):
            return Deferred(function(*values))
        known = {place: value for place, value in enumerate(values) if not is_lazy(value)}
        lazy = [item for value in values if is_lazy(value) for item in (value, "ij")]
        task = partial(_call_with, function, known)
        return Deferred(da.blockwise(task, "ij", *lazy, meta=OBJECTS, name=unique_name("finish")))

    def array(self, pick: Callable[[Summary], Any], shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> Any:
        """A part of the object as an array of this shape, Dask-backed if this is lazy."""
        if not is_lazy(self._value):
            return _pick(pick, shape, dtype, [[self._value]])
        axes = tuple(range(len(shape)))
        return da.blockwise(
            partial(_pick, pick, shape, dtype),
            axes,
            self._value,
            (len(axes), len(axes) + 1),
            new_axes=dict(zip(axes, shape, strict=True)),
            meta=np.empty((0,) * len(shape), dtype),
            name=unique_name("result"),
        )

    def get(self, label: str) -> Summary:
        value: Summary = compute_blocks(self._value, label)[0] if is_lazy(self._value) else self._value
        return value


def later(job: Callable[[], Result], *inputs: Any) -> Deferred[Result]:
    """A job of several passes over ``inputs``. If any is lazy, one task runs it, wherever that task finds itself.

    Were the passes one graph, Dask would keep every block of the first for the second.
    """
    if not any(map(is_lazy, inputs)):
        return Deferred(job())
    options = dict(dask.config.get("xshrink", {}))
    return Deferred(from_blocks(partial(_run, options), [job], ((1,), (1,)), OBJECTS))


def _run(options: dict[str, Any], job: Callable[[], Result]) -> Result:
    from distributed import get_worker, worker_client

    try:
        get_worker()
    except ValueError:
        on_worker = False
    else:
        on_worker = True
    if not on_worker:
        return job()
    # The task gives up its thread while it waits for its own tasks. A worker has not seen the user's options.
    settings = {f"xshrink.{name}": value for name, value in {**options, "progress": False}.items()}
    with dask.config.set(settings), worker_client() as client, client.as_current():
        return job()


def _call_with(function: Callable[..., Any], known: dict[int, Any], *computed: Any) -> Any:
    rest = iter(computed)
    return function(*(known[k] if k in known else next(rest) for k in range(len(known) + len(computed))))


def _pick(pick: Callable[[Any], Any], shape: tuple[int, ...], dtype: DTypeLike, nested: list[list[Any]]) -> Array:
    return np.asarray(pick(nested[0][0]), dtype).reshape(shape)
