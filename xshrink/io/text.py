"""Expression in text: plain tables, GCT and GEO series matrices."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

import numpy as np
import pandas as pd

from xshrink.blocks.location import Location
from xshrink.io.body import Body, read_body
from xshrink.io.columns import filled_ids, is_known_field, plain_name, table_of, typed, with_symbols
from xshrink.io.layout import Layout, find_decimal, find_layout
from xshrink.io.lines import FormatError, Line, cells, open_lines, peek, records, separator_of
from xshrink.io.sources import stem_of
from xshrink.labels import Expression, examples

_GCT = re.compile(r'"?#(1\.[23])"?[\s,;]*')
_OTHER_FORMATS = {
    ("%%MatrixMarket",): "Matrix Market files have no labels. Read it with scanpy.read_10x_mtx, and pass the AnnData.",
    ("^DATABASE", "^SERIES", "^DATASET"): "this is GEO's SOFT format. Download the series matrix file instead.",
}
_MOST_ROWS = 10**9
_DATE = re.compile(r"\d\d?-(Mar|Sep|Dec|Oct|Feb|Nov|Apr)|\d{4}-\d\d-\d\d 00:00:00")


def read_text(location: Location, transpose: bool | None, layer: str | None) -> Expression:
    with open_lines(location) as lines:
        head, lines = peek(lines)
        for start, remedy in _OTHER_FORMATS.items():
            if head[0][1].startswith(start):
                raise FormatError(remedy)
        marks = [(place, mark[1]) for place, (_, text) in enumerate(head[:10]) if (mark := _GCT.fullmatch(text))]
        if not marks and not any(_keyword(text).startswith(("!Series_", "!Sample_", "!series_")) for _, text in head):
            return _read_table(head, lines, stem_of(location), transpose, layer)
        if layer is not None:
            raise FormatError("this format has no layers. Leave out layer.")
        if marks:
            place, version = marks[0]
            data = _read_gct(head[place:], islice(lines, place, None), version)
        else:
            data = _read_series(lines)
        return Expression(data.values.T, data.samples, data.genes) if transpose else data


def _read_table(
    head: list[Line], lines: Iterator[Line], stem: str, transpose: bool | None, layer: str | None
) -> Expression:
    separator = separator_of(head)
    head, rows = peek(records(lines, separator))
    layout, skipped = find_layout(head, separator, stem, transpose, layer)
    return _expression(read_body(islice(rows, skipped, None), layout), layout)


def _expression(body: Body, layout: Layout) -> Expression:
    if not body.ids:
        raise FormatError("it has a header but no rows of values.")
    if plain_name(body.ids[-1]) in ("total", "totals", "grandtotal", "sum"):
        raise FormatError(f"line {body.numbers[-1]:,}, {body.ids[-1]!r}, seems to sum up the others. Delete it.")
    names = [layout.names[place] for place in layout.fields]
    fields = {
        name if name not in names[:k] else f"{name}_{layout.fields[k] + 1}": typed(name, column, layout.separator)
        for k, (name, column) in enumerate(zip(names, body.fields, strict=True))
    }
    corner, ids = layout.names[layout.ids], body.ids
    if plain_name(corner) == "hugosymbol":  # cBioPortal: a gene that has no symbol goes by its Entrez id
        fields["symbol"] = typed(corner, ids)
        spare = next((column for name, column in fields.items() if plain_name(name) == "entrezgeneid"), ids)
        ids = [other if own in ("", "NA") and pd.notna(other) else own for own, other in zip(ids, spare, strict=True)]
    rows = table_of(filled_ids(ids, body.numbers, "line"), fields).rename_axis(corner)
    across = table_of(layout.names[place] for place in layout.values)
    if layout.transposed:
        return Expression(body.values.T, with_symbols(across), rows)
    if traits := [label for label in ids[:5] if is_known_field(label, transposed=True)]:
        message = f"The rows {examples(traits)} are read as genes."
        warnings.warn(f"{message} If they describe the samples, move them to a sample sheet.", stacklevel=2)
    if dates := list(filter(_DATE.fullmatch, ids)):
        message = f"The gene ids {examples(dates)} look like dates, which a spreadsheet makes of SEPT2 or MARCH1."
        warnings.warn(f"{message} Export the ids again, as text.", stacklevel=2)
    return Expression(body.values, with_symbols(rows), across)


def _declared(rows: Iterator[Line], separator: str, names: list[str], n_fields: int) -> Expression:
    """A table whose format says that an id and so many annotations come before the values."""
    values = list(range(1 + n_fields, len(names)))
    if not values or "" in names[1:]:
        raise FormatError("its header lacks a name for each sample. Add the names.")
    head, rows = peek(rows)
    layout = Layout(separator, names, 0, list(range(1, 1 + n_fields)), values, find_decimal(head, separator, values))
    return _expression(read_body(rows, layout), layout)


def _unpadded(text: str, separator: str) -> list[str]:
    row = cells(text, separator)
    while row and not row[-1]:
        row.pop()
    return row


def _read_gct(head: list[Line], lines: Iterator[Line], version: str) -> Expression:
    separator = separator_of(head[2:] or head)
    rows = islice(records(lines, separator), 1, None)
    (number, text), (_, header) = next(rows, (2, "")), next(rows, (3, ""))
    sizes = re.findall(r'[^\s,;"]+', text)
    if len(sizes) != (2 if version == "1.2" else 4) or not all(re.fullmatch(r"\d{1,30}", size) for size in sizes):
        wanted = "genes and samples" if version == "1.2" else "genes, samples, gene fields and sample fields"
        raise FormatError(
            f"line {number} of a GCT {version} file must give the numbers of {wanted}, not {text[:60]!r}."
        )
    n_genes, n_samples, gene_fields, sample_fields = [*map(int, sizes), 1, 0][:4]
    names = _unpadded(header, separator)
    claim = f"line {number} claims {n_genes:,} genes and {n_samples:,} samples"
    if len(names) != 1 + gene_fields + n_samples:
        found = max(0, len(names) - 1 - gene_fields)
        raise FormatError(f"{claim}, but the header has {found:,} samples. Correct that line, or get the file again.")
    if n_genes > _MOST_ROWS or sample_fields > 10_000:
        raise FormatError(f"{claim}, with {sample_fields:,} sample fields, which cannot be. Get the file again.")
    traits = {}
    for line, text in islice(rows, sample_fields):
        if len(row := cells(text, separator)) < len(names):
            raise FormatError(f"line {line:,} has {len(row):,} cell(s), but the table has {len(names):,} columns.")
        traits[row[0]] = typed(row[0], ["" if cell == "-666" else cell for cell in row[1 + gene_fields : len(names)]])
    data = _declared(rows, separator, names, gene_fields)
    if data.n_genes != n_genes:
        raise FormatError(
            f"{claim}, but it has {data.n_genes:,} genes. It may be cut short; if not, correct that line."
        )
    genes = data.genes.mask(data.genes.isin([-666, "-666"])) if version == "1.3" else data.genes
    if version == "1.2" and "symbol" not in genes:  # GTEx has symbols here; others have sentences, or "na"
        described = genes.iloc[:, 0].dropna()
        if described.nunique() > min(1, n_genes - 1) and not any(" " in str(cell) for cell in described):
            genes = genes.assign(symbol=genes.iloc[:, 0])
    return Expression(data.values, genes, table_of(data.samples.index, traits))


def _keyword(text: str) -> str:
    return text[:40].lstrip('" ')


def _read_series(lines: Iterator[Line]) -> Expression:
    described = []
    for number, text in lines:
        if _keyword(text).startswith("!series_matrix_table_begin"):
            break
        if _keyword(text).startswith("!Sample_"):
            described.append((number, text.rstrip("\n")))
    rows = _until_table_end(lines)
    header, first = next(rows, None), next(rows, None)
    if header is None or first is None:
        raise FormatError(
            "this series matrix describes samples but has no expression table, as is usual for RNA-seq. "
            "Read the counts from the series' supplementary files instead."
        )
    separator = separator_of([header, first])
    rows = records(chain([header, first], rows), separator)
    data = _declared(rows, separator, _unpadded(next(rows)[1], separator), 0)
    return replace(data, samples=_series_samples(described, separator, data.samples.index))


def _until_table_end(lines: Iterator[Line]) -> Iterator[Line]:
    for line in lines:
        if _keyword(line[1]).startswith("!series_matrix_table_end"):
            for _ in lines:  # a compressed file's checksum comes last
                pass
            return
        yield line
    raise FormatError("it ends before !series_matrix_table_end, so it is cut short. Download it again.")


def _series_samples(described: list[Line], separator: str, ids: pd.Index) -> pd.DataFrame:
    """A column for each field and trait. Traits shift between lines, so each cell names its own."""
    found: dict[str, list[list[str]]] = defaultdict(lambda: [[] for _ in ids])
    rows = [(number, cells(text, separator)) for number, text in described]
    own = {row[0].removeprefix("!Sample_") for _, row in rows}
    for number, (key, *row) in rows:
        if len(row) < len(ids) or any(row[len(ids) :]):
            raise FormatError(f"line {number:,} describes {len(row):,} samples, but the table has {len(ids):,}.")
        key = key.removeprefix("!Sample_")
        for sample, cell in enumerate(row[: len(ids)]):
            trait, colon, value = (part.strip() for part in cell.partition(":"))
            if key.startswith("characteristics") and colon and trait:
                plain = key.endswith("ch1") and trait not in own
                found[trait if plain else f"{trait}_{key[-3:]}"][sample].append(value)
            elif cell and not key.startswith("contact_"):
                found[key][sample].append(cell)
    table = table_of(ids, {name: typed(name, list(map("; ".join, column))) for name, column in found.items()})
    accessions = pd.Index(table.get("geo_accession", ids))
    if accessions.is_unique and (order := accessions.get_indexer(ids)).min() >= 0:
        return table.iloc[np.asarray(order)].set_axis(ids)
    return table
