import numpy as np
import pytest
import scipy.stats

import xshrink as xs
from tests.prepare.layouts import by_gene, counts, every_layout, with_gaps
from tests.support import assert_close, labelled
from xshrink.kernels.ranks import average_ranks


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
def test_average_ranks_of_any_type(dtype):
    values = np.random.default_rng(0).poisson(2, (70, 1500)).astype(dtype)
    assert_close(average_ranks(values[:, ::-1]), scipy.stats.rankdata(values[:, ::-1], axis=1), 0)


def test_close_values_stay_apart_and_infinity_has_a_rank():
    assert average_ranks(np.array([[1e8 + 1e-7, np.inf, 1e8, -np.inf]])).tolist() == [[3, 4, 2, 1]]


def test_it_is_lazy_and_checks_its_offset(no_computing):
    x = labelled(np.arange(12.0).reshape(3, 4)).chunk(sample=2)
    with no_computing():
        assert xs.inverse_normal(x).chunks is not None
    with pytest.raises(ValueError, match="offset must be"):
        xs.inverse_normal(x, offset=1)
