"""Finished tasks of a sweep, kept so that an interrupted job resumes."""

import importlib
import io
import json
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from xshrink.blocks.location import Location
from xshrink.kernels.arrays import Array


class Checkpoint:
    """One job's results, in a directory named after everything that they depend on. It holds no pickles."""

    def __init__(self, root: str, fingerprint: str) -> None:
        self.location = Location.of(root) / fingerprint
        self.location.make_private_directory()

    def finished(self) -> Iterator[tuple[int, Any]]:
        """Task numbers and results. A damaged file counts as unfinished."""
        for name in self.location.files():
            number, _, suffix = name.partition(".")
            if suffix != "npz":
                continue
            try:
                with np.load(io.BytesIO((self.location / name).read())) as arrays:
                    result = _rebuilt(json.loads(arrays["layout"].item()), arrays)
            except (zipfile.BadZipFile, EOFError, KeyError, ValueError):
                continue
            yield int(number), result

    def keep(self, number: int, result: Any) -> None:
        arrays: dict[str, Array] = {}
        try:
            layout = _layout(result, arrays)
        except TypeError:  # such a result points to something that may be gone next time
            return
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, layout=json.dumps(layout), **arrays)
        (self.location / f"{number}.npz").write(buffer.getvalue())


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
