"""A Gram matrix beyond the budget, which stays in scratch.

Its inverse comes from a blocked Cholesky factor, and other powers from a Chebyshev polynomial, which is far slower.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.fft

from xshrink.blocks.gram import Gram, Mix, no_inverse
from xshrink.blocks.panels import Panels
from xshrink.blocks.scratch import Spilled
from xshrink.blocks.triangle import Triangle, inverse_cholesky
from xshrink.kernels.arrays import Array
from xshrink.kernels.shrinkage import blend
from xshrink.kernels.spectrum import Spectrum, low_rank_gain

_HIGHEST_DEGREE = 2**14


class BlockedGram(Gram):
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
            raise no_inverse(count, "less than full rank")
        if power == -1:
            try:
                factor = self._factor(shrinkage)[0]
            except np.linalg.LinAlgError:
                raise no_inverse(count, "less than full rank") from None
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


def _half_power(shrinkage: float, power: float, values: Array) -> Array:
    return np.asarray(blend(values, 1.0, shrinkage) ** (power / 2))


def _root_rows(factor: Triangle, panel: Spilled, span: slice) -> Array:
    block = np.array(panel.load())
    block[:, span] += np.eye(len(block))
    return factor.solved(block)
