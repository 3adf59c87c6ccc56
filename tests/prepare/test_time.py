import numpy as np
import pandas as pd
import pytest

import xshrink as xs
from tests.support import assert_close, correlated, reference


@pytest.mark.parametrize("name", ["ecoli", "arth800"])
def test_the_longitudinal_packages_weights(name):
    x = reference(name)
    assert_close(xs.time_weights(x), x["weight"])


def test_times_may_be_unsorted_dates_durations_or_labelled(no_computing):
    hours, wanted = np.array([4, 0, 1, 0]), [0.375, 0.0625, 0.5, 0.0625]
    x, durations = correlated(3, 4).chunk(), pd.to_timedelta(hours, "h")
    for times in hours, durations, pd.Timestamp("2020-01-01") + durations, pd.Categorical(hours):
        with no_computing():
            weights = xs.time_weights(x.assign_coords(when=("sample", times)).T, "when")
        assert_close(weights.sel(sample=x["sample"]), wanted)
    series = pd.Series(hours, x["sample"].values)[::-1]
    assert_close(xs.time_weights(x, series), wanted)
    assert_close(xs.time_weights(series).sel(sample=x["sample"]), wanted)
    assert xs.shrink_covariance(x, weights=xs.time_weights(hours)).design.weights.tolist() == wanted


def test_unusable_times_are_refused():
    for times, reason in [([1, 1, 1], "2 different"), ([0, np.nan, 2], "nan"), (["0h", "1h"], "'0h'")]:
        with pytest.raises(ValueError, match=reason):
            xs.time_weights(times)
    with pytest.raises(ValueError, match="no such annotation"):
        xs.time_weights(correlated(3, 4))
