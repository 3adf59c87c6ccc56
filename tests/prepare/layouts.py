"""One matrix in every kind of storage."""

import numpy as np
import pytest

from tests.support import as_sparse, labelled, ragged

LAYOUTS = {
    "dense": lambda x: x,
    "by_sample": lambda x: x.T.copy(data=np.ascontiguousarray(x.values.T)),
    "ragged": ragged,
    "csr": as_sparse,
    "csc": lambda x: as_sparse(x, "csc"),
    "lazy_csr": lambda x: as_sparse(x, "csr", (-(-x.shape[0] // 3), -1)),
    "lazy_csc": lambda x: as_sparse(x, "csc", (-1, -(-x.shape[1] // 3))),
}
every_layout = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)


def counts(n_genes=40, n_samples=24, seed=0):
    rng = np.random.default_rng(seed)
    return labelled(rng.poisson(rng.lognormal(0, 1.5, (n_genes, 1)) * rng.lognormal(0, 0.5, (n_genes, n_samples))))


def with_gaps(x, share=0.15, seed=1):
    return x.copy(data=np.where(np.random.default_rng(seed).random(x.shape) < share, np.nan, x.values))


def by_gene(x):
    return x.transpose("gene", "sample").values
