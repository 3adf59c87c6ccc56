"""The context likelihood of relatedness: each value judged against the rows of both its genes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from xshrink.kernels.arrays import Array
from xshrink.kernels.jit import compiled
from xshrink.kernels.measure import Measure


@dataclass
class ContextLikelihood(Measure[tuple[Any, Array]]):
    inner: Measure[Any]
    mean: Array
    scale: Array

    def prepare(self, block: Array, genes: Array) -> tuple[Any, Array]:
        return self.inner.prepare(block, genes), genes.astype(np.int64)

    def tile(self, left: tuple[Any, Array], right: tuple[Any, Array]) -> Array:
        values, rows, columns = self.inner.tile(left[0], right[0]), left[1], right[1]
        _score(values, rows, self.mean[rows], self.scale[rows], columns, self.mean[columns], self.scale[columns])
        return values


@compiled
def _score(values: Array, rows: Array, mean: Array, scale: Array, columns: Array, means: Array, scales: Array) -> None:
    for i in range(values.shape[0]):
        gene, own_mean, own_scale = rows[i], mean[i], scale[i]
        for j in range(values.shape[1]):
            strength = abs(values[i, j])
            a, b = max(strength - own_mean, 0.0) * own_scale, max(strength - means[j], 0.0) * scales[j]
            values[i, j] = 0.0 if gene == columns[j] else np.sqrt(a * a + b * b)
