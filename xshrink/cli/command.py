"""Gives every command that reads data the same input and cluster options."""

import inspect
from collections.abc import Callable
from functools import partial, wraps
from typing import TYPE_CHECKING, Any

from xshrink.cli.compute import computing
from xshrink.cli.inputs import read_input

if TYPE_CHECKING:
    import xarray as xr

Reader = Callable[[], "xr.DataArray"]


def reads_data(command: Callable[..., None]) -> Callable[..., None]:
    """The command's first parameter becomes a ``Reader``, so that it can check its output before it reads."""
    own = list(inspect.signature(command).parameters.values())[1:]
    reading, running = (inspect.signature(function).parameters for function in (read_input, computing))

    @wraps(command)
    def wrapper(**given: Any) -> None:
        read = partial(read_input, **{name: given.pop(name) for name in reading})
        with computing(**{name: given.pop(name) for name in running}):
            command(read, **given)

    source, *options = reading.values()
    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (source, *own, *options, *running.values())]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper
