"""Saving and loading data, results, matrices, networks and models as Zarr."""

import json
import os
import uuid
import warnings
from typing import Any

import numpy as np
import xarray as xr
import zarr
import zarr.errors
from numpy.typing import DTypeLike

import xshrink
from xshrink import labels
from xshrink.blocks.location import Location
from xshrink.blocks.reduce import is_lazy, is_sparse
from xshrink.blocks.tasks import compute
from xshrink.io.chunks import CODECS, DamagedStoreError, StoredArray, read_blocks, write_blocks, zarr_store
from xshrink.io.encoding import decode, encode, safe_names, to_json
from xshrink.io.matrix import discard_tiles, stored_matrix, write_matrix
from xshrink.io.publish import move, published, read_manifest
from xshrink.results.matrix import GeneMatrix

FORMAT = 1

# Public classes with ``to_stored`` and ``from_stored``. A store can name no other code than these.
_CLASSES = (
    "Network",
    "ShrunkCovariance",
    "ShrinkageLDA",
    "NearestShrunkenCentroids",
    "RegularizedLDA",
    "ShrinkageKMeans",
)
_LARGE = 2**20  # values


def save(obj: Any, path: str | os.PathLike[str], *, overwrite: bool = False, dtype: DTypeLike | None = None) -> None:
    """Write an object to a Zarr store. This computes, in bounded memory.

    The store is written beside ``path`` and takes that name only when it is whole, so ``obj`` may itself be
    read from ``path``. An interrupted save of a matrix continues from its finished tiles when it is repeated.

    Parameters
    ----------
    obj
        A DataArray, Dataset, ``GeneMatrix``, ``Network``, ``ShrunkCovariance`` or fitted model.
    path
        A directory or fsspec URL, visible to every worker.
    overwrite
        Replace an earlier store. Files that xshrink did not write are never replaced.
    dtype
        ``"float32"`` halves a ``GeneMatrix``, which takes 8 bytes for each of genes x genes values.
    """
    kind = next((cls.__name__ for cls in type(obj).__mro__ if cls.__name__ in (*_CLASSES, *_BUILT_IN)), None)
    if kind is None:
        raise TypeError(f"save takes a {', '.join((*_BUILT_IN, *_CLASSES))}; got {type(obj).__name__}.")
    if dtype is not None and kind != "GeneMatrix":
        raise ValueError("dtype applies only to a GeneMatrix. Convert other objects with astype before saving.")
    identity, target = uuid.uuid4().hex, Location.of(path)
    with published(target, overwrite) as location:
        content, settings = _BUILT_IN.get(kind, lambda model: model.to_stored())(obj)
        if kind == "GeneMatrix":
            tiles = write_matrix(target, obj.tiled(), labels.float_type(dtype))
            move(tiles.location, location / "matrix")
            identity = tiles.identity
        manifest = {"format": FORMAT, "kind": kind, "identity": identity, "settings": to_json(settings)}
        _write_dataset(location, content, manifest)
    discard_tiles(target)


def load(path: str | os.PathLike[str]) -> Any:
    """Open what :func:`save` wrote. Data and matrices stay on disk and are read in blocks when needed.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(xshrink.simulate(30, 8), f"{folder}/cohort.zarr")
    ...     load(f"{folder}/cohort.zarr").shape
    (30, 8)
    """
    location = Location.of(path)
    manifest = read_manifest(location)
    if manifest is None and not location.exists():
        raise FileNotFoundError(f"There is no store at {location}.")
    if manifest is None:
        raise ValueError(
            f"{location} is not a finished xshrink store. If a save was interrupted, run it again; "
            "for files from other tools, use xs.read_expression."
        )
    kind = manifest["kind"]
    if manifest["format"] > FORMAT or kind not in (*_BUILT_IN, *_CLASSES):
        raise ValueError(
            f"{location} holds a {kind} in format {manifest['format']}, from a newer xshrink. Upgrade to open it."
        )
    content, settings = _read_dataset(location, manifest), json.loads(manifest["settings"])
    if kind == "DataArray":
        return next(iter(content.data_vars.values())).rename(settings["name"])
    if kind == "GeneMatrix":
        side = content.drop_dims("gene_1")
        genes = labels.annotations(side, "gene_0").rename_axis("gene").set_axis(settings["annotations"], axis=1)
        source = StoredArray(location / "matrix", manifest["identity"])
        return GeneMatrix(settings["name"], genes, lambda: stored_matrix(source, len(genes), settings["tie"]))
    return content if kind == "Dataset" else getattr(xshrink, kind).from_stored(content, settings)


