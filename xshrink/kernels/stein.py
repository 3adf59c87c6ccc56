"""The James-Stein factor."""

from typing import Any

import numpy as np

from xshrink.kernels.shrinkage import intensity


def bock_factor(effective_dimension: Any, distance: Any) -> Any:
    """The share of its offset from the target that an estimate keeps: (1 - (dimension - 2) / distance)+.

    ``distance`` is the squared Mahalanobis distance to the target. The result lies in [0, 1], and is 1
    where the effective dimension is 2 or less, since nothing is gained there. Arrays broadcast.
    """
    constant = np.subtract(effective_dimension, 2)
    return np.where(constant > 0, 1 - intensity(constant, distance), 1.0)[()]
