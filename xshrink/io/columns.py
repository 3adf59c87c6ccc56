"""What columns mean, from their names and their cells."""

import re
import warnings
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from xshrink.labels import examples

MISSING = frozenset(("", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "null", "NULL", "Null"))
_MISSING_TEXT = frozenset(("", "NA", "N/A", "n/a", "#N/A", "<NA>", "[Not Available]", "[Not Applicable]", "'--"))

_KINDS = "hugo|hgnc|mgi|ensembl|entrez|refseq|gene|probe|probeset|transcript|feature|orf|locus|mirna"
# Alone, the other words may be samples or genes: SET and IDS are.
_GENE_ID = re.compile(
    rf"({_KINDS})+s?|(({_KINDS}|ncbi|external|pr|affy|target|tracking|protein|stable|phenotype)*(id|identifier|name|symbol))+"
    rf"(ref|(?<!^id)s)?"
)
_SAMPLE_ID = re.compile(r"(sample|cell|patient|subject|barcode|run|array|library|obs)s?(id|name|barcode)?")
_ROW_NAMES = re.compile(r"unnamed0|rownames?|index|x|v1|accession|hybridizationref")
_SYMBOL = re.compile(r"(hugo|hgnc|mgi|gene|prgene)?symbols?|(external)?genenames?|featurename")
# What pandas, R, readr and people call a column of row numbers.
_ROW_NUMBERS = re.compile(r"|unnamed: ?0(\.\d)?|x(\.\d)?|\.\.\.1|column_1|_?index|level_0|#|(s\.?)?n[or]\.?|row", re.I)
# Columns beside the samples that often hold numbers: places and sizes, summaries, and the results of tests.
_GENE_FIELD = re.compile(
    r"(gene|transcript|tx|cds|exon|exonic|feature|effective|eff)?(length|len|width|size|start|end|stop)"
    r"(position|pos)?(bp|kb|nt)?|strand|chr|chrom|chromosome(scaffold)?(name)?|seqnames?|copies|"
    r"(gene|percent|percentagegene)?gc(content|percent)?|gweight|description|(gene)?(bio)?type|taxid|"
    r"alias(es)?|synonyms?|notes?|comments?|remarks?|(row|grand)?(total|sum|mean|average)s?|"
    r"(mean|median|avg|average)(tpm|fpkm|rpkm|cpm|counts?|expr|expression)|basemean|aveexpr|logcpm|lfcse|stat|"
    r"(log2?)?foldchange|log2?fc|(adj)?[pq]val(ue)?|padj|fdr|.*detection(pval(ue)?)?\d*|"
    r"ncells(bycounts)?|ncounts|(log1p)?(mean|total)counts|dispersions(norm)?|pctdropoutbycounts"
)
_SAMPLE_FIELD = re.compile(
    r"age|sex|gender|batch|class|label|group|time(point)?|day|replicate|condition|treatment|cluster|donor|dose|weight|"
    r"stage|grade|status|leiden|louvain|ngenes(bycounts)?|ncounts|totalcounts"
)

# Not numbers, but not annotations either: these must reach the parser, which refuses them by line and column.
_NEAR_NUMBER = re.compile(
    r"[-+\u2212(<>]?\s*\d[\d.,'\s]*([eE][-+]?\d+)?[-)%]?|[-+]?(\.\d+|inf(inity)?)|#[A-Z/0]+[!?]", re.I
)
_NUMBER = re.compile(r"[-+]?(((0|[1-9]\d{0,14})(\.\d*)?|\.\d+)([eE][-+]?\d+)?|[iI]nf)", re.ASCII)
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}([.,]\d{3})+")


def plain_name(name: Hashable) -> str:
    return re.sub(r"[\W_]", "", str(name).lower())


def names_genes(name: Hashable) -> bool:
    return bool(_GENE_ID.fullmatch(plain_name(name)))


def names_samples(name: Hashable) -> bool:
    return bool(_SAMPLE_ID.fullmatch(plain_name(name)))


def names_rows(name: Hashable) -> bool:
    """Whether this can head a table's column of ids."""
    return name == "" or names_genes(name) or names_samples(name) or bool(_ROW_NAMES.fullmatch(plain_name(name)))


def names_symbols(name: Hashable) -> bool:
    return bool(_SYMBOL.fullmatch(plain_name(name)))


def names_row_numbers(name: Hashable) -> bool:
    return bool(_ROW_NUMBERS.fullmatch(str(name)))


def counts_rows(column: Sequence[str]) -> bool:
    """Whether the cells number the rows from 0 or 1, in any order."""
    return any(set(column) == set(map(str, range(start, start + len(column)))) for start in (0, 1))


