"""The covariance within classes, blended with a diagonal target, solved on the smaller side of the data."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from xshrink.blocks.panels import Panels
from xshrink.blocks.products import block_times, column_products, gram_of, sums_in_a_task, transposed_block_times
from xshrink.blocks.projection import sample_sums
from xshrink.blocks.reduce import summarise
from xshrink.blocks.residuals import ResidualReader
from xshrink.blocks.staging import in_columns
from xshrink.kernels.arrays import Array
from xshrink.kernels.classes import Classes, class_design, soft_path
from xshrink.kernels.design import Design, residuals
from xshrink.kernels.linear import soft, soft_products
from xshrink.kernels.sparse import Block
from xshrink.kernels.spectrum import Spectrum
from xshrink.kernels.storage import some_rows


class Scatter(ABC):
    """S, the covariance within the classes of one training set, with divisor n."""

    @abstractmethod
    def solve(self, alphas: Array, scale: Array | None) -> Array:
        """``(alpha S + (1 - alpha) T)^-1`` times the classes' offsets, as genes x (alphas x classes).

        T is ``diag(1 / scale^2)``, or the identity. A gene whose scale is 0 is left out.
        """

    @abstractmethod
    def spread(self, weights: Array, thresholds: Array) -> Array:
        """``b' S b`` for ``b = soft(weights[:, c], thresholds[c, t])``, for every c and t."""


def scatters(values: Any, classes: Array) -> Callable[[Array, Classes], Scatter]:
    """A maker of the scatter of any training set, given as a mask and its summary. The sets share what they can."""
    if not sums_in_a_task(min(values.shape)):
        return partial(_Blocked, values, classes)
    if values.shape[0] <= values.shape[1]:
        return partial(_GeneSide, _Products(in_columns(values), classes))
    n = values.shape[1]
    rows = Panels.of(values, partial(residuals, design=Design.of(np.ones(n), np.empty((n, 0)))))
    return partial(_SampleSide, _Grams(rows), classes)


class _Grams:
    """The centred data over the root of n, and its samples x samples products, of which the unscaled one is kept."""

    def __init__(self, rows: Panels) -> None:
        self.rows = rows
        self._plain: Array | None = None

    def __call__(self, scale: Array | None) -> Array:
        if scale is not None:
            return column_products(self.rows, scale)
        if self._plain is None:
            self._plain = column_products(self.rows, np.ones(self.rows.shape[0]))
        return self._plain


class _SampleSide(Scatter):
    """Offsets and residuals are combinations of samples, and so by Woodbury's identity are the solutions."""

    def __init__(self, grams: _Grams, classes: Array, train: Array, summary: Classes) -> None:
        self.grams, self.train = grams, np.flatnonzero(train)
        self.members = np.equal.outer(classes[train], np.arange(len(summary.counts))).astype(float)
        self.averages = self.members / np.maximum(summary.counts, 1)
        self.gain = len(train) / summary.n  # the rows are scaled for all samples

    def solve(self, alphas: Array, scale: Array | None) -> Array:
        gram = self.grams(scale)[np.ix_(self.train, self.train)] * self.gain
        contrasts = (self.averages - 1 / len(gram)) * self.members.any(axis=0)
        half = self._within(gram)
        values, vectors = Spectrum.of(self._within(half.T))
        values, vectors = values[values > 0], vectors[:, values > 0]
        along = vectors.T @ (half.T @ contrasts)
        rows = self.grams.rows
        combinations = np.zeros((rows.shape[1], len(alphas), contrasts.shape[1]))
        for place, alpha in enumerate(alphas):
            removed = vectors @ (along * (alpha / (1 - alpha + alpha * values))[:, None])
            combinations[self.train, place] = (contrasts - self._within(removed.T).T) / (1 - alpha)
        combinations = combinations.reshape(rows.shape[1], -1) * np.sqrt(rows.shape[1])
        solved = np.concatenate(rows.each(block_times, combinations, label="Solving"))
        return solved if scale is None else solved * scale[:, None] ** 2

    def spread(self, weights: Array, thresholds: Array) -> Array:
        products = self.grams.rows.total(_soft_products, weights, thresholds, label="Thresholding")
        squares: Array = (self._within(products[..., self.train]) ** 2).sum(axis=-1)
        return squares * self.gain

    def _within(self, rows: Array) -> Array:
        """Less the class means along the last axis, which holds the training samples."""
        centred: Array = rows - (rows @ self.averages) @ self.members.T
        return centred


