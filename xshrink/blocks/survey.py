"""Summaries of every gene and totals of every sample, from one read."""

from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from xshrink.blocks.arrays import is_lazy
from xshrink.blocks.reduce import summarise
from xshrink.kernels.arrays import Array
from xshrink.kernels.sparse import Block
from xshrink.kernels.survey import GeneSurvey, join_surveys, merge_surveys, survey_block


class _Margins(NamedTuple):
    """Both are keyed by the position at which their block starts, so that any two can be merged."""

    genes: dict[int, GeneSurvey]
    totals: dict[int, Array]


def survey(values: Any, floors: Array | None = None, with_moments: bool = False) -> tuple[GeneSurvey, Array]:
    """See ``survey_block``."""
    by_gene = [np.arange(values.shape[0], dtype=np.int32)]
    by_sample = [np.arange(values.shape[1], dtype=np.int32), *([] if floors is None else [floors])]
    # Only merging goes by a tree, so it must run along the axis that has the many blocks.
    if flipped := is_lazy(values) and values.numblocks[0] > values.numblocks[1]:
        values, by_gene, by_sample = values.T, by_sample, by_gene
    summary = partial(_flipped_margins if flipped else _margins, with_moments)
    join = partial(reduce, _merge)
    found = summarise(values, summary, _merge, join, per_gene=by_gene, per_sample=by_sample, keeps_sparse=True)
    genes, totals = found.get("Reading counts")
    return join_surveys([genes[k] for k in sorted(genes)]), np.concatenate([totals[k] for k in sorted(totals)])


def _margins(with_moments: bool, block: Block, genes: Array, samples: Array, floors: Array | None = None) -> _Margins:
    found, totals = survey_block(block, floors, with_moments)
    return _Margins({int(genes[0]): found}, {int(samples[0]): totals})


def _flipped_margins(with_moments: bool, block: Block, *arrays: Array) -> _Margins:
    return _margins(with_moments, block.T, arrays[-1], *arrays[:-1])


def _merge(a: _Margins, b: _Margins) -> _Margins:
    genes = {k: merge_surveys(a.genes[k], b.genes[k]) for k in a.genes.keys() & b.genes.keys()}
    totals = {k: a.totals[k] + b.totals[k] for k in a.totals.keys() & b.totals.keys()}
    return _Margins(a.genes | b.genes | genes, a.totals | b.totals | totals)
