"""Tables and networks as files for other programs."""

import bz2
import csv
import gzip
import lzma
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from xshrink import labels
from xshrink.blocks.location import Location
from xshrink.labels import as_names
from xshrink.results.graphml import graphml_lines
from xshrink.results.regulons import REGULON_FORMATS, regulon_table

if TYPE_CHECKING:
    from xshrink.results.network import Network

Path = str | os.PathLike[str]

TABLE_FORMATS = ("tsv", "csv", "parquet")
FORMATS = (*TABLE_FORMATS, "graphml", "sif", *REGULON_FORMATS)
_BARE_FORMATS = ("viper", "sif")  # their readers split lines at tabs, and know no header or quoting
_EXTENSIONS = {f".{name}": name for name in (*TABLE_FORMATS, "graphml", "sif")} | {".txt": "tsv", ".tab": "tsv"}
_COMPRESSORS: dict[str, Callable[[Any], Any]] = {
    ".gz": lambda file: gzip.GzipFile("", "wb", 6, file, mtime=0),
    ".bz2": lambda file: bz2.open(file, "wb"),  # noqa: SIM115
    ".xz": lambda file: lzma.open(file, "wb"),  # noqa: SIM115
}
_FORMULA = r"\s*[=+\-@]|[\t\r]"
_SIGN_OR_NUMBER = r"[+-](?:(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)?"


def check_table(path: Path, overwrite: bool = False) -> str:
    """Refuse, before any work, a path that ``write_table`` would refuse. Gives the format."""
    if (format := _named_format(path)) not in TABLE_FORMATS:
        raise ValueError(f"The name {path} must end in .tsv, .csv or .parquet. Add .gz to compress text.")
    Location.of(path).check_new_file(overwrite)
    return str(format)


def write_table(frame: pd.DataFrame, path: Path, overwrite: bool = False) -> None:
    """Write the columns, not the index, as TSV, CSV or Parquet by the extension, compressed if the name says so.

    Text that a spreadsheet would run as a formula gets a leading apostrophe, except in Parquet.
    """
    _write(frame, path, check_table(path, overwrite), overwrite)


def check_export(path: Path, format: str | None = None, overwrite: bool = False) -> str:
    """Refuse, before any work, a path or format that ``Network.export`` would refuse. Gives the format."""
    named = _named_format(path)
    if (format := format or named) is None:
        raise ValueError(
            f"The name {path} does not say what to write. End it in .tsv, .csv, .parquet, .graphml or .sif, "
            f"or give a format: {labels.examples(FORMATS, 20)}."
        )
    labels.check_choice("format", format, FORMATS)
    any_table = format in REGULON_FORMATS and format not in _BARE_FORMATS
    if named not in (None, "tsv", format, *(TABLE_FORMATS if any_table else ())):
        raise ValueError(f"The name {path} promises {named}, but the format is {format!r}. Change one of them.")
    Location.of(path).check_new_file(overwrite)
    return format


def export_network(network: "Network", path: Path, format: str | None, names: str | None, overwrite: bool) -> None:
    """See ``Network.export``."""
    format = check_export(path, format, overwrite)
    edges, label = network.edges, _gene_labels(network.genes, names)
    if names is not None:
        ends = {end: label.loc[edges[end]].to_numpy() for end in ("source", "target")}
        edges = edges.assign(**ends, source_id=edges["source"], target_id=edges["target"])
    if format in TABLE_FORMATS:
        return _write(edges, path, format, overwrite)
    if names is not None:
        edges = _each_pair_once(edges, names)
    method = network.summary.get("method", "interacts")
    if format == "graphml":
        nodes = network.genes if names is None else network.genes.assign(gene_id=network.genes.index).set_axis(label)
        with _opened(path, overwrite) as file:
            file.writelines(text.encode() for text in graphml_lines(nodes[~nodes.index.duplicated()], edges))
    elif format == "sif":
        _write_bare(edges.assign(interaction=method)[["source", "interaction", "target"]], path, overwrite)
    else:
        table = regulon_table(edges, label if network.regulators is None else label[network.regulators], format, method)
        named = _named_format(path)
        if format in _BARE_FORMATS:
            _write_bare(table, path, overwrite)
        else:  # a program will match these names to its data, so tab-separated ones stay as they are
            _write(table, path, named or "tsv", overwrite, for_spreadsheets=named == "csv")


