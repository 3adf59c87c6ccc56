"""Correlations of all genes as a factor on the smaller side of the data, never as genes x genes tiles."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from xshrink.blocks.panels import Panels, gather
from xshrink.blocks.plan import current_plan
from xshrink.blocks.reduce import gene_moments, summarise
from xshrink.blocks.staging import whole_columns
from xshrink.blocks.tasks import run
from xshrink.kernels.arrays import Array, spans
from xshrink.kernels.design import (
    EXPLAINED,
    Design,
    Powers,
    inverse_root,
    residuals,
    row_squares,
    unit_powers,
    weighted_offsets,
)
from xshrink.kernels.measure import paired_dots
from xshrink.kernels.shrinkage import blend, intensity
from xshrink.kernels.sparse import Block
from xshrink.kernels.spectrum import Mix, Spectrum, full_rank_mix, low_rank_mix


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
    gram: Array  # has the non-zero eigenvalues of R

    @cached_property
    def varying(self) -> Array:
        return self.second > 0

    @cached_property
    def spectrum(self) -> Spectrum:
        return Spectrum.of(self.gram)

    def intensity(self, retained: float) -> float:
        """Schäfer and Strimmer's shrinkage, if residuals retain this share of the variance."""
        if (count := np.count_nonzero(self.varying)) < 2:
            return 1.0
        squares = np.vdot(self.gram, self.gram) - count
        fourth = self.fourth - self.kurtosis.sum()
        return float(intensity(self.design.concentration / retained * (fourth - squares), squares))

    def power(self, shrinkage: float, power: float) -> Factor:
        """R* to any power."""
        if power == 1:
            rows, scale = self.root
            return Factor(rows, scale * np.sqrt(1 - shrinkage), 1.0, np.ones(len(scale)))
        mix = self._checked_mix(shrinkage, power)
        rows, scale = self._mixed(mix.matrix)
        lengths = rows.row_squares() * scale**2
        return Factor(rows, scale, mix.sign, np.where(self.varying, mix.identity + mix.sign * lengths, 1.0))

    def apply_power(self, shrinkage: float, power: float, vectors: Array) -> Array:
        """R* to any power, times genes x vectors."""
        mix = self._checked_mix(shrinkage, power)
        product = self._from_small_side(mix.matrix @ (mix.matrix.T @ self._to_small_side(vectors)))
        return np.where(self.varying[:, None], mix.identity * vectors + mix.sign * product, vectors)

    def log_determinant(self, shrinkage: float) -> float:
        count = int(self.varying.sum())
        values = np.pad(self.spectrum.values[:count], (0, max(0, count - len(self.gram))))
        with np.errstate(divide="ignore"):
            return float(np.log(blend(values, 1.0, shrinkage)).sum())

    def _checked_mix(self, shrinkage: float, power: float) -> Mix:
        rank, count = np.count_nonzero(self.spectrum.values), np.count_nonzero(self.varying)
        if shrinkage == 0 and power <= 0 and rank < count:
            raise ValueError(
                f"With shrinkage 0 the correlation matrix of these {count:,} genes has rank {rank:,} and no inverse. "
                "Give a shrinkage above 0, or leave it unset to have it estimated."
            )
        return self._mix(shrinkage, power)

    @property
    @abstractmethod
    def root(self) -> tuple[Panels, Array]:
        """Rows and their scale, whose inner products are R."""

    @abstractmethod
    def leading_directions(self, count: int) -> Array:
        """The principal axes of the rows of ``root``, as columns."""

    @abstractmethod
    def square_products(self, first: Array, second: Array) -> Array:
        """For pairs of genes, the sum over samples of the squared product of their unit-length residuals."""

    @abstractmethod
    def _mix(self, shrinkage: float, power: float) -> Mix: ...

    @abstractmethod
    def _mixed(self, matrix: Array) -> tuple[Panels, Array]: ...

    @abstractmethod
    def _to_small_side(self, vectors: Array) -> Array: ...

    @abstractmethod
    def _from_small_side(self, vectors: Array) -> Array: ...


def fit_correlation(values: Any, design: Design, refuse: Callable[[Array], None]) -> Correlation:
    """Read genes x samples. ``refuse`` is shown which genes have values that are not finite."""
    return (_SampleSide if values.shape[0] > values.shape[1] else _GeneSide).fit(values, design, refuse)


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
        return cls(design, second, kurtosis, fourth, column_products(rows, scale), rows, scale)

    @property
    def root(self) -> tuple[Panels, Array]:
        return self.residuals, self.scale

    def leading_directions(self, count: int) -> Array:
        return self.spectrum.vectors[:, :count]

    def square_products(self, first: Array, second: Array) -> Array:
        products = paired_products(self.residuals, first, second, 2)
        products *= (self.scale[first] * self.scale[second]) ** 2
        return products

    def _mix(self, shrinkage: float, power: float) -> Mix:
        return low_rank_mix(self.spectrum, shrinkage, power)

    def _mixed(self, matrix: Array) -> tuple[Panels, Array]:
        return self.residuals.map(_times, matrix, width=matrix.shape[1], label="Factoring"), self.scale

    def _to_small_side(self, vectors: Array) -> Array:
        return self.residuals.total(_transposed_times, vectors * self.scale[:, None], label="Solving")

    def _from_small_side(self, vectors: Array) -> Array:
        product: Array = np.concatenate(self.residuals.each(_times, vectors, label="Solving"))
        return product * self.scale[:, None]


