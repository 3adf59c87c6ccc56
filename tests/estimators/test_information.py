import os
import platform
import subprocess
import sys

import numba
import numpy as np
import pytest

import xshrink as xs
from tests.plain_information import information, positions, quantile_codes
from tests.support import (
    DATA,
    as_sparse,
    assert_close,
    correlated,
    expected,
    labelled,
    ragged,
    read_table,
    reference,
)


def whole(matrix):
    return matrix.sel(matrix.genes.index).values


def mixed(n_genes, n_samples, seed=0):
    """Continuous genes, counts with many zeros, and copies."""
    rng, values = np.random.default_rng(seed), correlated(n_genes, n_samples, seed).values
    cuts = np.array([np.quantile(row, rng.uniform(0.2, 0.999)) for row in values[::2]])
    values[::2] = np.maximum(np.ceil(values[::2] - cuts[:, None]), 0)
    values[-1] = values[0]
    return labelled(values)


def test_ecoli_matches_the_entropy_package():
    x, pairs = reference("ecoli"), expected("entropy.ecoli.mi")
    i, j = (x.indexes["gene"].get_indexer(pairs[end]) for end in ("gene1", "gene2"))
    for column, shrinkage in {"mi_shrink": None, "mi_ml": 0}.items():
        found = xs.mutual_information(x, bins=16, binning="pooled", target="uniform", shrinkage=shrinkage)
        assert_close(whole(found)[i, j], pairs[column])


def test_bins_of_equal_width_match_entropy_and_parmigene():
    x = labelled(read_table(DATA / "information/input.tsv").to_numpy())
    pairs = read_table(DATA / "information/pairs.tsv")
    shrunk = xs.mutual_information(x, bins=4, binning="width", target="uniform")
    assert_close(whole(shrunk)[pairs["i"], pairs["j"]], pairs["shrink"])
    plain = xs.mutual_information(x, bins=4, binning="width", shrinkage=0)
    assert_close(whole(plain)[pairs["i"], pairs["j"]], pairs["plain"])
    kept = pairs.loc[pairs["kept"], ["i", "j"]].to_numpy().tolist()
    assert positions(shrunk.prune(tolerance=0.1)) == set(map(frozenset, kept))


SIZES = [
    (2, 3, 2),
    (65, 17, 3),
    (130, 241, 8),
    (33, 500, 9),
    (70, 777, 10),
    (40, 4096, 16),
    (9, 900, 26),
    (5, 140_001, 2),
]


@pytest.mark.parametrize(("n_genes", "n_samples", "bins"), SIZES)
@pytest.mark.parametrize("target", ["independence", "uniform"])
def test_every_kernel_equals_the_plain_formula(n_genes, n_samples, bins, target):
    x = mixed(n_genes, n_samples, seed=bins)
    for shrinkage in (None, 0, 0.3, 1):
        wanted = information(quantile_codes(x.values, bins), bins, target, shrinkage)
        tiled = xs.mutual_information(x, bins=bins, target=target, shrinkage=shrinkage).tiled()
        measure, genes = tiled.measure, np.arange(n_genes)
        side = measure.prepare(tiled.operand.take(genes), genes)
        assert_close(measure.tile(side, side), wanted, 2e-13)
        i, j = np.divmod(np.arange(n_genes**2), n_genes)
        for span, tables in measure.tables(side, side, i, j):
            assert_close(measure.of_tables(tables), wanted.ravel()[span], 2e-13)
        if (screen := measure.screen(side, side)) is not None:
            assert np.abs(screen.values - wanted).max() < screen.row_error / 2
            assert (wanted[screen.values == 0] < 1e-13).all()


@pytest.mark.skipif(platform.machine() != "x86_64" or numba.config.CPU_NAME, reason="needs an x86 host")
def test_the_kernels_are_right_with_avx2_only():
    options = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
    code = (
        "from tests.estimators.test_information import test_every_kernel_equals_the_plain_formula as check\n"
        "check(70, 777, 10, 'independence'); check(65, 17, 3, 'uniform'); check(3, 140_001, 2, 'independence')"
    )
    subprocess.run([sys.executable, "-c", code], env=os.environ | options, cwd=DATA.parents[1], check=True)


@pytest.mark.parametrize("binning", ["quantile", "width", "pooled"])
def test_storage_and_order_change_nothing(binning, no_computing):
    x = mixed(30, 70)
    x[4] *= -1
    wanted = whole(xs.mutual_information(x, binning=binning))
    with no_computing():
        lazy = xs.mutual_information(ragged(x).T, binning=binning)
    assert_close(whole(lazy), wanted, 1e-13)
    shuffled = x[::-1, np.random.default_rng(0).permutation(70)]
    for same in (as_sparse(x), as_sparse(x, "csc", (30, 9)), shuffled):
        assert_close(xs.mutual_information(same, binning=binning).sel(x["gene"]), wanted, 1e-13)


@pytest.mark.parametrize(("n_samples", "bins"), [(5, 3), (128, 5), (500, 8), (9000, 16)])
def test_default_bins_are_the_cube_root(n_samples, bins):
    x = correlated(3, n_samples)
    assert_close(whole(xs.mutual_information(x)), information(quantile_codes(x.values, bins), bins))


@pytest.mark.parametrize("target", ["independence", "uniform"])
def test_a_constant_gene_has_no_information(target):
    x = mixed(6, 100)
    x[3] = 7.3
    values = whole(xs.mutual_information(x, target=target))
    assert not values[3].any()
    assert not values[:, 3].any()


@pytest.mark.parametrize("options", [{}, {"binning": "pooled"}, {"covariates": "age"}])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_missing_values_are_refused_by_name(options, value):
    x = mixed(6, 40).assign_coords(age=("sample", np.arange(40)))
    x[2, 5] = value
    for form in (x, as_sparse(x, chunks=(2, 15))):
        with pytest.raises(ValueError, match=r"1 gene.*'g00002'.*impute"):
            xs.mutual_information(form, **options).network(top=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bins": 1}, "2 or more"),
        ({"bins": 300}, "at most 128"),
        ({"binning": "equal"}, "quantile"),
        ({"target": "flat"}, "independence"),
        ({"shrinkage": -1}, "0 to 1"),
        ({"covariates": "triple", "binning": "width"}, "binning='quantile'"),
        ({"covariates": ["triple", "other"]}, "fewer covariates"),
    ],
)
def test_bad_settings_are_refused_at_the_call(options, message):
    x = correlated(3, 12).assign_coords(triple=("sample", list("aaabbbcccddd")), other=("sample", list("pqrs" * 3)))
    with pytest.raises(ValueError, match=message):
        xs.mutual_information(x, **options)