class _Products:
    """Genes x genes sums of products within classes. Those of all samples are kept, and a fold's are taken out."""

    def __init__(self, values: Any, classes: Array) -> None:
        self.values, self.classes = values, classes
        self._whole: tuple[Array, Array] | None = None

    def __call__(self, train: Array, summary: Classes) -> Array:
        if self._whole is not None:
            means, whole = self._whole
            # What is left of a sum that has mostly cancelled is rounding noise.
            if ((summary.squares == 0) | (1e4 * summary.squares > whole.diagonal())).all():
                shifts = (summary.means - means) * np.sqrt(summary.counts)
                return np.asarray(whole - self._read(means, ~train) - shifts @ shifts.T)
        products = self._read(summary.means, train)
        if train.all():
            self._whole = summary.means, products
        return products

    def _read(self, means: Array, chosen: Array) -> Array:
        sums = summarise(self.values, partial(_cross, means), operator.add, None, per_sample=(self.classes, chosen))
        return np.asarray(sums.get("Correlating"))


class _GeneSide(Scatter):
    def __init__(self, products: _Products, train: Array, summary: Classes) -> None:
        self.offsets, self.informative = summary.around(summary.shares)[1], _informative(summary)
        varying = summary.squares > 0
        self.matrix = products(train, summary) * np.outer(varying, varying) / summary.n

    def solve(self, alphas: Array, scale: Array | None) -> Array:
        scale = (np.ones(len(self.matrix)) if scale is None else scale)[:, None]
        values, vectors = Spectrum.of(self.matrix * scale * scale.T)
        along = vectors.T @ (scale * self.offsets)
        solved = np.hstack([vectors @ (along / (1 - alpha + alpha * values)[:, None]) for alpha in alphas])
        return np.asarray(solved * scale * self.informative[:, None])

    def spread(self, weights: Array, thresholds: Array) -> Array:
        steps = (soft(weights, step) for step in thresholds.T)
        return np.column_stack([(kept * (self.matrix @ kept)).sum(axis=0) for kept in steps])


class _Blocked(Scatter):
    """When even the smaller side is large. Nothing is shared between training sets, and each alpha is factored anew."""

    def __init__(self, values: Any, classes: Array, train: Array, summary: Classes) -> None:
        self.values = values if train.all() else values[:, np.flatnonzero(train)]
        self.classes, self.summary = classes[train], summary
        self.centre, self.offsets = summary.around(summary.shares)

    def solve(self, alphas: Array, scale: Array | None) -> Array:
        (p, n), design = self.values.shape, class_design(self.classes)
        scale = np.ones(p) if scale is None else scale
        offsets = self.offsets * scale[:, None]
        if p <= n:
            gram = gram_of(ResidualReader(self.values, design, lambda _: None).by_sample(scale), np.ones(n))
            small = offsets
        else:
            rows = Panels.of(self.values, partial(residuals, design=design))
            gram = gram_of(rows, scale)
            small = rows.total(transposed_block_times, offsets * scale[:, None], label="Solving")
        solutions = []
        for alpha in alphas:
            identity, sign, matrix = gram.mix(1 - alpha, -1, p, p <= n)
            product = matrix.twice(small)
            if p > n:
                product = np.concatenate(rows.each(block_times, product, label="Solving")) * scale[:, None]
            solutions.append(identity * offsets + sign * product)
        return np.asarray(np.hstack(solutions) * (scale * _informative(self.summary))[:, None])

    def spread(self, weights: Array, thresholds: Array) -> Array:
        path = soft_path(self.centre, np.ones(len(weights)), weights, thresholds[None], np.zeros((1, 1, 1)))
        bands = sample_sums(
            self.values,
            partial(_first_two, path.products),
            thresholds.size,
            partial(_squares_within, path.products(self.summary.means, path.operand)),
            per_gene=[path.operand],
            per_sample=[self.classes],
            label="Thresholding",
        )
        return np.asarray(np.sum(bands, axis=0).reshape(-1, len(thresholds)).T / self.summary.n)


def _informative(summary: Classes) -> Array:
    """All but the constant genes, to which rounding in a factorisation must not give a coefficient."""
    return np.asarray((summary.squares > 0) | summary.around(summary.shares)[1].any(axis=1))


def _first_two(function: Callable[[Block, Array], Array], block: Block, operand: Array, _: Array) -> Array:
    return function(block, operand)


def _squares_within(class_means: Array, sums: Array, classes: Array) -> Array:
    return np.asarray(((sums - class_means[classes]) ** 2).sum(axis=0))


def _soft_products(block: Array, span: slice, weights: Array, thresholds: Array) -> Array:
    return soft_products(block, np.zeros(len(block)), np.ones(len(block)), weights[span], thresholds)


def _cross(means: Array, block: Block, classes: Array, chosen: Array) -> Array:
    within = np.asarray(some_rows(block.T, np.flatnonzero(chosen))) - means.T[classes[chosen]]
    return np.asarray(within.T @ within)
