"""``xshrink convert``."""

from typing import Annotated

import typer

import xshrink as xs
from xshrink.cli.command import Reader, reads_data
from xshrink.cli.compute import Overwrite


@reads_data
def convert(
    read: Reader,
    output: Annotated[str, typer.Argument(metavar="OUT.zarr", help="The store to write.")],
    overwrite: Overwrite = False,
) -> None:
    """Store expression data as Zarr, which every other command reads fastest."""
    from xshrink.blocks.location import Location
    from xshrink.io.publish import check_target

    check_target(Location.of(output), overwrite)
    x = read()
    xs.save(x, output, overwrite=overwrite)
    typer.echo(f"Stored {x.sizes['gene']:,} genes x {x.sizes['sample']:,} samples in {output}.")
