"""Lists of genes, such as regulators."""

import os
import re

from xshrink.blocks.location import Location
from xshrink.io.columns import names_genes, plain_name
from xshrink.io.lines import FormatError, cells, is_comment, open_lines, peek, records, separator_of
from xshrink.labels import examples

_HEADER = re.compile(r"tfs?(name|symbol|id)|tfs|regulators?|transcriptionfactors?|source")


def read_gene_list(path: str | os.PathLike[str]) -> list[str]:
    """The ids in a text file or workbook, in order and each once.

    It may have one id on each line, all on one line, or be a table with one column headed like ``gene``,
    ``symbol`` or ``regulator``. A header, ``#`` comments and R's row numbers are left out.
    """
    with open_lines(Location.of(path)) as lines:
        head, lines = peek(
            line for line in lines if not is_comment(line[1]) and not line[1].startswith(("```", "sep="))
        )
        spaced = len(head) == 1 or all(re.fullmatch(r'"\d+" ".*"\s*', text) for _, text in head[1:])
        separator = separator_of(head, "\t;, " if spaced else "\t;,")
        numbered = [(number, cells(text, separator)) for number, text in records(lines, separator)]
        rows = [row for _, row in numbered]
        if len(rows) == 1:
            ids = [] if _is_header(rows[0][0]) else rows[0]
        elif all(row[0].isdigit() and len(row) == 2 for row in rows[1:]) and rows[0][:-1] in ([], [""]):
            ids = [row[1] for row in rows[1:]]
        elif all(sum(map(bool, row)) == 1 for row in rows):
            ids = ["".join(row) for row in rows]
            # Titles may stand above a header. TF is also a gene, transferrin, but seldom a list's first.
            headers = [place for place, cell in enumerate(ids[:5]) if _is_header(cell)]
            ids = ids[headers[-1] + 1 if headers else ids[0] in ("x", "V1", "0", "TF", "tf") :]
        else:
            ids = _from_table(numbered)
        if not any(ids):
            raise FormatError("it lists no genes.")
    return list(dict.fromkeys(filter(None, ids)))


def _is_header(cell: str) -> bool:
    return names_genes(cell) or bool(_HEADER.fullmatch(plain_name(cell)))


def _from_table(numbered: list[tuple[int, list[str]]]) -> list[str]:
    start = next(place for place, (_, row) in enumerate(numbered) if sum(map(bool, row)) > 1)
    number, names = numbered[start]
    places = [place for place, name in enumerate(names) if _is_header(name) or name.lower() == "tf"]
    if len(places) != 1:
        raise FormatError(
            f"line {number:,} has several cells, {examples(names)}, and it is not clear which column lists the "
            "genes. Keep only that column, or head it alone 'gene'."
        )
    body = numbered[start + 1 :]
    shift = all(len(row) == len(names) + 1 and row[-1] for _, row in body)  # R's row names
    for number, row in body:
        if len(row) <= places[0] or any(row[len(names) + shift :]):
            raise FormatError(f"line {number:,} has {len(row):,} cell(s), but the header has {len(names):,}.")
    return [row[places[0] + shift] for _, row in body]
