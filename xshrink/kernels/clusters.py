"""The two numbers that Bock's factor needs of a cluster's covariance V, from the smaller side of its members."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.linalg

from xshrink.kernels.arrays import Array, cached_spans, total
from xshrink.kernels.design import inverse_root, row_squares
from xshrink.kernels.jit import compiled
from xshrink.kernels.shrinkage import correlation_intensity, shrunk_variances
from xshrink.kernels.spectrum import leading_eigenpair

LEAST_SHRINKAGE = 1e-8  # residuals of one degree of freedom give an estimate of 0, and no inverse
FEWEST = 3  # members, below which no shrinkage intensity can be estimated
_SINGULAR = 1e-10  # a feature that has no more of its variance left, given the others, depends on them
SMALL = 64  # up to this size, all eigenvalues cost less than an iteration for one

Pieces = Callable[[], Iterable[Array]]


class Shape(NamedTuple):
    """A cluster whose items have been centred on the overall mean."""

    mean: Array
    dimension: float = np.nan  # tr V / (largest eigenvalue of V)
    distance: float = np.nan  # mean' V^-1 mean
    axis: Array | None = None  # V's leading eigenvector, from which the next search for it can start


def diagonal_shape(mean: Array, squares: Array, fourths: Array, count: int) -> Shape:
    """With V the diagonal of the shrinkage covariance, given each feature's sums of centred powers."""
    if count < FEWEST or not squares.any():
        return Shape(mean)
    variances = _variances(squares, fourths, count)
    return Shape(mean, variances.sum() / variances.max(), float(np.sum((mean * inverse_root(variances)) ** 2)))


def own_shape(scatter: Array, mean: Array, count: int, start: Array | None) -> Shape | None:
    """With V the members' own covariance, given its sums of products; None if that is singular."""
    if count <= len(mean):
        return None
    try:
        root = _cholesky(scatter)
    except np.linalg.LinAlgError:
        return None
    if (root.diagonal() ** 2 <= _SINGULAR * scatter.diagonal()).any():
        return None
    return _dense_shape(mean, scatter, root, mean * np.sqrt(count - 1), start)


def tall_shape(residuals: Pieces, mean: Array, count: int, start: Array | None) -> Shape:
    """From pieces of the members x features residuals. V is their covariance, shrunken only if it is singular."""
    matrix = total(piece.T @ piece for piece in residuals())
    if (shape := own_shape(matrix, mean, count, start)) is not None:
        return shape
    squares = matrix.diagonal().copy()
    if not squares.any():
        return Shape(mean)
    scale, fourths, sample_fourths = inverse_root(squares), np.zeros(len(mean)), 0.0
    for piece in residuals():
        squared = piece**2
        fourths += row_squares(squared.T)
        sample_fourths += np.sum((squared @ scale**2) ** 2)
    matrix *= np.outer(scale, scale)
    matrix *= 1 - _intensity(matrix, sample_fourths, squares, fourths, count)
    np.fill_diagonal(matrix, 1)
    root, variances = _cholesky(matrix), _variances(squares, fourths, count)
    matrix *= np.outer(np.sqrt(variances), np.sqrt(variances))
    return _dense_shape(mean, matrix, root, mean * inverse_root(variances), start)


def _dense_shape(mean: Array, matrix: Array, root: Array, offset: Array, start: Array | None) -> Shape:
    """``matrix`` is a multiple of V, and ``root^-1 offset`` is the whitened mean."""
    whitened = scipy.linalg.solve_triangular(root, offset, lower=True, check_finite=False)
    if len(mean) <= SMALL:
        largest, axis = np.linalg.eigvalsh(matrix)[-1], None
    else:
        largest, axis = leading_eigenpair(partial(_symmetric_times, matrix), len(mean), start)
    return Shape(mean, matrix.trace() / largest, whitened @ whitened, axis)


def wide_shape(residuals: Pieces, mean: Array, count: int, start: Array | None) -> Shape:
    """From consecutive pieces of the features x members residuals, with no more members than features.

    V is then singular, so it is the shrinkage covariance: a diagonal plus a low rank.
    """
    gram, powers, ends = np.zeros((count, count)), [], [0]
    for piece in residuals():
        ends.append(ends[-1] + len(piece))
        for span in cached_spans(piece.shape, least=512):
            squares = row_squares(piece[span])
            unit = piece[span] * inverse_root(squares)[:, None]
            gram += unit.T @ unit
            powers.append((squares, row_squares(np.square(piece[span], out=unit))))
    squares, fourths = map(np.concatenate, zip(*powers, strict=True))
    if not squares.any():
        return Shape(mean)
    scale, variances = inverse_root(squares), _variances(squares, fourths, count)
    shrinkage = _intensity(gram, np.sum(gram.diagonal() ** 2), squares, fourths, count)

    def to_members(vector: Array) -> Array:
        return total(part @ piece for part, piece in zip(np.split(vector, ends[1:-1]), residuals(), strict=True))

    standardised, ridge = mean * inverse_root(variances), np.where(squares > 0, shrinkage, 1)
    along = to_members(standardised * scale)
    explained = along @ np.linalg.solve((1 - shrinkage) * gram + shrinkage * np.eye(count), along)
    distance = standardised @ (standardised / ridge) - explained * (1 - shrinkage) / shrinkage
    gain, diagonal = np.sqrt((1 - shrinkage) * variances) * scale, ridge * variances

    def times(vector: Array) -> Array:
        members = to_members(gain * vector)
        return np.asarray(diagonal * vector + gain * np.concatenate([piece @ members for piece in residuals()]))

    largest, axis = (variances.max(), None) if shrinkage == 1 else leading_eigenpair(times, len(mean), start)
    return Shape(mean, variances.sum() / largest, distance, axis)


def _variances(squares: Array, fourths: Array, count: int) -> Array:
    return shrunk_variances(squares / count, fourths / count, 1 / count, 1 - 1 / count).estimate


def _intensity(gram: Array, sample_fourths: float, squares: Array, fourths: Array, count: int) -> float:
    """Schäfer and Strimmer's intensity for correlations, from either Gram matrix of the unit-length residuals."""
    varying, fourth = int(np.count_nonzero(squares)), count * (sample_fourths - fourths @ inverse_root(squares) ** 4)
    return max(correlation_intensity(varying, float(np.vdot(gram, gram)), fourth, 1 / (count - 1)), LEAST_SHRINKAGE)


@compiled
def _cholesky(matrix: Array) -> Array:
    """NumPy's own holds the GIL, so clusters would wait for each other."""
    return np.linalg.cholesky(matrix)


@compiled
def _symmetric_times(matrix: Array, vector: Array) -> Array:
    """Reads half the matrix, which then stays in cache."""
    product = np.zeros(len(vector))
    for i in range(len(vector)):
        row, weight, total = matrix[i], vector[i], 0.0
        for j in range(i):
            total += row[j] * vector[j]
            product[j] += row[j] * weight
        product[i] = total + row[i] * weight
    return product
