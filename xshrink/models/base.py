"""What all models share: labelled or plain input, fitted state in one Dataset, and storage."""

import numbers
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse
import xarray as xr
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from xshrink import labels
from xshrink.blocks.arrays import is_lazy
from xshrink.blocks.reduce import gene_moments
from xshrink.kernels.arrays import Array
from xshrink.kernels.sparse import SparseBlock


class Learned:
    """A fitted attribute that is a variable of ``result_``: a number, a DataArray or, after plain input, an array."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name.rstrip("_")

    def __get__(self, model: "Model | None", owner: type) -> Any:
        if model is None:
            return self
        check_is_fitted(model)
        variable = model.result_[self.name]
        if variable.ndim == 0:
            return variable.item()
        return variable if model.result_.attrs["labelled"] else variable.values


class Model(BaseEstimator):  # type: ignore[misc]
    """A scikit-learn estimator that also takes DataArrays. All that it learns is in the Dataset ``result_``."""

    result_: xr.Dataset

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "result_")

    def to_stored(self) -> tuple[xr.Dataset, dict[str, Any]]:
        """The fitted state, and the parameters. One that is code, such as a splitter, is kept only as its text."""
        check_is_fitted(self)
        parameters = {name: _storable(value) for name, value in self.get_params(deep=False).items()}
        names = getattr(self, "feature_names_in_", None)
        return self.result_, {"parameters": parameters, "n_features": self.n_features_in_, "feature_names": names}

    @classmethod
    def from_stored(cls, stored: xr.Dataset, settings: dict[str, Any]) -> Self:
        model = cls(**settings["parameters"])
        model.result_, model.n_features_in_ = stored, settings["n_features"]
        if settings["feature_names"] is not None:
            model.feature_names_in_ = np.array(settings["feature_names"], object)
        return model

    def _training_data(self, x: Any, features: str = "gene") -> labels.Expression:
        """Checked input, from which the model takes its features. An earlier fit is forgotten."""
        for name in ("result_", "feature_names_in_"):
            if hasattr(self, name):
                delattr(self, name)
        if not isinstance(x, xr.DataArray):
            return self._plain(x, reset=True).ready()
        data = labels.expression(x).ready()
        self.n_features_in_ = data.n_genes if features == "gene" else data.n_samples
        return data

    def _keep(self, result: xr.Dataset, x: Any) -> Self:
        self.result_ = result.assign_attrs(labelled=int(isinstance(x, xr.DataArray)))
        return self

    def _new_data(self, x: Any, needed: Array, features: str = "gene") -> tuple[Any, pd.DataFrame, Array]:
        """Features x items, the items' table, and the row of each of the model's ``needed`` features."""
        known = self.result_.indexes[features]
        if isinstance(x, pd.DataFrame) and self.result_.attrs["labelled"]:
            x = xr.DataArray(x.to_numpy(), {"sample": x.index.to_numpy(), "gene": x.columns.to_numpy()})
        if isinstance(x, xr.DataArray) and x.dims == (features,):
            x = x.expand_dims("sample" if features == "gene" else "gene")
        data = labels.expression(x) if isinstance(x, xr.DataArray) else self._plain(x, reset=False)
        values, offered, items = oriented(data, features)
        if not isinstance(x, xr.DataArray):
            return values, items, needed
        rows = offered.index.get_indexer(known[needed])
        if (rows < 0).any():
            raise ValueError(
                f"x lacks {np.count_nonzero(rows < 0):,} of the {len(needed):,} {features}s that this model uses: "
                f"{labels.examples(known[needed][rows < 0])}. Its own labels look like "
                f"{labels.examples(offered.index[:3])}. Use one kind of label for both, or fit again on the "
                f"{features}s that the two have in common."
            )
        return values, items, rows

    def _plain(self, x: Any, reset: bool) -> labels.Expression:
        """Samples x genes in any form that scikit-learn takes, or as a Dask array."""
        if isinstance(x, xr.Dataset):
            labels.expression(x)
        lazy = is_lazy(x) and getattr(x, "ndim", 0) == 2
        rows = validate_data(self, x, reset=reset, skip_check_array=lazy, accept_sparse=("csr", "csc"), dtype="numeric")
        values = (SparseBlock(rows) if scipy.sparse.issparse(rows) else rows).T
        names = getattr(self, "feature_names_in_", None)
        genes = pd.DataFrame(index=pd.Index(range(len(values)) if names is None else names, name="gene"))
        return labels.Expression(values, genes, plain_samples(x, values.shape[1]))


def plain_samples(x: Any, count: int) -> pd.DataFrame:
    """The rows of plain input, labelled by a DataFrame's index if that tells them apart, and else by position."""
    named = isinstance(x, pd.DataFrame) and x.index.is_unique and x.index.nlevels == 1
    return pd.DataFrame(index=(x.index if named else pd.RangeIndex(count)).rename("sample"))


def oriented(data: labels.Expression, features: str) -> tuple[Any, pd.DataFrame, pd.DataFrame]:
    """Features x items, and the table of each."""
    return (data.values, data.genes, data.samples) if features == "gene" else (data.values.T, data.samples, data.genes)


def refuse_incomplete(values: Any, rows: Array, names: pd.Index) -> None:
    """Name the features, among those in ``rows``, that made a result NaN. This costs a read."""
    moments = gene_moments(values).get("Looking for missing values")
    labels.refuse_non_finite(names, (~np.isfinite(moments.m2[0]) | (moments.weight[0] < values.shape[1]))[rows])


def _storable(value: Any) -> Any:
    if value is None or isinstance(value, str | numbers.Real | np.generic):
        return value
    if isinstance(value, list | tuple | range | np.ndarray | pd.Series | pd.Index):
        return [_storable(item) for item in value]
    return repr(value)
