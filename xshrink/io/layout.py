"""Which columns of a table are ids, annotations and values, and which way round it lies."""

import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from xshrink.io import columns
from xshrink.io.columns import MISSING, is_numeric, names_genes, names_rows, names_samples
from xshrink.io.lines import FormatError, Line, cells, header_places, is_comment, usual
from xshrink.labels import check_choice, examples

_SAMPLE_LIKE = re.compile(r"(TCGA|GTEX|TARGET|ACH)[-.]\w.*|(GSM|[SED]RR)\d+|[ACGT]{12,}(-\d+)?")
_GENE_LIKE = re.compile(r"ENS[A-Z]*[GT]\d{6,}.*|[^|]+\|\d+|.+_at|ILMN_\d+|FBgn\d+|WBGene\d+|AT[1-5CM]G\d{5}")
_WELL_KNOWN = frozenset(("A1BG", "A2M", "ACTB", "GAPDH", "TP53", "EGFR", "Actb", "Gapdh", "Trp53", "Xkr4"))
_MAY_BE_SAMPLES = ("gc", "total", "sum", "mean", "average", "size", "width")
# The counts of Salmon, kallisto, RSEM and the GDC's STAR, whose other columns measure the same one sample.
_COUNTS = ("NumReads", "est_counts", "expected_count", "unstranded")


@dataclass(frozen=True)
class Layout:
    """``names`` heads every column. ``ids``, ``fields`` and ``values`` are places; other columns must be empty."""

    separator: str
    names: list[str]
    ids: int
    fields: list[int]
    values: list[int]
    decimal: str = "."
    transposed: bool = False
    ignored: tuple[int, ...] = ()


def find_layout(
    head: list[Line], separator: str, stem: str, transpose: bool | None = None, layer: str | None = None
) -> tuple[Layout, int]:
    """The layout of a plain table, and how many records lie above its data. ``stem`` names a lone sample."""
    rows = [cells(text, separator) for _, text in head]
    width = usual([len(row) for row in rows if not is_comment(row[0])] or [1])
    if width == 1:
        raise FormatError("it has only one column. A table needs ids and values, separated by tabs, commas or spaces.")
    names, skipped = _header(head, rows, width, stem)
    body = [row for row in rows[skipped:] if len(row) == len(names)]
    if skipped == len(rows):
        raise FormatError("it has a header but no rows of values.")
    content = list(zip(*body, strict=True)) or [()] * len(names)
    kinds = [_kind(column) for column in content]
    margin = _margin([names, *body])
    ids = margin + _id_place(names[margin:], content[margin:], kinds[margin:])
    others = [place for place in range(len(names)) if place != ids and (names[place] or kinds[place] != "empty")]
    ignored: tuple[int, ...] = (margin,) if ids > margin and not names[margin] else ()  # row numbers
    others = [place for place in others if place not in ignored]
    if unnamed := [place + 1 for place in others if not names[place]]:
        raise FormatError(f"the header, on line {head[skipped - 1][0]:,}, has no name for column {examples(unnamed)}.")
    transposed = is_transposed(names[ids], content[ids], [names[place] for place in others], transpose)
    values = value_places(names, kinds, others, transposed)
    if counts := [place for place in values if names[place] in _COUNTS]:
        check_choice("layer", layer or names[counts[0]], [names[place] for place in values])
        ignored, values = (*ignored, *values), [names.index(layer) if layer else counts[0]]
        names[values[0]] = stem
    elif layer is not None:
        raise FormatError("a table has no layers. Leave out layer.")
    fields = sorted(set(others).difference(values, ignored))
    decimal = find_decimal(head[skipped:], separator, values)
    return Layout(separator, names, ids, fields, values, decimal, transposed, ignored), skipped


def value_places(names: Sequence[Any], kinds: Sequence[str], places: list[int], transposed: bool) -> list[int]:
    """The places that hold expression. A column's kind is "numbers", "empty", "text" or "mostly text"."""
    values: list[int] = []
    for place in places:
        # After the first sample, a column with any number in it is a sample too, and its text an error.
        is_text = kinds[place] == "text" or (kinds[place] == "mostly text" and not values)
        if not is_text and not columns.is_known_field(names[place], transposed):
            values.append(place)
    if not values:
        raise FormatError(f"no column holds expression values. The columns are {examples(names, 10)}.")
    fields = sorted(set(places).difference(values))
    if len(values) <= 2 and not transposed and (long := [names[p] for p in fields if names_samples(names[p])]):
        raise FormatError(f"it lists samples in the column {long[0]!r}. Pivot it, to have a column for each sample.")
    doubtful = [
        names[place]
        for place in fields
        if values[0] < place < values[-1]
        or (kinds[place] == "mostly text" and not columns.is_known_field(names[place], transposed))
        or (kinds[place] != "text" and (place > values[0] or columns.plain_name(names[place]) in _MAY_BE_SAMPLES))
    ]
    if doubtful:
        message = f"The columns {examples(doubtful)} are read as annotations."
        warnings.warn(f"{message} If they are expression values, correct their names or cells.", stacklevel=2)
    return values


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


