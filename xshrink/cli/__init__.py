"""The command line. Commands import the library only when they run, so that help is instant."""

import sys
import warnings
from typing import Any

import typer

from xshrink.cli.convert import convert
from xshrink.cli.de import de
from xshrink.cli.demo import demo
from xshrink.cli.network import network

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (convert, network, de, demo):
    app.command()(command)


@app.callback()
def _about() -> None:
    """James-Stein shrinkage methods for gene expression."""


def main() -> None:
    warnings.formatwarning = _plain_warning
    try:
        app()
    except (ValueError, KeyError, OSError, MemoryError, ModuleNotFoundError) as error:
        sys.exit(f"Error: {error.args[0] if isinstance(error, KeyError) else error}")


def _plain_warning(message: Any, *_: Any, **__: Any) -> str:
    return f"Warning: {message}\n"
