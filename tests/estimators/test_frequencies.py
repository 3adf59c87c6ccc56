from functools import partial

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from dask.callbacks import Callback

import xshrink as xs
from tests.support import as_sparse, assert_close, expected, labelled, ragged

METHODS = {
    "ML": "maximum_likelihood",
    "MM": "miller_madow",
    "Jeffreys": "jeffreys",
    "Laplace": "laplace",
    "SG": "schurmann_grassberger",
    "minimax": "minimax",
    "CS": "chao_shen",
    "shrink": "shrinkage",
}


def test_frequencies_and_entropies_match_the_entropy_package():
    results = expected("entropy.json")
    cases = [case for case in (results["vectors"] | results["tables"]).values() if np.sum(case["counts"])]
    assert len(cases) == 12
    for case in cases:
        found = xs.shrink_frequencies(case["counts"])
        assert_close(found["estimate"], case["freqs_shrink"])
        assert_close(found["shrinkage"], case["lambda"])
        for theirs, ours in METHODS.items():
            assert_close(xs.entropy(case["counts"], method=ours), case["entropy"][theirs])


def test_no_counts_give_the_target_or_no_answer():
    assert_close(xs.shrink_frequencies([0, 0], target=[3, 1])["estimate"], [0.75, 0.25])
    found = {method: xs.entropy([0, 0, 0], method=method).item() for method in METHODS.values()}
    assert_close([found[name] for name in ("shrinkage", "jeffreys", "laplace")], [np.log(3)] * 3)
    assert np.isnan([found[name] for name in ("maximum_likelihood", "miller_madow", "chao_shen", "minimax")]).all()


def test_a_target_is_matched_by_label_and_follows_the_formula():
    counts = xr.DataArray([[9, 2, 1], [0, 5, 20]], coords={"site": ["x", "y"], "base": ["A", "C", "G"]})
    found = xs.shrink_frequencies(counts, dim="base", target=pd.Series({"G": 5, "A": 3, "C": 2}))
    n, target = counts.values.sum(axis=1, keepdims=True), np.array([0.3, 0.2, 0.5])
    u = counts.values / n
    weight = (u * (1 - u) / (n - 1)).sum(axis=1) / ((u - target) ** 2).sum(axis=1)
    assert_close(found["shrinkage"], weight)
    assert_close(found["estimate"].sel(base=["A", "C", "G"]), u + weight[:, None] * (target - u))
    assert_close(xs.shrink_frequencies(counts, dim="base", shrinkage=0)["estimate"], u)


def test_any_dims_are_lazy_and_equal_one_table_at_a_time(no_computing):
    counts = xr.DataArray(np.random.default_rng(0).poisson(2, (4, 5, 3)), dims=("a", "gene", "b"))
    with no_computing():
        shrunk = xs.shrink_frequencies(ragged(counts), dim=["b", "a"])
        entropies = xs.entropy(ragged(counts), dim=["b", "a"], method="chao_shen")
    assert shrunk["estimate"].dims == counts.dims
    for gene in range(5):
        assert_close(shrunk["estimate"][:, gene], xs.shrink_frequencies(counts[:, gene])["estimate"])
        assert_close(entropies[gene], xs.entropy(counts[:, gene], method="chao_shen"))


@pytest.mark.parametrize("dim", [None, "sample", "gene"])
@pytest.mark.parametrize("along", [(), ("gene",), ("sample", "gene")])
def test_distributions_beyond_the_budget_are_never_gathered(dim, along):
    rng = np.random.default_rng(0)
    x = labelled(rng.poisson(rng.lognormal(size=(60, 90))))
    x[0] = 0
    weights = (x + 1).isel({name: 1 for name in x.dims if name not in along}, drop=True).transpose(*along)
    wanted, entropies = xs.shrink_frequencies(x, dim=dim, target=weights if along else None), xs.entropy(x, dim=dim)
    for lazy in x.chunk(gene=7, sample=20), as_sparse(x, "csc", (7, 20)):
        sizes = []
        with xs.set_options(memory="10kB"), Callback(posttask=partial(note_size, sizes)):
            found = xs.shrink_frequencies(lazy, dim=dim, target=weights.chunk(5) if along else None)
            assert found["estimate"].chunks
            assert_close(xs.entropy(lazy, dim=dim), entropies)
            found["estimate"].sum().compute()
        assert 0 < max(sizes) <= 7 * 20
        xr.testing.assert_allclose(found.compute(), wanted, rtol=1e-10)


