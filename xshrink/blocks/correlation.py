"""Correlations of all genes as a factor on the smaller side of the data, never as genes x genes tiles."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from xshrink.blocks.gram import DenseGram, Gram, Operator
from xshrink.blocks.panels import Panels
from xshrink.blocks.products import (
    block_times,
    gram_of,
    mix_rows,
    paired_products,
    sums_in_a_task,
    transposed_block_times,
)
from xshrink.blocks.residuals import ResidualReader
from xshrink.blocks.tasks import loaded_if_small, share
from xshrink.kernels.arrays import Array
from xshrink.kernels.design import Design, Powers, inverse_root, residuals, row_squares, unit_powers
from xshrink.kernels.measure import paired_dots
from xshrink.kernels.shrinkage import correlation_intensity


class Factor(NamedTuple):
    """A matrix with ``sign * scale[i] * scale[j] * (row i . row j)`` off its ``diagonal``."""

    rows: Panels
    scale: Array
    sign: float
    diagonal: Array


@dataclass
class Correlation(ABC):
    """What one fit learns. R is the matrix of correlations, and R* = (1 - shrinkage) R + shrinkage I."""

    design: Design
    second: Array  # each gene's weighted mean squared residual
    kurtosis: Array
    fourth: float  # the weighted mean over samples of the squared sum, over genes, of squared z-scores
    gram: Gram

    @property
    def varying(self) -> Array:
        return self.second > 0

    def intensity(self, retained: float) -> float:
        """Schäfer and Strimmer's shrinkage, if residuals retain this share of the variance."""
        count, fourth = int(self.varying.sum()), self.fourth - self.kurtosis.sum()
        return correlation_intensity(count, self.gram.squares, fourth, self.design.concentration / retained)

    def power(self, shrinkage: float, power: float) -> Factor:
        """R* to any power."""
        if power == 1:
            rows, scale = self.root
            return Factor(rows, scale * np.sqrt(1 - shrinkage), 1.0, np.ones(len(scale)))
        identity, sign, matrix = self.gram.mix(shrinkage, power, int(self.varying.sum()), isinstance(self, _GeneSide))
        rows, scale = self._mixed(matrix)
        lengths = rows.row_squares() * scale**2
        return Factor(rows, scale, sign, np.where(self.varying, identity + sign * lengths, 1.0))

    def apply_power(self, shrinkage: float, power: float, vectors: Array) -> Array:
        """R* to any power, times genes x vectors."""
        identity, sign, matrix = self.gram.mix(shrinkage, power, int(self.varying.sum()), isinstance(self, _GeneSide))
        product = self._from_small_side(matrix.twice(self._to_small_side(vectors)))
        return np.where(self.varying[:, None], identity * vectors + sign * product, vectors)

    def log_determinant(self, shrinkage: float) -> float:
        return self.gram.log_determinant(shrinkage, int(self.varying.sum()))

    @property
    @abstractmethod
    def root(self) -> tuple[Panels, Array]:
        """Rows and their scale, whose inner products are R off its diagonal."""

    @abstractmethod
    def loadings(self, floor: float, most: int) -> Array:
        """The genes' correlations with at most ``most`` principal components whose eigenvalue exceeds ``floor``."""

    @abstractmethod
    def square_products(self, first: Array, second: Array) -> Array:
        """For pairs of genes, the sum over samples of the squared product of their unit-length residuals."""

    @abstractmethod
    def sample_total(
        self, sums: Callable[[Array, slice], Array], finish: Callable[[Array, Array], Array], label: str
    ) -> Array:
        """A sum over samples of a function of sums over genes.

        ``sums(weighted residuals, their genes)`` adds up over genes, and ``finish(those sums, the samples'
        weights)`` over samples.
        """

    @abstractmethod
    def _mixed(self, matrix: Operator) -> tuple[Panels, Array]: ...

    @abstractmethod
    def _to_small_side(self, vectors: Array) -> Array: ...

    @abstractmethod
    def _from_small_side(self, vectors: Array) -> Array: ...


def fit_correlation(values: Any, design: Design, refuse: Callable[[Array], None]) -> Correlation:
    """Read genes x samples. ``refuse`` is shown which genes have values that are not finite."""
    return (_SampleSide if values.shape[0] > values.shape[1] else _GeneSide).fit(
        loaded_if_small(values), design, refuse
    )


