"""Several files, each with some of the samples, joined by gene."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd

from xshrink.blocks.arrays import as_lazy, from_blocks, is_lazy, is_sparse
from xshrink.blocks.location import Location
from xshrink.blocks.scratch import Scratch
from xshrink.io.sources import stem_of
from xshrink.io.spool import load_spilled, most_held
from xshrink.kernels.sparse import SparseBlock
from xshrink.labels import Expression, examples
from xshrink.prepare.relabel import resolve_duplicates


def with_unique_genes(data: Expression, duplicates: str) -> Expression:
    return Expression(*resolve_duplicates(data.values, data.genes, duplicates), data.samples)


def join(parts: Iterable[Expression], files: list[Location | None], duplicates: str) -> Expression:
    """All genes, in the order first seen, and all samples. Parts are drawn one at a time."""
    kept, held = list[Expression](), 0
    scratch = None
    for part in parts:
        if kept and part.genes.index.equals(kept[-1].genes.index):  # thousands of files share one table
            part = replace(part, genes=_merged(kept[-1].genes, part.genes))
        if not is_lazy(part.values) and (held := held + part.values.nbytes) > most_held():
            scratch = scratch or Scratch()
            chunks = tuple((size,) for size in part.values.shape)
            spilled = from_blocks(load_spilled, [scratch.spill(part.values)], chunks, np.asarray(part.values[:0, :0]))
            part = replace(part, values=spilled)
        kept.append(part)
    samples = _samples(kept, files)
    if all(part.genes is kept[-1].genes or part.genes.index.equals(kept[-1].genes.index) for part in kept):
        return Expression(_side_by_side([part.values for part in kept]), kept[-1].genes, samples)
    if duplicates == "keep" and (odd := next((part for part in kept if not part.genes.index.is_unique), None)):
        raise ValueError(
            f"The files list different genes and repeat {examples(odd.genes.index[odd.genes.index.duplicated()])}, "
            "so their rows cannot be paired. Set duplicates to 'sum', 'mean' or 'highest'."
        )
    kept = [with_unique_genes(part, duplicates) for part in kept]
    tables = [next(same).genes for _, same in groupby(kept, lambda part: id(part.genes))]
    genes = pd.concat(tables).groupby(level=0, sort=False, dropna=False).first()
    if apart := [table for table in tables if not table.index.isin(tables[0].index).any()]:
        raise ValueError(
            f"The files have no gene in common: one has {examples(tables[0].index[:3])} and another "
            f"{examples(apart[0].index[:3])}. Use one kind of id in all."
        )
    rows = [part.genes.index.get_indexer(genes.index) for part in kept]
    if (lacking := np.any([places < 0 for places in rows], axis=0)).any():
        warnings.warn(
            f"{lacking.sum():,} of {len(genes):,} genes are not in every file: {examples(genes.index[lacking])}. "
            "They are NaN where they are absent; xs.filter_genes can drop them.",
            stacklevel=3,
        )
    return Expression(_side_by_side([_in_order(p.values, r) for p, r in zip(kept, rows, strict=True)]), genes, samples)


def _merged(known: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    new = {name: other[name].array for name in other if name not in known}
    return pd.concat([known, pd.DataFrame(new, known.index)], axis=1) if new else known


def _samples(parts: list[Expression], files: list[Location | None]) -> pd.DataFrame:
    samples = pd.concat([part.samples for part in parts])
    if not (paths := [file for file in files if file is not None]) or len(paths) < len(files):
        return samples
    if not samples.index.is_unique and len(samples) == len(paths):  # each headed "count", or each named quant.sf
        for names in ([stem_of(file) for file in paths], [file.path.split("/")[-2] for file in paths]):
            if len(set(names)) == len(names):
                samples = samples.set_axis(pd.Index(names, object))
                break
    origins = np.repeat(np.array([str(file) for file in paths], object), [part.n_samples for part in parts])
    return samples if "file" in samples else samples.assign(file=origins)


def _dense(values: Any) -> Any:
    return values.map_blocks(np.asarray, meta=np.empty((0, 0), values.dtype)) if is_sparse(values) else values


def _lazy(values: Any) -> Any:
    return values if is_lazy(values) else as_lazy(values, -1)


def _in_order(values: Any, rows: Any) -> Any:
    """The rows at these places, and NaN for place -1."""
    if (rows < 0).any():
        values = _dense(_lazy(values)) if is_sparse(values) else values
        values = np.concatenate([values, np.full((1, values.shape[1]), np.nan, np.result_type(values.dtype, "f4"))])
    return values if np.array_equal(rows, np.arange(values.shape[0])) else values[rows % values.shape[0]]


def _side_by_side(parts: list[Any]) -> Any:
    if not any(is_lazy(part) or isinstance(part, SparseBlock) for part in parts):
        return np.concatenate(parts, axis=1)
    parts = [_lazy(part) for part in parts]
    return da.concatenate(parts if all(map(is_sparse, parts)) else list(map(_dense, parts)), axis=1)