def find_decimal(body: list[Line], separator: str, values: list[int]) -> str:
    rows = [(number, cells(text, separator)) for number, text in body[: max(20, 20_000 // len(values))]]
    found = [(number, place, row[place]) for number, row in rows if len(row) > values[-1] for place in values[:1000]]
    found = [item for item in found if is_numeric(item[2])]
    if mark := columns.decimal_mark((cell for *_, cell in found), separator):
        return mark
    number, place, cell = next(item for item in found if "," in item[2] or "." in item[2])
    raise FormatError(
        f"line {number:,}, column {place + 1:,} holds {cell!r}, whose mark may set off decimals or thousands. "
        "Save the table with commas between cells, decimal points and no thousands separators."
    )


def _gene_evidence(ids: Iterable[Any]) -> int:
    ids = [str(label) for label in ids][:30_000]
    if 2 * sum(bool(_SAMPLE_LIKE.fullmatch(label)) for label in ids) > len(ids):
        return -1
    return int(2 * sum(bool(_GENE_LIKE.fullmatch(label)) for label in ids) > len(ids) or len(_WELL_KNOWN & {*ids}) > 1)


def _kind(column: Sequence[str]) -> str:
    present = [cell for cell in column if cell not in MISSING]
    if not present:
        return "empty"
    if all(map(is_numeric, present[:: 1 + len(present) // 8])):  # enough to rule out text, and quick on wide tables
        return "numbers"
    numbers = sum(map(is_numeric, present))
    return "numbers" if 2 * numbers >= len(present) else "mostly text" if numbers else "text"


def _header(head: list[Line], rows: list[list[str]], width: int, stem: str) -> tuple[list[str], int]:
    """A name for every column, and the place of the first row of data."""
    whole = [row for row in rows if len(row) == width]
    kinds = [_kind(column) for column in zip(*whole[len(whole) // 2 :], strict=True)]
    margin = _margin(whole)
    numeric = [p for p in range(width) if kinds[p] == "numbers" and (p > margin or kinds.count("numbers") == 1)]

    def is_data(row: list[str]) -> bool:
        given = [row[place] for place in numeric if place < len(row) and row[place]]
        numbers = sum(is_numeric(cell) or cell in MISSING for cell in given)
        return len(row) == width and not names_rows(row[margin]) and 2 * numbers > len(given)

    places = header_places(rows, is_data)
    first = next((place for place, row in enumerate(rows) if not is_comment(row[0])), 0)
    if not places and len(numeric) == 1 and is_data(rows[first]):  # HTSeq: an id, perhaps a name, and a count
        return [
            stem if p in numeric else "" if p == 0 or kinds[p] == "empty" else f"column_{p + 1}" for p in range(width)
        ], first
    if not places:
        raise FormatError(
            f"no header names its {width:,} columns; line {head[first][0]:,} has {len(rows[first]):,} cell(s): "
            f"{examples(rows[first], 3)}. Add a header or, if the sample ids are numbers, head the first column 'gene'."
        )
    names = rows[places[0]]
    while len(names) > width and not names[-1]:
        names.pop()
    if len(names) == width - 1:
        if kinds[-1] == "empty" and not names_rows(names[0]):
            raise FormatError(
                f"the header, on line {head[places[0]][0]:,}, is one cell short and the last column is empty, so the "
                "names could belong to either. Head the first column 'gene'."
            )
        names = [*names, ""] if kinds[-1] == "empty" else ["", *names]
    return [names[0].lstrip("# "), *names[1:]], places[0] + 1


def _margin(rows: list[list[str]]) -> int:
    """The number of empty columns to the left of a table."""
    return next((place for place, column in enumerate(zip(*rows, strict=True)) if any(column)), 0)


def _id_place(names: list[str], content: Sequence[Sequence[str]], kinds: list[str]) -> int:
    first = list(content[0])
    row_numbers = any(first == [str(k) for k in range(start, start + len(first))] for start in (0, 1))
    if not names[0] and row_numbers and len(names) > 2 and (kinds[1].endswith("text") or names_genes(names[1])):
        return 1
    if kinds[0] != "numbers" or names_rows(names[0]):
        return 0
    named = [place for place, name in enumerate(names) if name and names_rows(name)]
    if found := named or [place for place, kind in enumerate(kinds) if kind == "text"]:
        return found[0]
    raise FormatError(
        f"no column holds gene ids: the first, {names[0]!r}, has numbers such as {examples(first, 3)}. "
        "Add the ids or, if those are ids, head their column 'gene'."
    )
