"""The Gram matrix on the smaller side of the data, and functions of it.

Within the budget it is diagonalised. Beyond, it stays in scratch: the inverse then comes from a blocked
Cholesky factor, and other powers from a Chebyshev polynomial, which is far slower.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Protocol

import numpy as np
import scipy.fft

from xshrink.blocks.panels import Panels
from xshrink.blocks.plan import current_plan
from xshrink.blocks.scratch import Spilled
from xshrink.blocks.threads import serial_blas
from xshrink.blocks.triangle import Triangle, gram_triangle, inverse_cholesky
from xshrink.kernels.arrays import Array
from xshrink.kernels.design import row_squares
from xshrink.kernels.shrinkage import blend
from xshrink.kernels.spectrum import Spectrum, low_rank_gain

_HIGHEST_DEGREE = 2**14


class Operator(Protocol):
    """A square matrix M."""

    def times(self, block: Array) -> Array:
        """In a task: ``block @ M``."""

    def twice(self, vectors: Array) -> Array:
        """``M @ M.T @ vectors``."""


class Mix(NamedTuple):
    """A power of R* as ``identity * I + sign * (rows @ M) @ (rows @ M).T``.

    The rows are the genes' unit residuals on the sample side, and the identity on the gene side.
    """

    identity: float
    sign: float
    operator: Operator


class Gram(ABC):
    """Has the non-zero eigenvalues of the correlations of ``count`` varying genes."""

    squares: float  # of all cells

    @abstractmethod
    def leading(self, floor: float, most: int) -> Spectrum:
        """At most ``most`` of the eigenvalues above ``floor``, with their vectors."""

    @abstractmethod
    def log_determinant(self, shrinkage: float, count: int) -> float: ...

    @abstractmethod
    def mix(self, shrinkage: float, power: float, count: int, gene_side: bool) -> Mix: ...

    @abstractmethod
    def root(self) -> Panels:
        """Rows whose inner products with each other are the matrix, at least off its diagonal."""


def sums_in_a_task(size: int) -> bool:
    """Whether tasks have room to pass whole Gram matrices of this side around."""
    return 32 * size**2 <= current_plan().task_bytes


def column_products(rows: Panels, scale: Array) -> Array:
    """Z'Z, where Z is the scaled rows."""
    if sums_in_a_task(rows.shape[1]):
        return rows.total(_products, scale, label="Correlating")
    return _whole(gram_triangle(rows, scale)[0])


def gram_squares(rows: Panels, scale: Array) -> float:
    """The sum of the squares of all inner products of the scaled rows, which needs no sweep."""
    if sums_in_a_task(rows.shape[1]):
        return DenseGram(column_products(rows, scale)).squares
    return gram_triangle(rows, scale)[1]


def gram_of(rows: Panels, scale: Array, idle: Array | None = None) -> Gram:
    """The Gram matrix of the columns of the scaled rows. ``idle`` marks columns that are constant genes."""
    if 32 * rows.shape[1] ** 2 <= current_plan().budget:  # diagonalising takes four such matrices
        return DenseGram(column_products(rows, scale))
    return _BlockedGram(*gram_triangle(rows, scale), np.zeros(rows.shape[1], bool) if idle is None else idle)


