"""Temporary files for blocks that exceed the memory budget."""

import io
import tempfile
import uuid
import weakref
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse

from xshrink.blocks.location import Location
from xshrink.blocks.options import option
from xshrink.kernels.arrays import Array
from xshrink.kernels.sparse import Block, SparseBlock


class Scratch:
    """A private directory, removed once nothing in the process that made it refers to it."""

    def __init__(self) -> None:
        root = Location.of(option("scratch") or tempfile.gettempdir())
        self.location = root / f"xshrink-scratch-{uuid.uuid4().hex}"
        self.location.make_private_directory()
        weakref.finalize(self, _remove, self.location)
        (self.location / "in-use").write(b"")

    def _new_file(self) -> Location:
        if not (self.location / "in-use").exists():
            raise FileNotFoundError(
                f"A worker cannot see the scratch directory {self.location}. "
                "Use set_options(scratch=...) to name a directory or URL that all workers share."
            )
        return self.location / uuid.uuid4().hex

    def spill(self, block: Array) -> "Spilled":
        file = self._new_file()
        with file.open("wb") as stream:
            np.save(stream, np.ascontiguousarray(block), allow_pickle=False)
        return Spilled(file, self)

    def spill_pieces(self, pieces: Sequence[Block]) -> list["Piece"]:
        """Write many small dense or sparse blocks to one file."""
        file, ends = self._new_file(), [0]
        with file.open("wb") as stream:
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


def _remove(location: Location) -> None:
    with suppress(OSError):
        location.remove()
