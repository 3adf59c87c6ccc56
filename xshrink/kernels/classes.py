"""What the classifiers know of their classes, and the linear rules that they make of it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from xshrink.kernels.arrays import Array
from xshrink.kernels.design import Design
from xshrink.kernels.linear import centred_products, soft_products
from xshrink.kernels.moments import Moments
from xshrink.kernels.sparse import Block


class Classes(NamedTuple):
    """A training set in summary. A class may be empty, as one of a single sample is in some fold."""

    counts: Array
    means: Array  # genes x classes
    squares: Array  # each gene's sum of squares within classes
    fourths: Array

    @classmethod
    def of(cls, moments: Moments) -> "Classes":
        return cls(moments.weight[:, 0], moments.mean.T, moments.m2.sum(axis=0), moments.m4.sum(axis=0))

    @property
    def n(self) -> int:
        return round(float(self.counts.sum()))

    @property
    def df(self) -> int:
        """The degrees of freedom within classes; with none, all squares are 0 and any divisor serves."""
        return max(1, self.n - int(np.count_nonzero(self.counts)))

    @property
    def shares(self) -> Array:
        return self.counts / self.n

    @property
    def informative(self) -> Array:
        """The genes that set a typical variance: those that vary within classes, or else all.

        Were constant genes to count, a majority of them would make it 0, and undo the regularisation.
        """
        return self.squares > 0 if self.squares.any() else np.ones(len(self.squares), bool)

    def around(self, shares: Array) -> tuple[Array, Array]:
        """The mean of the class means by these shares, and their offsets from it: exactly 0 for a constant gene."""
        origin = self.means[:, self.counts.argmax()]
        gaps = self.means - origin[:, None]
        step = gaps @ shares
        return origin + step, np.where(self.counts > 0, gaps - step[:, None], 0)

    def of_genes(self, positions: Array) -> "Classes":
        return Classes(self.counts, self.means[positions], self.squares[positions], self.fourths[positions])


class Rule(NamedTuple):
    """Class scores ``(x - centre) @ coefficients + intercept``."""

    centre: Array
    coefficients: Array  # genes x classes
    intercept: Array


class Path(NamedTuple):
    """The rules of one training set at every point of a grid.

    ``products(block, operand)`` gives samples x (points x classes), and adds up over blocks of genes.
    """

    products: Callable[[Block, Array], Array]
    operand: Array  # one row for each gene
    intercepts: Array  # points x classes


def class_design(classes: Array) -> Design:
    """The design whose residuals are the samples less their class means."""
    return Design.of(np.ones(len(classes)), np.equal.outer(classes, np.unique(classes)[1:]).astype(float))


def log_shares(shares: Array) -> Array:
    with np.errstate(divide="ignore"):
        logs: Array = np.log(shares)
    return logs


def listed_path(rules: list[Rule]) -> Path:
    """A path of unrelated rules with one centre."""
    operand = np.column_stack([rules[0].centre, *(rule.coefficients for rule in rules)])
    return Path(_listed_products, operand, np.array([rule.intercept for rule in rules]))


def soft_path(centre: Array, scale: Array, weights: Array, thresholds: Array, intercepts: Array) -> Path:
    """A path with the coefficients ``scale * soft(weights, threshold)``.

    ``weights`` is genes x (settings x classes). ``thresholds`` and ``intercepts`` are (settings, classes, steps),
    and the path's points are settings x steps.
    """
    operand = np.column_stack([centre, scale, weights])
    return Path(partial(_soft_products, thresholds), operand, np.concatenate(intercepts.transpose(0, 2, 1)))


def _listed_products(block: Block, operand: Array) -> Array:
    return centred_products(block, operand[:, 0], operand[:, 1:])


def _soft_products(thresholds: Array, block: Block, operand: Array) -> Array:
    products = soft_products(block, operand[:, 0], operand[:, 1], operand[:, 2:], np.concatenate(thresholds))
    return products.reshape(*thresholds.shape, -1).transpose(3, 0, 2, 1).reshape(block.shape[1], -1)
