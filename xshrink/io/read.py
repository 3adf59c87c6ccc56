"""One entry for every kind of expression input."""

import glob
import os
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
import xarray as xr

from xshrink import labels
from xshrink.blocks.location import Location
from xshrink.extras import require
from xshrink.io.anndata import from_anndata, read_anndata
from xshrink.io.annotate import annotate
from xshrink.io.archs4 import read_archs4
from xshrink.io.columns import as_annotations
from xshrink.io.containers import Container
from xshrink.io.datasets import open_netcdf, open_plain_zarr
from xshrink.io.frames import from_dataframe, from_xarray
from xshrink.io.join import join, with_unique_genes
from xshrink.io.manifest import read_manifest
from xshrink.io.sources import name_of
from xshrink.io.store import load
from xshrink.labels import Expression, examples
from xshrink.prepare.relabel import DUPLICATES

_HDF5, _NETCDF = (".h5ad", ".h5", ".hdf5"), (".nc", ".nc4", ".cdf", ".netcdf")


def read_expression(
    source: Any,
    *,
    sample_table: Any = None,
    gene_table: Any = None,
    layer: str | None = None,
    raw: bool = False,
    duplicates: str = "keep",
    transpose: bool | None = None,
    dims: Sequence[Hashable] | None = None,
) -> xr.DataArray:
    """Read expression data as a DataArray of genes x samples, with its annotations as coordinates.

    Ids in text files stay text, and gene symbols become the coordinate ``symbol``. AnnData files, ARCHS4, Zarr and
    NetCDF stay on disk, and sparse data stays sparse. Text is read once; beyond 256 MB of values it goes to the
    scratch directory, and the result is Dask-backed.

    Parameters
    ----------
    source
        A path or fsspec URL, a DataFrame, a DataArray, a Dataset or an AnnData. A list of these, or a pattern
        such as ``"counts/*.txt"``, is joined by gene.
    sample_table, gene_table
        Sheets to join by label, as :func:`annotate` does.
    layer
        An AnnData's layer, a Dataset's variable, or a column such as ``"TPM"`` of one sample's quantification.
    raw
        Read an AnnData's ``raw``, with the genes that it has.
    duplicates
        For repeated gene ids: ``"keep"`` every row under a unique id, ``"sum"``, ``"mean"``, or keep the row
        with the ``"highest"`` mean.
    transpose
        Whether a table has samples in its rows. By default it has genes there, unless its ids show otherwise.
    dims
        The names of an xarray object's gene and sample dims, in that order, where they cannot be told.

    Examples
    --------
    >>> table = pd.DataFrame({"Length": [2512, 1476], "a": [1, 2], "b": [3, 4]}, index=["TP53", "MDM2"])
    >>> x = read_expression(table)
    >>> x["sample"].values, x["Length"].values
    (array(['a', 'b'], dtype=object), array([2512, 1476]))
    """
    labels.check_choice("duplicates", duplicates, DUPLICATES)
    reader = _Reader(layer, raw, transpose, dims)
    sources = [part for item in (source if isinstance(source, list | tuple) else [source]) for part in _expanded(item)]
    if not sources:
        raise ValueError("The list of sources is empty. Check the pattern that produced it.")
    files = [item if isinstance(item, Location) else None for item in sources]
    data = reader.read(sources[0]) if len(sources) == 1 else join(map(reader.read, sources), files, duplicates)
    if len(repeated := data.samples.index[data.samples.index.duplicated()].unique()):
        raise ValueError(
            f"Each sample needs its own id, but {examples(repeated)} repeat"
            f"{f' in {files[0]}' if len(files) == 1 and files[0] else ''}. Rename or drop them."
        )
    data = with_unique_genes(data, duplicates)
    genes, samples = as_annotations(data.genes), as_annotations(data.samples)
    genes = genes.rename(columns={name: f"gene_{name}" for name in genes if name in samples})
    x = Expression(data.values, genes, samples).to_xarray(like=reader.origin if len(sources) == 1 else None)
    labels.expression(x)
    return annotate(x, sample_table=sample_table, gene_table=gene_table)


