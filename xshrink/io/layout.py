"""A text table's header, and where its ids, annotations and values stand."""

import re
from dataclasses import dataclass

from xshrink.io import columns
from xshrink.io.columns import MISSING, is_numeric, names_rows
from xshrink.io.lines import FormatError, Line, cells, header_places, is_comment, usual
from xshrink.io.roles import id_place, is_transposed, kind_of, report_strangers, value_places
from xshrink.labels import check_choice, examples

# The counts of Salmon, kallisto, RSEM, STAR and the GDC's miRNA files, whose other columns measure the same one sample.
_COUNTS = ("NumReads", "est_counts", "expected_count", "unstranded", "read_count")
_STAR = ["gene", "unstranded", "stranded_first", "stranded_second"]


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
    kinds = [kind_of(column) for column in content]
    margin = _margin([names, *body])
    if (found := id_place(names[margin:], kinds[margin:], content[margin:].__getitem__)) is None:
        raise FormatError(
            f"no column holds gene ids: the first, {names[margin]!r}, has numbers such as "
            f"{examples(content[margin], 3)}. Add the ids or, if those are ids, head their column 'gene'."
        )
    ids = margin + found
    numbering = [place for place in range(margin, ids) if columns.names_row_numbers(names[place])]
    ignored = tuple(place for place in numbering if columns.counts_rows(content[place]))
    fields = [place for place in numbering if place not in ignored]
    for place in fields:
        names[place] = names[place] or "row_name"
    others = [p for p in range(len(names)) if p != ids and p not in numbering and (names[p] or kinds[p] != "empty")]
    if unnamed := [place + 1 for place in others if not names[place]]:
        raise FormatError(f"the header, on line {head[skipped - 1][0]:,}, has no name for column {examples(unnamed)}.")
    transposed = is_transposed(names[ids], content[ids], [names[place] for place in others], transpose)
    values = value_places(names, kinds, others, transposed)
    fields += sorted(set(others).difference(values))
    if measure := _one_samples_measure(measures := [names[place] for place in values]):
        check_choice("layer", layer or measure, measures)
        ignored, values = (*ignored, *values), [names.index(layer or measure)]
        names[values[0]] = stem
    elif layer is not None:
        raise FormatError("a table has no layers. Leave out layer.")
    elif not transposed:
        report_strangers(names, values, content.__getitem__)
    decimal = find_decimal(head[skipped:], separator, values)
    return Layout(separator, names, ids, fields, values, decimal, transposed, ignored), skipped


def _one_samples_measure(names: list[str]) -> str | None:
    """The column to read by default, if these all measure one sample. StringTie gives no counts."""
    measure = next((name for name in names if name in _COUNTS), "TPM" if {"FPKM", "TPM"} <= {*names} else None)
    repeats = sum(re.sub(r"[._]\d+$", "", name) == measure for name in names)  # as merging such files names them
    if 1 < repeats < len(names):
        raise FormatError(f"it has {measure!r} several times, among other measures. Keep one column for each sample.")
    return measure if repeats == 1 else None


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


def _header(head: list[Line], rows: list[list[str]], width: int, stem: str) -> tuple[list[str], int]:
    """A name for every column, and the place of the first row of data."""
    if rows[0][0] == "N_unmapped" and width == len(_STAR):
        return list(_STAR), 0
    whole = [row for row in rows if len(row) == width]
    kinds = [kind_of(column) for column in zip(*whole[len(whole) // 2 :], strict=True)]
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
