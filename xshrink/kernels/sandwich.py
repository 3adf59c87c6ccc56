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
    """The sandwich variances of some hypotheses, over cells of these sizes in which the model has these directions."""

    def __init__(self, hypotheses: Hypotheses, directions: Array, sizes: Array) -> None:
        self._bases, self._directions, self._sizes = hypotheses.bases, directions, sizes
        self._influence = (hypotheses.loadings @ directions) ** 2
        self._concentration = self._influence**2 @ sizes
        self.count = 2 * (len(self._influence) + len(self._bases))

    def of(self, squares: Array, coordinates: Array) -> Array:
        """A row for each effect and then each term, from genes x cells of summed squared residuals.

        As many rows follow with the sums of the fourth powers of the samples' weights in each. A term is taken in the
        direction in which the gene departs from it, which does not depend on how the term is coded. One with a single
        effect is left at 0, since that effect's rows serve.
        """
        rows, n_effects = np.zeros((2, self.count // 2, len(squares))), len(self._influence)
        rows[0, :n_effects], rows[1, :n_effects] = self._influence @ squares.T, self._concentration[:, None]
        for place, basis in enumerate(self._bases, n_effects):
            if basis.shape[1] > 1:
                along = coordinates @ basis
                influence = (along * inverse_root(row_squares(along))[:, None] @ basis.T @ self._directions) ** 2
                rows[:, place] = np.vecdot(influence, squares), influence**2 @ self._sizes
        return rows.reshape(self.count, -1)


def guards(rows: Array, unscaled: Array, pooled: Array) -> tuple[Array, Array]:
    """What keeps a few values from deciding a test: a factor on its variance, and a limit on its degrees of freedom.

    The limit is the effective number of samples less 1: of a small group against a large one, only the small counts.
    ``rows`` are those of ``Sandwich.of``.
    """
    sandwich, fourths = np.split(rows, 2)
    factors = np.fmax(1, sandwich / np.where(unscaled * pooled > 0, _MARGIN * unscaled * pooled, np.inf))
    return factors, np.where(fourths > 0, np.fmax(1, (unscaled * inverse_root(fourths)) ** 2 - 1), np.inf)
