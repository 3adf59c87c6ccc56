"""The passes that methods need, done bare and timed.

``read`` sums the values in memory, or reads and decodes every block of a store. ``write`` fills a new float64 array,
``store`` writes the bytes to a file, ``log`` takes logarithms and ``sort`` orders every gene; for sparse data these
cover the stored values unless they say ``dense``. ``gram`` multiplies the data by itself on the smaller side, and
``factor`` by a square matrix of that side. ``sweep`` makes the products of all pairs in float32, and ``exact sweep`` in
float64. ``tables`` counts the bins of the pairs that have one gene in 20 as a regulator, with xshrink's own kernel.
"""

import os
import tempfile

import numpy as np

import xshrink as xs
from benchmarks.covariance import upper_triangle
from benchmarks.harness import best_of, drain
from xshrink.kernels.storage import stored_values

_SIDE = 8000  # larger products are scaled up from this


def pass_seconds(stored, in_memory):
    """The seconds for each kind of pass over a stored array. Work in one thread is credited with all the cores."""
    (p, n), cores, x = stored.shape, os.cpu_count(), stored.compute()
    values, part = stored_values(x.data), np.asarray(x[:_SIDE, :_SIDE], np.float64)
    short, scale, share = part.T if p > n else part, p * n / part.size, values.size / (p * n)
    cached, lines = np.abs(values.ravel()[:50_000], dtype=float) + 1, values.ravel()[: 10**7 // p * p].reshape(p, -1)
    lines = part if share == 1 else lines

    def store():
        with tempfile.NamedTemporaryFile() as file:
            file.write(values.ravel("K").data)
            file.flush()

    matrix = xs.mutual_information(x[: 2048 if n < 10_000 else 256])
    sweep = upper_triangle(part[:, : min(p, n)]) * (p / len(part)) ** 2
    gram = best_of(lambda: short @ short.T, 2) * scale
    log = best_of(lambda: np.log(cached), 20) * values.size / cached.size / cores
    write = best_of(lambda: np.ones(part.shape)) * scale
    return {
        "read": best_of(values.sum if in_memory else lambda: drain(stored)),
        "write": write * share,
        "dense write": write,
        "store": best_of(store, 2) * x.data.nbytes / values.nbytes,
        "log": log,
        "dense log": log / share,
        "sort": best_of(lambda: np.argsort(lines), 1) * values.size / lines.size / cores,
        "gram": gram,
        "factor": 2 * gram * min(1, p / n),
        "cluster grams": gram / 2 if min(p, n) < 1000 else 0,  # of two clusters; larger data use only diagonals
        "sweep": sweep,
        "exact sweep": 2 * sweep,
        "tables": best_of(lambda: matrix.network(top=1), 1) * (p / len(matrix.genes)) ** 2 * 2 / 20,
    }
