"""GraphML, written a piece at a time and without networkx, which is optional and would hold the graph twice."""

import re
from collections.abc import Iterator
from typing import Any
from xml.sax.saxutils import escape

import pandas as pd

from xshrink.kernels.arrays import spans

_TYPES = {"boolean": "boolean", "integer": "long", "floating": "double", "mixed-integer-float": "double"}
_ENTITIES = {'"': "&quot;", "\t": "&#9;", "\n": "&#10;", "\r": "&#13;"}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_INFINITIES = {"inf": "Infinity", "-inf": "-Infinity"}  # GraphML's types are Java's


def graphml_lines(nodes: pd.DataFrame, edges: pd.DataFrame) -> Iterator[str]:
    """An undirected graph with every column of both tables. Missing values are left out."""
    tables = {"node": nodes, "edge": edges.drop(columns=["source", "target"])}
    names = pd.Series([_text(label) for label in nodes.index], nodes.index, object)
    source, target = (names.loc[edges[end]].to_numpy() for end in ("source", "target"))
    types = {
        kind: [_TYPES.get(pd.api.types.infer_dtype(column), "string") for _, column in table.items()]
        for kind, table in tables.items()
    }
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n'
    for kind, table in tables.items():
        for key, (name, held) in enumerate(zip(table.columns, types[kind], strict=True)):
            yield f'<key id="{kind}{key}" for="{kind}" attr.name="{_text(name)}" attr.type="{held}"/>\n'
    yield '<graph edgedefault="undirected">\n'
    for kind, table in tables.items():
        for span in spans(len(table), 2**14):
            if kind == "node":
                cells = [[f'<node id="{name}">' for name in names.iloc[span]]]
            else:
                cells = [[f'<edge source="{a}" target="{b}">' for a, b in zip(source[span], target[span], strict=True)]]
            cells += [_data(table.iloc[span, key], f"{kind}{key}", held) for key, held in enumerate(types[kind])]
            yield "".join(f"{''.join(row)}</{kind}>\n" for row in zip(*cells, strict=True))
    yield "</graph>\n</graphml>\n"


def _data(column: pd.Series, key: str, held: str) -> list[str]:
    write = _text if held == "string" else _number
    cells = zip(column.tolist(), column.isna().tolist(), strict=True)
    return ["" if missing else f'<data key="{key}">{write(value)}</data>' for value, missing in cells]


def _number(value: Any) -> str:
    text = str(value).lower()
    return _INFINITIES.get(text, text)


def _text(value: Any) -> str:
    if _NOT_XML.search(text := str(value)):
        raise ValueError(f"GraphML cannot hold the control character in {text!r}. Remove it, or write Parquet.")
    return escape(text, _ENTITIES)
