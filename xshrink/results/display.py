"""Text and HTML views of results, and the plan that a matrix shows before any work."""

import math
from collections.abc import Mapping
from html import escape
from typing import Any

import pandas as pd
from dask.utils import format_bytes

from xshrink.blocks.plan import current_plan

Description = tuple[str, Mapping[str, Any], pd.DataFrame | None]


class Displayed:
    """Gives a class both reprs from one description."""

    def _description(self) -> Description:
        """A title, named facts, and perhaps a few rows. It must compute nothing."""
        raise NotImplementedError

    def __repr__(self) -> str:
        title, facts, table = self._description()
        width = max(map(len, facts), default=0)
        lines = [f"<{title}>", *(f"  {name:<{width}}  {value}" for name, value in facts.items())]
        return "\n".join(lines if table is None else [*lines, table.to_string(index=False)])

    def _repr_html_(self) -> str:
        title, facts, table = self._description()
        cell = 'style="text-align: left"'
        rows = (f"<tr><th {cell}>{escape(name)}</th><td {cell}>{escape(str(v))}</td></tr>" for name, v in facts.items())
        shown = "" if table is None else table.to_html(index=False, escape=True, border=0)
        # The classes stop MathJax from reading a dollar sign in a label as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><strong>{escape(title)}</strong>'
            f"<table>{''.join(rows)}</table>{shown}</div>"
        )


def sweep_plan(n_genes: int, row_bytes: int) -> dict[str, str]:
    """What a pass over all pairs would take, if each gene's operand has this size."""
    plan = current_plan(wait=False)
    side = min(n_genes, plan.panel_rows(n_genes, row_bytes))
    panels, operand = math.ceil(n_genes / side), n_genes * row_bytes
    place = "in memory" if operand <= plan.resident_bytes else "in scratch"
    return {
        "size": f"{n_genes:,} x {n_genes:,} genes, {format_bytes(8 * n_genes**2)} if it were held whole",
        "tiles": f"{panels * (panels + 1) // 2:,} of {side:,} x {side:,} genes",
        "memory": f"{format_bytes(operand)} of per-gene values, {place}; budget {format_bytes(plan.budget)} a worker",
        "workers": f"{plan.workers} with {plan.threads} thread(s) each",
    }
