"""A network: its edge table, its genes, and how it came about."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd
import scipy.sparse
import xarray as xr

from xshrink import labels
from xshrink.extras import require
from xshrink.kernels.arrays import Array
from xshrink.kernels.measure import TIE
from xshrink.kernels.selection import Pairs, strongest_first
from xshrink.results.display import Description, Displayed
from xshrink.results.edges import end_positions, oriented
from xshrink.results.export import export_network
from xshrink.results.scoring import rank_network

_EDGE = "xshrink_edge"


@dataclass(eq=False, repr=False)
class Network(Displayed):
    """Edges between genes.

    Attributes
    ----------
    edges
        ``source``, ``target``, ``weight`` and the method's own columns, strongest first, each pair once.
        A regulator is the ``source``; otherwise the label that sorts first is.
    genes
        All genes with their annotations, whether or not they have an edge.
    summary
        The settings, ``pairs`` (how many were left after each stage) and, if there is no edge, a ``reason``.
    regulators
        The labels of the regulators, if any were named.
    """

    edges: pd.DataFrame
    genes: pd.DataFrame
    summary: dict[str, Any]
    regulators: pd.Index | None = None

    @classmethod
    def from_pairs(
        cls,
        pairs: Pairs,
        genes: pd.DataFrame,
        summary: dict[str, Any],
        *,
        rank: Array,
        columns: Mapping[str, Array] | None = None,
        regulators: Array | None = None,
        tie: float = TIE,
    ) -> "Network":
        """Label and order pairs of positions. Where ``columns`` has ``directed``, those pairs keep their order."""
        columns = columns or {}
        order = strongest_first(pairs, rank, tie)
        source, target = oriented(pairs, rank, regulators, columns.get("directed"))
        table = {"source": genes.index.take(source[order]), "target": genes.index.take(target[order])}
        table |= {name: values[order] for name, values in {"weight": pairs.value, **columns}.items()}
        if not len(order) and "reason" not in summary:
            stage = next((name for name, count in summary["pairs"].items() if not count), "kept")
            summary = {**summary, "reason": f"No pair was left at the stage {stage!r}."}
        return cls(pd.DataFrame(table), genes, summary, None if regulators is None else genes.index[regulators])

    def __len__(self) -> int:
        return len(self.edges)

    def to_sparse(self) -> Any:
        """The weights as a symmetric ``scipy.sparse.csr_array``, in the order of ``genes``."""
        half = scipy.sparse.coo_array((self.edges["weight"], end_positions(self)), shape=(len(self.genes),) * 2)
        return (half + half.T).tocsr()

    def to_networkx(self) -> Any:
        """An undirected ``networkx.Graph`` of all genes, with their annotations and every edge column."""
        networkx = require("networkx", extra="plot")
        graph = networkx.Graph()
        graph.add_nodes_from(self.genes.to_dict("index").items())
        records = self.edges.to_dict("records")
        graph.add_edges_from((edge.pop("source"), edge.pop("target"), edge) for edge in records)
        return graph

    def export(
        self,
        path: str | os.PathLike[str],
        format: str | None = None,
        labels: str | None = None,
        overwrite: bool = False,
    ) -> None:
        """Write the edges for another program. The file appears only once it is complete.

        Parameters
        ----------
        path
            A file name or fsspec URL. Text is compressed if the name ends in ``.gz``, ``.bz2`` or ``.xz``.
        format
            By default the extension decides: ``"tsv"``, ``"csv"``, ``"parquet"`` and ``"graphml"`` hold every
            column, and ``"sif"`` is Cytoscape's. ``"decoupler"``, ``"pyviper"``, ``"viper"`` and ``"aracne"`` are
            regulon formats, in which an edge between two regulators appears under both.
        labels
            A gene annotation, such as ``"symbol"``, to write in place of the ids.
        overwrite
            Whether to replace an existing file.
        """
        export_network(self, path, format, labels, overwrite)

    def score(self, known: Any, *, regulators: Any = None, k: int | None = None) -> Any:
        """How well the edges, strongest first, recover known ones, as in :meth:`GeneMatrix.score`.

        Pairs without an edge tie in last place, and ``regulators`` are by default the network's own. The
        Series also has the ``precision`` and ``recall`` of the network as a whole.
        """
        ranking, whole = rank_network(self, known, regulators, k)
        return pd.concat([ranking.scores(), whole])

    def _description(self) -> Description:
        facts = {name: _shown(value) for name, value in self.summary.items() if value is not None and value != []}
        facts["pairs"] = ", ".join(f"{count:,} {stage}" for stage, count in self.summary["pairs"].items())
        title = f"Network of {len(self.genes):,} genes and {len(self):,} edges"
        return title, facts, self.edges.head() if len(self) else None

    def to_stored(self) -> tuple[xr.Dataset, dict[str, Any]]:
        variables = {f"{_EDGE}_{name}": (_EDGE, column.to_numpy()) for name, column in self.edges.items()}
        if self.regulators is not None:
            variables["xshrink_regulator"] = ("gene", self.genes.index.isin(self.regulators))
        stored = xr.Dataset(variables, labels.coordinates(self.genes, "gene"))
        return stored, {"summary": self.summary, "columns": list(self.edges.columns)}

    @classmethod
    def from_stored(cls, stored: xr.Dataset, settings: dict[str, Any]) -> "Network":
        genes = labels.annotations(stored, "gene")
        edges = pd.DataFrame({name: stored[f"{_EDGE}_{name}"].values for name in settings["columns"]})
        edges = edges.astype(dict.fromkeys(("source", "target"), genes.index.dtype))
        regulators = genes.index[stored["xshrink_regulator"].values] if "xshrink_regulator" in stored else None
        return cls(edges, genes, settings["summary"], regulators)


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return f"{value:.4g}" if isinstance(value, float) else str(value)