@dataclass
class _GeneSide(Correlation):
    """No more genes than samples: R itself, summed over blocks of samples that are never kept."""

    reader: "_ResidualReader"

    @classmethod
    def fit(cls, values: Any, design: Design, refuse: Callable[[Array], None]) -> "_GeneSide":
        moments = gene_moments(values, weights=design.weights).get("Reading")
        second = moments.m2[0]
        refuse(~np.isfinite(second) | (moments.weight[0] < 1 - design.weights.min() / 2))
        reader = _ResidualReader(whole_columns(values), design, moments.mean[0])
        if design.basis.shape[1] > 1:
            reader.coefficients = reader.total(_coefficients, "Fitting covariates")
            left = reader.total(_residual_squares, "Removing covariates")
            second = np.where(left > EXPLAINED * second, left, 0)
        kurtosis, fourth, gram = reader.total(partial(_cross, inverse_root(second)), "Correlating", _add_each)
        return cls(design, second, kurtosis, fourth, gram, reader)

    @cached_property
    def root(self) -> tuple[Panels, Array]:
        return self._mixed(self.spectrum.vectors * np.sqrt(self.spectrum.values))

    def leading_directions(self, count: int) -> Array:
        return np.eye(len(self.gram), count)

    def square_products(self, first: Array, second: Array) -> Array:
        products: Array = self.reader.total(partial(_square_products, first, second), "Checking outliers")
        products /= self.second[first] * self.second[second]
        return products

    def _mix(self, shrinkage: float, power: float) -> Mix:
        return full_rank_mix(self.spectrum, shrinkage, power)

    def _mixed(self, matrix: Array) -> tuple[Panels, Array]:
        return Panels.of(matrix, label="Factoring"), self.varying.astype(float)

    def _to_small_side(self, vectors: Array) -> Array:
        return vectors * self.varying[:, None]

    def _from_small_side(self, vectors: Array) -> Array:
        return vectors


class _ResidualReader:
    """Passes over blocks of samples, each turned into weighted residuals of all genes."""

    def __init__(self, values: Any, design: Design, mean: Array) -> None:
        self.values, self.design, self.mean = values, design, mean
        self.coefficients = np.zeros((len(mean), 0))

    def total(self, function: Callable[..., Any], label: str, merge: Callable[..., Any] = operator.add) -> Any:
        """Merge ``function(residuals, weights, basis)`` over all blocks."""
        per_sample = self.design.weights, self.design.basis
        visit = partial(_with_residuals, function, self.mean, self.coefficients)
        return summarise(self.values, visit, merge, None, per_sample=per_sample).get(label)


def column_products(rows: Panels, scale: Array) -> Array:
    """Z'Z, where Z is the scaled rows."""
    return rows.total(_gram, scale, label="Correlating")


def paired_products(rows: Panels, first: Array, second: Array, power: int = 1) -> Array:
    """The inner products of pairs of rows, each raised to ``power`` first."""
    step = min(2048, current_plan().block_rows(16 * rows.shape[1]))
    tasks = []
    for span in spans(len(first), step):
        genes, places = np.unique(np.stack([first[span], second[span]]), return_inverse=True)
        tasks.append((*rows.selection(genes), places.reshape(2, -1).astype(np.int32), power))
    return np.concatenate([np.empty(0), *run(_paired_products, tasks, "Reading pairs")])


def _paired_products(handles: list[Any], panel_rows: int, genes: Array, places: Array, power: int) -> Array:
    block = gather(handles, panel_rows, genes)
    block **= power
    return paired_dots(block, block, *places)


def _describe(block: Array, _: slice, weights: Array) -> tuple[Array, Powers]:
    squares = row_squares(block)
    return squares, unit_powers(block, inverse_root(squares), weights)


def _gram(block: Array, span: slice, scale: Array) -> Array:
    unit = block * scale[span, None]
    return np.asarray(unit.T @ unit)


def _times(block: Array, _: slice, matrix: Array) -> Array:
    return block @ matrix


def _transposed_times(block: Array, span: slice, vectors: Array) -> Array:
    return block.T @ vectors[span]


def _with_residuals(
    function: Callable[..., Any], mean: Array, coefficients: Array, block: Block, weights: Array, basis: Array
) -> Any:
    offsets = weighted_offsets(block, mean, weights)
    if coefficients.size:
        offsets -= coefficients @ basis.T
    return function(offsets, weights, basis)


def _coefficients(block: Array, _: Array, basis: Array) -> Array:
    return block @ basis


def _residual_squares(block: Array, *_: Array) -> Array:
    return row_squares(block)


def _square_products(first: Array, second: Array, block: Array, *_: Array) -> Array:
    block **= 2
    return paired_dots(block, block, first, second)


def _cross(scale: Array, block: Array, weights: Array, _: Array) -> tuple[Array, Array, Array]:
    kurtosis, sample_squares = unit_powers(block, scale, weights)
    block *= scale[:, None]
    return kurtosis, sample_squares**2 @ (1 / weights), block @ block.T


def _add_each(a: tuple[Array, ...], b: tuple[Array, ...]) -> tuple[Array, ...]:
    return tuple(map(operator.add, a, b))
