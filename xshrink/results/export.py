"""Networks as files for other programs."""

import warnings

import numpy as np
import pandas as pd

from xshrink import labels
from xshrink.blocks.location import Location
from xshrink.labels import as_names
from xshrink.results.edges import Edges
from xshrink.results.graphml import graphml_lines
from xshrink.results.regulons import REGULON_FORMATS, regulon_table
from xshrink.results.tables import TABLE_FORMATS, Path, named_format, opened, write_as, write_bare

FORMATS = (*TABLE_FORMATS, "graphml", "sif", *REGULON_FORMATS)
_BARE_FORMATS = ("viper", "sif")  # their readers split lines at tabs, and know no header or quoting


def check_export(path: Path, format: str | None = None, overwrite: bool = False) -> str:
    """Refuse, before any work, a path or format that ``Network.export`` would refuse. Gives the format."""
    named = named_format(path)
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


def export_network(network: Edges, path: Path, format: str | None, names: str | None, overwrite: bool) -> None:
    """See ``Network.export``."""
    format = check_export(path, format, overwrite)
    edges, label = network.edges, _gene_labels(network.genes, names)
    if names is not None:
        ends = {end: label.loc[edges[end]].to_numpy() for end in ("source", "target")}
        edges = edges.assign(**ends, source_id=edges["source"], target_id=edges["target"])
    if format in TABLE_FORMATS:
        return write_as(edges, path, format, overwrite)
    if names is not None:
        edges = _each_pair_once(edges, names)
    method = network.summary.get("method", "interacts")
    if format == "graphml":
        nodes = network.genes if names is None else network.genes.assign(gene_id=network.genes.index).set_axis(label)
        with opened(path, overwrite) as file:
            file.writelines(text.encode() for text in graphml_lines(nodes[~nodes.index.duplicated()], edges))
    elif format == "sif":
        write_bare(edges.assign(interaction=method)[["source", "interaction", "target"]], path, overwrite)
    else:
        table = regulon_table(edges, label if network.regulators is None else label[network.regulators], format, method)
        named = named_format(path)
        if format in _BARE_FORMATS:
            write_bare(table, path, overwrite)
        else:  # a program will match these names to its data, so tab-separated ones stay as they are
            write_as(table, path, named or "tsv", overwrite, for_spreadsheets=named == "csv")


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
