import numpy as np
import pytest

import xshrink as xs
from tests.plain_information import positions, unpruned
from tests.support import assert_close, correlated, edge_set, expected, labelled, reference
from xshrink.blocks import consumers
from xshrink.blocks.panels import Panels
from xshrink.blocks.tiled import Tiled
from xshrink.kernels.measure import Measure
from xshrink.labels import annotations


class Given(Measure):
    def prepare(self, block, genes):
        return block, genes

    def tile(self, left, right):
        return np.ascontiguousarray(left[0][:, right[1]])


def matrix_of(values):
    return xs.GeneMatrix("given", annotations(labelled(values), "gene"), lambda: Tiled(Panels.of(values), Given()))


def ecoli():
    return xs.mutual_information(reference("ecoli"), bins=16, binning="pooled", target="uniform")


@pytest.mark.parametrize(("column", "tolerance"), [("aracne_a_0", 0), ("aracne_m_0.15", 0.15)])
def test_pruning_matches_parmigene(column, tolerance):
    wanted = expected("parmigene.ecoli").rename(columns={"gene1": "source", "gene2": "target"})
    wanted, found = wanted[wanted[column] > 0], ecoli().prune(tolerance=tolerance).edges
    assert edge_set(found) == edge_set(wanted)
    assert_close(found["weight"], np.sort(wanted[column])[::-1])


@pytest.mark.parametrize("seed", range(24))
def test_pruning_equals_the_cubic_definition(seed):
    rng = np.random.default_rng(seed)
    n = [1, 2, 3, 41, 90, 150][seed % 6]
    kinds = [
        rng.normal(size=(n, n)) * 10.0 ** rng.integers(-9, 11),
        rng.integers(0, 5, (n, n)) / 4 + rng.uniform(0, 4e-13, (n, n)),  # ties, exactly at the tolerance too
        1 + rng.uniform(0, 1e-2, (n, n)),  # closer than the levels can tell
        np.where(np.equal.outer(*[np.arange(n) % 2] * 2), 1, 0.1) * rng.uniform(0.5, 1, (n, n)),  # beyond the lists
    ]
    values = np.triu(kinds[seed // 6])
    values += values.T
    regulators = sorted(rng.choice(n, (n + 1) // 2, replace=False).tolist())
    with xs.set_options(memory="2MB" if seed % 2 else "1GB"):
        matrix = matrix_of(values)
        for threshold, tolerance, rows in [(0, 0, None), (0.5, 0.25, None), (0, 1, regulators), (0, 0, regulators)]:
            found = matrix.prune(threshold, tolerance, regulators=rows and matrix.genes.index[rows])
            assert positions(found) == unpruned(values, threshold, tolerance, rows)
            assert len(found) == len(positions(found))


def test_screened_and_signed_matrices_are_pruned_exactly(tmp_path):
    x = correlated(600, 60)
    x[:200] = np.random.default_rng(1).poisson(0.1, (200, 60))
    xs.save(xs.mutual_information(x[150:300]), tmp_path / "saved.zarr")
    for matrix in (
        xs.mutual_information(x),
        xs.shrink_covariance(x[100:300]).covariance(),
        xs.load(tmp_path / "saved.zarr"),
    ):
        values, found = matrix.sel(matrix.genes.index), matrix.prune(tolerance=0.02)
        assert positions(found) == unpruned(values.values, tolerance=0.02)
        assert_close(found.edges["weight"][0], values.loc[found.edges["source"][0], found.edges["target"][0]], 1e-13)


def test_most_pairs_may_pass_although_they_would_not_fit(monkeypatch):
    monkeypatch.setattr(consumers, "_ALWAYS_FITS", 0)
    x = correlated(300, 200)
    wanted = positions(xs.mutual_information(x).prune())
    with xs.set_options(memory="1MB"):
        with pytest.raises(MemoryError, match="edges"):
            xs.mutual_information(x).network(threshold=0)
        assert positions(xs.mutual_information(x).prune()) == wanted
        with pytest.raises(MemoryError, match="edges"):
            xs.mutual_information(x).prune(tolerance=1)


def test_clr_has_the_z_scores_of_parmigene_without_its_second_square():
    matrix, wanted = ecoli(), expected("parmigene.ecoli")
    i, j = (matrix.genes.index.get_indexer(wanted[end]) for end in ("gene1", "gene2"))
    values = np.zeros(matrix.shape)
    values[i, j] = values[j, i] = wanted["mi"]
    z = np.maximum((values - values.mean(axis=1, keepdims=True)) / values.std(axis=1, keepdims=True), 0)
    assert_close(np.hypot(z**2, z.T**2)[i, j], wanted["clr"])
    assert_close(matrix.clr().sel(matrix.genes.index), np.hypot(z, z.T))
    assert matrix.clr().sel("sucA", "yfaD").item() == pytest.approx(6.69, abs=0.005)


def test_clr_is_lazy_and_the_same_in_small_tiles(no_computing):
    x = correlated(70, 50)
    x[5] = 1
    wanted = xs.mutual_information(x).clr().sel(x["gene"])
    assert not wanted[5].any()
    with xs.set_options(memory="50kB"):
        with no_computing():
            matrix = xs.mutual_information(x.chunk(20)).clr()
        assert_close(matrix.to_xarray(), wanted)


def test_bad_settings_are_refused():
    with pytest.raises(ValueError, match="tolerance"):
        matrix_of(np.eye(3)).prune(tolerance=15)
    with pytest.raises(ValueError, match="threshold"):
        matrix_of(np.eye(3)).prune(-1)
