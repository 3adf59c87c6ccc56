"""Text files and workbooks as numbered rows of cells."""

import csv
import io
import re
import unicodedata
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain
from typing import Any

import fsspec.core
import fsspec.utils

from xshrink.blocks.location import Location
from xshrink.extras import require
from xshrink.io.sources import name_of, reading

Line = tuple[int, str]  # with its number in the file

_LONGEST_LINE = 2**27
_HEAD_LINES, _HEAD_CHARACTERS = 300, 2**23
_QUOTED = re.compile(r'"[^"]*"')


class FormatError(ValueError):
    """What is wrong within a file; ``open_lines`` adds the file's name."""


@contextmanager
def open_lines(location: Location) -> Iterator[Iterator[Line]]:
    """The lines that hold something, read once from start to end. A workbook's are its first sheet's rows."""
    streamed = {"block_size": 0} if "http" in location.filesystem.protocol else {}  # needs no range requests
    with reading(location), location.filesystem.open(location.path, "rb", **streamed) as file:
        name = name_of(location)
        if name.lower().endswith((".xlsx", ".xlsm")):
            file = _as_tabbed_text(file, location)
        elif name.lower().endswith(".zip"):
            file = _only_member(zipfile.ZipFile(io.BytesIO(file.read()) if streamed else file), location)
        elif compression := fsspec.utils.infer_compression(name):
            file = fsspec.core.compr[compression](file, mode="rb")
        try:
            with io.TextIOWrapper(file, encoding="utf-8-sig") as text:
                text._CHUNK_SIZE = 2**20  # type: ignore[attr-defined]  # each read has to win back the GIL
                yield _numbered(text)
        except UnicodeDecodeError as error:
            raise ValueError(
                f"{location} is not UTF-8 text. Save it as 'CSV UTF-8' or .xlsx or, if it is compressed or binary, "
                "give it its usual extension (.gz, .h5ad, .h5, .nc)."
            ) from error
        except (FormatError, csv.Error) as error:
            raise ValueError(f"{location}: {error}") from None


def _as_tabbed_text(file: Any, location: Location) -> io.BytesIO:
    """Not through pandas, which would turn errors such as #DIV/0! into missing values."""
    load = require("openpyxl", extra="excel").load_workbook
    with closing(load(io.BytesIO(file.read()), read_only=True, data_only=True)) as book:
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"] or book.worksheets
        if len(sheets) > 1:
            message = f"{location} has {len(sheets)} sheets, and only the first, {sheets[0].title!r}, is read."
            warnings.warn(f"{message} To read another, move it to the front.", stacklevel=2)
        sheets[0].reset_dimensions()  # some programs record them wrongly
        rows = list(sheets[0].values)
    text, width = io.StringIO(), max(map(len, rows), default=0)
    csv.writer(text, delimiter="\t").writerows([*row, *[None] * (width - len(row))] for row in rows)
    return io.BytesIO(text.getvalue().encode())


def _only_member(archive: zipfile.ZipFile, location: Location) -> Any:
    names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")]
    if len(names) != 1:
        raise ValueError(f"{location} holds {len(names):,} files, not one. Unpack it, and name those to read.")
    return archive.open(names[0])


def _numbered(text: io.TextIOWrapper) -> Iterator[Line]:
    for number, line in enumerate(iter(partial(text.readline, _LONGEST_LINE), ""), 1):
        if len(line) == _LONGEST_LINE:
            raise FormatError(f"line {number:,} never ends, so this is no table, or it is corrupt.")
        if line.lstrip('\t\n ,;"\xa0'):
            yield number, line


def peek(lines: Iterator[Line]) -> tuple[list[Line], Iterator[Line]]:
    """Enough of the first lines to tell a table's layout, and all the lines again."""
    head, size = list[Line](), 0
    for line in lines:
        head.append(line)
        size += len(line[1])
        if len(head) == _HEAD_LINES or (size > _HEAD_CHARACTERS and len(head) > 20):
            break
    if not head:
        raise FormatError("there is no table in it. It may be empty, or cut short.")
    return head, chain(head, lines)


