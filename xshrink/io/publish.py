"""Making a store appear whole, without deleting anything that xshrink did not write."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from xshrink.blocks.leftovers import claim
from xshrink.blocks.location import Location
from xshrink.io.manifest import GROUP, ROOT, read_manifest
from xshrink.labels import examples

_OWN_FILE = re.compile(r"([^/]+)/(\d+\.\d+\.\w+/)?(zarr\.json|c(/\d+)*)")


def check_target(location: Location, overwrite: bool) -> None:
    if location.is_local and location.path == os.getcwd():
        raise FileExistsError("A store cannot replace the working directory. Give it a name of its own.")
    if not location.exists() or location.is_empty_directory():
        return
    manifest = read_manifest(location)
    if manifest is None:
        raise FileExistsError(
            f"{location} exists and is not an xshrink store as saved, so it is never replaced. Choose another path."
        )
    if not overwrite:
        raise FileExistsError(f"{location} already exists. Choose another path, or ask to overwrite it.")
    matches = {name: _OWN_FILE.fullmatch(name) for name in location.files() if name != ROOT}
    if foreign := [
        name for name, match in matches.items() if not match or match[1] not in (GROUP, *manifest["members"])
    ]:
        raise FileExistsError(
            f"{location} also holds files that xshrink did not write: {examples(foreign)}. "
            "Move them, or choose another path."
        )


@contextmanager
def published(location: Location, overwrite: bool) -> Iterator[Location]:
    """A sibling directory to write in, which replaces ``location`` once the block has succeeded."""
    check_target(location, overwrite)
    partial = claim(location.sibling(".xshrink-partial-"))
    try:
        yield partial
        with _locked(location):
            check_target(location, overwrite)
            _swap(partial, location)
    finally:
        if partial.exists():
            partial.remove()


@contextmanager
def _locked(location: Location) -> Iterator[None]:
    """Two writers must not move their files into place at once."""
    lock = location.sibling(".xshrink-lock")
    try:
        with lock.open("xb") as file:
            file.write(b"A store is being moved into place.")
    except FileExistsError:
        raise FileExistsError(
            f"Another process is saving to {location}. If none is, one was killed: delete {lock} and save again."
        ) from None
    try:
        yield
    finally:
        lock.remove()


def _swap(new: Location, location: Location) -> None:
    old = location.sibling(f".replaced-{uuid.uuid4().hex[:12]}")
    replacing = location.exists()
    if replacing:
        move(location, old)
    try:
        move(new, location)
    except BaseException:
        if replacing and not location.exists():
            move(old, location)
        raise
    if replacing:
        old.remove()


def move(source: Location, target: Location) -> None:
    """Rename a Zarr group or array."""
    if source.is_local:
        os.makedirs(os.path.dirname(target.path), exist_ok=True)
        os.rename(source.path, target.path)
        return
    # An object store moves file by file. Only the root makes a store, so it leaves first and arrives last.
    root, names = (source / ROOT).read(), [name for name in source.files() if name != ROOT]
    (source / ROOT).remove()
    source.filesystem.copy([(source / name).path for name in names], [(target / name).path for name in names])
    (target / ROOT).write(root)
    source.remove()
