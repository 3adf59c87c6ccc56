import numpy as np
import pytest

import xshrink as xs
from tests.prepare.layouts import by_gene, counts, every_layout, with_gaps
from tests.support import assert_close
from xshrink.blocks.arrays import is_sparse


@every_layout
@pytest.mark.parametrize(
    ("method", "summary"), [("mean", np.nanmean), ("median", np.nanmedian), ("minimum", np.nanmin)]
)
def test_gaps_get_their_genes_summary(layout, method, summary):
    x = with_gaps(counts(), 0.05)
    result, gaps = xs.impute(stored := layout(x.astype(np.float32)), method).compute(), np.isnan(x.values)
    assert_close(by_gene(result), np.where(gaps, summary(x.values, axis=1, keepdims=True), x))
    assert_close(result["n_imputed"], gaps.sum(axis=1))
    assert (result.dtype, is_sparse(result.data)) == (np.float64, is_sparse(stored.data))
    assert_close(by_gene(stored), x, 0)


def test_complete_data_is_unchanged():
    assert_close(xs.impute(counts(), "median"), counts(), 0)


def test_refusals():
    x = with_gaps(counts())
    with pytest.raises(ValueError, match="method must be one of"):
        xs.impute(x, "knn")
    x[3] = np.nan
    with pytest.raises(ValueError, match=r"'g00003'.*filter_genes"):
        xs.impute(x)
    x[3, 0] = np.inf
    with pytest.raises(ValueError, match="infinite values: 'g00003'"):
        xs.impute(x)
