"""The options that say what a command reads."""

from typing import TYPE_CHECKING, Annotated

import typer

import xshrink as xs

if TYPE_CHECKING:
    import xarray as xr


def read_input(
    source: Annotated[str, typer.Argument(metavar="IN", help="Expression file, store or URL.")],
    samples: Annotated[str | None, typer.Option(help="Sample sheet, matched by label.")] = None,
) -> "xr.DataArray":
    return xs.read_expression(source, sample_table=samples)
