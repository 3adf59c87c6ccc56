"""What the preparing steps share: a survey of the values, library sizes, and results laid out as their input was."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xshrink import labels
from xshrink.blocks.reduce import summarise
from xshrink.kernels.arrays import Array
from xshrink.kernels.log_scale import NEGATIVE
from xshrink.kernels.survey import Survey, join_surveys, merge_surveys, survey_block

LIBRARY_SIZE = "library_size"


def like(x: xr.DataArray, values: Any, genes: pd.DataFrame, samples: pd.DataFrame) -> xr.DataArray:
    """Genes x samples, labelled, with the order of dims, the name, the attributes and the scalars of ``x``."""
    result = labels.Expression(values, genes, samples).to_xarray(like=x)
    return result if x.dims[0] in labels.DIM_NAMES["gene"] else result.transpose()


def survey(values: Any, floors: Array | None = None, with_moments: bool = False) -> Survey:
    """One read; see ``survey_block``."""
    summary, per_sample = partial(survey_block, with_moments=with_moments), [] if floors is None else [floors]
    found = summarise(values, summary, merge_surveys, join_surveys, per_sample=per_sample, keeps_sparse=True)
    return found.get("Reading counts")


def refuse_negative(data: labels.Expression, found: Survey, step: str) -> None:
    """Naming the genes costs a read."""
    if found.kinds & NEGATIVE:
        found = survey(data.values, floors=np.zeros(data.n_samples))
        genes = data.genes.index[found.expressed + found.missing < data.n_samples]
        raise ValueError(
            f"{step} needs counts, but {len(genes):,} gene(s) have negative values: {labels.examples(genes)}. "
            "If the data are on a log scale already, leave this out."
        )


def library_sizes(samples: pd.DataFrame, totals: Array, given: Any = None) -> Array:
    """Those that were given, or else recorded before a filter, or else the totals."""
    if given is None and LIBRARY_SIZE not in samples:
        return totals
    column = samples[LIBRARY_SIZE] if given is None else labels.aligned(samples, given, LIBRARY_SIZE)
    sizes: Array = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    # An annotation may have come from a sample sheet, and be in other units.
    least = totals / 2 if given is None else 0
    if (bad := ~(np.isfinite(sizes) & (sizes >= least) & ((sizes > 0) | (totals == 0)))).any():
        raise ValueError(
            f"The {LIBRARY_SIZE} of {labels.examples(samples.index[bad])} is missing, or too small for the counts. "
            f"Correct it, or remove or rename that annotation, as in x.drop_vars({LIBRARY_SIZE!r}), to use the totals."
        )
    return sizes
