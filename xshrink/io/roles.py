"""Which columns of a table are ids, annotations and values, and which way round it lies."""

import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from xshrink.io import columns
from xshrink.io.columns import MISSING, is_known_field, is_numeric, names_genes, names_rows, names_samples
from xshrink.io.lines import FormatError
from xshrink.labels import examples

_SAMPLE_LIKE = re.compile(r"(TCGA|GTEX|TARGET|ACH)[-.]\w.*|(GSM|[SED]RR)\d+|[ACGT]{12,}(-\d+)?")
_GENE_LIKE = re.compile(r"ENS[A-Z]*[GT]\d{6,}.*|[^|]+\|\d+|.+_at|ILMN_\d+|FBgn\d+|WBGene\d+|AT[1-5CM]G\d{5}")
_WELL_KNOWN = frozenset(("A1BG", "A2M", "ACTB", "GAPDH", "TP53", "EGFR", "Actb", "Gapdh", "Trp53", "Xkr4"))
_MAY_BE_SAMPLES = ("gc", "total", "sum", "mean", "average", "size", "width")
# Names that may be samples', but not beside these columns of limma, edgeR and StringTie.
_COMPANIONS = {"logFC": ("t", "B", "F", "LR"), "Strand": ("Reference",)}
_EDGE, _TELLING_ROWS = 12, 50


