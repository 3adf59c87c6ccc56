"""Slow transcriptions of the definitions of binning, mutual information and pruning."""

import numpy as np
from scipy.special import xlogy
from scipy.stats import rankdata


def quantile_codes(values, bins):
    return ((2 * rankdata(values, axis=1) - 1) * bins // (2 * values.shape[1])).astype(int)


def information(codes, bins, target="independence", shrinkage=None):
    n, hot = codes.shape[1], np.equal.outer(codes, np.arange(bins)).astype(float)
    u = np.einsum("isa,jsb->ijab", hot, hot, optimize=True) / n
    a, b = u.sum(axis=3, keepdims=True), u.sum(axis=2, keepdims=True)

    def total(cells):
        return cells.sum(axis=(2, 3), keepdims=True)

    t = a * b if target == "independence" else 1 / bins**2
    variance = (1 - total(a**2)) * (1 - total(b**2)) if target == "independence" else 1 - total(u**2)
    weight = np.clip(variance / np.maximum((n - 1) * total((u - t) ** 2), 1e-300), 0, 1)
    q = u + (weight if shrinkage is None else shrinkage) * (t - u)
    a, b = q.sum(axis=3, keepdims=True), q.sum(axis=2, keepdims=True)
    return (total(xlogy(q, q)) - total(xlogy(a, a)) - total(xlogy(b, b)))[:, :, 0, 0]


def unpruned(matrix, threshold=0, tolerance=0, regulators=None):
    """The positions of the pairs that the cubic definition keeps."""
    strength = np.abs(matrix) * (1 - np.eye(len(matrix)))
    witnesses = np.arange(len(matrix)) if regulators is None else np.array(regulators)
    rows = strength[:, witnesses]
    best = np.array([np.minimum(row, rows).max(axis=1) for row in rows])
    keep = (strength >= (1 - tolerance) * best - 1e-12) & (strength >= threshold - 1e-12) & (strength > 1e-12)
    return {frozenset((i, j)) for i, j in np.argwhere(keep).tolist() if regulators is None or i in regulators}


def positions(network):
    ends = (network.genes.index.get_indexer(network.edges[end]).tolist() for end in ("source", "target"))
    return set(map(frozenset, zip(*ends, strict=True)))
