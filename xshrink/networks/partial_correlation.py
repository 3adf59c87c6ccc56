"""From expression data to a network of significant partial correlations."""

from typing import Any

import xarray as xr

from xshrink import labels
from xshrink.estimators.covariance import ShrunkCovariance, shrink_covariance
from xshrink.networks.conditional import conditional_test
from xshrink.results.network import Network


def partial_correlation_network(
    x: xr.DataArray | ShrunkCovariance,
    *,
    fdr: float = 0.05,
    test: str = "conditional",
    regulators: Any = None,
    covariates: Any = None,
) -> Network:
    """Find the pairs of genes that stay dependent given the others. This computes.

    Shrunken partial correlations pick each gene's few neighbours, and each candidate pair then gets an
    ordinary partial-correlation test given those neighbours. The error rate rests on simulation, not on
    proof. The test is cautious: it finds little below about 50 samples or around hubs of middling size,
    and measurement noise can leave indirect edges.

    Parameters
    ----------
    x
        Log-scale expression without missing values, or a :class:`ShrunkCovariance`, which is the way to
        give sample weights or a fixed shrinkage.
    fdr
        The false discovery rate, by Benjamini and Hochberg over all pairs.
    test
        ``"conditional"``.
    regulators
        Gene labels. Only pairs that have one are tested, still given all other genes.
    covariates
        Names of sample annotations, or a DataFrame indexed by sample, to remove first.

    Returns
    -------
    Network
        ``weight`` is the shrunken partial correlation, which is small on a whole genome; ``correlation``
        is the plain one, after the covariates. ``p_value`` and ``q_value`` come from the test.

    Examples
    --------
    >>> import numpy as np
    >>> values = np.random.default_rng(0).normal(size=(3, 200)).cumsum(axis=0)  # a -> b -> c
    >>> x = xr.DataArray(values, dims=("gene", "sample"), coords={"gene": ["a", "b", "c"]})
    >>> partial_correlation_network(x).edges[["source", "target"]].values.tolist()
    [['b', 'c'], ['a', 'b']]
    """
    labels.check_choice("test", test, ["conditional"])
    labels.check_rate("fdr", fdr)
    if isinstance(x, ShrunkCovariance) and covariates is not None:
        raise ValueError("This covariance is already defined. Give the covariates to shrink_covariance instead.")
    covariance = x if isinstance(x, ShrunkCovariance) else shrink_covariance(x, covariates=covariates)
    genes = covariance.genes
    rows, rank = labels.regulator_positions(genes, regulators), labels.label_rank(genes.index)
    edges, columns, found = conditional_test(covariance.fit(), covariance.shrinkage, fdr, rank, rows)
    summary = {
        "method": "partial_correlation",
        "test": test,
        "fdr": fdr,
        "samples": covariance.data.n_samples,
        "covariates": covariance.covariates,
        "constant_genes": int((~covariance.fit().varying).sum()),
        **found,
    }
    return Network.from_pairs(edges, genes, summary, rank=rank, columns=columns, regulators=rows)