def kind_of(column: Sequence[str]) -> str:
    """One of "numbers", "empty", "text" and "mostly text"."""
    present = [cell for cell in column if cell not in MISSING]
    if not present:
        return "empty"
    if all(map(is_numeric, present[:: 1 + len(present) // 8])):  # enough to rule out text, and quick on wide tables
        return "numbers"
    numbers = sum(map(is_numeric, present))
    return "numbers" if 2 * numbers >= len(present) else "mostly text" if numbers else "text"


def id_place(names: Sequence[Any], kinds: Sequence[str], cells_of: Callable[[int], Sequence[str]]) -> int | None:
    """The column of ids: the first, unless that holds row numbers, a chromosome, or a sample's values."""
    first = 0
    while first < len(names) - 2 and columns.names_row_numbers(names[first]) and kinds[first] == "numbers":
        first += 1
    if first:
        # A filter leaves gaps in row numbers, but such numbers beside symbols are Entrez ids.
        named_text = names_rows(names[first]) and kinds[first] != "numbers"
        if named_text and not columns.names_symbols(names[first]) and MISSING.isdisjoint(cells_of(first)):
            return first
        if columns.counts_rows(cells_of(first - 1)) and (kinds[first].endswith("text") or names_genes(names[first])):
            return first
    if names_rows(names[0]) or (kinds[0] != "numbers" and not is_known_field(names[0], False)):
        return 0
    named = (place for place, name in enumerate(names) if name and names_rows(name))
    texts = [place for place, kind in enumerate(kinds) if kind == "text"]
    return next(named, min(texts, key=lambda place: is_known_field(names[place], False), default=None))


def value_places(names: Sequence[Any], kinds: Sequence[str], places: list[int], transposed: bool) -> list[int]:
    """The places that hold expression."""
    known = {place for place in places if is_known_field(names[place], transposed)}
    for name in {names[place] for place in known} & _COMPANIONS.keys():
        known |= {place for place in places if names[place] in _COMPANIONS[name]}
    unknown = [place for place in places if place not in known]
    start = next((place for place in unknown if kinds[place] == "numbers"), len(names))
    last_field = max(
        (place for place in places if place < start and (place in known or kinds[place] != "empty")), default=-1
    )
    # After the first sample, a column with any number in it is a sample too, and its text an error.
    values = [place for place in unknown if place > last_field and kinds[place] != "text"]
    if not values:
        raise FormatError(f"no column holds expression values. The columns are {examples(names, 10)}.")
    fields = sorted(set(places).difference(values))
    if len(values) <= 2 and not transposed and (long := [names[p] for p in fields if names_samples(names[p])]):
        raise FormatError(f"it lists samples in the column {long[0]!r}. Pivot it, to have a column for each sample.")
    doubtful = [
        names[place]
        for place in fields
        if values[0] < place < values[-1]
        or (kinds[place] == "mostly text" and place not in known)
        or (kinds[place] != "text" and (place > values[0] or columns.plain_name(names[place]) in _MAY_BE_SAMPLES))
    ]
    if doubtful:
        message = f"The columns {examples(doubtful)} are read as annotations."
        warnings.warn(f"{message} If they are expression values, correct their names or cells.", stacklevel=2)
    return values


def report_strangers(names: Sequence[Any], values: list[int], cells_of: Callable[[int], Sequence[str]]) -> None:
    """Warn of samples at either end whose first values are unlike the others', as an annotation's would be."""
    ends = sorted({*values[:_EDGE], *values[-_EDGE:]})
    if len(ends) < 4 or len(cells_of(ends[0])) < _TELLING_ROWS:
        return
    text = np.array([[cell.replace(",", ".") for cell in cells_of(place)] for place in ends], object)
    table = pd.DataFrame(pd.to_numeric(text.ravel(), errors="coerce").reshape(text.shape).T, dtype=float)
    cells = table.to_numpy()
    with np.errstate(invalid="ignore", divide="ignore"):
        present = np.isfinite(cells).sum(axis=0)
        fractions, zeros = (cells % 1 > 0).sum(axis=0) / present, (cells == 0).sum(axis=0) / present
        ranks = table.rank(pct=True).fillna(0.5).to_numpy()
        agreement = np.corrcoef(np.median(ranks, axis=1), ranks.T)[0, 1:]
    fractions, zeros, agreement = shares = np.nan_to_num([fractions, zeros, agreement])
    usual_fractions, usual_zeros, usual_agreement = np.median(shares, axis=1)
    # A constant column is more often a baseline, such as the first time of a course of ratios.
    odd = (present == 0) | (table.nunique().to_numpy() > 1) & (
        ((fractions == 0) & (usual_fractions > 0.5))
        | ((fractions > 0.5) & (usual_fractions == 0))
        | ((zeros == 0) & (usual_zeros > 0.2))
        | ((agreement < 0.4) & (usual_agreement > 0.85))
    )
    order = range(len(ends))
    found = sorted({k for side in (order, reversed(order)) for k in takewhile(odd.__getitem__, side)})
    if 0 < len(found) < len(ends) / 2:
        warnings.warn(
            f"The columns {examples(names[ends[k]] for k in found)} are read as samples, but their values are unlike "
            "the other samples'. If they are annotations, delete them, or use x.drop_sel(sample=...).",
            stacklevel=2,
        )


def is_transposed(corner: Any, row_ids: Iterable[Any], column_ids: Iterable[Any], transpose: bool | None) -> bool:
    """Whether samples are in rows: as the user says, else as accessions and familiar genes show."""
    if transpose is not None:
        return transpose
    evidence = _gene_evidence(column_ids) - _gene_evidence(row_ids)
    if evidence == 0 and names_samples(corner):
        warnings.warn(
            f"The first column is headed {corner!r}, but its ids are taken for genes, as in Xena's files. If samples "
            "are in rows, set transpose=True (--transpose); transpose=False (--no-transpose) confirms genes.",
            stacklevel=2,
        )
    return evidence > 0 and not names_genes(corner) if columns.plain_name(corner) != "id" else evidence > 0


def _gene_evidence(ids: Iterable[Any]) -> int:
    ids = [str(label) for label in ids][:30_000]
    if 2 * sum(bool(_SAMPLE_LIKE.fullmatch(label)) for label in ids) > len(ids):
        return -1
    return int(2 * sum(bool(_GENE_LIKE.fullmatch(label)) for label in ids) > len(ids) or len(_WELL_KNOWN & {*ids}) > 1)
