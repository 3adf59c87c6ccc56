"""Finished tasks, kept so that an interrupted job resumes."""

import importlib
import io
import json
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np

from xshrink.blocks.location import Location
from xshrink.blocks.options import option
from xshrink.kernels.arrays import Array

Result = TypeVar("Result")


class Checkpoint:
    """One job's results, in a directory named after everything that they depend on. It holds no pickles."""

    def __init__(self, root: str, fingerprint: str) -> None:
        self.location = Location.of(root) / fingerprint
        self.location.make_private_directory()

    @classmethod
    def of(cls, fingerprint: Callable[[], str]) -> "Checkpoint | None":
        """Under the ``checkpoint`` option. Without it there is none, and nothing is hashed."""
        return None if (root := option("checkpoint")) is None else cls(root, fingerprint())

    def finished(self) -> Iterator[tuple[int, Any]]:
        """Task numbers and results."""
        for name in self.location.files():
            number, _, suffix = name.partition(".")
            if suffix == "npz" and number.isdecimal() and (result := self.get(int(number))) is not None:
                yield int(number), result

    def get(self, number: int) -> Any:
        """A task's result, or None. A damaged file counts as unfinished."""
        try:
            with np.load(io.BytesIO((self.location / f"{number}.npz").read())) as arrays:
                return _rebuilt(json.loads(arrays["layout"].item()), arrays)
        except (FileNotFoundError, zipfile.BadZipFile, EOFError, KeyError, ValueError):
            return None

    def keep(self, number: int, result: Any) -> None:
        arrays: dict[str, Array] = {}
        try:
            layout = _layout(result, arrays)
        except TypeError:  # such a result points to something that may be gone next time
            return
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, layout=json.dumps(layout), **arrays)
        try:
            (self.location / f"{number}.npz").write(buffer.getvalue())
        except OSError as error:
            raise OSError(
                f"Writing to the checkpoint {self.location} failed: {error}. Use set_options(checkpoint=...) to "
                "name a directory or URL that has room and that all workers share."
            ) from error

    def clear(self) -> None:
        """The directory stays, as another process may be doing the same job."""
        for name in self.location.files():
            with suppress(FileNotFoundError):
                (self.location / name).remove()


def remembered(checkpoint: Checkpoint | None, number: int, function: Callable[..., Result], *arguments: Any) -> Result:
    """The kept result, or else the function's, which is then kept. As a task, this bypasses the client."""
    if checkpoint is None:
        return function(*arguments)
    result: Result | None = checkpoint.get(number)
    if result is None:
        checkpoint.keep(number, result := function(*arguments))
    return result


def _layout(result: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(result, tuple | list):
        return [type(result).__module__, type(result).__name__, [_layout(item, arrays) for item in result]]
    if isinstance(result, np.ndarray | np.generic | int | float) and np.asarray(result).dtype.kind in "biuf":
        arrays[name := f"array{len(arrays)}"] = np.asarray(result)
        return name
    raise TypeError(type(result))


def _rebuilt(layout: Any, arrays: Any) -> Any:
    if isinstance(layout, str):
        return arrays[layout][()]
    module, name, items = layout
    items = [_rebuilt(item, arrays) for item in items]
    if module == "builtins":
        return items if name == "list" else tuple(items)
    if not module.startswith("xshrink."):
        raise ValueError(module)
    return getattr(importlib.import_module(module), name)._make(items)