class DenseGram(Gram):
    def __init__(self, matrix: Array) -> None:
        self.matrix, self.squares = matrix, float(row_squares(matrix).sum())

    @cached_property
    def spectrum(self) -> Spectrum:
        # BLAS's threads gain nothing on a small matrix, and would go on spinning while the next pass needs the cores.
        with serial_blas() if len(self.matrix) < 800 else nullcontext():
            return Spectrum.of(self.matrix)

    def leading(self, floor: float, most: int) -> Spectrum:
        return self.spectrum.above(floor, most)

    def log_determinant(self, shrinkage: float, count: int) -> float:
        values = np.pad(self.spectrum.values[:count], (0, max(0, count - len(self.matrix))))
        with np.errstate(divide="ignore"):
            return float(np.log(blend(values, 1.0, shrinkage)).sum())

    def mix(self, shrinkage: float, power: float, count: int, gene_side: bool) -> Mix:
        values, vectors = self.spectrum
        if shrinkage == 0 and power <= 0 and (rank := np.count_nonzero(values)) < count:
            raise _no_inverse(count, f"rank {rank:,}")
        if not gene_side:
            identity, sign = (shrinkage**power, float(np.sign(power))) if shrinkage else (0.0, 1.0)
            return Mix(identity, sign, _Dense(vectors * low_rank_gain(shrinkage, power, values)))
        shrunk = blend(values, 1.0, shrinkage)
        powers = np.power(shrunk, power, out=np.zeros(len(shrunk)), where=shrunk > 0)
        # Taking out the shared part keeps rows short, which float32 screening and shrinkage 1 both need.
        return Mix(float(powers.min()), 1.0, _Dense(vectors * np.sqrt(powers - powers.min())))

    def root(self) -> Panels:
        return Panels.of(self.spectrum.vectors * np.sqrt(self.spectrum.values), label="Factoring")


class _BlockedGram(Gram):
    def __init__(self, triangle: Triangle, squares: float, idle: Array) -> None:
        self.triangle, self.squares, self.idle = triangle, squares, idle
        self._last: tuple[float, Triangle, float] | None = None

    def leading(self, floor: float, most: int) -> Spectrum:
        """By subspace iteration, until the vectors that count stand still."""
        size = self.triangle.size
        basis = np.linalg.qr(np.random.default_rng(0).normal(size=(size, min(size, 2 * most + 8))))[0]
        for step in range(500):
            image = self.triangle.spread(Triangle.mirrored, basis.T, "").T
            values, turn = Spectrum.of(basis.T @ image)
            error = np.linalg.norm(image @ turn - basis @ turn * values, axis=0)[:most]
            if step > 8 and (error < 1e-13 * values[0])[values[:most] + error > floor].all():
                break
            if step < 499:
                basis = np.linalg.qr(image)[0]
        return Spectrum(values, basis @ turn).above(floor, most)

    def log_determinant(self, shrinkage: float, count: int) -> float:
        beyond = count + int(self.idle.sum()) - self.triangle.size
        try:
            logs = self._factor(shrinkage)[1]
        except np.linalg.LinAlgError:
            return -np.inf
        return logs + (beyond * float(np.log(shrinkage)) if shrinkage else 0)

    def mix(self, shrinkage: float, power: float, count: int, gene_side: bool) -> Mix:
        if shrinkage == 0 and power <= 0 and not gene_side:
            raise _no_inverse(count, "less than full rank")
        if power == -1:
            try:
                factor = self._factor(shrinkage)[0]
            except np.linalg.LinAlgError:
                raise _no_inverse(count, "less than full rank") from None
            if gene_side:
                return Mix(0.0, 1.0, _Cholesky(factor, 1.0))
            return Mix(1 / shrinkage, -1.0, _Cholesky(factor, np.sqrt((1 - shrinkage) / shrinkage)))
        top = np.sqrt(self.squares) + 1  # above every eigenvalue
        if gene_side:
            return Mix(0.0, 1.0, _Polynomial.of(self.triangle, top, partial(_half_power, shrinkage, power), shrinkage))
        gain = _Polynomial.of(self.triangle, top, partial(low_rank_gain, shrinkage, power), shrinkage)
        return Mix(shrinkage**power, float(np.sign(power)), gain)

    def root(self) -> Panels:
        """The Cholesky factor of the matrix plus the identity, which exists at any rank."""
        size = self.triangle.size
        factor, _ = inverse_cholesky(self.triangle, 1.0, np.ones(size))
        tasks = list(zip(self.triangle.panels, self.triangle.spans, strict=True))
        rows = Panels((size, size), np.float64, self.triangle.spans[0].stop)
        return rows.fill(partial(_root_rows, factor), tasks, "Factoring")

    def _factor(self, shrinkage: float) -> tuple[Triangle, float]:
        if self._last is None or self._last[0] != shrinkage:
            ridge = blend(self.idle.astype(float), 1.0, shrinkage)
            self._last = shrinkage, *inverse_cholesky(self.triangle, 1 - shrinkage, ridge)
        return self._last[1:]


