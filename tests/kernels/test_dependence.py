from itertools import product

import numpy as np
import pytest
from scipy.special import gammaln
from scipy.stats import chi2_contingency, random_table

from xshrink.kernels.dependence import independence_p_values


def all_tables(rows, columns):
    """Every table with these margins, the largest bins first, and its probability."""
    shape = len(rows) - 1, len(columns) - 1
    inner = np.array(list(product(*(range(min(a, b) + 1) for a in rows[1:] for b in columns[1:])))).reshape(-1, *shape)
    tables = np.zeros((len(inner), len(rows), len(columns)), np.int32)
    tables[:, 1:, 1:] = inner
    tables[:, 1:, 0] = rows[1:] - inner.sum(axis=2)
    tables[:, 0] = columns - tables.sum(axis=1)
    tables = tables[(tables >= 0).all(axis=(1, 2))]
    margins = gammaln(np.add(rows + columns, 1)).sum() - gammaln(sum(rows) + 1)
    return tables, np.exp(margins - gammaln(tables + 1).sum(axis=(1, 2)))


@pytest.mark.parametrize(
    ("rows", "columns"),
    [
        ([499, 1], [499, 1]),
        ([490, 10], [490, 10]),
        ([450, 50], [300, 200]),
        ([98_000, 2000], [99_900, 100]),
        ([250, 250], [250, 250]),
        ([10, 10, 10], [10, 10, 10]),
        ([20, 20, 20], [20, 20, 20]),
        ([480, 15, 5], [470, 20, 10]),
        ([490, 10], [100] * 5),
        ([497, 1, 1, 1], [496, 2, 1, 1]),
    ],
)
def test_p_values_hold_at_every_depth_by_enumeration(rows, columns):
    tables, probability = all_tables(rows, columns)
    assert probability.sum() == pytest.approx(1)
    p_values = independence_p_values(tables)
    order = np.argsort(p_values)
    true_rate = np.cumsum(probability[order])
    small = (p_values[order] < 0.01) & (p_values[order] > 1e-200)
    assert (true_rate[small] / p_values[order][small]).max() < 1.05


def test_p_values_of_full_tables_are_not_wasteful():
    margin = [63] * 4 + [62] * 4
    tables = random_table(margin, margin, seed=0).rvs(100_000).astype(np.int32)
    assert 0.5e-2 < np.mean(independence_p_values(tables) < 1e-2) < 1e-2


def test_large_tables_get_the_usual_g_test():
    table = np.array([[9000, 9300, 9100], [9400, 9000, 9050], [9000, 9100, 9500]], np.int32)
    wanted = chi2_contingency(table, lambda_="log-likelihood").pvalue
    assert independence_p_values(table[None])[0] == pytest.approx(wanted, rel=0.01)
