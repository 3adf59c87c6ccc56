"""ARCHS4's HDF5 files, in their current and old layouts."""

from typing import Any

import numpy as np
import pandas as pd

from xshrink.io.columns import table_of
from xshrink.io.containers import Container, lazy_matrix
from xshrink.labels import Expression

_GENE_IDS = ("meta/genes/symbol", "meta/genes/gene_symbol", "meta/genes/genes", "meta/genes")
_SAMPLE_IDS = ("meta/samples/geo_accession", "meta/Sample_geo_accession")
# The other fields, such as protocols, take gigabytes for a million samples.
_SAMPLE_FIELDS = (
    "title",
    "series_id",
    "source_name_ch1",
    "characteristics_ch1",
    "platform_id",
    "singlecellprobability",
)
_MOST_LABELS = 10**8


def read_archs4(container: Container, root: Any) -> Expression:
    matrix = root["data/expression"]
    gene_ids, sample_ids = (
        next((root[name] for name in names if _is_column(root.get(name))), None) for names in (_GENE_IDS, _SAMPLE_IDS)
    )
    if gene_ids is None or sample_ids is None:
        raise ValueError(f"{container.location} has ARCHS4's matrix, but not {_GENE_IDS[0]} and {_SAMPLE_IDS[0]}.")
    is_old = sample_ids.name.endswith(_SAMPLE_IDS[1])
    shape = len(gene_ids), len(sample_ids)
    # Versions lie either way round, so the labels decide; the layout's age settles a square matrix.
    values = lazy_matrix(container, matrix, [shape, shape[::-1]])
    values = values.T if values.shape != shape or (is_old and shape[0] == shape[1]) else values
    gene_fields = {
        name.removeprefix("gene_") if is_old else name: field
        for name, field in gene_ids.parent.items()
        if not is_old or name.startswith("gene_")
    }
    sample_fields = {name: sample_ids.parent.get("Sample_" * is_old + name) for name in _SAMPLE_FIELDS}
    genes = _table(gene_ids, {name: field for name, field in gene_fields.items() if field != gene_ids})
    return Expression(values, genes.assign(symbol=genes.index.to_numpy()), _table(sample_ids, sample_fields))


def _is_column(element: Any) -> bool:
    return getattr(element, "ndim", 0) == 1 and len(element) <= _MOST_LABELS


def _table(ids: Any, fields: dict[str, Any]) -> pd.DataFrame:
    columns = {name: _values(field) for name, field in fields.items() if _is_column(field) and len(field) == len(ids)}
    return table_of(_values(ids), columns)


def _values(field: Any) -> Any:
    return field[:] if field.dtype.kind in "biuf" else np.asarray(field.asstr("utf-8", "replace")[:], object)
