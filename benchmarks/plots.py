"""Every plot at 60,000 genes, drawn and saved: python -m benchmarks.plots [speed] [memory]."""

import io
import tempfile
from functools import partial

import matplotlib
import matplotlib.pyplot as plt

import xshrink as xs
from benchmarks.harness import at_most, best_of, peak_memory, run_sections

matplotlib.use("Agg")
N_GENES = 60_000


def saved(draw, *arguments, **options):
    figure = draw(*arguments, **options).figure
    figure.savefig(io.BytesIO(), format="png")
    plt.close(figure)


def speed():
    x = xs.simulate(N_GENES, 60, n_groups=3).compute()
    result = xs.differential_expression(x, "group", ("B", "A"))
    matrix, known = xs.shrink_covariance(x).partial_correlation(), xs.planted_edges(x)
    network = matrix.network(top=200_000)
    classifier = xs.NearestShrunkenCentroids(cv=3).fit(x, "group")
    calls = {
        "volcano": [result],
        "ma": [result],
        "p_values": [result],
        "variances": [x],
        "heatmap": [x, x["gene"][::30]],
        "neighborhood": [network, network.edges["source"][0]],
        "precision_recall": [network, known],
        "cv_curve": [classifier],
        "centroids": [classifier],
        "cluster_profiles": [xs.ShrinkageKMeans(3, n_init=1).fit(x)],
    }
    for name in xs.plot.__all__:
        seconds = best_of(partial(saved, getattr(xs.plot, name), *calls[name]))
        at_most(f"{name}, {N_GENES:,} genes", seconds, 1, " s")
    sweeps = best_of(lambda: matrix.score(known), 1, warm_up=False)
    drawn = best_of(lambda: saved(xs.plot.precision_recall, matrix, known), 1, warm_up=False)
    at_most(f"precision_recall of all pairs, beyond the {sweeps:.3g} s of score", drawn - sweeps, 1, " s")


def memory():
    """Plots of a stored cohort hold far less than the cohort."""
    x = xs.simulate(N_GENES, 10_000)
    with tempfile.TemporaryDirectory() as folder:
        xs.save(x, f"{folder}/x.zarr")
        start = f"from benchmarks.plots import saved, xs; x = xs.load('{folder}/x.zarr')\n"
        for name, arguments in {"heatmap": "x, x['gene'][::1500]", "variances": "x"}.items():
            peak = peak_memory(f"{start}saved(xs.plot.{name}, {arguments})")
            at_most(f"{name} of {x.nbytes / 1e9:.1f} GB on disk, peak memory", peak, 1, " GB")


if __name__ == "__main__":
    run_sections(speed, memory)
