import numpy as np
import xarray as xr

import xshrink as xs
from tests.support import edge_set


def test_a_cohort_of_any_size_is_lazy_and_repeatable(no_computing):
    with no_computing():
        x = xs.simulate(6_000, 100_000, seed=3)
    corner = x[1990:2010, 1995:2005]
    xr.testing.assert_identical(corner, xs.simulate(6_000, 100_000, seed=3)[1990:2010, 1995:2005])
    assert not np.isin(corner, xs.simulate(6_000, 100_000, seed=4)[1990:2010, 1995:2005]).any()


def test_the_stated_truth_is_what_the_values_show():
    x = xs.simulate(60, 30_000, seed=1, n_groups=3).compute()
    means = x.astype(float).groupby("group").mean()
    assert x["changed"].any()
    for group in "BC":
        stated = x["true_effect"].where(x["changed_in"] == group, 0)
        np.testing.assert_allclose(means.sel(group=group) - means.sel(group="A"), stated, atol=0.06)
    precision = np.linalg.inv(np.corrcoef(x.groupby("group") - means))
    linked = {frozenset(x["gene"].values[pair]) for pair in np.argwhere(np.triu(abs(precision), 1) > 0.15)}
    assert linked == edge_set(xs.planted_edges(x))
