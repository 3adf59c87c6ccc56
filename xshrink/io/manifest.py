"""The record that makes a Zarr group a finished xshrink store.

It lies in a subgroup, because xarray would copy an attribute of the root into stores that it writes.
"""

import json
import threading
import warnings
from typing import Any

import zarr
import zarr.errors

from xshrink.blocks.location import Location
from xshrink.io.chunks import zarr_store

ROOT = "zarr.json"
GROUP = "_xshrink"
_FILTERS = threading.Lock()  # warning filters are process-wide


def write_manifest(location: Location, manifest: dict[str, Any]) -> None:
    with _FILTERS, warnings.catch_warnings():  # plain xarray.open_zarr warns without it, and Zarr warns with it
        warnings.simplefilter("ignore", zarr.errors.ZarrUserWarning)
        zarr.consolidate_metadata(zarr_store(location, writable=True))
    attributes = {**manifest, "members": _members(json.loads((location / ROOT).read()))}
    zarr.create_group(zarr_store(location / GROUP, writable=True), attributes=attributes)


def read_manifest(location: Location) -> dict[str, Any] | None:
    """None unless ``save`` finished this store and no other program has since added to or reshaped its data."""
    try:
        root = json.loads((location / ROOT).read())
        manifest: dict[str, Any] = json.loads((location / GROUP / ROOT).read())["attributes"]
        changed = manifest["kind"] in ("DataArray", "Dataset") and _members(root) != manifest["members"]
    except (FileNotFoundError, NotADirectoryError, KeyError, TypeError, ValueError):
        return None
    return None if changed else manifest


def _members(root: dict[str, Any]) -> dict[str, Any]:
    """The names at the top of a group, with the shapes of the arrays among them."""
    nodes = root["consolidated_metadata"]["metadata"]
    return {name: node.get("shape") for name, node in nodes.items() if "/" not in name and name != GROUP}
