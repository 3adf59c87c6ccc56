"""From a user's DataArray to checked values and tables, and back to labelled results."""

from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xshrink.blocks.mapping import take_rows
from xshrink.blocks.tasks import in_memory, loaded_if_small
from xshrink.kernels.arrays import Array
from xshrink.labels.checks import examples

DIM_NAMES = {
    "gene": ("gene", "genes", "var"),
    "sample": ("sample", "samples", "obs"),
}
_VALUES = "xshrink_values"


@dataclass(frozen=True)
class Expression:
    """Checked data: genes x samples (NumPy, ``SparseBlock`` or Dask), and each dim's labels and annotations."""

    values: Any
    genes: pd.DataFrame
    samples: pd.DataFrame

    @property
    def n_genes(self) -> int:
        return len(self.genes)

    @property
    def n_samples(self) -> int:
        return len(self.samples)

    def with_samples(self, keep: Array) -> "Expression":
        """Only the samples that a mask marks."""
        if keep.all():
            return self
        return replace(self, values=take_rows(self.values.T, np.flatnonzero(keep)).T, samples=self.samples[keep])

    def ready(self) -> "Expression":
        """For a call that computes in several passes; see ``loaded_if_small``."""
        return replace(self, values=loaded_if_small(self.values))

    def to_xarray(self, like: xr.DataArray | None = None) -> xr.DataArray:
        """Labelled as genes x samples, with the name, the attributes and the scalars of ``like``."""
        coords = coordinates(self.genes, "gene") | coordinates(self.samples, "sample")
        if like is None:
            return array(("gene", "sample"), self.values, coords)
        coords |= {name: c.variable for name, c in like.coords.items() if not c.dims and name not in coords}
        return array(("gene", "sample"), self.values, coords, like.name).assign_attrs(like.attrs)


def expression(x: Any, *, min_samples: int = 1) -> Expression:
    """Check names, labels and sizes. Values are not read."""
    x = _with_standard_dims(x)
    if x.dtype.kind not in "biuf":
        raise ValueError(f"x must hold numbers, but its type is {x.dtype}. Convert it with x.astype(float).")
    if x.sizes["gene"] == 0:
        raise ValueError("x has no genes. Check the selection or filter that produced it.")
    if x.sizes["sample"] < min_samples:
        raise ValueError(
            f"This needs at least {min_samples} samples, and x has {x.sizes['sample']}. "
            "Check that genes are in rows and samples in columns."
        )
    values = x.data if x.dims[0] == "gene" else x.data.T
    if any(0 in sizes for sizes in getattr(values, "chunks", ())):
        values = values.rechunk(tuple(tuple(size for size in sizes if size) for sizes in values.chunks))
    return Expression(values, annotations(x, "gene"), annotations(x, "sample"))


def _with_standard_dims(x: Any) -> xr.DataArray:
    """``x`` with its two dims named ``gene`` and ``sample``, in the order they had."""
    if not isinstance(x, xr.DataArray):
        raise TypeError(
            f"x must be an xarray.DataArray of genes and samples, not {type(x).__name__}. "
            "xs.read_expression makes one from a file, a DataFrame or an AnnData."
        )
    found = {dim: name for name, spellings in DIM_NAMES.items() for dim in x.dims if dim in spellings}
    for name in DIM_NAMES:
        if name not in found.values():
            other = next((dim for dim in x.dims if dim not in found), "old_name")
            raise ValueError(
                f"x needs a dimension named {name!r}; its dimensions are {x.dims}. "
                f"Rename the one that holds your {name}s, as in x.rename({{{other!r}: {name!r}}})."
            )
    if x.ndim != 2:
        raise ValueError(f"x must have only genes and samples, but has {x.dims}. Select from the others with sel.")
    renamed = {dim: name for dim, name in found.items() if dim != name}
    return x.rename(new_names(x.coords, renamed.values())).rename(renamed) if renamed else x


def annotations(x: xr.DataArray | xr.Dataset, dim: str) -> pd.DataFrame:
    """The coordinates along a dim, as a table indexed by its labels (or by position, if it has none)."""
    index = x.get_index(dim)
    if isinstance(index, pd.MultiIndex):
        index = index.to_flat_index()
    if not index.is_unique:
        raise ValueError(
            f"Each {dim} needs its own label, but {examples(index[index.duplicated()].unique())} repeat. "
            + ("xs.read_expression(x, duplicates=...) resolves that." if dim == "gene" else "Rename or drop them.")
        )
    return pd.DataFrame(columns_along(x, dim), index=index.rename(dim))


def columns_along(x: xr.DataArray | xr.Dataset, dim: Hashable) -> dict[Hashable, Any]:
    """The coordinates along a dim but its labels, in memory and as pandas can hold them."""
    columns = {name: in_memory(c.data) for name, c in x.coords.variables.items() if c.dims == (dim,) and name != dim}
    return {name: values.astype(object) if values.dtype.kind == "T" else values for name, values in columns.items()}


def coordinates(table: pd.DataFrame, dim: str, suffix: str = "") -> dict[Hashable, Any]:
    """A table's labels and columns as coordinates. A suffix tells the two sides of a pair apart."""
    coords: dict[Hashable, Any] = {dim + suffix: (dim + suffix, table.index.to_numpy())}
    for name, column in table.items():
        values = column.array if isinstance(column.dtype, pd.CategoricalDtype) else column.to_numpy(copy=True)
        coords[f"{name}{suffix}" if suffix else name] = (dim + suffix, values)
    return coords


def array(dims: Sequence[Hashable], values: Any, coords: Mapping[Any, Any], name: Hashable = None) -> xr.DataArray:
    """A DataArray. xarray's own constructor would copy every label, one at a time."""
    return xr.Dataset({_VALUES: xr.Variable(dims, values)}, coords)[_VALUES].rename(name)


def dataset(variables: Mapping[str, Any], *tables: pd.DataFrame, **coords: Any) -> xr.Dataset:
    """A result with the annotations of the dims that the tables' indexes name."""
    for table in tables:
        taken = {*variables, *coords, *(other.index.name for other in tables)}
        table = table.rename(columns=new_names(table, taken)) if taken & set(table) else table
        coords |= coordinates(table, table.index.name)  # type: ignore[arg-type]
    return xr.Dataset(variables, coords)


def dataset_like(given: xr.DataArray, variables: Mapping[str, tuple[Sequence[Hashable], Any]]) -> xr.Dataset:
    """A result whose variables, each given as dims and values, lie along dims of ``given`` and have its coordinates."""
    names = new_names([*given.coords, *given.dims], variables)
    renamed = {name: ([names.get(dim, dim) for dim in dims], values) for name, (dims, values) in variables.items()}
    return xr.Dataset(renamed, given.rename(names).coords)


def new_names(names: Iterable[Hashable], taken: Container[Hashable]) -> dict[Hashable, str]:
    """What annotations are called whose own names a dim or a result has taken."""
    return {name: f"{name}_annotation" for name in names if name in taken}