def _expanded(source: Any) -> list[Any]:
    """A path as a location, and a pattern as those that it matches."""
    if not isinstance(source, str | os.PathLike):
        return [source]
    if os.fspath(source).startswith(("http://", "https://")):
        require("aiohttp", extra="http")
        return [Location.of(source)]
    try:
        location = Location.of(source)
    except ImportError as error:
        raise ModuleNotFoundError(f"{source} cannot be opened: {error}") from error
    if not glob.has_magic(location.path) or location.exists():
        return [location]
    return [Location(location.filesystem, path) for path in sorted(location.filesystem.glob(location.path))] or [
        location
    ]


@dataclass
class _Reader:
    """Reads one source. ``origin`` is the DataArray that it was, if any."""

    layer: str | None
    raw: bool
    transpose: bool | None
    dims: Sequence[Hashable] | None
    origin: xr.DataArray | None = None

    def read(self, source: Any) -> Expression:
        if isinstance(source, Location):
            return self._read_file(source)
        if isinstance(source, pd.DataFrame):
            self._takes("A DataFrame", "transpose")
            return from_dataframe(source, self.transpose)
        if isinstance(source, xr.DataArray | xr.Dataset):
            self._takes(f"A {type(source).__name__}", "dims", "layer" if isinstance(source, xr.Dataset) else "")
            data, self.origin = from_xarray(source, self.dims, self.layer)
            return data
        if hasattr(source, "obs") and hasattr(source, "layers"):
            self._takes("AnnData", "layer", "raw")
            return from_anndata(source, self.layer, self.raw)
        raise TypeError(
            f"source must be a path, a URL, a DataFrame, a DataArray or an AnnData, not {type(source).__name__}."
            + " Label an array first: xr.DataArray(values, dims=('gene', 'sample'))." * hasattr(source, "shape")
        )

    def _takes(self, what: str, *options: str) -> None:
        for name in ("layer", "raw", "transpose", "dims"):
            if name not in options and getattr(self, name) not in (None, False):
                raise ValueError(f"{what} cannot be read with {name}={getattr(self, name)!r}. Leave that out.")

    def _read_file(self, location: Location) -> Expression:
        name, on_web = name_of(location).lower(), "http" in location.filesystem.protocol
        if name.endswith(_NETCDF):
            return self.read(open_netcdf(location))
        if name.endswith(_HDF5):
            return self._read_container(location, is_zarr=False)
        if name.endswith(".zarr") or (not on_web and location.filesystem.isdir(location.path)):
            return self._read_zarr(location)
        from xshrink.io.text import read_text  # Arrow is slow to load

        self._takes("A table", "layer", "transpose")
        return read_text(location, self.transpose, self.layer)

    def _read_zarr(self, location: Location) -> Expression:
        if (manifest := read_manifest(location)) is not None:
            if manifest["kind"] not in ("DataArray", "Dataset"):
                raise ValueError(f"{location} holds a {manifest['kind']}, not expression data. xs.load opens it.")
            return self.read(load(str(location)))
        if not any((location / marker).exists() for marker in ("zarr.json", ".zgroup")):
            if not location.exists():
                raise FileNotFoundError(f"There is no store at {location}. Check its path.")
            raise ValueError(
                f"{location} is no Zarr store. To join the files in it, give a pattern: '{location}/*.txt'."
            )
        return self._read_container(location, is_zarr=True)

    def _read_container(self, location: Location, is_zarr: bool) -> Expression:
        container = Container.at(location, is_zarr)
        with container.open() as root:
            if root.attrs.get("encoding-type") == "anndata" or (not is_zarr and "obs" in root and "var" in root):
                self._takes("AnnData", "layer", "raw")
                return read_anndata(container, root, self.layer, self.raw)
            if not is_zarr and "data/expression" in root:
                self._takes("ARCHS4")
                return read_archs4(container, root)
            if not is_zarr:
                raise ValueError(
                    f"{location} is neither AnnData nor ARCHS4; it holds {examples(root)}. Give NetCDF the extension "
                    ".nc, and read other layouts with their own tools, such as scanpy.read_10x_h5."
                )
            return self.read(open_plain_zarr(location, root))
