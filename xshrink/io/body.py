"""The rows of a text table, parsed by Arrow on all threads while this one reads ahead."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from xshrink.blocks.plan import local_threads
from xshrink.blocks.progress import progress_bar
from xshrink.io.columns import MISSING
from xshrink.io.layout import Layout
from xshrink.io.lines import FormatError, Line, cells, clean, is_comment
from xshrink.io.spool import Spool
from xshrink.kernels.arrays import Array

_BATCH_CHARACTERS = 2**21
_MOST_THREADS = 4  # as many as one reader keeps busy
# The tallies that HTSeq and STAR write as if they were genes.
_TALLIES = frozenset(
    [prefix + word for prefix in ("", "__") for word in ("no_feature", "ambiguous", "too_low_aQual", "not_aligned")]
    + ["alignment_not_unique", "__alignment_not_unique", "N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous"]
)


@dataclass
class Body:
    """Each row's line number, id and annotation cells, and all the values."""

    numbers: list[int] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)
    fields: list[list[str]] = field(default_factory=list)
    values: Any = None


def read_body(records: Iterator[Line], layout: Layout) -> Body:
    body = Body(fields=[[] for _ in layout.fields])
    threads = min(local_threads(), _MOST_THREADS)
    parsing: deque[Future[Array]] = deque()
    with ThreadPoolExecutor(threads) as pool, progress_bar("Reading", None) as bar:
        spool = Spool(len(layout.values), pool)
        for batch in _batches(records, layout, body):
            parsing.append(pool.submit(_parse, batch, layout))
            if len(parsing) > threads + 1:
                spool.add(parsing.popleft().result())
                bar.update()
        for future in parsing:
            spool.add(future.result())
        body.values = spool.finish()
    return body


def _batches(records: Iterator[Line], layout: Layout, body: Body) -> Iterator[list[Line]]:
    """Put each row's labels in ``body``, and yield the text of its values."""
    separator, lead = layout.separator, layout.values[0]
    values_last = layout.values == list(range(lead, len(layout.names)))
    batch, size = list[Line](), 0
    for number, text in records:
        *row, values = text.split(separator, lead)
        # Most rows need only their first cells looked at here.
        if values_last and len(row) == lead and '"' not in values and _are_whole(row, text, separator):
            row = [clean(cell.strip().strip('"')) for cell in row]
        else:
            row = cells(text, separator)
            if is_comment(text) and len(row) != len(layout.names):
                continue
            if row[0] not in _TALLIES:
                values = _values_of(number, row, layout)
        if row[0] in _TALLIES:
            continue
        body.numbers.append(number)
        body.ids.append(row[layout.ids])
        for column, place in zip(body.fields, layout.fields, strict=True):
            column.append(row[place])
        batch.append((number, values))
        if (size := size + len(values) + 32) > _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _are_whole(row: list[str], text: str, separator: str) -> bool:
    """Whether cutting at every separator was right."""
    if (separator == " " and "  " in text) or text[0] == "#":
        return False
    return all('"' not in cell or (cell[0] == cell[-1] == '"' and cell.count('"') == 2) for cell in row)


def _values_of(number: int, row: list[str], layout: Layout) -> str:
    _check_width(number, row, len(row), layout)
    for place, name in enumerate(layout.names):
        if not name and row[place] and place != layout.ids and place not in layout.ignored:
            raise FormatError(f"line {number:,}, column {place + 1:,} holds {row[place]!r}, but has no name above it.")
    values = [row[place] for place in layout.values]
    if layout.separator == "," == layout.decimal:
        return "\t".join(values)
    text = layout.separator.join(values)
    if text.count(layout.separator) >= len(values) or "\n" in text:
        place = next(k for k, cell in enumerate(values) if layout.separator in cell or "\n" in cell)
        raise _no_number(number, place, values[place], layout)
    return text


def _check_width(number: int, row: list[str], width: int, layout: Layout) -> None:
    if width < len(layout.names) - (not layout.names[-1]) or any(row[len(row) - width + len(layout.names) :]):
        raise FormatError(
            f"line {number:,} has {width:,} cell(s), but the table has {len(layout.names):,} columns. The file may be "
            "cut short; otherwise correct that line, or delete it if it is a note."
        )
    row += [""] * (len(layout.names) - width)


def _parse(batch: list[Line], layout: Layout) -> Array:
    """The values of some rows. As one long column they cost Arrow the same however wide the table is."""
    width, separators = len(layout.values), "\t," if layout.separator == "," == layout.decimal else layout.separator
    # With a decimal comma, a point can only set off thousands, and is refused as any other text is.
    marks = {separators[0]: "\n"} | ({",": ".", ".": "?"} if layout.decimal == "," else {})
    if len(separators) == 2:  # quoted decimal commas arrive between tabs, and unquoted rows between commas
        batch = [(n, text if "\t" in text or width == 1 else text.replace(",", "\t")) for n, text in batch]
    table = bytes.maketrans("".join(marks).encode(), "".join(marks.values()).encode())
    rows = [text.encode() for _, text in batch]
    column = b"\n".join([*rows, b""]).translate(table)
    is_end, stops = np.frombuffer(column, np.uint8) == ord("\n"), np.cumsum([len(row) + 1 for row in rows]).tolist()
    even = all(np.count_nonzero(is_end[start:stop]) == width for start, stop in pairwise([0, *stops]))
    if even and (values := _numbers(column)) is not None:
        return values.reshape(len(batch), width)
    return np.array([_parse_row(number, cells(text, separators[0]), table, layout) for number, text in batch])


def _parse_row(number: int, row: list[str], table: bytes, layout: Layout) -> Array:
    """The slow way, which forgives stray spaces and separators, and otherwise finds the cell to blame."""
    if len(row) != len(layout.values):
        _check_width(number, row, layout.values[0] + len(row), layout)
    row = row[: len(layout.values)]
    if (values := _numbers("\n".join([*row, ""]).encode().translate(table))) is None:
        place = next(k for k, cell in enumerate(row) if _numbers(f"{cell}\n".encode().translate(table)) is None)
        raise _no_number(number, place, row[place], layout)
    return values


def _numbers(column: bytes) -> Array | None:
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(column),
            pyarrow.csv.ReadOptions(column_names=["value"], use_threads=False, block_size=2**18),
            pyarrow.csv.ParseOptions(delimiter="\t", quote_char=False, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types={"value": pa.float64()}, null_values=list(MISSING)),
        )
    except pa.ArrowInvalid:
        return None
    return np.asarray(table["value"].to_numpy())


def _no_number(number: int, value: int, cell: str, layout: Layout) -> FormatError:
    place = layout.values[value]
    return FormatError(
        f"line {number:,}, column {place + 1:,} ({layout.names[place]!r}) holds {cell[:60]!r}, which is not a number "
        f"such as {f'-1234{layout.decimal}5'}. Correct it, or write NA if it is missing. If the line is a second "
        "header, delete one of the two."
    )