def test_whole_distributions_keep_their_blocks_and_a_lazy_target_stays_lazy():
    x = labelled(np.random.default_rng(0).poisson(2, (60, 9)))
    found = xs.shrink_frequencies(x.chunk(gene=7, sample=5), dim="sample", target=(x + 1).chunk(gene=20))
    assert [found[name].data.chunksize for name in ("estimate", "target")] == [(7, 9)] * 2
    xr.testing.assert_allclose(found.compute(), xs.shrink_frequencies(x, dim="sample", target=x + 1))


def note_size(sizes, key, result, *_):
    sizes.append(getattr(result, "size", 0))


def test_labels_named_like_a_result_are_kept_beside_it():
    counts = xr.DataArray([[9, 2], [3, 4]], coords={"source": ["a", "b"], "target": ["c", "d"]})
    found = xs.shrink_frequencies(counts.assign_coords(shrinkage=("source", [7, 8])), dim="target", target=[1, 3])
    assert list(found) == ["estimate", "shrinkage", "target"]
    assert found["target"].sel(target_annotation="d") == 0.75
    assert found["shrinkage_annotation"].values.tolist() == [7, 8]


@pytest.mark.parametrize("chunks", [None, (2, 3)])
def test_sparse_counts_equal_dense_ones(chunks):
    x = labelled(np.random.default_rng(0).poisson(0.8, (5, 9)))
    for dim in x.dims:
        assert_close(xs.entropy(as_sparse(x, chunks=chunks), dim=dim), xs.entropy(x, dim=dim))


@pytest.mark.parametrize("method", METHODS.values())
def test_storage_and_chunks_change_no_entropy(method):
    x = labelled(np.random.default_rng(0).poisson(0.8, (6, 30)))
    x[0], x[1], x[2], x[2, 7] = 0, 3, 0, 49
    wanted = [xs.entropy(row, method=method) for row in x.values]
    for other in (x, ragged(x), as_sparse(x), as_sparse(x, "csc"), as_sparse(x, "csc", (-1, 8))):
        assert_close(xs.entropy(other, dim="sample", method=method), wanted)
    assert xs.entropy(x, dim="sample")[2] == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: xs.entropy([1, -1]), "0 or more"),
        (lambda: xs.entropy([1, np.nan]), "finite"),
        (lambda: xs.entropy(["a"]), "numbers"),
        (lambda: xs.entropy([]), "at least one cell"),
        (lambda: xs.entropy([1], dim="bin"), "dim must name"),
        (lambda: xs.entropy([1], method="ML"), "maximum_likelihood"),
        (lambda: xs.entropy([1], method="laplace", shrinkage=0.5), "no part"),
        (lambda: xs.shrink_frequencies([1, 2], shrinkage=2), "from 0 to 1"),
        (lambda: xs.shrink_frequencies([1, 2], target=[1, 2, 3]), "shape"),
        (lambda: xs.shrink_frequencies([1, 2], target=[0, 0]), "not 0 throughout"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_lazy_counts_may_have_text_annotations():
    counts = xs.simulate(12, 5).round()
    xr.testing.assert_allclose(xs.entropy(counts, dim="sample"), xs.entropy(counts.compute(), dim="sample"))


def test_nullable_counts_and_no_distributions_at_all():
    assert_close(xs.entropy(pd.Series(list("aabc"), dtype="string").value_counts()), xs.entropy([2, 1, 1]))
    assert xs.entropy(xr.DataArray(np.ones((4, 0, 6))).chunk(dim_0=2), dim="dim_0").compute().shape == (0, 6)
