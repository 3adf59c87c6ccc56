"""Every public function and command, with the passes that its method needs and the peers that can do it."""

from typing import NamedTuple


class Peer(NamedTuple):
    """Its code sees ``x`` (log scale) and ``counts`` as genes x samples, and the samples' groups ``g``.

    In Python it also sees ``logs`` and ``raw``, fresh AnnData of those, and the ``folder`` with the input files.
    """

    name: str
    where: str  # "conda" or "system" R, or "python"
    setup: str
    code: str
    shapes: tuple = ("small", "usual", "wide", "tall")


class Job(NamedTuple):
    """Its code sees ``x``, ``counts``, ``folder``, ``fresh()`` (an unused path) and the names in ``GIVEN``."""

    name: str
    code: str
    floor: dict | None = None  # how many of each pass of floors.py
    peers: tuple = ()


def r(library, code, where="conda", shapes=("small", "usual", "wide")):
    """R's packages take only dense data."""
    return Peer("R" if library == "base" else library, where, f"library({library})", code, shapes)


def scanpy(code):
    return Peer("scanpy", "python", "import scanpy as sc", code)


def anndata(code):
    return Peer("anndata", "python", "pass", code)


def python(name, setup, code, shapes=("small", "usual", "wide")):
    return Peer(name, "python", setup, code, shapes)


# Results that other jobs start from, which are made before the clock starts.
GIVEN = {
    "regulators": "x['gene'].values[::20]",
    "sheet": "x['group'].to_series().rename('again').to_frame()",
    "tests": "xs.differential_expression(x, 'group', ('B', 'A')).compute()",
    "covariance": "xs.shrink_covariance(x); covariance.shrinkage",
    "matrix": "covariance.partial_correlation(); matrix.sel(regulators[:2])",
    "known": "xs.planted_edges(x)",
    "network": "matrix.network(top=100_000, regulators=regulators)",
    "classifier": "xs.NearestShrunkenCentroids([0, 0.5, 1], cv=3).fit(x, 'group')",
    "clusters": "xs.ShrinkageKMeans(2, covariance=None, n_init=1, max_iter=2).fit(x)",
    "adata": "anndata.AnnData(var=x['gene'].to_series().to_frame('id'))",
}

ONLY_SMALL = ("small",)  # these hold several genes x genes matrices
GENENET = r("GeneNet", "network.test.edges(ggm.estimate.pcor(t(x)), plot=FALSE)", shapes=ONLY_SMALL)
CORPCOR = r("corpcor", "pcor.shrink(t(x))", shapes=ONLY_SMALL)
LIMMA = r("limma", "eBayes(lmFit(x, model.matrix(~g)))", "system")
KMEANS = "xs.ShrinkageKMeans(2, n_init=1, max_iter=5, tol=0{}).fit(x)"
PCOR = "xs.shrink_covariance(x).partial_correlation()"
READ = {"read": 1}
FIT = {"read": 1, "gram": 1, "factor": 1}

