import dask
import numpy as np
import pandas as pd
import pytest

import xshrink as xs
from tests.support import assert_close, correlated, ragged
from xshrink.blocks.gram import DenseGram

SHAPES = [(70, 45), (45, 70)]
TOO_SMALL = "50kB"  # diagonalising 45 x 45 takes 65 kB


@pytest.mark.parametrize("way", ["threads", "cluster"])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_factor_beyond_the_budget_gives_the_same_values(shape, way, request):
    x, v = correlated(*shape), np.arange(shape[0])
    x[7] = 2.5

    def results(data):
        covariance = xs.shrink_covariance(data, weights=np.arange(shape[1]) % 3 + 1)
        matrices = [covariance.covariance(), covariance.precision(), covariance.partial_correlation()]
        values = [covariance.shrinkage, covariance.log_determinant(), covariance.solve(v)]
        return covariance.fit().gram, values + [matrix.sel(x["gene"]) for matrix in matrices]

    _, wanted = results(x)
    if way == "cluster":
        request.getfixturevalue("client")
    with xs.set_options(memory=TOO_SMALL):
        gram, actual = results(ragged(x))
    assert not isinstance(gram, DenseGram)
    for pair in zip(actual, wanted, strict=True):
        assert_close(*pair)


@pytest.mark.parametrize("shape", [(24, 18), (18, 24)])
def test_other_powers_beyond_the_budget(shape):
    x, v = correlated(*shape), np.ones((shape[0], 1))
    values, vectors = np.linalg.eigh(0.4 * np.corrcoef(x) + 0.6 * np.eye(len(x)))
    wanted = (vectors / np.sqrt(values)) @ vectors.T
    with xs.set_options(memory="10kB"), dask.config.set(scheduler="synchronous"):
        covariance = xs.shrink_covariance(x, shrinkage=0.6)
        assert not isinstance(covariance.fit().gram, DenseGram)
        assert_close(covariance.correlation_power(-0.5).sel(x["gene"]), wanted)
        assert_close(covariance.fit().apply_power(0.6, -0.5, v), wanted @ v)


@pytest.mark.parametrize("shape", [(90, 80), (80, 90)])
def test_the_network_is_the_same_beyond_the_budget(shape):
    x = xs.simulate(*shape).compute()
    x += np.random.default_rng(0).normal(size=(shape[0], 1)) * (np.arange(shape[1]) % 2)
    wanted = xs.partial_correlation_network(x, fdr=0.5)
    with xs.set_options(memory="190kB"):
        actual = xs.partial_correlation_network(x, fdr=0.5)
    assert actual.summary["hidden_factors"] > 0
    assert len(wanted) > 10
    pd.testing.assert_frame_equal(actual.edges, wanted.edges, rtol=1e-8)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_singular_matrix_has_no_inverse_beyond_the_budget(shape):
    x = correlated(*shape)
    x[30] = x[3] + x[4]
    with xs.set_options(memory=TOO_SMALL), pytest.raises(ValueError, match="no inverse"):
        xs.shrink_covariance(x, shrinkage=0).partial_variance()
