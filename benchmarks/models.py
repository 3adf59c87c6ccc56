"""The classifiers and k-means: python -m benchmarks.models [classifiers] [kmeans] [accuracy] [rand] [memory]"""

import tempfile
import time
import warnings

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

import xshrink as xs
from benchmarks.harness import SHARED, at_most, best_of, faster, peak_memory, run_sections, time_r, within

CLASSIFIERS = (xs.ShrinkageLDA, xs.NearestShrunkenCentroids, xs.RegularizedLDA)


def cohort(n_genes, n_samples):
    """Samples x genes, with four classes in turn."""
    return xs.simulate(n_genes, n_samples, n_groups=4).values.T.astype(float), np.arange(n_samples) % 4


def table(name):
    return pd.read_csv(SHARED / "reference/data" / name, sep="\t", index_col=0)


def reference(name):
    x = xr.DataArray(table(f"{name}.tsv.gz").rename_axis(index="gene", columns="sample"))
    return x.assign_coords({key: ("sample", column.to_numpy()) for key, column in table(f"{name}.samples.tsv").items()})


def classifiers():
    labels = "y <- (seq_len(ncol(x)) - 1) %% 4 + 1"
    x, y = cohort(5000, 200)
    ours = best_of(lambda: xs.NearestShrunkenCentroids().fit(x, y))
    setup = f"library(pamr); {labels}; d <- list(x = x, y = factor(y))"
    faster("centroids, 5,000 x 200, 10 folds", ours, "pamr", time_r(x.T, setup, "pamr.cv(pamr.train(d), d, 10)"), 50)
    ours = best_of(lambda: xs.RegularizedLDA().fit(x, y))
    theirs = time_r(x.T, f"library(rda); {labels}", "rda.cv(rda(x, y), x, y, nfold = 10)")
    faster("regularized LDA, 5,000 x 200, 10 folds, 10 x 10 grid", ours, "rda", theirs, 20)
    x, y = cohort(20_000, 500)
    ours = best_of(lambda: xs.ShrinkageLDA().fit(x, y))
    theirs = time_r(x.T, f"library(sda); {labels}; x <- t(x)", "sda(x, factor(y), verbose = FALSE)")
    faster("shrinkage LDA with its ranking, 20,000 x 500", ours, "sda without", theirs, 10)


def kmeans():
    """What further iterations add to a fit of one, on clusters that overlap, so that all change every time."""
    rng = np.random.default_rng(0)
    x = 0.1 * rng.normal(size=(20, 500))[rng.integers(20, size=20_000)] + rng.normal(size=(20_000, 500))
    ours, theirs = (
        seconds_per_iteration(kind(20, n_init=1, tol=0, random_state=0), x) for kind in (xs.ShrinkageKMeans, KMeans)
    )
    within("an iteration on 20,000 x 500, 20 clusters", ours, "scikit-learn", theirs, 10)


def seconds_per_iteration(model, x):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        one = best_of(lambda: model.set_params(max_iter=1).fit(x), repeats=2)
        many = best_of(lambda: model.set_params(max_iter=21).fit(x), repeats=2, warm_up=False)
    return (many - one) / (model.n_iter_ - 1)


def accuracy():
    x = reference("khan2001")
    train, test = x.sel(sample=x["set"] == "train"), x.sel(sample=(x["set"] == "test") & (x["class"] != "non-SRBCT"))
    for kind in CLASSIFIERS:
        model = kind().fit(train, "class")
        wrong = int((model.predict(test) != test["class"]).sum())
        at_most(f"{kind.__name__}, {len(model.selected_genes_)} genes: errors in 20 test samples", wrong, 1)
        shuffles = (np.random.default_rng(seed).permutation(train["class"].values) for seed in range(5))
        chance = np.mean([xs.cross_validate(kind(), train, y, cv=5)["balanced_accuracy"] for y in shuffles])
        at_most(f"{kind.__name__}: balanced accuracy on 5 shuffles of the labels, where chance is 0.25", chance, 0.31)


