"""Sample weights and covariates, and residuals after them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xshrink.kernels.arrays import Array
from xshrink.kernels.jit import compiled, frozen
from xshrink.kernels.sparse import Block
from xshrink.kernels.storage import centred

# A gene whose residuals are this small beside its spread is a function of the covariates, so constant.
EXPLAINED = 1e-24


@dataclass(frozen=True)
class Design:
    """Positive weights that sum to 1, and an orthonormal basis of the weighted intercept and covariates."""

    weights: Array
    basis: Array

    @classmethod
    def of(cls, weights: Array, covariates: Array) -> "Design":
        weights = weights / weights.sum()
        root = np.sqrt(weights)[:, None]
        varying = covariates[:, np.ptp(covariates, axis=0) > 0]
        centred = varying - varying[0]
        centred = root * (centred - weights @ centred)
        directions, sizes, _ = np.linalg.svd(centred / np.linalg.norm(centred, axis=0), full_matrices=False)
        return cls(weights, np.hstack([root, directions[:, sizes > 1e-9]]))

    @property
    def concentration(self) -> float:
        """The sum of squared weights: 1 / n when they are equal."""
        return float(self.weights @ self.weights)

    @property
    def retained(self) -> float:
        """The share of a gene's variance left in its residuals: (n - rank) / n for equal weights."""
        return float(1 - self.weights @ (self.basis**2).sum(axis=1))

    @property
    def df(self) -> float:
        """Residual degrees of freedom, from the effective number of samples."""
        return round(self.retained / self.concentration, 9)


def residuals(block: Block, design: Design) -> Array:
    """Weighted residuals of whole genes: exactly 0 for a constant gene, not finite where a value is not."""
    offsets = centred(block, np.asarray(block[:, :1]))
    _project_out(offsets, np.sqrt(design.weights), frozen(design.basis.T))
    return offsets


@compiled
def _project_out(rows: Array, roots: Array, directions: Array) -> None:
    for gene in range(len(rows)):
        row, explained = rows[gene], 0.0
        for k in range(len(row)):
            row[k] *= roots[k]
        for place in range(len(directions)):
            direction = directions[place]
            coefficient = dot(row, direction)
            explained += coefficient * coefficient
            for k in range(len(row)):
                row[k] -= coefficient * direction[k]
        if dot(row, row) < EXPLAINED * explained:
            row[:] = 0


@compiled
def dot(a: Array, b: Array) -> float:
    total = 0.0
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


def row_squares(block: Array) -> Array:
    squares: Array = np.einsum("ij,ij->i", block, block)
    return squares


def inverse_root(squares: Array) -> Array:
    """The factors that give rows unit length, and leave rows of zeros as they are."""
    factors: Array = np.divide(1, np.sqrt(squares), out=np.zeros_like(squares), where=squares > 0)
    return factors


class Powers(NamedTuple):
    """What the shrinkage intensities need from residuals of unit length."""

    kurtosis: Array  # for each gene
    sample_squares: Array  # for each sample, summed over genes


def unit_powers(block: Array, scale: Array, weights: Array) -> Powers:
    powers = Powers(np.zeros(block.shape[0]), np.zeros(block.shape[1]))
    _sum_powers(frozen(block), frozen(scale), 1 / weights, *powers)
    return powers


@compiled
def _sum_powers(block: Array, scale: Array, inverse_weights: Array, kurtosis: Array, sample_squares: Array) -> None:
    for gene in range(block.shape[0]):
        total = 0.0
        for k in range(block.shape[1]):
            square = (block[gene, k] * scale[gene]) ** 2
            total += square * square * inverse_weights[k]
            sample_squares[k] += square
        kurtosis[gene] = total
