"""Plots of results. Each draws on ``ax``, or on a new figure, and returns the Matplotlib axes.

They need the ``plot`` extra, which is imported on first use.
"""

from xshrink.plot.differential import ma, p_values, variances, volcano
from xshrink.plot.heat import heatmap
from xshrink.plot.models import centroids, cluster_profiles, cv_curve
from xshrink.plot.networks import neighborhood, precision_recall

__all__ = [
    "centroids",
    "cluster_profiles",
    "cv_curve",
    "heatmap",
    "ma",
    "neighborhood",
    "p_values",
    "precision_recall",
    "variances",
    "volcano",
]
