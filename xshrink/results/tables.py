"""Tables as TSV, CSV or Parquet files, in which users' text stays text."""

import bz2
import csv
import gzip
import lzma
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from xshrink import labels
from xshrink.blocks.location import Location
from xshrink.kernels.arrays import spans

Path = str | os.PathLike[str]
TABLE_FORMATS = ("tsv", "csv", "parquet")
_EXTENSIONS = {f".{name}": name for name in (*TABLE_FORMATS, "graphml", "sif")} | {".txt": "tsv", ".tab": "tsv"}
_COMPRESSORS: dict[str, Callable[[Any], Any]] = {
    ".gz": lambda file: gzip.GzipFile("", "wb", 6, file, mtime=0),
    ".bz2": lambda file: bz2.open(file, "wb"),  # noqa: SIM115
    ".xz": lambda file: lzma.open(file, "wb"),  # noqa: SIM115
}
_TEXT = "OUT"  # the kinds of column that may hold it
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_SIGN_OR_NUMBER = re.compile(r"[+-](?:(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)?")


def check_table(path: Path, overwrite: bool = False) -> str:
    """Refuse, before any work, a path that ``write_table`` would refuse. Gives the format."""
    if (format := named_format(path)) not in TABLE_FORMATS:
        raise ValueError(f"The name {path} must end in .tsv, .csv or .parquet. Add .gz to compress text.")
    Location.of(path).check_new_file(overwrite)
    return str(format)


def write_table(frame: pd.DataFrame, path: Path, overwrite: bool = False) -> None:
    """Write the columns, not the index, as TSV, CSV or Parquet by the extension, compressed if the name says so.

    Text that a spreadsheet would run as a formula gets a leading apostrophe, except in Parquet.
    """
    write_as(frame, path, check_table(path, overwrite), overwrite)


def named_format(path: Path) -> str | None:
    name = PurePosixPath(os.fspath(path).lower())
    if name.suffix in (".xlsx", ".xls", ".zip", ".zst"):
        raise ValueError(f"The name {path} promises a format that is not written. End it in .tsv, .csv or .tsv.gz.")
    if name.suffix not in _COMPRESSORS:
        return _EXTENSIONS.get(name.suffix)
    if (format := _EXTENSIONS.get(name.with_suffix("").suffix)) == "parquet":
        raise ValueError(f"Parquet is compressed already. Leave {name.suffix} off the name {path}.")
    return format


@contextmanager
def opened(path: Path, overwrite: bool) -> Iterator[Any]:
    compressed = _COMPRESSORS.get(PurePosixPath(os.fspath(path).lower()).suffix, nullcontext)
    with Location.of(path).new_file(overwrite) as file, compressed(file) as stream:
        yield stream


def write_as(frame: pd.DataFrame, path: Path, format: str, overwrite: bool, for_spreadsheets: bool = True) -> None:
    with opened(path, overwrite) as file:
        if format == "parquet":
            _changed(frame, _TEXT, _mixed_as_text).rename(columns=str).to_parquet(file, index=False)
            return
        if for_spreadsheets:
            frame = _changed(frame, _TEXT, _inert).set_axis(_inert(frame.columns.to_series()), axis=1)
        # Before Python 3.13, a carriage return in a cell is quoted only if lines end with one.
        ending = "\r\n" if _has_return(frame) else "\n"
        options = {"sep": "," if format == "csv" else "\t", "index": False, "lineterminator": ending, "mode": "wb"}
        for span in spans(max(1, len(frame)), 2**16):
            _changed(frame.iloc[span], "f", _floats_as_text).to_csv(file, header=not span.start, **options)


def write_bare(frame: pd.DataFrame, path: Path, overwrite: bool) -> None:
    with opened(path, overwrite) as file:
        _changed(frame, _TEXT, _single_fields).to_csv(
            file, sep="\t", header=False, index=False, quoting=csv.QUOTE_NONE, quotechar=None, lineterminator="\n"
        )


def _changed(frame: pd.DataFrame, kinds: str, change: Callable[[pd.Series], Any]) -> pd.DataFrame:
    """A copy with ``change`` made to the columns of these kinds."""
    frame = frame.copy(deep=False)
    for place, dtype in enumerate(frame.dtypes):
        if dtype.kind in kinds:
            frame.isetitem(place, change(frame.iloc[:, place]))
    return frame


def _floats_as_text(column: pd.Series) -> Any:
    """Arrow finds the shortest exact digits several times sooner than pandas does, but writes 1.0 as 1."""
    import pyarrow as pa
    import pyarrow.compute as pc

    values = column.to_numpy(np.float32 if column.dtype == np.float32 else np.float64, na_value=np.nan)
    text = pc.replace_substring_regex(pa.array(values, from_pandas=True).cast(pa.string()), r"^(-?\d+)$", r"\1.0")
    return text.to_numpy(zero_copy_only=False)


def _has_return(frame: pd.DataFrame) -> bool:
    texts = [frame.columns, *(column for _, column in frame.items() if column.dtype.kind in _TEXT)]
    return any("\r" in "".join(map(str, cells.unique().tolist())) for cells in texts)


def _inert(column: pd.Series) -> pd.Series:
    distinct = column.dropna().unique().tolist()
    risky = [cell for cell in distinct if _FORMULA.match(text := str(cell)) and not _SIGN_OR_NUMBER.fullmatch(text)]
    return column.astype(object).mask(column.isin(risky), "'" + column.astype(str)) if len(risky) else column


def _mixed_as_text(column: pd.Series) -> pd.Series:
    mixed = pd.api.types.infer_dtype(column) in ("mixed", "mixed-integer")
    return column.map(str, na_action="ignore") if mixed else column


def _single_fields(column: pd.Series) -> pd.Series:
    text = pd.Series(column.unique(), dtype=object).astype(str)
    if len(broken := text[text.str.contains(r"[\t\r\n]")]):
        raise ValueError(
            f"This format cannot hold names with a tab or a line break: {labels.examples(broken)}. "
            "Relabel those genes, or write TSV, CSV, Parquet or GraphML."
        )
    return column