STORING = [
    Job("save", "xs.save(x, fresh())", {"read": 1, "store": 1}, (anndata("logs.write_zarr(f'{folder}/peer.zarr')"),)),
    Job("load", "xs.load(f'{folder}/x.zarr')"),
    Job(
        "read_expression, text",
        "xs.read_expression(f'{folder}/x.tsv')",
        peers=(python("pandas", "import pandas as pd", "pd.read_csv(f'{folder}/x.tsv', sep='\\t', index_col=0)"),),
    ),
    Job(
        "read_expression, h5ad",
        "drain(xs.read_expression(f'{folder}/x.h5ad'))",
        peers=(anndata("anndata.read_h5ad(f'{folder}/x.h5ad')"),),
    ),
    Job("annotate", "xs.annotate(x, sample_table=sheet)"),
    Job("add_to_anndata", "xs.add_to_anndata(adata, tests, overwrite=True)"),
    Job("simulate", "drain(xs.simulate(*x.shape))"),
    Job("planted_edges", "xs.planted_edges(x)"),
    Job("set_options", "xs.set_options(progress=False)"),
]
PREPARING = [
    Job(
        "relabel_genes",
        "drain(xs.relabel_genes(x, 'family', duplicates='sum'))",
        {"read": 1, "write": 0.5},
        (r("base", "rowsum(x, as.character((seq_len(nrow(x)) - 1) %/% 2), reorder=FALSE)"),),
    ),
    Job(
        "log_cpm",
        "drain(xs.log_cpm(counts))",
        {"read": 2, "dense log": 1, "dense write": 1},
        (r("edgeR", "cpm(counts, log=TRUE)", "system"),),
    ),
    Job(
        "log_normalize",
        "drain(xs.log_normalize(counts))",
        {"read": 2, "log": 1, "write": 1},
        (scanpy("sc.pp.normalize_total(raw); sc.pp.log1p(raw)"),),
    ),
    Job(
        "filter_genes",
        "xs.filter_genes(x, top=50, adjust_for_mean=True)",
        READ,
        (scanpy("sc.pp.highly_variable_genes(logs, n_top_genes=50, subset=True)"),),
    ),
    Job(
        "impute",
        "drain(xs.impute(x))",
        {"read": 2, "write": 1},
        (Peer("scikit-learn", "python", "from sklearn.impute import *", "SimpleImputer().fit_transform(logs.X)"),),
    ),
    Job(
        "inverse_normal",
        "drain(xs.inverse_normal(x))",
        {"read": 1, "sort": 1, "dense write": 1},
        (python("SciPy", "from scipy import special, stats", "special.ndtri(stats.rankdata(x, axis=1) / x.size)"),),
    ),
    Job(
        "pseudobulk",
        "drain(xs.pseudobulk(counts, 'group', min_cells=1))",
        READ,
        (scanpy("sc.get.aggregate(raw, 'g', 'sum')"),),
    ),
    Job("time_weights", "xs.time_weights(x, 'age')"),
]
ESTIMATING = [
    Job("shrink_mean", "xs.shrink_mean(x).compute()", READ),
    Job("shrink_variance", "xs.shrink_variance(x).compute()", READ, (r("corpcor", "var.shrink(t(x))"),)),
    Job("james_stein", "xs.james_stein(tests['effect'])"),
    Job("shrink", "xs.shrink(tests['effect'], 0, 0.01)"),
    Job("shrink_frequencies", "drain(xs.shrink_frequencies(counts[:100], dim='sample')['estimate'])"),
    Job(
        "entropy",
        "xs.entropy(counts, dim='sample').compute()",
        {"read": 1, "log": 1},
        (r("entropy", "apply(counts, 1, entropy.shrink, verbose=FALSE)"),),
    ),
    Job(
        "differential_expression",
        "xs.differential_expression(x, 'group', ('B', 'A')).compute()",
        READ,
        (LIMMA, scanpy("sc.tl.rank_genes_groups(logs, 'g', groups=['1'], reference='0', method='t-test')")),
    ),
    Job("linear_model", "xs.linear_model(x, '~ group + age').compute()", {"read": 2}, (LIMMA,)),
    Job(
        "empirical_null",
        "xs.empirical_null(tests)",
        peers=(r("fdrtool", "fdrtool(x[, 1] - x[, 2], plot=FALSE, verbose=FALSE)"),),
    ),
    Job(
        "shrink_covariance",
        "xs.shrink_covariance(x).shrinkage",
        {"read": 1, "gram": 1},
        (r("corpcor", "estimate.lambda(t(x))"),),
    ),
    Job("ShrunkCovariance.solve", "covariance.solve(tests['effect']); covariance.log_determinant()"),
]
NETWORKS = [
    Job("network(top=), with the fit", f"{PCOR}.network(top=1000)", FIT | {"sweep": 1}, (CORPCOR,)),
    Job("GeneMatrix.sel", "matrix.sel(regulators[:100])"),
    Job("GeneMatrix.neighbors", "matrix.neighbors(10)", {"sweep": 1}),
    Job("GeneMatrix.to_xarray", "drain(matrix.to_xarray()[: len(x) // 10])"),
    Job("GeneMatrix.to_parquet", "matrix.to_parquet(fresh(), abs(network.edges['weight']).min())", {"sweep": 1}),
    Job("GeneMatrix.prune", "matrix.prune(regulators=regulators)"),
    Job("GeneMatrix.clr", "matrix.clr().sel(regulators[:2])", {"exact sweep": 1}),
    Job("GeneMatrix.score", "matrix.score(known, regulators=regulators)"),
    Job("partial_correlation_network", "xs.partial_correlation_network(x)", FIT | {"sweep": 2}, (GENENET,)),
    Job(
        "The same, test='empirical'",
        "xs.partial_correlation_network(x, test='empirical')",
        FIT | {"sweep": 1, "exact sweep": 1},
        (GENENET,),
    ),
    Job(
        "regulatory_scores",
        "xs.regulatory_scores(x, regulators=regulators).network(top=1000, regulators=regulators)",
        {"read": 2, "sort": 1, "gram": 2, "factor": 2, "exact sweep": 1.6},
    ),
    Job(
        "mutual_information",
        "xs.mutual_information(x).network(top=1000, regulators=regulators)",
        {"read": 1, "sort": 1, "tables": 1},
        (r("infotheo", "mutinformation(discretize(t(x)), method='shrink')", shapes=ONLY_SMALL),),
    ),
    Job("aracne", "xs.aracne(x, regulators=regulators)", {"read": 1, "sort": 1, "tables": 1}),
    Job("Network.export", "network.export(f'{fresh()}.tsv')"),
    Job("Network.score", "network.score(known)"),
    Job("Network.to_sparse", "network.to_sparse()"),
    Job("Network.to_networkx", "network.to_networkx()"),
]
MODELS = [
    Job(
        "ShrinkageLDA",
        "xs.ShrinkageLDA().fit(x, 'group')",
        {"read": 2, "gram": 1},
        (r("sda", "sda(t(x), g, verbose=FALSE)"),),
    ),
    Job(
        "NearestShrunkenCentroids",
        "xs.NearestShrunkenCentroids(cv=5).fit(x, 'group')",
        {"read": 2},
        (r("pamr", "d <- list(x=x, y=g); pamr.cv(pamr.train(d), d, nfold=5)"),),
    ),
    Job(
        "RegularizedLDA",
        "xs.RegularizedLDA(cv=5).fit(x, 'group')",
        {"read": 2, "gram": 1},
        (r("rda", "y <- as.integer(g); rda.cv(rda(x, y), x, y, nfold=5)"),),
    ),
    Job("predict", "classifier.predict(x)", READ),
    Job(
        "cross_validate",
        "xs.cross_validate(xs.ShrinkageLDA(diagonal=True), x, 'group', cv=5)",
        {"read": 5},
        (
            r(
                "sda",
                "for (k in 0:4) {i <- seq_along(g) %% 5 == k; "
                "predict(sda(t(x[, !i]), g[!i], diagonal=TRUE, verbose=FALSE), t(x[, i]), verbose=FALSE)}",
            ),
        ),
    ),
    Job("ShrinkageKMeans", KMEANS.format(""), {"read": 11, "cluster grams": 5}),
    Job(
        "The same, covariance=None",
        KMEANS.format(", covariance=None"),
        {"read": 11},
        (
            Peer(
                "scikit-learn",
                "python",
                "from sklearn.cluster import KMeans",
                "KMeans(2, n_init=1, max_iter=5, tol=0, random_state=0).fit(logs.X)",
            ),
        ),
    ),
]
PLOTS = [
    Job(f"plot.{name}", f"close(xs.plot.{name}({arguments}).figure)")
    for name, arguments in {
        "volcano": "tests",
        "ma": "tests",
        "p_values": "tests",
        "variances": "x",
        "heatmap": "x, regulators[:40]",
        "neighborhood": "network, network.edges['source'][0]",
        "precision_recall": "network, known",
        "cv_curve": "classifier",
        "centroids": "classifier",
        "cluster_profiles": "clusters",
    }.items()
]
COMMANDS = [
    Job("xshrink convert", "command(f'convert {folder}/x.zarr {fresh()}')", {"read": 1, "store": 1}),
    Job("xshrink de", "command(f'de {folder}/x.zarr --group group --contrast B A -o {fresh()}.tsv')", READ),
    Job("xshrink network", "command(f'network {folder}/x.zarr -o {fresh()}.tsv')", FIT | {"sweep": 2}),
    Job("xshrink demo", "command(f'demo --genes {min(len(x), 20_000)} --samples {min(x.shape[1], 500)}')"),
]
JOBS = [*STORING, *PREPARING, *ESTIMATING, *NETWORKS, *MODELS, *PLOTS, *COMMANDS]
