"""Shrinkage mutual information of binned genes, in float64 and 64 pairs at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from xshrink.kernels.arrays import Array, spans
from xshrink.kernels.binning import VARYING
from xshrink.kernels.jit import compiled, frozen
from xshrink.kernels.measure import Measure, Screen
from xshrink.kernels.tables import add_counts, bin_sizes, complete, one_hot, pair_tables, samples_by_bin
from xshrink.kernels.vectors import LANES, inlined, load, load_counts, repeated, split, store, where_less, width

_TABLE_CELLS = 2**18  # in one batch of single pairs
_ESTIMATE = -1.0
_SCREEN_ERROR = 1e-5  # bounds float32 rounding, up to these sizes
_SCREEN_BINS, _SCREEN_SAMPLES = 16, 4096

Settings = tuple[int, bool, float]  # the number of samples, whether the target is uniform, the shrinkage


class Binned:
    """One side of a tile: rows of bin codes, each followed by its gene's state."""

    def __init__(self, block: Array, bins: int, uniform: bool) -> None:
        self.codes, self.n = frozen(block), block.shape[1] - 1
        self.sizes = bin_sizes(self.codes, self.n, bins)
        self.constant = (block[:, -1] != VARYING) | (not uniform and self.sizes.max(axis=1) == self.n)
        self._members: tuple[Array, Array] | None = None

    def members(self) -> tuple[Array, Array]:
        """The samples of each bin, which only the left side needs."""
        if self._members is None:
            self._members = samples_by_bin(self.codes, self.sizes, self.n)
        return self._members


