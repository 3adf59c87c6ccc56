"""Optional dependencies."""

import importlib
from typing import Any


def require(module: str, *, extra: str) -> Any:
    """Import a module that an extra provides, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs {error.name}, from xshrink's {extra!r} extra. "
            f'In a clone of xshrink, run: pip install ".[{extra}]"'
        ) from error
