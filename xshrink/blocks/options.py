"""User settings, kept in Dask's configuration under ``xshrink``."""

import os
from typing import Any

import dask
from dask.utils import parse_bytes

_KEEP: Any = ...


def set_options(
    *,
    memory: int | str | None = _KEEP,
    scratch: str | os.PathLike[str] | None = _KEEP,
    checkpoint: str | os.PathLike[str] | None = _KEEP,
    progress: bool | None = _KEEP,
) -> Any:
    """Change settings for good, or within a ``with`` block. ``None`` restores a default.

    Parameters
    ----------
    memory
        The budget of each worker, in bytes or as text such as ``"4GB"``. By default 40% of a Dask
        worker's limit or, on threads, a quarter of the machine's memory. Tiles are sized to it.
    scratch
        A directory or fsspec URL, visible to every worker, for what exceeds the budget. By default the
        temporary directory.
    checkpoint
        A directory or fsspec URL where sweeps keep their finished tiles, so that an interrupted job resumes.
    progress
        Whether to show progress bars. By default they appear in a terminal or notebook, on slow steps.

    Examples
    --------
    >>> with set_options(memory="2GB", progress=False):
    ...     option("memory")
    2000000000
    """
    given = {
        "memory": memory if memory in (_KEEP, None) else _size(memory),
        "scratch": os.fspath(scratch) if isinstance(scratch, os.PathLike) else scratch,
        "checkpoint": os.fspath(checkpoint) if isinstance(checkpoint, os.PathLike) else checkpoint,
        "progress": progress,
    }
    return dask.config.set({f"xshrink.{name}": value for name, value in given.items() if value is not _KEEP})


def option(name: str) -> Any:
    value = dask.config.get(f"xshrink.{name}", None)
    # A YAML file or an environment variable may have set it as text.
    return _size(value) if name == "memory" and value is not None else value


def _size(memory: Any) -> int:
    try:
        size = int(parse_bytes(memory))
    except (ValueError, AttributeError):
        size = 0
    if size < 10_000:
        raise ValueError(f"memory must be a size with its unit, such as '4GB' or '500MB'; got {memory!r}.")
    return size
