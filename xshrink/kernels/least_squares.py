"""One linear model fitted to many genes, each on the values that it has."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xshrink.kernels.arrays import Array, cached_spans
from xshrink.kernels.design import EXPLAINED, row_squares
from xshrink.kernels.jit import compiled, frozen
from xshrink.kernels.moderation import Spread, Variance
from xshrink.kernels.moments import Moments, block_moments, moved
from xshrink.kernels.sandwich import Hypotheses, Sandwich, guards
from xshrink.kernels.sparse import Block
from xshrink.kernels.storage import centred, sliceable_by_row

_DEPENDENT = 1e-9  # a singular value this small, among columns of unit length, is rounding


@dataclass(frozen=True)
class Model:
    """A design, held for its cells: the sets of samples that share a row.

    The ``levels`` of one factor are absorbed, which costs no columns however many there are. With
    ``sides``, there is one fit for each of the first ``n_sides`` of them, whose indicator leads the columns.
    """

    cells: Array  # for each sample; -1 is left out
    columns: Array  # columns x cells
    levels: Array | None
    contrasts: Array  # effects x columns
    terms: Sequence[Sequence[int]] = ()  # effects that are tested together
    sides: Array | None = None
    n_sides: int = 1

    @property
    def sizes(self) -> Array:
        return np.bincount(self.cells + 1)[1:].astype(float)

    def projection(self, side: int, weights: Array | None = None) -> "Projection":
        """The fit to a gene with this many values in each cell; by default, all."""
        weights = self.sizes if weights is None else weights
        columns = self.columns if self.sides is None else np.vstack([self.sides == side, self.columns])
        columns = columns.astype(float) if self.levels is None else columns - columns[:, :1].astype(float)
        lengths = np.sqrt(np.einsum("ij,ij,j->i", columns, columns, weights))
        lengths[lengths == 0] = 1
        columns /= lengths[:, None]
        level_sizes = np.zeros(0) if self.levels is None else np.bincount(self.levels, weights)
        if self.levels is not None:
            _subtract_level_means(columns, frozen(self.levels, np.uint32), frozen(weights), level_sizes)
        _, sizes, axes = np.linalg.svd(np.linalg.qr((columns * np.sqrt(weights)).T, mode="r"), full_matrices=False)
        axes, sizes = axes[sizes > _DEPENDENT], sizes[sizes > _DEPENDENT]
        contrasts = self.contrasts / lengths
        loadings = contrasts @ axes.T
        unseen = np.abs(contrasts - loadings @ axes).max(axis=1) > 1e-6 * np.abs(contrasts).max(axis=1)
        loadings[unseen] = np.nan
        directions = (axes / sizes[:, None]) @ columns
        return Projection(self, weights, level_sizes, directions, loadings / sizes, ~unseen)


class Fit(NamedTuple):
    """Genes are the last axis. An effect's variance is ``unscaled`` times the gene's."""

    effect: Array
    unscaled: Array
    term_squares: Array
    inflation: Array  # of the variance of each effect and then each term, if the gene is rare
    most_df: Array  # of the same tests
    n_residuals: Array
    df: Array
    m2: Array
    m4: Array

    @property
    def spread(self) -> Spread:
        return Spread(self.n_residuals, self.df, self.m2, self.m4)

    def guarded(self, variance: Variance, tests: int | slice, rare: Array) -> Variance:
        """The variance that keeps a rare gene's few values from deciding these of the effects and terms."""
        df = np.minimum(variance.df, np.where(rare, self.most_df[tests], np.inf))
        return Variance(variance.estimate * np.where(rare, self.inflation[tests], 1), df, variance.shrinkage)


