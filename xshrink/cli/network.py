"""``xshrink network``."""

from functools import partial
from typing import Annotated, Any, Literal

import typer

import xshrink as xs
from xshrink.cli.command import Reader, reads_data
from xshrink.cli.compute import Overwrite

_OWN_OPTIONS = {
    "pcor": {"test", "local_fdr", "directions"},
    "aracne": {"tolerance", "resamples", "min_support", "seed", "bins", "binning", "target", "shrinkage"},
}


@reads_data
def network(
    read: Reader,
    output: Annotated[str, typer.Option("--output", "-o", help="The edges: .tsv, .csv, .parquet, .graphml or .sif.")],
    method: Annotated[Literal["pcor", "aracne"], typer.Option(help="Partial correlations or ARACNE.")] = "pcor",
    fdr: Annotated[str, typer.Option(help="False discovery rate; for aracne, 'none' tests nothing.")] = "0.05",
    regulators: Annotated[str | None, typer.Option(help="File of gene ids; only their pairs are kept.")] = None,
    covariate: Annotated[list[str] | None, typer.Option(help="Sample annotation to remove; may repeat.")] = None,
    test: Annotated[str | None, typer.Option(help="pcor: conditional (default) or empirical.")] = None,
    local_fdr: Annotated[float | None, typer.Option(help="pcor, empirical: keep edges below this instead.")] = None,
    directions: Annotated[bool | None, typer.Option("--directions", help="pcor: direct edges where possible.")] = None,
    tolerance: Annotated[float | None, typer.Option(help="aracne: tolerance of the pruning (default 0).")] = None,
    resamples: Annotated[int | None, typer.Option(help="aracne: subsamples for a consensus.")] = None,
    min_support: Annotated[float | None, typer.Option(help="aracne: share of subsamples that an edge needs.")] = None,
    seed: Annotated[int | None, typer.Option(help="aracne: random seed (default 0).")] = None,
    bins: Annotated[int | None, typer.Option(help="aracne: bins for each gene.")] = None,
    binning: Annotated[str | None, typer.Option(help="aracne: quantile (default), width or pooled.")] = None,
    target: Annotated[str | None, typer.Option(help="aracne: independence (default) or uniform.")] = None,
    shrinkage: Annotated[float | None, typer.Option(help="aracne: a fixed intensity, from 0 to 1.")] = None,
    format: Annotated[str | None, typer.Option(help="decoupler, pyviper, viper, aracne or sif.")] = None,
    labels: Annotated[str | None, typer.Option(help="Gene annotation to write in place of ids.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the size, tiles and memory, and stop.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Infer a gene network and write its edges."""
    given = {name: value for name, value in locals().items() if value is not None}
    from xshrink.io.lists import read_gene_list
    from xshrink.results.export import check_export

    options: dict[str, Any] = {name: given[name] for name in _OWN_OPTIONS[method] if name in given}
    if stray := [name for names in _OWN_OPTIONS.values() for name in names if name in given and name not in options]:
        raise ValueError(f"--{stray[0].replace('_', '-')} does not apply to --method {method}. Leave it out.")
    options |= {"fdr": _rate(fdr), "covariates": covariate}
    options["regulators"] = None if regulators is None else read_gene_list(regulators)
    check_export(output, format, overwrite)
    if dry_run:
        lazy = partial(xs.mutual_information, bins=bins) if method == "aracne" else xs.shrink_covariance
        typer.echo(lazy(read(), covariates=covariate))
        return
    found = (xs.aracne if method == "aracne" else xs.partial_correlation_network)(read(), **options)
    found.export(output, format, labels, overwrite)
    typer.echo(f"Wrote {len(found):,} edges to {output}. {found.summary.get('reason', '')}".strip())


def _rate(text: str) -> float | None:
    try:
        rate = float(text)
    except ValueError:
        rate = 0
    if text.lower() != "none" and not 0 < rate <= 1:
        raise ValueError(f"--fdr takes a number above 0 and at most 1, or 'none'; got {text!r}.")
    return rate or None
