"""Zarr and NetCDF as plain xarray writes them, opened lazily."""

from typing import Any

import xarray as xr

from xshrink.blocks.arrays import unique_name
from xshrink.blocks.location import Location
from xshrink.extras import require
from xshrink.io.containers import dense_chunks
from xshrink.io.sources import reading


def open_plain_zarr(location: Location, root: Any) -> xr.Dataset:
    consolidated = root.metadata.consolidated_metadata is not None
    if not consolidated and any("xshrink_identity" in array.attrs for _, array in root.arrays()):
        raise ValueError(f"{location} is an unfinished xshrink store. Save it again.")
    try:
        return _in_blocks(xr.open_zarr(str(location), chunks=None, consolidated=consolidated))
    except KeyError as error:
        raise ValueError(f"{location} was not written by xshrink, AnnData or xarray: it names no dims.") from error


def open_netcdf(location: Location) -> xr.Dataset:
    with reading(location):
        classic = location.read(0, 3) == b"CDF"
        if not classic:
            require("h5netcdf", extra="netcdf")
        file = location.path if location.is_local else location.open("rb")
        try:
            dataset = _in_blocks(xr.open_dataset(file, engine="scipy" if classic else "h5netcdf"))
        except (ValueError, TypeError, IndexError) as error:
            raise OSError(str(error)) from error
    if location.is_local:
        dataset.close()  # so that the file can be replaced; xarray opens it again when it needs to
    return dataset


def _in_blocks(dataset: xr.Dataset) -> xr.Dataset:
    """Stored chunks may be tiny, or the whole matrix, so they are not what Dask should use."""
    for name, variable in list(dataset.variables.items()):
        if variable.ndim == 2 and variable.dtype.kind in "biuf" and variable.size:
            stored = variable.encoding.get("chunks") or variable.encoding.get("chunksizes") or (1, variable.shape[1])
            chunks = dense_chunks(variable.shape, stored, variable.dtype.itemsize)
            dataset[name] = variable.chunk(dict(zip(variable.dims, chunks, strict=True)), name=unique_name("read"))
        elif variable.ndim < 2:
            variable.load()
    return dataset
