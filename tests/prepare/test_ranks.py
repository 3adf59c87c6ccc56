import numpy as np
import pytest
import scipy.stats

import xshrink as xs
from tests.prepare.layouts import by_gene, counts, every_layout, with_gaps
from tests.support import assert_close, labelled


@every_layout
@pytest.mark.parametrize("offset", [0, 3 / 8, 0.5])
def test_scores_follow_the_formula_with_ties_and_gaps(layout, offset):
    x = with_gaps(counts(), 0.04)
    x[0], x[1] = 5, np.nan
    ranks = scipy.stats.rankdata(x.values, axis=1, nan_policy="omit")
    wanted = scipy.stats.norm.ppf((ranks - offset) / (x.count("sample").values[:, None] + 1 - 2 * offset))
    result = by_gene(xs.inverse_normal(layout(x), offset=offset))
    assert_close(result, wanted)
    assert not result[0].any()


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint16, bool])
def test_values_of_any_type_get_their_average_ranks(dtype):
    values = np.random.default_rng(0).poisson(2, (100, 1500)).astype(dtype)[:, ::-1]
    shares = scipy.stats.norm.cdf(xs.inverse_normal(labelled(values), offset=0))
    assert_close(1501 * shares, scipy.stats.rankdata(values, axis=1))


def test_close_values_stay_apart_and_infinity_has_a_rank():
    scores = xs.inverse_normal(labelled(np.array([[1e8 + 1e-7, np.inf, 1e8, -np.inf]])), offset=0)
    assert_close(5 * scipy.stats.norm.cdf(scores), [[3, 4, 2, 1]])


def test_it_is_lazy_and_checks_its_offset(no_computing):
    x = labelled(np.arange(12.0).reshape(3, 4)).chunk(sample=2)
    with no_computing():
        assert xs.inverse_normal(x).chunks is not None
    with pytest.raises(ValueError, match="offset must be"):
        xs.inverse_normal(x, offset=1)
