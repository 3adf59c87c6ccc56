"""Storage, scheduler and budget change no statistic and no edge."""

from functools import cache

import numpy as np
import pytest

import xshrink as xs
from tests.prepare.layouts import LAYOUTS, by_gene, counts, with_gaps
from tests.support import as_sparse, assert_close, labelled


@cache
def cells():
    rng = np.random.default_rng(0)
    level = rng.normal(size=(12, 4, 240)).cumsum(axis=1).reshape(48, 240) / 2 + rng.normal(0, 1, (48, 1))
    level[0] = -np.inf
    x = labelled(rng.poisson(np.exp(level)).astype(np.float32))
    donor = np.arange(240) % 12
    return x.assign_coords(donor=("sample", donor), arm=("sample", np.where(donor < 6, "a", "b")))


def prepared(x):
    return xs.filter_genes(xs.log_normalize(xs.filter_genes(x, min_samples=5)), top=40, adjust_for_mean=True)


STATISTICS = {
    "variance": lambda x: xs.shrink_variance(prepared(x))["estimate"],
    "cells": lambda x: xs.differential_expression(prepared(x), "arm", ("a", "b"))["p_value"],
    "donors": lambda x: xs.differential_expression(xs.log_cpm(xs.pseudobulk(x, "donor"), tmm=True), "arm")["p_value"],
}
NETWORKS = {
    "partial_correlation": lambda x: xs.partial_correlation_network(prepared(x)),
    "ranks": lambda x: xs.shrink_covariance(xs.inverse_normal(xs.log_cpm(x))).correlation().network(top=50),
    "aracne": lambda x: xs.aracne(prepared(x)),
}
COPIES = ["csr", "csc", "lazy_csr", "lazy_csc"]


@pytest.mark.parametrize("method", STATISTICS.values(), ids=STATISTICS)
def test_dense_csr_and_csc_give_the_same_statistics(method):
    wanted = method(cells())
    assert np.ptp(wanted.fillna(0).values) > 0.1
    for copy in COPIES:
        found = method(LAYOUTS[copy](cells()))
        assert found["gene"].values.tolist() == wanted["gene"].values.tolist()
        assert_close(found, wanted)


@pytest.mark.parametrize("method", NETWORKS.values(), ids=NETWORKS)
def test_dense_csr_and_csc_give_the_same_edges(method):
    wanted = method(cells()).edges
    assert len(wanted) > 10
    for copy in COPIES:
        found = method(LAYOUTS[copy](cells())).edges
        assert found[["source", "target"]].equals(wanted[["source", "target"]])
        assert_close(found.select_dtypes("number"), wanted.select_dtypes("number"))


def every_step(x):
    merged = xs.relabel_genes(x, np.arange(48) // 2, duplicates="sum")
    filled = xs.impute(xs.filter_genes(merged, min_cpm=100, max_missing=0.5), "median")
    return [prepared(filled), xs.inverse_normal(xs.log_cpm(filled, tmm=True)), xs.pseudobulk(filled, "donor")]


def test_every_step_on_a_cluster_with_a_tiny_budget(client):
    x = with_gaps(cells(), 0.2)
    wanted = every_step(x)
    with xs.set_options(memory="150kB"):
        for found, expected in zip(every_step(LAYOUTS["lazy_csr"](x)), wanted, strict=True):
            assert_close(by_gene(found), expected)


def test_small_input_in_memory_never_reaches_dask(no_computing):
    with no_computing():
        assert all(result.chunks is None for result in every_step(with_gaps(cells(), 0.2)))


@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_sparse_data_in_memory_is_prepared_in_parts(layout, monkeypatch):
    x = counts(60, 50)
    steps = [
        xs.log_cpm,
        xs.log_normalize,
        xs.impute,
        xs.inverse_normal,
        lambda x: xs.filter_genes(x, top=20),
        lambda x: xs.relabel_genes(x, np.arange(60) % 17, duplicates="mean"),
        lambda x: xs.pseudobulk(x, np.arange(50) % 3),
    ]
    wanted = [step(x) for step in steps]
    for module in ("mapping", "reduce"):
        monkeypatch.setattr(f"xshrink.blocks.{module}.TASK_VALUES", 200)
    for step, whole in zip(steps, wanted, strict=True):
        assert_close(step(as_sparse(x, layout)), whole)
