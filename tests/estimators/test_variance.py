import numpy as np
import pytest
import xarray as xr

import xshrink as xs
from tests.support import as_sparse, assert_close, correlated, ragged

WAYS = {
    "numpy": lambda x: x,
    "sample-major": lambda x: x.T.copy(data=np.ascontiguousarray(x.T)).rename(gene="var", sample="obs"),
    "chunks": ragged,
    "single values": lambda x: x.assign_coords(batch=("sample", range(9))).chunk(1),
    "csr": as_sparse,
    "csc chunks": lambda x: as_sparse(x, "csc", (-1, 4)),
}


@pytest.mark.parametrize("way", WAYS)
def test_variance_is_lazy_and_uses_present_values(way, no_computing):
    x, weights = correlated(7, 9), np.arange(9) % 3 + 1.0
    x = x.where(x > 4, 0)
    x[0, :3], x[1, 1:], x[2] = np.nan, np.nan, np.nan
    variances, noise = np.full(7, np.nan), np.zeros(7)
    for gene, row in enumerate(x.values):
        present = ~np.isnan(row)
        if present.sum() > 1:
            w = weights[present] / weights[present].sum()
            squares, q = (row[present] - w @ row[present]) ** 2, w @ w
            variances[gene] = w @ squares / (1 - q)
            noise[gene] = q / (1 - q) ** 3 * w @ (squares - w @ squares) ** 2
    target = np.nanmedian(variances)
    shrinkage = noise.sum() / np.nansum((variances - target) ** 2)
    assert 0 < shrinkage < 1

    with no_computing():
        result = xs.shrink_variance(WAYS[way](x), weights=weights)

    result = result.compute()
    assert_close([result["shrinkage"], result["target"]], [shrinkage, target])
    assert_close(result["estimate"], (1 - shrinkage) * variances + shrinkage * target)


@pytest.mark.parametrize("order", ["C", "F"])
def test_large_input_in_memory_is_cut_into_blocks(order):
    x = correlated(1500, 900).astype(np.float32)
    x = x.copy(data=np.asarray(x, order=order))
    assert_close(xs.shrink_variance(x, shrinkage=0)["estimate"], x.astype(float).var("sample", ddof=1))


def test_annotations_travel_and_a_clashing_one_is_kept():
    x = correlated(3, 5).assign_coords(symbol=("gene", list("xyz")), target=("gene", [1, 2, 3]))
    result = xs.shrink_variance(x)
    xr.testing.assert_equal(result["symbol"].variable, x["symbol"].variable)
    assert result["target_annotation"].values.tolist() == [1, 2, 3]


def test_infinity_is_named():
    x = correlated(3, 5)
    x[1, 1] = -np.inf
    with pytest.raises(ValueError, match="infinite values: 'g00001'"):
        xs.shrink_variance(ragged(x)).compute()
