"""Passes over blocks of samples, each turned into the weighted residuals of all genes."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from xshrink.blocks.arrays import as_lazy, blockwise, is_lazy
from xshrink.blocks.panels import Panels
from xshrink.blocks.plan import current_plan
from xshrink.blocks.reduce import gene_moments, summarise
from xshrink.blocks.staging import in_columns
from xshrink.kernels.arrays import Array, cached_spans
from xshrink.kernels.design import EXPLAINED, Design, row_squares
from xshrink.kernels.sparse import Block
from xshrink.kernels.storage import centred, sliceable_by_row


class ResidualReader:
    """Reads once for the means, and twice more if there are covariates; it keeps no block."""

    def __init__(self, values: Any, design: Design, refuse: Callable[[Array], None]) -> None:
        moments = gene_moments(values, weights=design.weights).get("Reading")
        self.second = moments.m2[0]  # each gene's weighted mean squared residual
        refuse(~np.isfinite(self.second) | (moments.weight[0] < 1 - 1e-9))  # misses a gap of next to no weight
        self._values, self._design, self._mean = in_columns(values), design, moments.mean[0]
        self._coefficients = np.zeros((len(self._mean), 0))
        if design.basis.shape[1] > 1:
            self._coefficients = self.total(_coefficients, "Fitting covariates")
            left = self.total(_squares, "Removing covariates")
            self.second = np.where(left > EXPLAINED * self.second, left, 0)

    def total(self, function: Callable[..., Any], label: str, merge: Callable[..., Any] = operator.add) -> Any:
        """Merge ``function(residuals, weights, basis)`` over all blocks."""
        visit = partial(_with_residuals, function, self._mean, self._coefficients)
        return summarise(self._values, visit, merge, None, per_sample=self._per_sample).get(label)

    def by_sample(self, scale: Array) -> Panels:
        """Samples x genes: the residuals times each gene's scale."""
        values = self._values
        if not is_lazy(values):
            values = as_lazy(values, (-1, current_plan().block_rows(8 * values.shape[0])))
        visit = partial(_with_residuals, partial(_scaled, scale), self._mean, self._coefficients)
        return Panels.of(blockwise(visit, values, per_sample=self._per_sample, meta=np.empty((0, 0))).T)

    @property
    def _per_sample(self) -> tuple[Array, Array]:
        return self._design.weights, self._design.basis


def _with_residuals(
    function: Callable[..., Any], mean: Array, coefficients: Array, block: Block, weights: Array, basis: Array
) -> Any:
    block, offsets, roots = sliceable_by_row(block), np.empty(block.shape), np.sqrt(weights)
    for span in cached_spans(block.shape, least=32):
        np.multiply(centred(block[span], mean[span, None]), roots, out=offsets[span])
        if coefficients.size:
            offsets[span] -= coefficients[span] @ basis.T
    return function(offsets, weights, basis)


def _coefficients(block: Array, _: Array, basis: Array) -> Array:
    return block @ basis


def _squares(block: Array, *_: Array) -> Array:
    return row_squares(block)


def _scaled(scale: Array, block: Array, *_: Array) -> Array:
    block *= scale[:, None]
    return block