@dataclass
class _SampleSide(Correlation):
    """More genes than samples: one read, then a samples x samples Gram matrix."""

    residuals: Panels
    scale: Array

    @classmethod
    def fit(cls, values: Any, design: Design, refuse: Callable[[Array], None]) -> "_SampleSide":
        rows = Panels.of(values, partial(residuals, design=design))
        squares, powers = zip(*rows.each(_describe, design.weights, label="Scaling"), strict=True)
        second = np.concatenate(squares)
        refuse(~np.isfinite(second))
        scale = inverse_root(second)
        kurtosis = np.concatenate([part.kurtosis for part in powers])
        fourth = float(sum(part.sample_squares for part in powers) ** 2 @ (1 / design.weights))
        return cls(design, second, kurtosis, fourth, gram_of(rows, scale), rows, scale)

    @property
    def root(self) -> tuple[Panels, Array]:
        return self.residuals, self.scale

    def loadings(self, floor: float, most: int) -> Array:
        directions = self.gram.leading(floor, most).vectors
        return self._from_small_side(directions) if directions.size else np.empty((len(self.scale), 0))

    def square_products(self, first: Array, second: Array) -> Array:
        products = paired_products(self.residuals, first, second, 2)
        products *= (self.scale[first] * self.scale[second]) ** 2
        return products

    def sample_total(
        self, sums: Callable[[Array, slice], Array], finish: Callable[[Array, Array], Array], label: str
    ) -> Array:
        return finish(self.residuals.total(sums, label=label), self.design.weights)

    def _mixed(self, matrix: Operator) -> tuple[Panels, Array]:
        return self.residuals.map(mix_rows, matrix, width=self.residuals.shape[1], label="Factoring"), self.scale

    def _to_small_side(self, vectors: Array) -> Array:
        return self.residuals.total(transposed_block_times, vectors * self.scale[:, None], label="Solving")

    def _from_small_side(self, vectors: Array) -> Array:
        product: Array = np.concatenate(self.residuals.each(block_times, vectors, label="Solving"))
        return product * self.scale[:, None]


@dataclass
class _GeneSide(Correlation):
    """No more genes than samples: R itself, summed over blocks of samples."""

    reader: ResidualReader

    @classmethod
    def fit(cls, values: Any, design: Design, refuse: Callable[[Array], None]) -> "_GeneSide":
        reader = ResidualReader(values, design, refuse)
        scale, whole = inverse_root(reader.second), sums_in_a_task(values.shape[0])
        kurtosis, fourth, products = reader.total(partial(_cross, scale, whole), "Correlating", _add_each)
        refuse(np.isnan(kurtosis))
        gram = DenseGram(products) if whole else gram_of(reader.by_sample(scale), np.ones(values.shape[1]), scale == 0)
        return cls(design, reader.second, kurtosis, fourth, gram, reader)

    @cached_property
    def root(self) -> tuple[Panels, Array]:
        return self.gram.root(), self.varying.astype(float)

    def loadings(self, floor: float, most: int) -> Array:
        values, vectors = self.gram.leading(floor, most)
        return vectors * np.sqrt(values)

    def square_products(self, first: Array, second: Array) -> Array:
        products: Array = self.reader.total(partial(_square_products, first, second), "Checking outliers")
        products /= self.second[first] * self.second[second]
        return products

    def sample_total(
        self, sums: Callable[[Array, slice], Array], finish: Callable[[Array, Array], Array], label: str
    ) -> Array:
        return np.asarray(self.reader.total(partial(_finished_sums, sums, finish), label))

    def _mixed(self, matrix: Operator) -> tuple[Panels, Array]:
        size, shared = len(self.second), share(matrix)
        rows = Panels((size, size), np.float64)
        rows.fill(_mix_identity, [(span, size, shared) for span in rows.spans], "Factoring")
        return rows, self.varying.astype(float)

    def _to_small_side(self, vectors: Array) -> Array:
        return vectors * self.varying[:, None]

    def _from_small_side(self, vectors: Array) -> Array:
        return vectors


def _describe(block: Array, _: slice, weights: Array) -> tuple[Array, Powers]:
    squares = row_squares(block)
    return squares, unit_powers(block, inverse_root(squares), weights)


def _mix_identity(span: slice, size: int, matrix: Operator) -> Array:
    return matrix.times(np.eye(span.stop - span.start, size, span.start))


def _square_products(first: Array, second: Array, block: Array, *_: Array) -> Array:
    block **= 2
    return paired_dots(block, block, first, second)


def _finished_sums(
    sums: Callable[..., Array], finish: Callable[..., Array], block: Array, weights: Array, _: Array
) -> Array:
    return finish(sums(block, slice(None)), weights)


def _cross(scale: Array, with_products: bool, block: Array, weights: Array, _: Array) -> tuple[Any, ...]:
    kurtosis, sample_squares = unit_powers(block, scale, weights)
    block *= scale[:, None]
    return kurtosis, sample_squares**2 @ (1 / weights), block @ block.T if with_products else 0


def _add_each(a: tuple[Any, ...], b: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(map(operator.add, a, b))
