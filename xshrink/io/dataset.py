"""A Dataset as a Zarr group, with the description from which it is restored exactly."""

from typing import Any

import numpy as np
import xarray as xr

from xshrink.blocks.arrays import is_lazy, is_sparse
from xshrink.blocks.location import Location
from xshrink.blocks.tasks import compute
from xshrink.io.chunks import CODECS, StoredArray, damage_reported, read_blocks, write_blocks, zarr_store
from xshrink.io.encoding import decode, encode, safe_names, to_json

_LARGE = 2**20  # values


def write_dataset(location: Location, identity: str, content: xr.Dataset, holds_data: bool) -> dict[str, Any]:
    """Write the variables and describe them. Expression data is always written in blocks, so it loads lazily."""
    for name, index in content.indexes.items():
        if index.nlevels > 1:
            raise ValueError(f"The MultiIndex {name!r} cannot be stored. Flatten it first, with reset_index({name!r}).")
    names = safe_names(dict.fromkeys([*content.dims, *content.variables]))
    large = [name for name, data in content.data_vars.items() if _in_blocks(data.variable, holds_data)]
    entries: dict[Any, dict[str, Any]] = {
        name: {"name": name, "stored": names[name], "dims": v.dims, "attrs": v.attrs, "coord": name in content.coords}
        for name, v in content.variables.items()
    }
    coords, others = dict[str, xr.Variable](), dict[str, xr.Variable]()
    for name, variable in compute(content.drop_vars(large), "Saving").variables.items():
        renamed = xr.Variable([names[dim] for dim in variable.dims], variable.data)
        try:
            variables, entries[name]["notes"] = encode(names[name], renamed)
        except TypeError as error:
            raise TypeError(f"In {name!r}: {error}") from None
        (coords if name in content.coords else others).update(variables)
    small = xr.Dataset(others, coords)
    described = {"attrs": content.attrs, "variables": list(entries.values())}
    to_json(described)  # refuse what cannot be stored before the long part
    for name in large:
        target = StoredArray(location / names[name], identity)
        entries[name]["blocks"] = write_blocks(target, content[name].data, [names[dim] for dim in content[name].dims])
    encoding = {name: {"compressors": CODECS} for name in small.variables}
    store = zarr_store(location, writable=True)
    small.to_zarr(store, mode="a", consolidated=False, zarr_format=3, encoding=encoding, write_empty_chunks=True)
    return described


def read_dataset(location: Location, identity: str, described: dict[str, Any]) -> xr.Dataset:
    coords, variables = dict[str, Any](), dict[str, Any]()
    with damage_reported(location):
        stored = xr.open_zarr(zarr_store(location), chunks=None, zarr_format=3)
        for entry in described["variables"]:
            if "blocks" in entry:
                values = read_blocks(StoredArray(location / entry["stored"], identity), entry["blocks"])
            else:
                values = decode(entry["stored"], stored, entry["notes"])
            (coords if entry["coord"] else variables)[entry["name"]] = (entry["dims"], values, entry["attrs"])
    return xr.Dataset(variables, coords, described["attrs"])


def _in_blocks(variable: xr.Variable, holds_data: bool) -> bool:
    """Whether a variable is streamed. Small ones are computed together, so that they share their reads."""
    numeric = isinstance(variable.dtype, np.dtype) and variable.dtype.kind in "biuf"
    if not (numeric and variable.ndim and variable.size):
        return False
    chunked = is_lazy(variable.data) and variable.data.npartitions > 1
    return (holds_data and variable.ndim > 1) or is_sparse(variable.data) or (chunked and variable.size > _LARGE)
