"""The one gate from users' labelled input to checked arrays, and back to labelled results."""

import numbers
import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xshrink.blocks.tasks import in_memory
from xshrink.kernels.arrays import Array

DIM_NAMES = {
    "gene": ("gene", "genes", "var"),
    "sample": ("sample", "samples", "obs"),
}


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
        return replace(self, values=self.values[:, np.flatnonzero(keep)], samples=self.samples[keep])

    def to_xarray(self) -> xr.DataArray:
        coords = coordinates(self.genes, "gene") | coordinates(self.samples, "sample")
        return xr.DataArray(xr.Variable(("gene", "sample"), self.values), coords=coords)


def expression(x: Any, *, min_samples: int = 1) -> Expression:
    """Check names, labels and sizes. Values are not read."""
    x = with_standard_dims(x)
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


def with_standard_dims(x: Any) -> xr.DataArray:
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
    # An annotation may already have the name that its dim is about to take.
    clashes = {name: f"{name}_annotation" for name in renamed.values() if name in x.coords}
    return x.rename(clashes).rename(renamed) if renamed else x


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
    columns = {
        name: in_memory(coord.variable.data) for name, coord in x.coords.items() if coord.dims == (dim,) and name != dim
    }
    plain = {name: v.astype(object) if v.dtype.kind == "T" else v for name, v in columns.items()}
    return pd.DataFrame(plain, index=index.rename(dim))


def coordinates(table: pd.DataFrame, dim: str, suffix: str = "") -> dict[Hashable, Any]:
    """A table's labels and columns as coordinates. A suffix tells the two sides of a pair apart."""
    coords: dict[Hashable, Any] = {dim + suffix: (dim + suffix, table.index.to_numpy())}
    for name, column in table.items():
        values = column.array if isinstance(column.dtype, pd.CategoricalDtype) else column.to_numpy()
        coords[f"{name}{suffix}" if suffix else name] = (dim + suffix, values)
    return coords


def dataset(variables: Mapping[str, Any], genes: pd.DataFrame, **coords: Any) -> xr.Dataset:
    """A result with the genes' annotations. One that is named like a variable gets ``_annotation`` added."""
    taken = {*variables, *coords}
    genes = genes.rename(columns={name: f"{name}_annotation" for name in genes if name in taken})
    return xr.Dataset(variables, coords={**coordinates(genes, "gene"), **coords})


def label_rank(labels: pd.Index) -> Array:
    """Each label's place in sorted order, which settles ties, folds and resamples."""
    keys = labels.to_numpy() if labels.dtype.kind in "iufM" else np.array([str(label) for label in labels])
    rank = np.empty(len(labels), np.int32)
    rank[np.argsort(keys, kind="stable")] = np.arange(len(labels))
    return rank


