"""One object of each kind, and what it must still hold after it was stored.

``python -m tests.io.stored_forms FOLDER`` writes the stores of the current format. Run it once for each new format
version, into a new folder, and never again for an old one.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import xshrink as xs
from tests.support import as_sparse, labelled

PROBE = labelled(np.arange(36.0).reshape(12, 3) % 5 + 5, [f"G{k:02}" for k in range(1, 13)])


def objects():
    x = xs.simulate(12, 60, seed=1).compute()
    x += (x["group"] == "B") * xr.DataArray(np.arange(12) % 3, dims="gene")
    notes = {"CD4/CD8": np.array(["high", np.nan] * 30, object), "stage": pd.Categorical(["II", "I"] * 30, ["II", "I"])}
    x = x.assign_coords({name: ("sample", values) for name, values in notes.items()}).assign_attrs(unit="log2")
    covariance = xs.shrink_covariance(x, covariates="group", weights=np.arange(60) % 3 + 1)
    models = xs.ShrinkageLDA(), xs.NearestShrunkenCentroids(cv=3), xs.RegularizedLDA(cv=3)
    return {
        "dense": x,
        "sparse": as_sparse(x.where(x > 7, 0), "csc", (-1, 40)),
        "result": xs.differential_expression(x, "group"),
        "covariance": covariance,
        "matrix": covariance.partial_correlation(),
        "network": xs.partial_correlation_network(covariance, regulators=["G01", "G02"]),
        **{type(model).__name__: model.fit(x, "group") for model in models},
        "ShrinkageKMeans": xs.ShrinkageKMeans(2).fit(x),
    }


def contents(obj):
    """Flat lists of numbers and text."""
    if isinstance(obj, xs.ShrunkCovariance):
        return contents(obj.precision())
    if isinstance(obj, xs.GeneMatrix):
        return contents(obj.sel(obj.genes.index))
    if isinstance(obj, xs.Network):
        facts = {"regulators": list(obj.regulators), "summary": [json.dumps(obj.summary)]}
        return {**obj.edges.to_dict("list"), **obj.genes.reset_index().to_dict("list"), **facts}
    if isinstance(obj, xr.DataArray):
        return {**contents(obj.to_dataset(name="values")), "attrs": [json.dumps(obj.attrs)]}
    if isinstance(obj, xr.Dataset):
        return {name: np.ravel(variable.values).tolist() for name, variable in obj.variables.items()}
    scores = obj.predict(PROBE) if isinstance(obj, xs.ShrinkageKMeans) else obj.predict_proba(PROBE)
    return {**contents(obj.result_), "scores": np.ravel(scores).tolist(), "parameters": [json.dumps(obj.get_params())]}


if __name__ == "__main__":
    target, made = Path(sys.argv[1]), objects()
    with tempfile.TemporaryDirectory() as folder:
        for name, obj in made.items():
            xs.save(obj, f"{folder}/{name}.zarr")
        shutil.make_archive(str(target / "stores"), "gztar", folder)
    (target / "contents.json").write_text(json.dumps({name: contents(obj) for name, obj in made.items()}) + "\n")
