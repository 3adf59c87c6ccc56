import numpy as np
import pytest

from tests.kernels.test_moments import LAYOUTS
from xshrink.kernels.rarity import block_ties, merge_ties


@pytest.mark.parametrize("store", LAYOUTS.values(), ids=LAYOUTS)
def test_ties_are_counted_in_any_storage_and_over_any_cut(store):
    rng = np.random.default_rng(0)
    whole = rng.poisson(0.7, (40, 30)) + rng.integers(-2, 2, (40, 1)).astype(float)
    whole[rng.random(whole.shape) < 0.1] = whole[0] = np.nan
    values, used = whole * rng.choice([1, 1 + 1e-15, 1 - 1e-15], whole.shape), rng.random(30) < 0.8
    lowest = np.fmin.reduce(whole[:, used], axis=1, initial=np.inf)
    for cut in 1, 11, 29:
        parts = (block_ties(store(values[:, span]), used[span]) for span in (slice(cut), slice(cut, None)))
        found = merge_ties(*parts)
        np.testing.assert_allclose(found.lowest, lowest)
        assert found.at_lowest.tolist() == (whole[:, used] == lowest[:, None]).sum(axis=1).tolist()
        assert found.zeros.tolist() == (whole[:, used] == 0).sum(axis=1).tolist()
