"""Frequencies and entropies of counts, whose cells lie along the last axis."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from xshrink.kernels.arrays import Array, cached_spans
from xshrink.kernels.shrinkage import blend, intensity
from xshrink.kernels.sparse import Block, SparseBlock
from xshrink.kernels.storage import along_stored, sliceable_by_row, stored_values

ENTROPY_METHODS = (
    "shrinkage",
    "maximum_likelihood",
    "miller_madow",
    "chao_shen",
    "jeffreys",
    "laplace",
    "schurmann_grassberger",
    "minimax",
)
_ALONG_LAST = partial(np.sum, axis=-1, keepdims=True)


def checked_counts(counts: Array) -> Array:
    if not 0 <= counts.min(initial=0) <= counts.max(initial=0) < np.inf:
        raise ValueError(
            "counts must be finite and 0 or more. Give counts, not their logs; fillna(0) fills empty cells."
        )
    return counts


def shrunk_frequencies(
    counts: Array, target: Any = None, shrinkage: float | None = None, add_up: Callable[[Array], Array] = _ALONG_LAST
) -> tuple[Array, Array]:
    """Frequencies pulled toward a target, by default the uniform one, and their intensity.

    Without any count they are the target (Hausser and Strimmer 2009). ``add_up`` sums over the cells and keeps their
    axes, as the intensity does. All else goes cell by cell, so any array that acts like NumPy's will do.
    """
    total, toward = add_up(counts), 1 / counts.shape[-1] if target is None else target
    observed = np.where(total == 0, toward, counts / np.where(total > 0, total, np.nan))
    weight = _intensity(total, add_up(observed**2), add_up((observed - toward) ** 2), shrinkage)
    return blend(observed, toward, weight), weight


def block_entropy(block: Block, method: str, shrinkage: float | None) -> Array:
    """``estimated_entropy`` of each of the whole rows of a block."""
    block = sliceable_by_row(block)
    parts = (block[span] for span in cached_spans((len(block), stored_values(block).size // max(1, len(block)))))
    found = (estimated_entropy(partial(cell_sums, part), block.shape[1], method, shrinkage) for part in parts)
    return np.concatenate([np.empty(0), *found])


def estimated_entropy(sums: Callable[..., Array], cells: int, method: str, shrinkage: float | None) -> Array:
    """Entropies in nats, given a function that adds up over the cells as ``cell_sums`` does.

    Without any count, only the methods with a prior or a target have an answer.
    """
    total = sums(checked_counts)
    if method == "chao_shen":
        singletons = np.minimum(sums(partial(np.equal, 1)), np.maximum(total - 1, 0))
        return sums(_covered_surprise, 1 - _share(singletons, total), total)
    if method == "shrinkage":
        squares = _share(sums(np.square), total**2)
        weight = np.where(total > 0, _intensity(total, squares, squares - 1 / cells, shrinkage), 1)
    else:  # a prior of so many counts in all is the uniform target with a fixed intensity
        fixed = {"jeffreys": cells / 2, "laplace": cells, "schurmann_grassberger": 1}.get(method, 0)
        prior = np.sqrt(total) if method == "minimax" else fixed
        weight = _share(prior, total + prior)
    with np.errstate(divide="ignore"):  # the two parts of ``blend``, which spares a pass over the cells
        entropy = 0 - sums(_shrunk_term, np.where(total > 0, total, 1) / (1 - weight), weight / cells)
    if method == "miller_madow":
        entropy += _share(sums(np.sign) - 1, 2 * total)
    return entropy


def cell_sums(counts: Block, term: Callable[..., Array], *per_row: Array) -> Array:
    """Each row's sum of ``term(count, *per_row)``. The empty cells of a sparse row are taken as one."""
    terms = term(np.asarray(stored_values(counts), np.float64), *(along_stored(counts, a, axis=0) for a in per_row))
    if not isinstance(counts, SparseBlock):
        return np.asarray(terms.sum(axis=1))
    if (empty := term(np.zeros(len(counts)), *per_row)).any():
        terms = terms - along_stored(counts, empty, axis=0)
    return np.asarray(counts.with_stored(terms).matrix.sum(axis=1) + counts.shape[1] * empty)


def _intensity(total: Array, squares: Array, distance: Array, shrinkage: float | None) -> Array:
    """From the sums of the squared frequencies, and of their squared distances to the target."""
    if shrinkage is not None:
        return np.full(total.shape, float(shrinkage))
    return np.asarray(intensity(1 - squares, (total - 1) * distance))


def _shrunk_term(count: Array, divisor: Array, floor: Array) -> Array:
    frequency = count / divisor
    frequency += floor
    return _f_log_f(frequency)


def _f_log_f(frequency: Array) -> Array:
    terms = frequency + np.finfo(float).tiny  # so that 0 log 0 is 0
    np.log(terms, out=terms)
    terms *= frequency
    return terms


def _covered_surprise(count: Array, coverage: Array, total: Array) -> Array:
    covered = _share(count, total) * coverage
    return np.asarray(0 - _f_log_f(covered) / np.where(covered == 0, 1, 1 - (1 - covered) ** total))


def _share(part: Array | float, whole: Array) -> Array:
    return np.asarray(part / np.where(whole > 0, whole, np.nan))
