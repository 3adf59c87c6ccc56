"""``xshrink network``."""

from typing import Annotated

import typer

import xshrink as xs
from xshrink.cli.command import Reader, reads_data
from xshrink.cli.compute import Overwrite


@reads_data
def network(
    read: Reader,
    output: Annotated[str, typer.Option("--output", "-o", help="The edge table to write.")],
    fdr: Annotated[float, typer.Option(help="False discovery rate.")] = 0.05,
    covariate: Annotated[list[str] | None, typer.Option(help="Sample annotation to remove; may repeat.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Infer a gene network and write its edges."""
    from xshrink.blocks.location import Location

    Location.of(output).check_new_file(overwrite)
    found = xs.partial_correlation_network(read(), fdr=fdr, covariates=covariate)
    with Location.of(output).new_file(overwrite) as file:
        found.edges.to_csv(file, sep="\t", index=False)
    typer.echo(f"Wrote {len(found):,} edges to {output}. {found.summary.get('reason', '')}".strip())
