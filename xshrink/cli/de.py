"""``xshrink de``."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

import xshrink as xs
from xshrink.cli.command import Reader, reads_data
from xshrink.cli.compute import Overwrite

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr


@reads_data
def de(
    read: Reader,
    output: Annotated[str, typer.Option("--output", "-o", help="The table to write: .tsv, .csv or .parquet.")],
    group: Annotated[str, typer.Option(help="The sample annotation that names the groups.")],
    contrast: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="A B", help="Test A minus B. Default: each group against the rest."),
    ] = None,
    method: Annotated[str, typer.Option(help="shrinkage, moderated, ordinary, cui, efron or cat.")] = "shrinkage",
    equal_variance: Annotated[
        bool | None,
        typer.Option("--equal-variance/--unequal-variance", help="Pool or not. Default: the more cautious test."),
    ] = None,
    covariate: Annotated[list[str] | None, typer.Option(help="Sample annotation to adjust for; may repeat.")] = None,
    paired_by: Annotated[str | None, typer.Option(help="Sample annotation that names the subjects.")] = None,
    trend: Annotated[bool, typer.Option("--trend", help="moderated: let the prior depend on the mean.")] = False,
    assume_log: Annotated[bool, typer.Option("--assume-log", help="Go on if the data look like counts.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Test genes for differences between groups, and write them strongest first."""
    from xshrink.blocks.tasks import compute
    from xshrink.results.tables import check_table, write_table

    check_table(output, overwrite)
    x = read()
    lazy = xs.differential_expression(
        x,
        group,
        None if contrast is None else [_group_named(text, x, group) for text in contrast],
        method=method,
        equal_variance=equal_variance,
        covariates=covariate,
        paired_by=paired_by,
        trend=trend,
        assume_log=assume_log,
    )
    result = compute(lazy, "Testing")
    table = _ranked(result)
    write_table(table, output, overwrite)
    calls = f"; {(table['q_value'] < 0.05).sum():,} have q < 0.05" if "q_value" in table else ""
    typer.echo(f"Wrote {len(table):,} tests of {result.contrast} on {result.n_samples:,} samples to {output}{calls}.")
    if result.n_unlabelled or result.n_unpaired:
        typer.echo(f"Left out {result.n_unlabelled:,} unlabelled and {result.n_unpaired:,} unpaired sample(s).")


def _group_named(text: str, x: "xr.DataArray", group: str) -> Any:
    """The group that this text stands for, where groups are numbers or truth values."""
    from xshrink import labels

    for name in labels.aligned(labels.expression(x).samples, group, "--group").dropna().unique().tolist():
        if text in (str(name), f"{name:.15g}" if isinstance(name, float) else None):
            return name
    return text


def _ranked(result: "xr.Dataset") -> "pd.DataFrame":
    """Ids and statistics, then the genes' annotations."""
    dims = [dim for dim in ("group", "gene") if dim in result.dims]
    table = result.to_dataframe(dims)
    table = table[[*result.data_vars, *(name for name in table if name not in result.data_vars)]].reset_index()
    order = [*dims[:-1], *(["p_value"] if "p_value" in table else []), "statistic"]
    return table.sort_values(order, key=lambda c: -c.abs() if c.name == "statistic" else c, kind="stable")