def _named_format(path: Path) -> str | None:
    name = PurePosixPath(os.fspath(path).lower())
    if name.suffix in (".xlsx", ".xls", ".zip", ".zst"):
        raise ValueError(f"The name {path} promises a format that is not written. End it in .tsv, .csv or .tsv.gz.")
    if name.suffix not in _COMPRESSORS:
        return _EXTENSIONS.get(name.suffix)
    if (format := _EXTENSIONS.get(name.with_suffix("").suffix)) == "parquet":
        raise ValueError(f"Parquet is compressed already. Leave {name.suffix} off the name {path}.")
    return format


@contextmanager
def _opened(path: Path, overwrite: bool) -> Iterator[Any]:
    compressed = _COMPRESSORS.get(PurePosixPath(os.fspath(path).lower()).suffix, nullcontext)
    with Location.of(path).new_file(overwrite) as file, compressed(file) as stream:
        yield stream


def _write(frame: pd.DataFrame, path: Path, format: str, overwrite: bool, for_spreadsheets: bool = True) -> None:
    with _opened(path, overwrite) as file:
        if format == "parquet":
            _with_text(frame, _mixed_as_text).rename(columns=str).to_parquet(file, index=False)
            return
        if for_spreadsheets:
            frame = _with_text(frame, _inert).set_axis(_inert(frame.columns.to_series()), axis=1)
        # Before Python 3.13, a carriage return in a cell is quoted only if lines end with one.
        ending = "\r\n" if _has_return(frame) else "\n"
        frame.to_csv(file, sep="," if format == "csv" else "\t", index=False, lineterminator=ending, mode="wb")


def _write_bare(frame: pd.DataFrame, path: Path, overwrite: bool) -> None:
    with _opened(path, overwrite) as file:
        _with_text(frame, _single_fields).to_csv(
            file, sep="\t", header=False, index=False, quoting=csv.QUOTE_NONE, quotechar=None, lineterminator="\n"
        )


def _with_text(frame: pd.DataFrame, change: Callable[[pd.Series], pd.Series]) -> pd.DataFrame:
    """A copy with ``change`` made to the columns that may hold text."""
    frame = frame.copy(deep=False)
    for place, dtype in enumerate(frame.dtypes):
        if dtype.kind in "OUT":
            frame.isetitem(place, change(frame.iloc[:, place]))
    return frame


def _has_return(frame: pd.DataFrame) -> bool:
    texts = [frame.columns, *(column.unique() for _, column in frame.items() if column.dtype.kind in "OUT")]
    return any("\r" in str(cell) for cells in texts for cell in cells)


def _inert(column: pd.Series) -> pd.Series:
    distinct = pd.Series(column.dropna().unique(), dtype=object)
    text = distinct.astype(str)
    risky = distinct[text.str.match(_FORMULA) & ~text.str.fullmatch(_SIGN_OR_NUMBER)]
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


def _gene_labels(genes: pd.DataFrame, names: str | None) -> pd.Series:
    """What to call each gene: its annotation or, where that is blank, its id."""
    if names is None:
        return genes.index.to_series()
    given = as_names(labels.aligned(genes.rename_axis("gene"), names, "labels"))
    return given.fillna(genes.index.to_series().map(str)).astype(object)


def _each_pair_once(edges: pd.DataFrame, names: str) -> pd.DataFrame:
    """Genes that share a label become one, which keeps the strongest of their edges to each partner."""
    ends = np.sort(pd.factorize(edges[["source", "target"]].to_numpy().ravel())[0].reshape(-1, 2), axis=1)
    merged = pd.DataFrame(ends).duplicated().to_numpy() | (ends[:, 0] == ends[:, 1])
    if merged.any():
        warnings.warn(
            f"{np.count_nonzero(merged):,} edge(s) are left out because genes share a label in {names!r}: they would "
            "repeat a stronger edge, or join a label to itself. TSV, CSV and Parquet keep every edge.",
            stacklevel=4,
        )
    return edges[~merged]
