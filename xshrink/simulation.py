"""Cohorts of any size with a known truth."""

import string
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from xshrink import labels
from xshrink.blocks.arrays import blockwise
from xshrink.kernels.arrays import Array

_MODULE = 10  # genes in each tree of edges
_BLOCK = (2000, 2000)  # fixed, because each block draws from its own stream of random numbers
_CHANGED_SHARE = 0.05


def simulate(n_genes: int, n_samples: int, *, seed: int = 0, n_groups: int = 2) -> xr.DataArray:
    """A lazy cohort of log-scale float32 expression with known groups, changed genes and edges.

    Genes form random trees of ten. Within a group, a gene has a correlation of 0.4 to 0.7, of either sign,
    with its ``parent``, and the trees are exactly the network of partial correlations. About 5% of genes
    are ``changed``: in the group ``changed_in``, their mean differs by ``true_effect``. Changed genes therefore
    correlate through ``group``, so name that as a covariate when you look for the edges.

    Parameters
    ----------
    n_genes, n_samples
        Any size. Values are made in blocks when they are needed.
    seed
        The same seed and sizes give the same values.
    n_groups
        Samples take the ``group`` labels ``"A"``, ``"B"``, ... in turn. ``"A"`` has no changed genes.

    Examples
    --------
    >>> x = simulate(20, 6)
    >>> x["group"].values.tolist(), len(planted_edges(x))
    (['A', 'B', 'A', 'B', 'A', 'B'], 18)
    """
    labels.check_count("n_genes", n_genes)
    labels.check_count("n_samples", n_samples)
    labels.check_count("seed", seed, least=0)
    labels.check_choice("n_groups", n_groups, range(1, 27))
    rng, genes = np.random.default_rng(seed), np.arange(n_genes)
    place = genes % _MODULE
    parent = genes - place + rng.integers(0, np.maximum(place, 1))
    link = np.where(place > 0, rng.uniform(0.4, 0.7, n_genes) * rng.choice([-1, 1], n_genes), 0)
    mean, deviation = rng.normal(7, 1.5, n_genes), rng.lognormal(-0.4, 0.3, n_genes)
    changed = (rng.random(n_genes) < _CHANGED_SHARE) & (n_groups > 1)
    effect = np.where(changed, deviation * rng.uniform(0.5, 1.5, n_genes) * rng.choice([-1, 1], n_genes), 0)
    changed_in = rng.integers(1, max(2, n_groups), n_genes)

    values = blockwise(
        partial(_block, seed, n_groups),
        da.zeros((n_genes, n_samples), chunks=_BLOCK, dtype=np.int8),
        per_gene=[np.column_stack([genes, parent, link, mean, deviation, effect, changed_in])],
        per_sample=[np.arange(n_samples)],
        meta=np.empty((0, 0), np.float32),
    )
    gene_names, group_names = _names("G", n_genes), np.array(list(string.ascii_uppercase), object)
    coords: dict[str, Any] = {
        "gene": gene_names,
        "sample": _names("S", n_samples),
        "group": ("sample", group_names[np.arange(n_samples) % n_groups]),
        "parent": ("gene", np.where(place > 0, gene_names[parent], "")),
        "changed": ("gene", changed),
        "changed_in": ("gene", np.where(changed, group_names[changed_in], "")),
        "true_effect": ("gene", effect),
    }
    return labels.array(("gene", "sample"), values, coords, "expression")


def planted_edges(x: xr.DataArray) -> pd.DataFrame:
    """The true edges of a cohort from :func:`simulate`, as ``source`` (the parent) and ``target``."""
    genes = labels.expression(x).genes
    parent = labels.aligned(genes, "parent", "planted_edges")
    parent = parent[parent.isin(genes.index)]
    return pd.DataFrame({"source": parent.to_numpy(), "target": parent.index.to_numpy()})


def _names(prefix: str, count: int) -> Array:
    width = len(str(count))
    return np.array([f"{prefix}{number:0{width}}" for number in range(1, count + 1)], object)


def _block(seed: int, n_groups: int, _: Array, truth: Array, samples: Array) -> Array:
    genes, parent, link, mean, deviation, effect, changed_in = truth.T
    rng = np.random.default_rng([seed, int(genes[0]), int(samples[0]), 1])
    values = rng.standard_normal((len(genes), len(samples)), np.float32)
    for place in range(1, _MODULE):  # a parent always comes before its children
        rows = slice(place, None, _MODULE)
        strength = link[rows, None].astype(np.float32)
        values[rows] = (
            strength * values[(parent[rows] - genes[0]).astype(int)] + np.sqrt(1 - strength**2) * values[rows]
        )
    values *= deviation[:, None].astype(np.float32)
    values += mean[:, None].astype(np.float32)
    changed = np.flatnonzero(effect)
    values[changed] += effect[changed, None] * (changed_in[changed, None] == samples % n_groups)
    return values
