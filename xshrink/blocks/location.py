"""A local path or fsspec URL that means the same on every worker."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem, make_path_posix

from xshrink.extras import require

_BACK_ENDS = {"s3": ("s3fs", "s3"), "gs": ("gcsfs", "gcs"), "http": ("aiohttp", "http"), "https": ("aiohttp", "http")}


@dataclass(frozen=True)
class Location:
    filesystem: Any
    path: str

    @classmethod
    def of(cls, path: "str | os.PathLike[str]") -> "Location":
        """Relative paths are resolved here, not in each worker's directory."""
        protocol, is_url, _ = os.fspath(path).partition("://")
        if not is_url:
            return cls(LocalFileSystem(), make_path_posix(os.path.abspath(os.path.expanduser(path))))
        if protocol in _BACK_ENDS:
            module, extra = _BACK_ENDS[protocol]
            require(module, extra=extra)
        filesystem, absolute = fsspec.url_to_fs(os.fspath(path))
        return cls(filesystem, absolute.rstrip("/") or "/")

    def for_writing(self) -> "Location":
        """Where writing here really goes: through links, and never to a pattern, which fsspec would expand."""
        if self.is_local:
            return Location.of(os.path.realpath(self.path))
        if set(self.path) & set("*?["):
            raise ValueError(f"A URL to write to cannot contain *, ? or [; got {self}.")
        return self

    def is_empty_directory(self) -> bool:
        return bool(self.filesystem.isdir(self.path) and not self.filesystem.ls(self.path, detail=False))

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, LocalFileSystem)

    def __str__(self) -> str:
        return self.path if self.is_local else str(self.filesystem.unstrip_protocol(self.path))

    def __truediv__(self, name: str) -> "Location":
        return Location(self.filesystem, f"{self.path}/{name}")

    def sibling(self, suffix: str) -> "Location":
        return Location(self.filesystem, self.path + suffix)

    def with_suffixes(self) -> list[tuple["Location", str]]:
        """The neighbours whose names start with this one, each with the rest of its name."""
        parent = self.path.rpartition("/")[0] or "/"
        self.filesystem.invalidate_cache(parent)
        try:
            paths = [path.rstrip("/") for path in self.filesystem.ls(parent, detail=False)]
        except (FileNotFoundError, PermissionError):
            return []
        return [
            (Location(self.filesystem, path), path[len(self.path) :]) for path in paths if path.startswith(self.path)
        ]

    def exists(self) -> bool:
        self.filesystem.invalidate_cache(self.path)
        return bool(self.filesystem.exists(self.path))

    def files(self) -> list[str]:
        """The relative names of all files below this directory."""
        self.filesystem.invalidate_cache(self.path)
        return [name[len(self.path) + 1 :] for name in self.filesystem.find(self.path)]

    def open(self, mode: str) -> Any:
        return self.filesystem.open(self.path, mode)

    def read(self, start: int | None = None, end: int | None = None) -> bytes:
        return bytes(self.filesystem.cat_file(self.path, start=start, end=end))

    def write(self, content: bytes) -> None:
        self.filesystem.pipe_file(self.path, content)

    def check_new_file(self, overwrite: bool) -> None:
        """Refuse, before any work, an output that could not be written or would replace something."""
        self.for_writing()
        if self.exists() and self.filesystem.isdir(self.path):
            raise IsADirectoryError(f"{self} is a directory. Give the name of a file.")
        if self.exists() and not overwrite:
            raise FileExistsError(f"{self} already exists. Choose another name, or ask to overwrite it.")
        if self.is_local and not os.path.isdir(parent := os.path.dirname(self.path)):
            raise FileNotFoundError(f"The directory {parent} does not exist. Create it, or choose another.")

    @contextmanager
    def new_file(self, overwrite: bool = False) -> Iterator[Any]:
        """A binary file to write, which takes this name only once it is complete."""
        self.check_new_file(overwrite)
        target = self.for_writing()
        partial = target.sibling(f".partial-{uuid.uuid4().hex[:8]}")
        try:
            with partial.open("wb") as file:
                yield file
            self.check_new_file(overwrite)
            self.filesystem.mv(partial.path, target.path)
        finally:
            if partial.exists():
                partial.remove()

    def make_private_directory(self) -> None:
        if self.is_local:  # object stores have no directories
            os.makedirs(self.path, mode=0o700, exist_ok=True)

    def remove(self) -> None:
        self.filesystem.rm(self.path, recursive=True)
