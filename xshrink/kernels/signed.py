"""Inner products in which each column has its own sign."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from xshrink.kernels.arrays import Array
from xshrink.kernels.jit import frozen
from xshrink.kernels.measure import TIE, InnerProduct, Measure, ScaledRows, Screen


def signed_product(scale: Array, diagonal: Array, sign: float | Array, tie: float = TIE) -> Measure[Any]:
    """``InnerProduct``, with one sign or one for each column."""
    signs = np.atleast_1d(sign)
    if signs.min() >= 0 or signs.max() <= 0:
        return InnerProduct(scale, diagonal, -1.0 if signs.min() < 0 else 1.0, tie)
    return _SignedProduct(InnerProduct(scale, diagonal, 1.0, tie), signs.astype(np.float32), tie)


@dataclass
class _SignedProduct(Measure[ScaledRows]):
    inner: InnerProduct
    signs: Array
    tie: float

    def prepare(self, block: Array, genes: Array) -> ScaledRows:
        return self.inner.prepare(block, genes)

    def tile(self, left: ScaledRows, right: ScaledRows) -> Array:
        return self.inner.tile(self._flipped(left), right)

    def screen(self, left: ScaledRows, right: ScaledRows) -> Screen | None:
        return self.inner.screen(left._replace(single=left.single * self.signs), right)

    def pairs(self, left: ScaledRows, right: ScaledRows, rows: Array, columns: Array) -> Array:
        return self.inner.pairs(self._flipped(left), right, rows, columns)

    def _flipped(self, side: ScaledRows) -> ScaledRows:
        return side._replace(rows=frozen(side.rows * self.signs))