@dataclass
class Projection:
    """Orthonormal ``directions`` under the weights, and each effect's ``loadings`` on a gene's coordinates."""

    model: Model
    weights: Array
    level_sizes: Array
    directions: Array
    loadings: Array
    estimable: Array

    def __post_init__(self) -> None:
        self.df = self.weights.sum() - np.count_nonzero(self.level_sizes) - len(self.directions)
        self.constant = self.directions @ self.weights  # the coordinates of a gene that is 1 everywhere
        self._empty = np.flatnonzero(self.weights == 0)
        bases = [np.linalg.qr(np.nan_to_num(self.loadings[list(term)]).T)[0] for term in self.model.terms]
        self.hypotheses = Hypotheses(self.loadings, bases)
        self._sandwich = Sandwich(self.hypotheses, self.directions, self.weights)
        absorbs = self.model.levels is not None
        self.has_intercept = absorbs or self.weights @ (1 - self.constant @ self.directions) ** 2 < _DEPENDENT

    def measure(self, means: Array, origin: Array, within: Sequence[Array]) -> tuple[Array, Array]:
        """What ``finish`` takes, from genes x cells of means and, for cells of several samples, of m2, m3 and m4."""
        residuals = centred(means, origin[:, None])
        residuals[:, self._empty] = 0
        weights = frozen(self.weights)
        if self.model.levels is not None:
            _subtract_level_means(residuals, frozen(self.model.levels, np.uint32), weights, self.level_sizes)
        coordinates = (residuals * weights if within else residuals) @ self.directions.T
        residuals -= coordinates @ self.directions
        return coordinates, residual_sums(residuals, weights, within, coordinates, self._sandwich)

    def origin(self, overall: Moments) -> Array:
        """What is taken from each gene first, so that an offset does no harm."""
        return overall.mean if self.has_intercept else np.zeros(len(overall.mean))

    def finish(self, coordinates: Array, sums: Array, overall: Moments) -> Fit:
        """From the coordinates of genes less their origin, and their ``residual_sums``."""
        if self.model.levels is None:
            coordinates = coordinates + np.outer(self.origin(overall), self.constant)
        known = np.where(self.estimable, 1, np.nan)[:, None]
        squares = np.full((len(self.model.terms), len(coordinates)), np.nan)
        for row, term, basis in zip(squares, self.model.terms, self.hypotheses.bases, strict=True):
            if self.estimable[list(term)].all():
                row[:] = row_squares(coordinates @ basis)
        exact = sums[0] <= EXPLAINED * (overall.m2 + 1e-4 * overall.weight * overall.mean**2)
        ones = np.ones(len(coordinates))
        count = self.weights.sum() - np.count_nonzero(self.level_sizes == 1)  # a lone sample leaves no residual
        unscaled = known * np.outer((self.loadings**2).sum(axis=1), ones)
        effect = known * (self.loadings @ coordinates.T)
        m2, m4 = np.where(exact, 0, sums[:2])
        factors, most_df = guards(sums[2:], np.vstack([unscaled, np.ones(squares.shape)]), m2 / max(self.df, 1))
        for place, term in enumerate(self.model.terms, len(effect)):
            if len(term) == 1:
                factors[place], most_df[place] = factors[term[0]], most_df[term[0]]
        return Fit(effect, unscaled, squares, factors, most_df, count * ones, self.df * ones, m2, m4)


def fit_block(block: Block, model: Model, overall: Moments) -> list[Fit]:
    """Fit whole genes, dense or sparse, given their moments over all samples in use."""
    block = sliceable_by_row(block)
    sizes, used = model.sizes, np.flatnonzero(model.cells >= 0)

    def tiles() -> Iterator[tuple[slice, Array, Array | None, Sequence[Array]]]:
        for span in cached_spans((len(block), len(sizes))):
            if len(sizes) < len(used):
                yield span, *_by_gene(block_moments(block[span], model.cells, np.ones(block.shape[1]), len(sizes)))
                continue
            values = np.asarray(block[span])
            values = values if len(used) == block.shape[1] else values.take(used, axis=1)
            yield span, values, ~np.isnan(values) if (overall.weight[span] < len(used)).any() else None, ()

    return [_fit_tiles(model.projection(side, sizes), side, tiles(), overall) for side in range(model.n_sides)]


def fit_cells(moments: Moments, model: Model, overall: Moments) -> list[Fit]:
    """Fit genes from their moments within the model's cells."""
    tile = slice(None), *_by_gene(moments)
    return [_fit_tiles(model.projection(side), side, iter([tile]), overall) for side in range(model.n_sides)]


