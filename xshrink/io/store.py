"""Saving and loading data, results, matrices, networks and models as Zarr."""

import os
import uuid
from functools import partial
from typing import Any

import xarray as xr
from numpy.typing import DTypeLike

import xshrink
from xshrink import labels
from xshrink.blocks.location import Location
from xshrink.io.chunks import StoredArray
from xshrink.io.dataset import read_dataset, write_dataset
from xshrink.io.encoding import from_json, to_json
from xshrink.io.manifest import read_manifest, write_manifest
from xshrink.io.matrix import discard_tiles, stored_matrix, write_matrix
from xshrink.io.publish import move, published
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
    identity, target = uuid.uuid4().hex, Location.of(path).for_writing()
    with published(target, overwrite) as location:
        content, settings = _BUILT_IN.get(kind, lambda model: model.to_stored())(obj)
        manifest = {"format": FORMAT, "kind": kind, "identity": identity, "settings": to_json(settings)}
        described = write_dataset(location, identity, content, kind in ("DataArray", "ShrunkCovariance"))
        if kind == "GeneMatrix":  # last, so that little can still fail once the tiles are taken
            tiles = write_matrix(target, obj.tiled(), labels.float_type(dtype))
            move(tiles.location, location / "matrix")
            manifest["identity"] = tiles.identity
        write_manifest(location, {**manifest, "content": to_json(described)})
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
            "for what another program wrote or changed, use xs.read_expression."
        )
    kind = manifest["kind"]
    if manifest["format"] > FORMAT or kind not in (*_BUILT_IN, *_CLASSES):
        raise ValueError(
            f"{location} holds a {kind} in format {manifest['format']}, from a newer xshrink. Upgrade to open it."
        )
    content = read_dataset(location, manifest["identity"], from_json(manifest["content"]))
    settings = from_json(manifest["settings"])
    if kind == "DataArray":
        return next(iter(content.data_vars.values())).rename(settings["name"])
    if kind == "GeneMatrix":
        side = content.drop_dims("gene_1")
        genes = labels.annotations(side, "gene_0").rename_axis("gene").set_axis(settings["annotations"], axis=1)
        source = StoredArray(location / "matrix", manifest["identity"])
        return GeneMatrix(settings["name"], genes, partial(stored_matrix, source, len(genes), settings["tie"]))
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
