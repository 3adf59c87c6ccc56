"""From sample annotations to groups, pairs and models, with a message for each way in which that can fail."""

import warnings
from collections.abc import Hashable, Iterable, Sequence, Set
from typing import Any

import numpy as np
import pandas as pd

from xshrink import labels
from xshrink.blocks.plan import current_plan
from xshrink.kernels.arrays import Array
from xshrink.kernels.least_squares import Model


def group_codes(group: pd.Series, keep: Array) -> tuple[Array, pd.Index]:
    """Each sample's place among the sorted groups of the samples kept, or -1."""
    codes = np.full(len(group), -1)
    codes[keep], names = pd.factorize(group[keep], sort=True)
    return codes, pd.Index(np.asarray(names))


def contrast_sides(codes: Array, names: pd.Index, contrast: Any) -> tuple[Array, pd.Index]:
    """Codes 0 and 1 for the two sides, each of which is one group or several, and the sides' names."""
    pair = labels.as_list(contrast)
    if len(pair) != 2 or isinstance(contrast, Set):  # a set's order, and so the sign, changes from run to run
        raise ValueError(f"contrast must name two groups in order, as in ('treated', 'control'); got {contrast!r}.")
    first, second = map(labels.as_list, pair)
    if absent := [name for name in first + second if not isinstance(name, Hashable) or name not in names]:
        raise ValueError(
            f"No sample is in the group {labels.examples(absent)}. The groups are {labels.examples(names, 20)}."
        )
    if both := [name for name in first if name in second]:
        raise ValueError(f"contrast has {labels.examples(both)} on both sides. Name different groups.")
    sides = np.select([names.isin(first), names.isin(second)], [0, 1], -1)
    return np.where(codes >= 0, sides[codes], -1), pd.Index(["+".join(map(str, side)) for side in (first, second)])


def large_enough(codes: Array, names: pd.Index, n_sides: int, least: int) -> Array:
    """Which of the first ``n_sides`` groups can be tested against all other samples."""
    if len(names) < 2:
        found = f"only {labels.examples(names)}" if len(names) else "none"
        raise ValueError(f"A comparison needs two groups, and the labelled samples have {found}. Check the annotation.")
    sizes = np.bincount(codes + 1, minlength=len(names) + 1)[1:]
    large = np.minimum(sizes, sizes.sum() - sizes)[:n_sides] >= least
    if large.all():
        return np.asarray(large)
    small = sizes < least
    counted = labels.examples(zip(names[small].tolist(), sizes[small].tolist(), strict=True))
    cause = f"Each group needs at least {least} samples, and these (group, size) are too small: {counted}."
    if not large.any():
        pooling = " Groups of 2 can be compared with equal_variance=True." if sizes.min() == 2 else ""
        trait = " For a continuous trait, use xs.linear_model." if len(names) > 2 else ""
        raise ValueError(cause + pooling + trait)
    warnings.warn(f"{cause} Their results are NaN.", stacklevel=3)
    return np.asarray(large)


def complete_pairs(codes: Array, names: pd.Index, subjects: pd.Series) -> Array:
    """Which samples have a partner in the other group."""
    if len(names) > 2:
        raise ValueError(
            f"The pairing is ambiguous with {len(names)} groups. Name two of them as the contrast, "
            "or give the subjects as a covariate."
        )
    known = (codes >= 0) & labels.is_labelled(subjects)
    members = pd.DataFrame({"subject": subjects.to_numpy(), "side": codes})[known]
    if len(repeated := members[members.duplicated()]):
        side = repeated["side"].iloc[0]
        raise ValueError(
            f"The pairing is ambiguous: {labels.examples(repeated['subject'][repeated['side'] == side].unique())} "
            f"have more than one sample in the group {labels.examples(names[[side]])}. Combine those with "
            "xs.pseudobulk, or give the subjects as a covariate instead."
        )
    known[known] = members["subject"].duplicated(keep=False).to_numpy()
    if known.sum() < 6:
        raise ValueError(
            f"A paired test needs at least 3 pairs, and {known.sum() // 2} subject(s) have a sample in both groups. "
            "Check that paired_by names the subjects, not the samples."
        )
    return np.asarray(known)


def build_model(
    keep: Array,
    covariates: pd.DataFrame,
    *,
    sides: Array | None = None,
    n_sides: int = 1,
    columns: Array | None = None,
    contrasts: Array | None = None,
    terms: Sequence[Sequence[int]] = (),
) -> Model:
    """A model of the samples kept, for either their ``sides`` or ``contrasts`` of their (columns x samples).

    Among the covariates, numbers enter linearly and anything else as categories. The one with most levels is absorbed.
    """
    table = covariates[keep].infer_objects()
    numeric = np.array([pd.api.types.is_numeric_dtype(dtype) for dtype in table.dtypes], bool)
    factors = sorted((pd.factorize(column)[0] for _, column in table.loc[:, ~numeric].items()), key=np.max)
    numbers = labels.covariate_matrix(table.loc[:, numeric]).T
    numbers = numbers if columns is None else np.vstack([columns, numbers])
    own = [] if sides is None else [sides[keep]]
    codes, first = _cells([*own, *factors, *numbers], len(table))
    cells = np.full(len(keep), -1, np.int32)
    cells[keep] = codes

    levels = factors.pop()[first] if factors else None
    if levels is None and (sides is not None or table.shape[1]):
        levels = np.zeros(len(first))
    check_design_size(len(first), len(numbers) + sum(int(factor.max()) for factor in factors))
    rows = np.vstack([numbers[:, first], *(indicators(factor[first]).T for factor in factors)])
    contrasts = np.ones((1, 1)) if contrasts is None else contrasts
    contrasts = np.pad(contrasts, ((0, 0), (0, len(own) + len(rows) - contrasts.shape[1])))
    absorbed = None if levels is None else levels.astype(np.uint32)
    return Model(cells, rows, absorbed, contrasts, terms, own[0][first].astype(np.int32) if own else None, n_sides)


def indicators(codes: Array) -> Array:
    """Samples x levels but the first."""
    return np.asarray(np.equal.outer(codes, np.arange(1, codes.max() + 1)))


def check_design_size(n_rows: int, n_columns: int) -> None:
    size = 8 * n_rows * n_columns
    if size > 2**25 and size > current_plan().task_bytes // 2:
        raise MemoryError(
            f"The design has {n_columns:,} columns and {n_rows:,} distinct rows, which is too large for the memory "
            "budget. One categorical covariate may have any number of levels (except for the CAT score), but other "
            "terms need a column for each. Use fewer, or raise the budget with xs.set_options(memory=...)."
        )


def check_residual_df(df: float, n_samples: int) -> None:
    if df < 1:
        raise ValueError(
            f"The design uses all {n_samples} samples' degrees of freedom, so none is left to estimate variances. "
            "Use fewer terms or covariates, and check that numbers are not stored as text."
        )


def _cells(columns: Iterable[Array], n_samples: int) -> tuple[Array, Array]:
    """Each sample's cell, and each cell's first sample. Where few samples are alike, each is its own cell."""
    codes = np.zeros(n_samples, np.int64)
    for column in columns:
        codes = pd.factorize(codes * n_samples + pd.factorize(column)[0])[0]
        if codes.max() >= n_samples // 4:
            return np.arange(n_samples), np.arange(n_samples)
    return codes, np.unique(codes, return_index=True)[1]