def is_comment(text: str) -> bool:
    return text.startswith(("#", '"#'))


def usual(widths: Sequence[int]) -> int:
    """The commonest width; of several, the largest."""
    return max(Counter(widths).items(), key=lambda item: item[::-1])[0]


def separator_of(head: list[Line], choices: str = "\t;, ") -> str:
    """The separator that cuts the most lines into equally many cells. Tabs win, and spaces are a last resort."""
    texts = [_QUOTED.sub("q", text) for _, text in head if not is_comment(text)] or [""]
    agreeing: dict[str, int] = {}
    for separator in choices:
        counts = [len(text.split()) - 1 if separator == " " else text.count(separator) for text in texts]
        cut = [count for count in counts if count]
        if counts[-1] or 2 * len(cut) > len(counts):
            if separator == "\t" or (separator == " " and not agreeing):
                return separator
            if separator != " ":
                agreeing[separator] = cut.count(usual(cut))
    return max(agreeing, key=agreeing.__getitem__, default="\t")


def records(lines: Iterator[Line], separator: str) -> Iterator[Line]:
    """The lines, with those joined that a quoted cell spans."""
    for number, text in lines:
        if '"' in text and text.count('"') % 2 and not is_comment(text):
            text = _whole_record(number, text, lines, separator)
        yield number, text.strip() if separator == " " else text.removesuffix("\n")


def _whole_record(number: int, first: str, lines: Iterator[Line], separator: str) -> str:
    taken = [first]

    def feed() -> Iterator[str]:
        yield first
        for _, text in lines:
            taken.append(text)
            yield text
            if len(taken) > 50:
                break
        raise unclosed

    unclosed = FormatError(f"a quote that opens on line {number:,} is not closed there. Close or remove it.")
    row = next(csv.reader(feed(), delimiter=separator, skipinitialspace=True))
    if separator != " " and any("\n" in cell and cell.count(separator) >= len(row) - 1 > 0 for cell in row):
        raise unclosed  # it has swallowed a row
    return "".join(taken)


def cells(text: str, separator: str) -> list[str]:
    """A record's cells, without their quotes or the space around them."""
    if '"' in text:
        row = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    else:
        row = text.split(None if separator == " " else separator)
    return cleaned(row)


def cleaned(row: list[str]) -> list[str]:
    """``clean`` of each cell."""
    text = "".join(row)
    return list(map(str.strip if text.isascii() and "\0" not in text else clean, row))


def clean(cell: str) -> str:
    """Text without what cannot be seen, so that ids which look alike match."""
    return unicodedata.normalize("NFC", cell.replace("\0", "").replace("\ufeff", "").replace("\u200b", "").strip())


def header_places(rows: list[list[str]], is_data: Callable[[list[str]], bool]) -> list[int]:
    """The rows that could be the header: those above the data that name every column in use."""
    body = [row for row in rows if not is_comment(row[0])] or rows
    width = usual([len(row) for row in body])
    filled = Counter(place for row in body[-20:] if len(row) == width for place, cell in enumerate(row) if cell)
    first = min((place for row in body[:20] for place, cell in enumerate(row[:20]) if cell), default=0)
    used = [place for place, count in filled.items() if place > first and 2 * count > min(len(body), 20)]
    above = next((place for place, row in enumerate(rows) if not is_comment(row[0]) and is_data(row)), len(rows))

    def names_all(row: list[str]) -> bool:
        row = ["", *row] if len(row) == width - 1 else row
        return len(row) >= width and all(row[place] for place in used) and any(row)

    full = [place for place in range(above) if names_all(rows[place]) and not is_comment(rows[place][0])]
    # R leaves out the first name, but a title that happens to be one cell short must not be taken for that.
    full = [
        place for place in full if len(rows[place]) >= width or place + 1 == above or place == 0 < width - 2
    ] or full
    last = rows[above - 1] if above else []
    return full or ([above - 1] if len(last) >= width and sum(map(bool, last)) > min(1, width - 1) else [])