@dataclass
class MutualInformation(Measure[Binned]):
    """The mutual information of each pair's table, shrunk toward the uniform table or toward independence."""

    n_samples: int
    bins: int
    uniform: bool = False
    shrinkage: float | None = None

    def prepare(self, block: Array, genes: Array) -> Binned:
        return Binned(block, self.bins, self.uniform)

    def tile(self, left: Binned, right: Binned) -> Array:
        return self._tile(left, right, np.float64)

    @property
    def screen_error(self) -> float:
        """How far the screen may be off, or 0 if there is none. Where the screen gives 0, that is exact."""
        return _SCREEN_ERROR if self.bins <= _SCREEN_BINS and self.n_samples <= _SCREEN_SAMPLES else 0.0

    def screen(self, left: Binned, right: Binned) -> Screen | None:
        error = self.screen_error
        return Screen(self._tile(left, right, np.float32), error, error) if error else None

    def _tile(self, left: Binned, right: Binned, dtype: Any) -> Array:
        values = np.empty((len(left.codes), len(right.codes)), dtype)
        used = self.bins if self.uniform else int(np.flatnonzero(right.sizes.any(axis=0))[-1]) + 1
        vectors = (used + 6) // 8
        room = (
            _aligned((vectors, left.n + 1, LANES), np.uint8),
            _aligned((self.bins, 8 * vectors + 1, LANES), np.int32),
            _aligned((self.bins, LANES), np.int32),
            _aligned((4, self.bins, LANES), dtype),
        )
        _tile(*left.members(), left.sizes, right.codes, right.sizes, self._settings(), room, values)
        values[left.constant] = 0
        values[:, right.constant] = 0
        return values

    def pairs(self, left: Binned, right: Binned, rows: Array, columns: Array) -> Array:
        if len(rows) > len(left.codes) * len(right.codes) // 10:  # the whole tile is done sooner
            return super().pairs(left, right, rows, columns)
        values = np.empty(len(rows))
        for span, tables in self.tables(left, right, rows, columns):
            values[span] = self.of_tables(tables)
        values[left.constant[rows] | right.constant[columns]] = 0
        return values

    def tables(self, left: Binned, right: Binned, rows: Array, columns: Array) -> Iterator[tuple[slice, Array]]:
        """The contingency tables of single pairs, in batches."""
        sides = *left.members(), left.sizes, right.codes, right.sizes
        for span in spans(len(rows), max(1, _TABLE_CELLS // self.bins**2)):
            yield span, pair_tables(*sides, frozen(rows[span], np.int32), frozen(columns[span], np.int32))

    def of_tables(self, tables: Array) -> Array:
        return _of_tables(tables, self._settings())

    def _settings(self) -> Settings:
        return self.n_samples, self.uniform, _ESTIMATE if self.shrinkage is None else float(self.shrinkage)


def _aligned(shape: tuple[int, ...], dtype: Any) -> Array:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + LANES, np.uint8)
    start = -raw.ctypes.data % LANES
    aligned: Array = raw[start : start + size].view(dtype).reshape(shape)
    return aligned


def _series(degree: int) -> tuple[float, ...]:
    """P such that log m = s (2 + z P(z)), for m within a factor of root 2 of 1, s = (m-1)/(m+1), z = s^2."""
    taylor = np.polynomial.Polynomial(2 / np.arange(3, 33, 2))
    fitted = np.polynomial.Chebyshev.interpolate(taylor, degree, domain=[0, (3 - 8**0.5) ** 2])
    return tuple(np.real(fitted.convert(kind=np.polynomial.Polynomial).coef).tolist())


_C0, _C1, _C2, _C3, _C4 = _series(4)  # to 1e-13
_S0, _S1 = _series(1)  # to 2e-7
_LOG_2 = float(np.log(2))


@inlined
def _log(x: Any) -> Any:
    """The logarithms of a vector; finite at 0, so that 0 log 0 is 0."""
    mantissa, exponent = split(x)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    z = s * s
    if width(x) == LANES:
        return exponent * _LOG_2 + s * (2.0 + z * (_S0 + z * _S1))
    return exponent * _LOG_2 + s * (2.0 + z * (_C0 + z * (_C1 + z * (_C2 + z * (_C3 + z * _C4)))))


@inlined
def _information(
    tables: Array, rows: Array, columns: Array, j: int, entropy: Any, spread: Any, settings: Settings
) -> Any:
    """The information of ``tables[a, b, lane]`` for a vector of lanes from ``j``.

    ``rows[a, lane]`` and ``columns[b, lane]`` are the margins of the target. ``entropy`` is the sum of the
    entropies of the tables' own margins, and ``spread`` the product of their 1 - sum of squares.
    """
    n, uniform, shrinkage = settings
    share, stride, weight = 1 / n, tables.shape[1] * LANES, repeated(shrinkage, rows)
    zero, ratio = repeated(0.0, rows), weight if shrinkage < 1 else weight * 2.0
    if shrinkage == _ESTIMATE:
        distance = zero
        for a in range(len(rows)):
            expected = load(rows, a * LANES + j) * n
            for b in range(len(columns)):
                gap = load_counts(tables, a * stride + b * LANES + j, rows) - expected * load(columns, b * LANES + j)
                distance = distance + gap * gap
        distance = distance * (share * share)
        variance = 1 - 1 / len(rows) ** 2 - distance if uniform else spread
        ratio = variance / (distance * (n - 1))
        weight = where_less(ratio, 1.0, where_less(ratio, 0.0, 0.0, ratio), 1.0)  # 0 / 0 gives 1
    slope, total = (1.0 - weight) * share, zero if uniform else entropy
    for a in range(len(rows)):
        floor, part = weight * load(rows, a * LANES + j), zero
        for b in range(len(columns)):
            q = slope * load_counts(tables, a * stride + b * LANES + j, rows) + floor * load(columns, b * LANES + j)
            part = part + q * _log(q)
        total = total + part
    if uniform:  # the margins have been shrunk too
        for along, across in ((stride, LANES), (LANES, stride)):
            for a in range(len(rows)):
                size = zero
                for b in range(len(rows)):
                    size = size + load_counts(tables, a * along + b * across + j, rows)
                q = slope * size + weight * (1 / len(rows))
                total = total - q * _log(q)
    if width(total) == LANES:  # float32 gives 0 only where the shrinkage is clearly complete
        return where_less(ratio, 1.25, where_less(total, 1e-9, 1e-9, total), 0.0)
    return where_less(weight, 1.0, where_less(total, 0.0, 0.0, total), 0.0)


@inlined
def _target(size: int, bins: int, settings: Settings) -> float:
    return 1 / bins if settings[1] else size / settings[0]


@compiled
def _describe(sizes: Array, n: int) -> tuple[float, float, int]:
    """A margin's entropy, its 1 - sum of squares, and the number of bins up to the last that is occupied."""
    entropy, spread, used = 0.0, 0.0, 1
    for b in range(len(sizes)):
        if sizes[b]:
            entropy -= sizes[b] / n * np.log(sizes[b] / n)
            spread += sizes[b] / n * ((n - sizes[b]) / n)
            used = b + 1
    return entropy, spread, used


@compiled
def _tile(
    samples: Array,
    ends: Array,
    sizes: Array,
    codes: Array,
    column_sizes: Array,
    settings: Settings,
    room: tuple[Array, Array, Array, Array],
    out: Array,
) -> None:
    hot, tables, lane_sizes, margins = room
    n, uniform, _ = settings
    bins, stride, rows, columns = sizes.shape[1], tables.shape[1] * LANES, margins[0], margins[1]
    own, lanes, found = np.empty((len(sizes), 3)), margins[2], margins[3, 0]
    for i in range(len(sizes)):
        own[i, 0], own[i, 1], own[i, 2] = _describe(sizes[i], n)
    for first in range(0, len(codes), LANES):
        count, n_columns = min(LANES, len(codes) - first), bins if uniform else 1
        for j in range(count):
            lanes[0, j], lanes[1, j], used = _describe(column_sizes[first + j], n)
            n_columns = max(n_columns, used)
            for b in range(bins):
                lane_sizes[b, j] = column_sizes[first + j, b]
                columns[b, j] = _target(lane_sizes[b, j], bins, settings)
        vectors = (n_columns + 6) // 8
        one_hot(codes[first : first + count], n, hot[:vectors])  # spare lanes keep the last group's genes
        for i in range(len(sizes)):
            n_rows = bins if uniform else int(own[i, 2])
            for v in range(vectors):
                for a in range(1, n_rows):
                    add_counts(hot[v], samples, ends[i, a - 1], ends[i, a], tables, a * stride + (8 * v + 1) * LANES)
            complete(tables, sizes[i], lane_sizes, n_rows, n_columns)
            for j in range(0, count, width(load(rows, 0))):
                for a in range(n_rows):
                    store(rows, a * LANES + j, repeated(_target(sizes[i, a], bins, settings), rows))
                entropy, spread = load(lanes, j) + own[i, 0], load(lanes, LANES + j) * own[i, 1]
                store(found, j, _information(tables, rows[:n_rows], columns[:n_columns], j, entropy, spread, settings))
            for j in range(count):
                out[i, np.uint64(first + j)] = found[j]


@compiled
def _of_tables(given: Array, settings: Settings) -> Array:
    bins, out = given.shape[1], np.empty(len(given) + LANES)
    tables, sizes = np.zeros((bins, bins, LANES), np.int32), np.empty((2, bins), np.int32)
    rows, columns, entropy, spread = np.zeros((bins, LANES)), np.zeros((bins, LANES)), np.zeros(LANES), np.zeros(LANES)
    step = width(load(rows, 0))
    for first in range(0, len(given), step):
        for j in range(min(step, len(given) - first)):
            sizes[:] = 0
            for a in range(bins):
                for b in range(bins):
                    tables[a, b, j] = count = given[first + j, a, b]
                    sizes[0, a] += count
                    sizes[1, b] += count
            for a in range(bins):
                rows[a, j], columns[a, j] = _target(sizes[0, a], bins, settings), _target(sizes[1, a], bins, settings)
            one, other = _describe(sizes[0], settings[0]), _describe(sizes[1], settings[0])
            entropy[j], spread[j] = one[0] + other[0], one[1] * other[1]
        store(out, first, _information(tables, rows, columns, 0, load(entropy, 0), load(spread, 0), settings))
    return out[: len(given)]
