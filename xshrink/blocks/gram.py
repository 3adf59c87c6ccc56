"""The Gram matrix on the smaller side of the data, and its powers. Within the budget it is diagonalised."""

from abc import ABC, abstractmethod
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from xshrink.blocks.panels import Panels
from xshrink.blocks.threads import serial_blas
from xshrink.kernels.arrays import Array
from xshrink.kernels.design import row_squares
from xshrink.kernels.shrinkage import blend
from xshrink.kernels.spectrum import Spectrum, low_rank_gain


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
            raise no_inverse(count, f"rank {rank:,}")
        if not gene_side:
            identity, sign = (shrinkage**power, float(np.sign(power))) if shrinkage else (0.0, 1.0)
            return Mix(identity, sign, _Dense(vectors * low_rank_gain(shrinkage, power, values)))
        shrunk = blend(values, 1.0, shrinkage)
        powers = np.power(shrunk, power, out=np.zeros(len(shrunk)), where=shrunk > 0)
        # Taking out the shared part keeps rows short, which float32 screening and shrinkage 1 both need.
        return Mix(float(powers.min()), 1.0, _Dense(vectors * np.sqrt(powers - powers.min())))

    def root(self) -> Panels:
        return Panels.of(self.spectrum.vectors * np.sqrt(self.spectrum.values), label="Factoring")


@dataclass(frozen=True)
class _Dense:
    matrix: Array

    def times(self, block: Array) -> Array:
        return block @ self.matrix

    def twice(self, vectors: Array) -> Array:
        return np.asarray(self.matrix @ (self.matrix.T @ vectors))


def no_inverse(count: int, rank: str) -> ValueError:
    return ValueError(
        f"With shrinkage 0 the correlation matrix of these {count:,} genes has {rank} and no inverse. "
        "Give a shrinkage above 0, or leave it unset to have it estimated."
    )