def clustering_cases():
    """Each name with a function from a seed to items x features and the true clusters."""
    yeast = reference("yeast_alpha").dropna("gene")
    phase = table("yeast_alpha.genes.tsv")["phase"][yeast["gene"].values]
    brain, khan = reference("brain"), reference("khan2001")
    khan = khan.sel(sample=khan["class"] != "non-SRBCT")

    def gaussian(n_items, n_features, count, separation, correlation=0.0):
        def draw(seed):
            rng, truth = np.random.default_rng(seed), np.arange(n_items) % count
            noise = np.sqrt(1 - correlation) * rng.normal(size=(n_items, n_features))
            noise += np.sqrt(correlation) * rng.normal(size=(n_items, 1))
            return separation * rng.normal(size=(count, n_features))[truth] + noise, truth

        return draw

    def simulated(seed):
        x = xs.simulate(2000, 90, n_groups=3, seed=seed)
        return x.values.T.astype(float), x["group"].values

    return {
        "yeast_alpha, 613 genes x 18, 5 phases": lambda _: (yeast.values, phase.to_numpy()),
        "brain, 42 samples x 5,597, 5 classes": lambda _: (brain.values.T, brain["class"].values),
        "khan2001, 83 samples x 2,308, 4 classes": lambda _: (khan.values.T, khan["class"].values),
        "Gaussian, 50 x 10, 5 clusters": gaussian(50, 10, 5, 1.0),
        "Gaussian, 300 x 20, 5 clusters": gaussian(300, 20, 5, 0.6),
        "Gaussian, 100 x 50, 4 clusters, correlation 0.2": gaussian(100, 50, 4, 0.6, 0.2),
        "Gaussian, 60 x 500, 3 clusters": gaussian(60, 500, 3, 0.3),
        "`xs.simulate`, 90 samples x 2,000, 3 groups": simulated,
    }


def rand(seeds=30):
    """The mean adjusted Rand index and its standard error, with ten restarts for every method."""
    methods = {
        "scikit-learn": lambda count, seed: KMeans(count, n_init=10, random_state=seed),
        "V": lambda count, seed: xs.ShrinkageKMeans(count, covariance="observation", random_state=seed),
        "V / n": lambda count, seed: xs.ShrinkageKMeans(count, covariance="centroid", random_state=seed),
    }
    print(f"| Data | {' | '.join(methods)} |\n|---|{'---|' * len(methods)}")
    warnings.simplefilter("ignore", ConvergenceWarning)  # with the paper's V, an occasional run never settles
    means = []
    for name, draw in clustering_cases().items():
        scores = np.empty((seeds, len(methods)))
        for seed in range(seeds):
            x, truth = draw(seed)
            for place, make in enumerate(methods.values()):
                scores[seed, place] = adjusted_rand_score(truth, make(len(set(truth)), seed).fit(x).labels_)
        means.append(scores.mean(axis=0))
        errors = scores.std(axis=0, ddof=1) / np.sqrt(seeds)
        print(
            f"| {name} | {' | '.join(f'{m:.3f} ± {e:.3f}' for m, e in zip(means[-1], errors, strict=True))} |",
            flush=True,
        )
    plain, observation, centroid = np.mean(means, axis=0)
    print(f"| Mean | {plain:.3f} | {observation:.3f} | {centroid:.3f} |")
    default = "observation" if observation >= min(plain, centroid) else "centroid"
    print(f"The table calls for covariance={default!r}; the default is {xs.ShrinkageKMeans().covariance!r}.")


def memory():
    """Peak memory on 1.6 GB of sample-major data, with a budget of 300 MB."""
    with tempfile.TemporaryDirectory() as folder:
        xs.save(xs.simulate(20_000, 20_000).T, f"{folder}/x.zarr")
        for model in ("NearestShrunkenCentroids()", "ShrinkageLDA(diagonal=True)", "ShrinkageKMeans(2)"):
            start = time.perf_counter()
            peak = peak_memory(
                f"import xshrink as xs; xs.set_options(memory='300MB'); x = xs.load('{folder}/x.zarr')\n"
                f"xs.{model}.fit(x, 'group').predict(x)"
            )
            at_most(f"{model}, fit and predict in {time.perf_counter() - start:.0f} s: peak memory", peak, 1, " GB")


if __name__ == "__main__":
    run_sections(classifiers, kmeans, accuracy, rand, memory)