def _array_content(array: xr.DataArray) -> tuple[xr.Dataset, dict[str, Any]]:
    name = "expression" if array.name is None else array.name
    while name in array.coords or name in array.dims:
        name = f"{name}_values"
    return array.to_dataset(name=name), {"name": array.name}


def _matrix_content(matrix: GeneMatrix) -> tuple[xr.Dataset, dict[str, Any]]:
    coords = labels.coordinates(matrix.genes, "gene", "_0") | labels.coordinates(matrix.genes, "gene", "_1")
    settings = {
        "name": matrix.name,
        "tie": matrix.tiled().measure.tie,
        "annotations": list(matrix.genes.columns),
    }
    return xr.Dataset(coords=coords), settings


_BUILT_IN: dict[str, Any] = {
    "DataArray": _array_content,
    "Dataset": lambda dataset: (dataset, {}),
    "GeneMatrix": _matrix_content,
}


def _in_blocks(variable: xr.Variable, kind: str) -> bool:
    """Whether a variable is streamed. Small ones are computed together, so that they share their reads."""
    if (
        variable.ndim == 0
        or variable.size == 0
        or not (isinstance(variable.dtype, np.dtype) and variable.dtype.kind in "biuf")
    ):
        return False
    if kind in ("DataArray", "ShrunkCovariance") and variable.ndim > 1:
        return True
    return is_sparse(variable.data) or (
        variable.size > _LARGE and is_lazy(variable.data) and variable.data.npartitions > 1
    )


def _write_dataset(location: Location, content: xr.Dataset, manifest: dict[str, Any]) -> None:
    for name, index in content.indexes.items():
        if index.nlevels > 1:
            raise ValueError(f"The MultiIndex {name!r} cannot be stored. Flatten it first, with reset_index({name!r}).")
    names = safe_names(dict.fromkeys([*content.dims, *content.variables]))
    large = [name for name, data in content.data_vars.items() if _in_blocks(data.variable, manifest["kind"])]
    entries = {
        name: {
            "name": name,
            "stored": names[name],
            "dims": v.dims,
            "attrs": v.attrs,
            "coord": name in content.coords,
        }
        for name, v in content.variables.items()
    }
    to_json([content.attrs, list(entries.values())])  # refuse what cannot be stored before the long part
    for name in large:
        target = StoredArray(location / names[name], manifest["identity"])
        entries[name]["blocks"] = write_blocks(target, content[name].data, [names[dim] for dim in content[name].dims])
    small = xr.Dataset()
    for name, variable in compute(content.drop_vars(large), "Saving").variables.items():
        variables, entries[name]["notes"] = encode(
            names[name], xr.Variable([names[d] for d in variable.dims], variable.data)
        )
        small = small.assign_coords(variables) if name in content.coords else small.assign(variables)
    members = [*map(str, small.variables), *(names[name] for name in large)] + ["matrix"] * (
        manifest["kind"] == "GeneMatrix"
    )
    described = to_json({"attrs": content.attrs, "variables": list(entries.values())})
    store = zarr_store(location, writable=True)
    encoding = {name: {"compressors": CODECS} for name in small.variables}
    small.to_zarr(store, mode="a", consolidated=False, zarr_format=3, encoding=encoding, write_empty_chunks=True)
    zarr.open_group(store, mode="r+").attrs["xshrink"] = {
        **manifest,
        "members": members,
        "content": described,
    }
    with warnings.catch_warnings():  # plain xarray.open_zarr warns without it, and Zarr warns with it
        warnings.simplefilter("ignore", zarr.errors.ZarrUserWarning)
        zarr.consolidate_metadata(store)


def _read_dataset(location: Location, manifest: dict[str, Any]) -> xr.Dataset:
    described, coords, variables = json.loads(manifest["content"]), dict[str, Any](), dict[str, Any]()
    try:
        stored = xr.open_zarr(zarr_store(location), chunks=None, zarr_format=3)
        for entry in described["variables"]:
            if "blocks" in entry:
                values = read_blocks(StoredArray(location / entry["stored"], manifest["identity"]), entry["blocks"])
            else:
                values = decode(entry["stored"], stored, entry["notes"])
            (coords if entry["coord"] else variables)[entry["name"]] = (entry["dims"], values, entry["attrs"])
    except (FileNotFoundError, KeyError, RuntimeError, ValueError) as error:
        raise DamagedStoreError(f"{location} is damaged: {error}. Restore it, or save it again.") from error
    return xr.Dataset(variables, coords, described["attrs"])
