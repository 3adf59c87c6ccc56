"""Data with known edges, for the calibration tests and benchmark."""

import numpy as np


def gaussian(precision, n, rng):
    values = np.linalg.solve(np.linalg.cholesky(precision).T, rng.normal(size=(len(precision), n)))
    truth = set(zip(*(side.tolist() for side in np.nonzero(np.triu(precision, 1))), strict=True))
    return values / values.std(axis=1, keepdims=True), truth


def chain(p, n, rng):
    return gaussian(np.eye(p) - 0.45 * (np.eye(p, k=1) + np.eye(p, k=-1)), n, rng)


def random_graph(p, n, rng, degree=2):
    """Random edges of random weight, made positive definite by a dominant diagonal."""
    weights = np.triu((rng.random((p, p)) < degree / p) * rng.uniform(-1, 1, (p, p)), 1)
    weights += weights.T
    return gaussian(weights + np.diag(np.abs(weights).sum(axis=1) + 1e-4), n, rng)


def found_pairs(network):
    return set(zip(network.edges["source"], network.edges["target"], strict=True))
