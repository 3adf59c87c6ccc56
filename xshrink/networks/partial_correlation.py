"""From expression data to a network of significant partial correlations."""

from typing import Any

import numpy as np
import xarray as xr

from xshrink import labels
from xshrink.estimators.covariance import ShrunkCovariance, shrink_covariance
from xshrink.networks.conditional import conditional_test
from xshrink.networks.empirical import directed, empirical_test
from xshrink.results.network import Network

_DIRECTION_LEVEL = 0.2


def partial_correlation_network(
    x: xr.DataArray | ShrunkCovariance,
    *,
    fdr: float = 0.05,
    test: str = "conditional",
    regulators: Any = None,
    covariates: Any = None,
    local_fdr: float | None = None,
    directions: bool | float = False,
) -> Network:
    """Find the pairs of genes that stay dependent given the others. This computes.

    In the conditional test, shrunken partial correlations pick each gene's few neighbours, and each candidate
    pair then gets an ordinary partial-correlation test given those neighbours. The error rate rests on
    simulation, not on proof. The test is cautious: it finds little below about 50 samples or around hubs of
    middling size, and measurement noise can leave indirect edges.

    The empirical test is GeneNet's (Schäfer and Strimmer 2005): it finds the shrunken partial correlations that
    stand out from a null fitted to the centre of all of them, as in :func:`empirical_null`. Its rates count an
    indirect dependence as a true one, so more of its edges are false than they say.

    Parameters
    ----------
    x
        Log-scale expression without missing values, or a :class:`ShrunkCovariance`, which is the way to
        give sample weights or a fixed shrinkage.
    fdr
        The false discovery rate, over all pairs: Benjamini and Hochberg's, or the empirical null's.
    test
        ``"conditional"`` or ``"empirical"``.
    regulators
        Gene labels. Only pairs that have one are tested, still given all other genes.
    covariates
        Names of sample annotations, or a DataFrame indexed by sample, to remove first.
    local_fdr
        For the empirical test, keep the pairs whose local false discovery rate is below this, in place of
        ``fdr``. GeneNet's default is 0.2.
    directions
        Point an edge away from the gene that the others explain less, where the log ratio of the two
        standardised partial variances has a local false discovery rate below this number, or 0.2 if True
        (Opgen-Rhein and Strimmer 2007). An arrow is a hypothesis, and may point at a regulator.

    Returns
    -------
    Network
        ``weight`` is the shrunken partial correlation, which is small on a whole genome; ``correlation``
        is the plain one, after the covariates. ``p_value`` and ``q_value`` come from the test, and from the
        empirical one also ``local_fdr``. Directions add ``directed`` and ``direction_local_fdr``.

    Examples
    --------
    >>> values = np.random.default_rng(0).normal(size=(3, 200)).cumsum(axis=0)  # a -> b -> c
    >>> x = xr.DataArray(values, dims=("gene", "sample"), coords={"gene": ["a", "b", "c"]})
    >>> partial_correlation_network(x).edges[["source", "target"]].values.tolist()
    [['b', 'c'], ['a', 'b']]
    """
    labels.check_choice("test", test, ["conditional", "empirical"])
    labels.check_rate("fdr", fdr)
    if local_fdr is not None:
        labels.check_rate("local_fdr", local_fdr)
        if test != "empirical":
            raise ValueError("Only the empirical test gives a local_fdr. Add test='empirical', or use fdr.")
    if directions:
        directions = _DIRECTION_LEVEL if isinstance(directions, bool | np.bool_) else directions
        labels.check_rate("directions", directions)
    if isinstance(x, ShrunkCovariance) and covariates is not None:
        raise ValueError("This covariance is already defined. Give the covariates to shrink_covariance instead.")
    covariance = x if isinstance(x, ShrunkCovariance) else shrink_covariance(x, covariates=covariates)
    genes = covariance.genes
    rows, rank = labels.regulator_positions(genes, regulators), labels.label_rank(genes.index)
    if test == "empirical":
        cut = ("q_value", fdr) if local_fdr is None else ("local_fdr", local_fdr)
        tested = empirical_test(covariance.fit(), covariance.partial_correlation().tiled(), *cut, rows)
    elif covariance.target in ("correlation", "D"):
        tested = conditional_test(covariance.fit(), covariance.shrinkage, fdr, rank, rows)
    else:
        raise ValueError(
            f"The conditional test screens with correlations shrunk toward 0, which target {covariance.target!r} "
            "does not give. Use the default target, or test='empirical'."
        )
    if directions:
        unexplained = covariance.partial_variance(standardized=True).values
        tested = directed(tested, unexplained, covariance.fit().varying, rank, directions)
    edges, columns, found = tested
    summary = {
        "method": "partial_correlation",
        "test": test,
        **({"fdr": fdr} if local_fdr is None else {"local_fdr": local_fdr}),
        "shrinkage": covariance.shrinkage,
        "samples": covariance.data.n_samples,
        "covariates": covariance.covariates,
        "constant_genes": int((~covariance.fit().varying).sum()),
        **found,
    }
    return Network.from_pairs(edges, genes, summary, rank=rank, columns=columns, regulators=rows)
