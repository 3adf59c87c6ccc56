"""Temporary files for blocks that exceed the memory budget."""

import io
import tempfile
import uuid
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse

from xshrink.blocks.leftovers import claim
from xshrink.blocks.location import Location
from xshrink.blocks.options import option
from xshrink.kernels.arrays import Array
from xshrink.kernels.sparse import Block, SparseBlock


class Scratch:
    """A private directory, removed once nothing in the process that made it refers to it."""

    def __init__(self) -> None:
        root = Location.of(option("scratch") or tempfile.gettempdir()).for_writing()
        self.location = claim(root / "xshrink-scratch-")
        self.location.make_private_directory()
        weakref.finalize(self, _remove, self.location)
        (self.location / "in-use").write(b"")
        _owned[self.location.path] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _revive, (self.location,)

    @contextmanager
    def _new_file(self) -> Iterator[tuple[Location, Any]]:
        if not (self.location / "in-use").exists():
            raise FileNotFoundError(
                f"A worker cannot see the scratch directory {self.location}. "
                "Use set_options(scratch=...) to name a directory or URL that all workers share."
            )
        file = self.location / uuid.uuid4().hex
        try:
            with file.open("wb") as stream:
                yield file, stream
        except OSError as error:
            raise OSError(
                f"Writing to the scratch directory {self.location} failed: {error}. "
                "Use set_options(scratch=...) to name a place with more room."
            ) from error

    def spill(self, block: Array) -> "Spilled":
        block = np.ascontiguousarray(block)
        with self._new_file() as (file, stream):
            np.lib.format.write_array_header_1_0(stream, np.lib.format.header_data_from_array_1_0(block))
            stream.write(block.reshape(-1).view(np.uint8).data)  # unlike np.save, this reports why it failed
        return Spilled(file, self)

    def spill_pieces(self, pieces: Sequence[Block]) -> list["Piece"]:
        """Write many small dense or sparse blocks to one file."""
        ends = [0]
        with self._new_file() as (file, stream):
            for piece in pieces:
                buffer = io.BytesIO()
                if isinstance(piece, SparseBlock):
                    scipy.sparse.save_npz(buffer, piece.matrix, compressed=False)
                else:
                    np.save(buffer, piece, allow_pickle=False)
                ends.append(ends[-1] + stream.write(buffer.getbuffer()))
        kinds = (isinstance(piece, SparseBlock) for piece in pieces)
        return [Piece(file, *span, sparse) for span, sparse in zip(pairwise(ends), kinds, strict=True)]


@dataclass(frozen=True)
class Spilled:
    """A dense block in scratch."""

    file: Location
    owner: Scratch

    def load(self) -> Array:
        if self.file.is_local:  # mapped, so that a few rows cost only their pages
            return np.asarray(np.load(self.file.path, mmap_mode="r"))
        return np.asarray(np.load(io.BytesIO(self.file.read())))


@dataclass(frozen=True)
class Piece:
    """A dense or sparse block within a scratch file."""

    file: Location
    start: int
    end: int
    sparse: bool

    def load(self) -> Block:
        buffer = io.BytesIO(self.file.read(self.start, self.end))
        return SparseBlock(scipy.sparse.load_npz(buffer)) if self.sparse else np.asarray(np.load(buffer))


def fetch(handle: Any) -> Array:
    """Inside a task, the block that a panel's handle stands for."""
    return handle.load() if isinstance(handle, Spilled) else np.asarray(handle)


_owned: "weakref.WeakValueDictionary[str, Scratch]" = weakref.WeakValueDictionary()


def _revive(location: Location) -> Scratch:
    """A handle that returns from a worker keeps the original alive; on a worker, a copy removes nothing."""
    scratch = _owned.get(location.path) or Scratch.__new__(Scratch)
    scratch.location = location
    return scratch


def _remove(location: Location) -> None:
    with suppress(OSError):
        location.remove()
