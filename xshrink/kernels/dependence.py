"""p-values for the independence of two binned genes, given both their margins.

The statistic is G = 2 n times the plain mutual information, whose tail falls at the rate of the chi-square's
whatever the margins; Pearson's does not, for sparse tables. Two corrections make it hold in finite samples.
Where its exact null mean exceeds the degrees of freedom, G is divided by their ratio, which fits the middle,
and then again, without which small p-values are up to 1.6 times too small. And the table's own
probability is added df + 1 times, for itself and its mirror images: a continuous tail misses those, and in a
sparse table they are most of the answer.
"""

import math

import numpy as np
from scipy.special import chdtrc

from xshrink.kernels.arrays import Array
from xshrink.kernels.jit import compiled

_REMEMBERED = 2**12
_TAIL_EXCESS = 1.07  # caps the second division: a larger ratio comes from nearly empty cells, whose tails are light


def independence_p_values(tables: Array, retained: float = 1.0, cut: float = 1.0) -> Array:
    """The p-value of each table. Those above ``cut`` may be understated, but stay above it.

    ``retained`` is the share of the degrees of freedom that covariates have left.
    """
    statistic, df = _deviances(tables)
    statistic *= retained
    p_values: Array = np.where(df > 0, chdtrc(np.maximum(df, 1), statistic), 1.0)
    small = np.flatnonzero((p_values <= cut) & (df > 0))
    mean, log_probability = _null_moments(tables[small])
    excess = np.maximum(mean / df[small], 1)
    tail = chdtrc(df[small], statistic[small] / (excess * np.minimum(excess, _TAIL_EXCESS)))
    p_values[small] = np.minimum(tail + (df[small] + 1) * np.exp(log_probability), 1)
    return p_values


@compiled
def _margins(table: Array, rows: Array, columns: Array) -> int:
    n = 0
    rows[:] = 0
    columns[:] = 0
    for a in range(len(rows)):
        for b in range(len(columns)):
            rows[a] += table[a, b]
            columns[b] += table[a, b]
        n += rows[a]
    return n


@compiled
def _deviances(tables: Array) -> tuple[Array, Array]:
    statistic, df = np.zeros(len(tables)), np.zeros(len(tables))
    rows, columns = np.empty(tables.shape[1], np.int64), np.empty(tables.shape[2], np.int64)
    for k in range(len(tables)):
        n, total = _margins(tables[k], rows, columns), 0.0
        for a in range(len(rows)):
            for b in range(len(columns)):
                count = tables[k, a, b]
                if count:
                    total += count * math.log(count * n / (rows[a] * columns[b]))
        statistic[k] = max(2 * total, 0.0)
        df[k] = (np.count_nonzero(rows) - 1) * (np.count_nonzero(columns) - 1)
    return statistic, df


@compiled
def _null_moments(tables: Array) -> tuple[Array, Array]:
    """The mean of G over all tables with the same margins, and the log of each table's probability among them."""
    mean, log_probability = np.zeros(len(tables)), np.zeros(len(tables))
    rows, columns = np.empty(tables.shape[1], np.int64), np.empty(tables.shape[2], np.int64)
    keys, remembered = np.zeros(_REMEMBERED, np.int64), np.zeros(_REMEMBERED)
    for k in range(len(tables)):
        n = _margins(tables[k], rows, columns)
        total = -math.lgamma(n + 1)
        for size in columns:
            total += math.lgamma(size + 1)
        for a in range(len(rows)):
            total += math.lgamma(rows[a] + 1)
            for b in range(len(columns)):
                if rows[a] and columns[b]:
                    total -= math.lgamma(tables[k, a, b] + 1)
                    low, high = min(rows[a], columns[b]), max(rows[a], columns[b])
                    key, slot = low * (n + 1) + high, (low * 257 + high) % _REMEMBERED
                    if keys[slot] != key:
                        keys[slot], remembered[slot] = key, _cell_mean(low, high, n)
                    mean[k] += 2 * remembered[slot]
        log_probability[k] = total
    return mean, log_probability


@compiled
def _cell_mean(a: int, b: int, n: int) -> float:
    """The mean of x log(x / e) for a hypergeometric count x with mean e."""
    expected = a * b / n
    variance = expected * (n - a) / n * (n - b) / max(n - 1, 1)
    if variance > 1000:  # the next term of the series is below 1e-4 of this one
        return variance / (2 * expected)
    reach = 8 * math.sqrt(variance) + 12
    first, last = max(0, a + b - n, int(expected - reach)), min(a, b, int(expected + reach))
    weight, weights, total = 1.0, 0.0, 0.0
    for x in range(first, last + 1):
        weights += weight
        if x:
            total += weight * x * math.log(x / expected)
        weight *= (a - x) * (b - x) / ((x + 1) * (n - a - b + x + 1))
    return total / weights