def examples(labels: Iterable[Any], most: int = 5) -> str:
    """A few labels for a message."""
    items = [label.item() if isinstance(label, np.generic) else label for label in labels]
    shown = ", ".join(map(repr, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def as_list(labels: Any) -> list[Any]:
    """One label, or any collection of them, as a list."""
    if isinstance(labels, xr.DataArray):
        labels = pd.Index(np.ravel(labels).astype(object if labels.dtype.kind == "T" else labels.dtype))
    return list(labels) if isinstance(labels, Iterable) and not isinstance(labels, str) else [labels]


def gene_positions(genes: pd.DataFrame, wanted: Any) -> Array:
    """Where these genes are; all must be present."""
    wanted = as_list(wanted)
    positions: Array = genes.index.get_indexer(wanted)
    if (positions < 0).any():
        absent = [label for label, position in zip(wanted, positions, strict=True) if position < 0]
        raise KeyError(f"No gene is labelled {examples(absent)}. Labels look like {examples(genes.index[:3])}.")
    return positions


def regulator_positions(genes: pd.DataFrame, regulators: Any) -> Array | None:
    """Sorted positions of the regulators that are present, with a warning that counts the others."""
    if regulators is None:
        return None
    wanted = pd.Index(as_list(regulators)).unique()
    positions = genes.index.get_indexer(wanted)
    if not (positions >= 0).any():
        raise ValueError(
            f"None of the {len(wanted):,} regulators is among the genes. Regulators look like "
            f"{examples(wanted[:3]) or 'nothing'} and genes like {examples(genes.index[:3])}. "
            "Use one kind of id for both; xs.relabel_genes changes the genes'."
        )
    if len(absent := wanted[positions < 0]):
        message = f"{len(absent):,} of {len(wanted):,} regulators are not among the genes: {examples(absent)}."
        warnings.warn(message, stacklevel=3)
    return np.sort(positions[positions >= 0])


def aligned(table: pd.DataFrame, given: Any, what: str) -> pd.Series:
    """One value for each row of ``table``: a column's name, something labelled, or a plain sequence in order."""
    dim = table.index.name
    if isinstance(given, str):
        if given not in table:
            raise ValueError(
                f"{what} names {given!r}, but the {dim}s have no such annotation. They have: "
                f"{examples(table.columns, 20) or 'none'}. xs.annotate adds a table's columns."
            )
        return table[given]
    if isinstance(given, xr.DataArray) and given.ndim == 1:
        given = given.to_series() if given.dims[0] in given.indexes else given.values
    if isinstance(given, Mapping):
        given = pd.Series(given)
    if isinstance(given, pd.Series):
        return given.iloc[matching_rows(table.index, given.index, what)].set_axis(table.index)
    if np.shape(given) != (len(table),):
        raise ValueError(f"{what} needs one value for each of {len(table):,} {dim}s; its shape is {np.shape(given)}.")
    return pd.Series(given, index=table.index)


def along_genes(genes: pd.DataFrame, given: Any, what: str) -> xr.DataArray:
    """Any array with one entry for each gene, labelled and in the genes' order."""
    if isinstance(given, xr.DataArray):
        dims = [dim for dim in given.dims if dim in DIM_NAMES["gene"]]
        if len(dims) != 1:
            raise ValueError(f"{what} needs a dimension named 'gene'; its dimensions are {given.dims}.")
        array = given.rename({dims[0]: "gene"}) if dims[0] != "gene" else given
    else:
        array = xr.DataArray(given)
        if array.ndim == 0:
            raise ValueError(f"{what} needs one value for each of {len(genes):,} genes; got {given!r}.")
        array = array.rename({array.dims[0]: "gene"}) if array.dims[0] != "gene" else array
    if "gene" in array.indexes:
        array = array.isel(gene=matching_rows(genes.index, array.indexes["gene"], what))
    elif array.sizes["gene"] != len(genes):
        raise ValueError(f"{what} needs one value for each of {len(genes):,} genes; it has {array.sizes['gene']:,}.")
    return array.assign_coords({k: v for k, v in coordinates(genes, "gene").items() if k not in array.coords})


def matching_rows(labels: pd.Index, offered: pd.Index, what: str) -> Array:
    """The position in ``offered`` of every label."""
    if not offered.is_unique:
        raise ValueError(f"{what} lists {examples(offered[offered.duplicated()].unique())} more than once.")
    positions: Array = offered.get_indexer(labels)
    if (positions < 0).any():
        raise ValueError(
            f"{what} is matched by label, and lacks the {labels.name}s {examples(labels[positions < 0])}. "
            f"Its own labels look like {examples(offered[:3])}."
        )
    return positions


def sample_weights(samples: pd.DataFrame, weights: Any) -> Array:
    if weights is None:
        return np.ones(len(samples))
    values: Array = pd.to_numeric(aligned(samples, weights, "weights"), errors="coerce").to_numpy(float)
    if (bad := ~(np.isfinite(values) & (values >= 0))).any():
        raise ValueError(f"weights must be finite numbers, 0 or more; those of {examples(samples.index[bad])} are not.")
    if (count := np.count_nonzero(values)) < 3:
        raise ValueError(f"At least 3 samples need a weight above 0, and {count} have one.")
    return values


def covariate_table(samples: pd.DataFrame, covariates: Any) -> pd.DataFrame:
    """Covariates given as names of annotations, or as labelled values, in the samples' order."""
    if covariates is None:
        return samples[[]]
    if isinstance(covariates, pd.DataFrame):
        return covariates.iloc[matching_rows(samples.index, covariates.index, "covariates")].set_axis(samples.index)
    numbers_in_order = isinstance(covariates, np.ndarray) and covariates.ndim == 1 and covariates.dtype.kind in "biuf"
    items = (
        [covariates] if numbers_in_order or isinstance(covariates, pd.Series | xr.DataArray) else as_list(covariates)
    )
    columns = [aligned(samples, item, "covariates") for item in items]
    return pd.concat(columns, axis=1) if columns else samples[[]]


def covariate_matrix(table: pd.DataFrame) -> Array:
    """Samples x columns: numbers as they are, anything else as one indicator for each level but the first."""
    columns = [np.empty((len(table), 0))]
    for name, column in table.items():
        column = column.infer_objects()
        numeric = pd.api.types.is_numeric_dtype(column)
        missing = ~np.isfinite(column.to_numpy(float, na_value=np.nan)) if numeric else column.isna().to_numpy()
        if missing.any():
            raise ValueError(
                f"The covariate {name!r} has no value for {examples(table.index[missing])}. "
                "Fill those in, or leave those samples out."
            )
        if numeric:
            columns.append(column.to_numpy(float)[:, None])
            continue
        codes, levels = pd.factorize(column)
        if len(levels) > max(1, len(table) - 2):
            raise ValueError(
                f"The covariate {name!r} has {len(levels):,} levels among {len(table):,} samples, which leaves "
                "nothing to estimate from. Leave it out or, if it holds numbers as text, convert it."
            )
        columns.append(np.equal.outer(codes, np.arange(1, len(levels))).astype(float))
    return np.hstack(columns)


def refuse_non_finite(labels: Sequence[Any] | pd.Index, bad: Array) -> None:
    """For methods across genes, which need every value."""
    if bad.any():
        raise ValueError(
            f"This method needs complete data, but {np.count_nonzero(bad):,} gene(s) have missing (NaN) or infinite "
            f"values: {examples(pd.Index(labels)[bad])}. Fill gaps with xs.impute (--impute), or drop those genes "
            "with xs.filter_genes (--max-missing 0). Infinity usually comes from the log of 0; xs.log_cpm avoids it."
        )


def refuse_infinite(labels: pd.Index, bad: Array) -> None:
    """For per-gene statistics, which pass over NaN."""
    if bad.any():
        raise ValueError(
            f"{np.count_nonzero(bad):,} gene(s) have infinite values: {examples(labels[bad])}. That usually comes "
            "from the log of 0: use xs.log_cpm, or mark them as missing with x.where(np.isfinite(x))."
        )


def float_type(dtype: Any) -> np.dtype[Any]:
    checked: np.dtype[Any] = np.dtype(dtype)
    check_choice("dtype", checked.name, ["float64", "float32"])
    return checked


def check_fraction(name: str, value: Any) -> None:
    """Allow a number from 0 to 1, or None."""
    if value is not None and not (isinstance(value, numbers.Real) and 0 <= float(value) <= 1):
        raise ValueError(f"{name} must be a number from 0 to 1; got {value!r}.")


def check_rate(name: str, value: Any) -> None:
    if not (isinstance(value, numbers.Real) and 0 < float(value) <= 1):
        raise ValueError(f"{name} must be a number above 0 and at most 1, such as 0.05; got {value!r}.")


def check_count(name: str, value: Any, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, {least} or more; got {value!r}.")


def check_choice(name: str, value: Any, choices: Iterable[Any]) -> None:
    if value not in (choices := list(choices)):
        raise ValueError(f"{name} must be one of {examples(choices, 20)}; got {value!r}.")
