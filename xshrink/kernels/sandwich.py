"""The variance of a test's estimate if each sample has its own, for genes whose few values may decide that test."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xshrink.kernels.arrays import Array
from xshrink.kernels.design import inverse_root, row_squares

_MARGIN = 1.5  # up to this excess over the pooled variance, a count's tail is still close to the normal one


class Hypotheses(NamedTuple):
    """A model's effects and terms, in the coordinates of its orthonormal directions."""

    loadings: Array  # effects x coordinates
    bases: Sequence[Array]  # for each term, coordinates x its effects, orthonormal


class Sandwich:
    """The sandwich variances of some hypotheses, over the cells in which the model has these directions."""

    def __init__(self, hypotheses: Hypotheses, directions: Array) -> None:
        self._bases, self._directions = hypotheses.bases, directions
        self._influence = (hypotheses.loadings @ directions) ** 2
        self.count = len(self._influence) + len(self._bases)

    def of(self, squares: Array, coordinates: Array) -> Array:
        """A row for each effect and then each term, from genes x cells of summed squared residuals.

        A term is taken in the direction in which the gene departs from it, which does not depend on how the term is
        coded. One with a single effect is left at 0, since that effect's row serves.
        """
        rows = np.zeros((self.count, len(squares)))
        rows[: len(self._influence)] = self._influence @ squares.T
        for row, basis in zip(rows[len(self._influence) :], self._bases, strict=True):
            if basis.shape[1] > 1:
                along = coordinates @ basis
                unit = along * inverse_root(row_squares(along))[:, None]
                row[:] = np.vecdot((unit @ basis.T @ self._directions) ** 2, squares)
        return rows


def inflation(sandwich: Array, pooled: Array) -> Array:
    """The factor on a pooled variance that keeps a few values from deciding a test; at least 1."""
    return np.asarray(np.fmax(1, sandwich / np.where(pooled > 0, _MARGIN * pooled, np.inf)))
