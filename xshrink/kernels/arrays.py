"""The array type, and ways to cut, group and add up arrays."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Fields = TypeVar("Fields", bound=tuple[Any, ...])

_CACHED_VALUES = 2**17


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


def joined(parts: Sequence[Fields]) -> Fields:
    """Named tuples of arrays as one, along each field's last axis."""
    return type(parts[0])(*(np.concatenate(field, axis=-1) for field in zip(*parts, strict=True)))