def residual_sums(
    residuals: Array, weights: Array, within: Sequence[Array], coordinates: Array, sandwich: Sandwich
) -> Array:
    """Rows of each gene's sums of squared and of fourth powers, and then its sandwiches.

    The residuals are overwritten.
    """
    sums = np.zeros((2 + sandwich.count, len(residuals)))
    if within:
        m2, m3, m4 = map(frozen, within)
        _square_cells(residuals, weights, m2, m3, m4, sums)
    else:
        _square(residuals, weights, sums)
    sums[2:] = sandwich.of(residuals, coordinates)
    return sums


def _by_gene(moments: Moments) -> tuple[Array, Array, Sequence[Array]]:
    return moments.mean.T, moments.weight.T, (moments.m2.T, moments.m3.T, moments.m4.T)


def _fit_tiles(
    complete: Projection,
    side: int,
    tiles: Iterator[tuple[slice, Array, Array | None, Sequence[Array]]],
    overall: Moments,
) -> Fit:
    """Fit each tile as if it were complete, then once more for each pattern of gaps."""
    origin, measured, with_gaps = complete.origin(overall), [], []
    with np.errstate(invalid="ignore", over="ignore"):  # infinite values are refused afterwards
        for span, means, counts, within in tiles:
            measured.append(complete.measure(means, origin[span], within))
            for rows, weights in _gaps(counts, complete.weights):
                genes, own = np.add(rows, span.start or 0), complete.model.projection(side, weights)
                some = Moments(*(field[genes] for field in overall))
                found = own.measure(means[rows], own.origin(some), [part[rows] for part in within])
                with_gaps.append((genes, own.finish(*found, some)))
        coordinates, sums = zip(*measured, strict=True)
        fit = complete.finish(np.vstack(coordinates), np.hstack(sums), overall)
    for genes, part in with_gaps:
        for field, values in zip(fit, part, strict=True):
            field[..., genes] = values
    return fit


def _gaps(counts: Array | None, sizes: Array) -> Iterator[tuple[list[int], Array]]:
    if counts is None:
        return
    patterns: dict[bytes, list[int]] = {}
    for gene in np.flatnonzero((counts != sizes).any(axis=1)).tolist():
        patterns.setdefault(counts[gene].tobytes(), []).append(gene)
    for rows in patterns.values():
        yield rows, counts[rows[0]].astype(float)


@compiled
def _subtract_level_means(rows: Array, levels: Array, weights: Array, level_sizes: Array) -> None:
    means = np.empty(len(level_sizes))
    for gene in range(len(rows)):
        row = rows[gene]
        means[:] = 0
        if len(means) == 1:  # a plain sum, which vectorises
            total = 0.0
            for k in range(len(row)):
                total += weights[k] * row[k]
            means[0] = total
        else:
            for k in range(len(row)):
                means[levels[k]] += weights[k] * row[k]
        for level in range(len(means)):
            means[level] /= max(level_sizes[level], 1.0)
        for k in range(len(row)):
            row[k] = row[k] - means[levels[k]] if weights[k] > 0 else 0.0


@compiled
def _square(residuals: Array, weights: Array, sums: Array) -> None:
    for gene in range(len(residuals)):
        second = fourth = 0.0
        for k in range(len(weights)):
            square = residuals[gene, k] * residuals[gene, k]
            residuals[gene, k] = weights[k] * square
            second += weights[k] * square
            fourth += weights[k] * square * square
        sums[0, gene], sums[1, gene] = second, fourth


@compiled
def _square_cells(residuals: Array, weights: Array, m2: Array, m3: Array, m4: Array, sums: Array) -> None:
    for gene in range(len(residuals)):
        for k in range(len(weights)):
            second, _, fourth = moved(weights[k], m2[gene, k], m3[gene, k], m4[gene, k], residuals[gene, k])
            residuals[gene, k] = second
            sums[0, gene] += second
            sums[1, gene] += fourth