@dataclass(frozen=True)
class _Dense:
    matrix: Array

    def times(self, block: Array) -> Array:
        return block @ self.matrix

    def twice(self, vectors: Array) -> Array:
        return np.asarray(self.matrix @ (self.matrix.T @ vectors))


@dataclass(frozen=True)
class _Cholesky:
    factor: Triangle
    scale: float

    def times(self, block: Array) -> Array:
        product = self.factor.solved(block)
        product *= self.scale
        return product

    def twice(self, vectors: Array) -> Array:
        return self.factor.spread(Triangle.squared, self.scale**2 * vectors.T, "Solving").T


@dataclass(frozen=True)
class _Polynomial:
    """A smooth function of the matrix, as a Chebyshev series on eigenvalues from 0 to ``top``."""

    triangle: Triangle
    top: float
    coefficients: Array

    @classmethod
    def of(cls, triangle: Triangle, top: float, function: Callable[[Array], Array], shrinkage: float) -> "_Polynomial":
        nodes = np.cos(np.pi * (np.arange(_HIGHEST_DEGREE) + 0.5) / _HIGHEST_DEGREE)
        series = scipy.fft.dct(function((nodes + 1) * top / 2)) / _HIGHEST_DEGREE
        series[0] /= 2
        degree = np.flatnonzero(np.abs(series) >= 1e-15 * np.abs(series).sum())[-1] if series.any() else 0
        if not shrinkage or degree > _HIGHEST_DEGREE // 2:
            raise MemoryError(
                f"With so little shrinkage this power needs a memory budget of {32e-9 * triangle.size**2:.2g} GB. "
                "Raise it with set_options(memory=...), or shrink more."
            )
        return cls(triangle, top, series[: degree + 1])

    def times(self, block: Array) -> Array:
        return self._series(self.triangle.mirrored, block)

    def twice(self, vectors: Array) -> Array:
        multiply = partial(self.triangle.spread, Triangle.mirrored, label="")
        return self._series(multiply, self._series(multiply, vectors.T)).T

    def _series(self, multiply: Callable[[Array], Array], block: Array) -> Array:
        """Clenshaw's recurrence."""
        later, last = np.zeros(block.shape), np.zeros(block.shape)
        for degree in range(len(self.coefficients) - 1, -1, -1):
            step = (2 if degree else 1) * (multiply(last) * (2 / self.top) - last)
            later, last = last, step - later + self.coefficients[degree] * block
        return last


def _no_inverse(count: int, rank: str) -> ValueError:
    return ValueError(
        f"With shrinkage 0 the correlation matrix of these {count:,} genes has {rank} and no inverse. "
        "Give a shrinkage above 0, or leave it unset to have it estimated."
    )


def _half_power(shrinkage: float, power: float, values: Array) -> Array:
    return np.asarray(blend(values, 1.0, shrinkage) ** (power / 2))


def _products(block: Array, span: slice, scale: Array) -> Array:
    unit = block * scale[span, None]
    return np.asarray(unit.T @ unit)


def _whole(triangle: Triangle) -> Array:
    matrix = np.empty((triangle.size, triangle.size))
    for span, panel in triangle.parts():
        matrix[: span.stop, span] = panel.T
        matrix[span, : span.stop] = panel
    return matrix


def _root_rows(factor: Triangle, panel: Spilled, span: slice) -> Array:
    block = np.array(panel.load())
    block[:, span] += np.eye(len(block))
    return factor.solved(block)