def is_known_field(name: Hashable, transposed: bool) -> bool:
    """Whether the name alone shows an annotation of the rows. GC and MAX are genes, so each side has its own."""
    if transposed:
        return names_samples(name) or bool(_SAMPLE_FIELD.fullmatch(plain_name(name)))
    return names_genes(name) or bool(_GENE_FIELD.fullmatch(plain_name(name)))


def is_numeric(cell: str) -> bool:
    return bool(_NEAR_NUMBER.fullmatch(cell))


def decimal_mark(numbers: Iterable[str], separator: str) -> str | None:
    """The decimal mark, or None where it might as well separate thousands, as in 1,234."""
    numbers = list(numbers)
    points, commas = ([cell for cell in numbers if mark in cell] for mark in ".,")
    if points and not commas:
        # Beside bare whole numbers, a decimal would not be written with a last 0, as 1.200 is.
        odd = separator == ";" or (separator == "\t" and any(cell.endswith("0") for cell in points))
        bare = any(cell.strip("-0").isdigit() for cell in numbers)
        return None if odd and bare and all(map(_THOUSANDS.fullmatch, points)) else "."
    if separator == ";" or len(commas) > len(points):
        return None if separator != ";" and all(map(_THOUSANDS.fullmatch, commas)) else ","
    return "."


def typed(name: Hashable, column: Sequence[str], separator: str = "\t") -> Any:
    """An annotation's cells as numbers or booleans if all are, else as text with NaN for gaps. Ids stay text."""
    values = np.array(column, object)
    distinct = set(column)
    is_id = names_rows(name) or bool(re.search(r"([\W_](id|ID|Id)|[a-z]I[Dd])$", str(name)))
    gaps = _MISSING_TEXT if is_id else _MISSING_TEXT | MISSING
    present = distinct - gaps
    if not is_id and distinct and {cell.lower() for cell in distinct} <= {"true", "false"}:
        return np.array([cell.lower() == "true" for cell in column])
    if not is_id and all(map(is_numeric, present)) and (mark := decimal_mark(present, separator)):
        other = "." if mark == "," else ","
        if all(other not in cell and _NUMBER.fullmatch(cell.replace(mark, ".")) for cell in present):
            numbers = np.array([np.nan if cell in gaps else float(cell.replace(mark, ".")) for cell in column])
            return numbers.astype(np.int64) if all(cell.lstrip("+-").isdigit() for cell in distinct) else numbers
    values[pd.Index(values, object).isin(gaps if is_id else gaps - {"na", "Null"})] = np.nan
    return values


def filled_ids(ids: Sequence[Any], numbers: Sequence[int], unit: str) -> list[Any]:
    """The ids, with each blank one named after its line or row."""
    if blank := [number for label, number in zip(ids, numbers, strict=True) if label == ""]:
        message = f"There is no id on {unit} {examples(blank)}. Such rows are kept, under ids like '{unit}_{blank[0]}'."
        warnings.warn(message, stacklevel=2)
    return [f"{unit}_{number}" if label == "" else label for label, number in zip(ids, numbers, strict=True)]


def table_of(ids: Iterable[Any], columns: dict[Any, Any] | None = None) -> pd.DataFrame:
    return pd.DataFrame(columns or {}, index=pd.Index(list(ids), dtype=object))


def with_symbols(genes: pd.DataFrame) -> pd.DataFrame:
    """The genes with their symbols as ``symbol``, under whichever name or id a file has them."""
    if "symbol" in genes:
        return genes
    for name in genes:
        if names_symbols(name):
            return genes.assign(symbol=genes[name])
    if names_symbols(genes.index.name):
        return genes.assign(symbol=genes.index.to_numpy())
    if all(re.fullmatch(r"[^|]+\|\d+(\|\w+)?", str(label)) for label in genes.index):  # TCGA's TP53|7157
        symbols = (label.partition("|")[0] for label in genes.index)
        return genes.assign(symbol=np.array([np.nan if symbol == "?" else symbol for symbol in symbols], object))
    return genes


def as_annotations(table: pd.DataFrame) -> pd.DataFrame:
    """Columns that xarray can hold: none named like a dim, and NaN for pandas' own missing value."""
    columns = {}
    for name, column in table.items():
        while name in ("gene", "sample") or name in columns:
            name = f"{name}_annotation"
        if isinstance(column.dtype, np.dtype | pd.CategoricalDtype):
            columns[name] = column.array if isinstance(column.dtype, pd.CategoricalDtype) else column.to_numpy()
        elif column.dtype.kind in "iufb" and not column.hasnans:
            columns[name] = column.to_numpy()
        else:
            columns[name] = column.to_numpy(float if column.dtype.kind in "iuf" else object, na_value=np.nan)
    return pd.DataFrame(columns, index=table.index)
