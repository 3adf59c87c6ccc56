"""The correlations R* of a covariance shrunk toward any target, as a diagonal plus low rank."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from dask.utils import format_bytes

from xshrink.blocks.correlation import Correlation, Factor
from xshrink.blocks.gram import DenseGram, Mix
from xshrink.blocks.panels import Panels
from xshrink.blocks.plan import current_plan
from xshrink.blocks.products import block_times, column_products, gram_squares, transposed_block_times
from xshrink.blocks.tiled import Tiled
from xshrink.kernels.arrays import Array
from xshrink.kernels.design import inverse_root
from xshrink.kernels.signed import signed_product
from xshrink.kernels.spectrum import Spectrum
from xshrink.kernels.targets import Sums, Target, fit_target, sums_over_genes, sums_over_samples

_SINGULAR = 1e-12
_IN_MEMORY = "This target is factored in memory on the smaller side of the data"
_NOT_LOW_RANK = "With this target, a power other than -1, 0 or 1 is not a diagonal plus low rank"


class SignedFactor(NamedTuple):
    """A ``Factor`` with a sign for each column."""

    rows: Panels
    scale: Array
    sign: Array
    diagonal: Array


AnyFactor = Factor | SignedFactor


@dataclass
class TowardIdentity:
    """R* = (1 - shrinkage) R + shrinkage I."""

    fit: Correlation
    shrinkage: float
    target: Target | None = None

    def power(self, power: float) -> AnyFactor:
        return self.fit.power(self.shrinkage, power)

    def solve(self, vectors: Array) -> Array:
        return self.fit.apply_power(self.shrinkage, -1, vectors)

    def log_determinant(self) -> float:
        return self.fit.log_determinant(self.shrinkage)


class TowardTarget:
    """R* = d (I + V J V') d, for a diagonal d and signs J.

    V is the root of R beside the target's loadings, scaled. Only the loadings' sign can be negative.
    With no more genes than samples V is no smaller than R* itself, which is then diagonalised instead.
    """

    def __init__(self, fit: Correlation, target: Target) -> None:
        self.fit, self.target, self.shrinkage = fit, target, target.shrinkage
        unit = inverse_root(target.shrunk_variance)
        self._scale = unit * np.sqrt((1 - self.shrinkage) * target.sample_variance)
        self._loading = unit * np.sqrt(self.shrinkage * abs(target.common)) * target.loading
        ridge = self.shrinkage * (target.variance - target.common * target.loading**2) * unit**2
        self._ridge = np.where(unit > 0, ridge, 1.0)  # d squared
        vanishes = self._ridge <= _SINGULAR * self.shrinkage * target.variance * unit**2
        self._low_rank = len(unit) > fit.root[0].shape[1] and not vanishes.any()

    def power(self, power: float) -> AnyFactor:
        ones = np.ones(len(self._ridge))
        if power == 1:
            return SignedFactor(self._rows, ones, self._signs, ones)
        ridge = self._ridge[self.fit.varying]
        if not self._low_rank or (power not in (-1, 0) and not np.allclose(ridge, ridge[:1], 1e-13, 0)):
            return self._dense_power(power)
        gains, axes = self._gains(power), self._spectrum.vectors
        matrix, scale = axes * np.sqrt(np.abs(gains)), self._ridge ** ((power - 1) / 2)
        rows = self._rows.map(block_times, matrix, width=len(gains), label="Factoring")
        lengths = np.concatenate(rows.each(_signed_squares, np.sign(gains), label="Measuring rows"))
        return SignedFactor(rows, scale, np.sign(gains), self._ridge**power + lengths * scale**2)

    def solve(self, vectors: Array) -> Array:
        if not self._low_rank:
            identity, _, operator = self._dense_mix(-1)
            return identity * vectors + operator.twice(vectors)
        gains, axes, scaled = self._gains(-1), self._spectrum.vectors, vectors / self._ridge[:, None]
        small = axes * gains @ (axes.T @ self._rows.total(transposed_block_times, scaled, label="Solving"))
        product: Array = np.concatenate(self._rows.each(block_times, small, label="Solving"))
        return np.asarray(scaled + product / self._ridge[:, None])

    def log_determinant(self) -> float:
        if self._singular:
            return -np.inf
        if not self._low_rank:
            return float(np.log(self._dense.spectrum.values).sum())
        return float(np.log(self._ridge).sum() + np.log1p(self._spectrum.values).sum())

    @cached_property
    def _rows(self) -> Panels:
        """d V."""
        rows, scale = self.fit.root
        return rows.map(_beside, scale * self._scale, self._loading, width=rows.shape[1] + 1, label="Scaling")

    @property
    def _signs(self) -> Array:
        return np.append(np.ones(self._rows.shape[1] - 1), -1.0 if self.target.common < 0 else 1.0)

    @cached_property
    def _spectrum(self) -> Spectrum:
        """The eigenvalues of V J V', and the matrix that takes V to their eigenvectors."""
        _check_room(self.fit.root[0].shape[1], _IN_MEMORY)
        squares, axes = Spectrum.of(column_products(self._rows, self._ridge**-0.5))
        sizes = np.sqrt(squares)
        values, turn = np.linalg.eigh((axes * sizes).T * self._signs @ (axes * sizes))
        return Spectrum(values, axes * inverse_root(squares) @ turn)

    @cached_property
    def _dense(self) -> DenseGram:
        genes, ones = np.arange(len(self._ridge)), np.ones(len(self._ridge))
        _check_room(len(genes), _NOT_LOW_RANK if self._low_rank else _IN_MEMORY)
        return DenseGram(Tiled(self._rows, signed_product(ones, ones, self._signs)).block(genes, genes))

    @property
    def _singular(self) -> bool:
        if self._low_rank and self.target.common >= 0:
            return False
        values = 1 + self._spectrum.values if self._low_rank else self._dense.spectrum.values
        return bool(values.min() < _SINGULAR * values.max())

    def _gains(self, power: float) -> Array:
        """The eigenvalues of (I + V J V') to the power, less 1."""
        if power <= 0:
            self._check_inverse()
        with np.errstate(divide="ignore"):
            return np.asarray(np.expm1(power * np.log1p(np.maximum(self._spectrum.values, -1))))

    def _check_inverse(self) -> None:
        if self._singular:
            raise ValueError(
                "This covariance has no inverse, because the data and the target are singular in the same direction, "
                "as when every sample is centred or all genes are copies of one. Use target='D' or the default."
            )

    def _dense_mix(self, power: float) -> Mix:
        if power <= 0:
            self._check_inverse()
        return self._dense.mix(0, power, len(self._ridge), gene_side=True)

    def _dense_power(self, power: float) -> Factor:
        identity, sign, operator = self._dense_mix(power)
        rows = Panels.of(operator.times(np.eye(len(self._ridge))), label="Factoring")
        return Factor(rows, np.ones(len(self._ridge)), sign, identity + rows.row_squares())


Model = TowardIdentity | TowardTarget


def toward_target(fit: Correlation, name: str, shrinkage: float | None) -> Model:
    deviation, (rows, scale) = np.sqrt(fit.second), fit.root
    lengths = rows.row_squares() * (scale * deviation) ** 2
    squares = gram_squares(rows, scale * deviation) - lengths @ lengths
    sums = fit.sample_total(partial(sums_over_genes, deviation), sums_over_samples, "Estimating shrinkage")
    target = fit_target(name, Sums(fit.second, fit.kurtosis, squares, *sums), fit.design, shrinkage)
    if name == "D" or not target.shrinkage:
        return TowardIdentity(fit, target.shrinkage, target)
    return TowardTarget(fit, target)


def _check_room(side: int, why: str) -> None:
    if (needed := 32 * side**2) > (budget := current_plan().budget):
        raise MemoryError(
            f"{why}, so it needs {format_bytes(needed)}, and the memory budget is {format_bytes(budget)}. "
            "Raise that with set_options(memory=...), or use target='D' or the default, which have no such limit."
        )


def _beside(block: Array, span: slice, scale: Array, column: Array) -> Array:
    return np.column_stack([block * scale[span, None], column[span]])


def _signed_squares(block: Array, _: slice, signs: Array) -> Array:
    return np.asarray(block**2 @ signs)
