import numpy as np
import pytest
import scipy.sparse

from tests.support import assert_close
from xshrink.kernels.moments import block_moments, merge_moments
from xshrink.kernels.sparse import SparseBlock

LAYOUTS = {
    "gene-major": np.ascontiguousarray,
    "sample-major": np.asfortranarray,
    "csr": lambda values: SparseBlock(scipy.sparse.csr_array(values)),
    "csc": lambda values: SparseBlock(scipy.sparse.csc_array(values)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_merged_blocks_give_the_weighted_sums_of_present_values(layout, dtype, monkeypatch):
    monkeypatch.setattr("xshrink.kernels.moments._CACHED_CELLS", 3 * 2100)  # so the groups take two batches
    rng = np.random.default_rng(0)
    values = (rng.normal(size=(2100, 23)) * rng.choice([0, 1, np.nan], (2100, 23), p=[0.5, 0.3, 0.2])).astype(dtype)
    values[0], values[1] = np.nan, 7.3
    groups, weights = rng.integers(-1, 3, 23), rng.choice([0, 0.3, 1, 2], 23)
    parts = (block_moments(LAYOUTS[layout](values[:, s]), groups[s], weights[s], 4) for s in (slice(8), slice(8, 23)))
    found = merge_moments(*parts)

    w = (groups == np.arange(4)[:, None, None]) * weights * ~np.isnan(values)
    known = np.nan_to_num(values).astype(float)
    mean = (w * known).sum(axis=-1) / np.maximum(w.sum(axis=-1), 1e-300)
    powers = [(w * (known - mean[..., None]) ** k).sum(axis=-1) for k in (2, 3, 4)]
    assert_close(found, [w.sum(axis=-1), (w**2).sum(axis=-1), mean, *powers])
    assert not found.m2[:, 1].any()
