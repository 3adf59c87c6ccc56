"""Every public function and command, with its floor and its fastest peer.

A floor counts the passes that the method needs, done bare: ``read`` sums the input, ``write`` fills an array of its
size, ``gram`` multiplies it by itself on the smaller side in float64, ``sweep`` does the float32 products of all
pairs, ``sort`` sorts every gene, and ``tables`` counts the bins of all pairs with xshrink's own kernel.
"""

from typing import NamedTuple


class Job(NamedTuple):
    name: str
    code: str  # sees x (log scale), counts, folder, and fresh(), an unused path
    floor: dict
    peer: tuple | None = None  # a name, where it runs, its set-up and its timed code; these see x as genes x samples


def r(name, library, code, where="conda"):
    return name, where, f"library({library}); g <- factor(seq_len(ncol(x)) %% 2)", code


def scanpy(code):
    return "scanpy", "scanpy", "import scanpy as sc", code


def sklearn(module, code):
    return "scikit-learn", "scanpy", f"from sklearn.{module} import *", code


LIMMA = r("limma", "limma", "eBayes(lmFit(x, model.matrix(~g)))", "system")
GENENET = r("GeneNet", "GeneNet", "network.test.edges(ggm.estimate.pcor(t(x), verbose=FALSE), plot=FALSE)")
PCOR = "xs.shrink_covariance(x).partial_correlation()"
COMMAND = "command(f'{}')"
READ = {"read": 1}

JOBS = [
    Job("save", "xs.save(x, fresh())", {"read": 1, "write": 1}),
    Job("load", "xs.load(f'{folder}/x.zarr')", {}),
    Job("read_expression", "xs.read_expression(x)", {}),
    Job("annotate", "xs.annotate(x, sample_table=x['group'].to_series().rename('again').to_frame())", {}),
    Job("simulate", "drain(xs.simulate(x.sizes['gene'], min(1000, x.sizes['sample'])))", {}),
    Job("relabel_genes", "drain(xs.relabel_genes(x, 'family', duplicates='sum'))", {"read": 1, "write": 1}),
    Job(
        "log_cpm",
        "drain(xs.log_cpm(counts))",
        {"read": 2, "write": 1},
        r("edgeR", "edgeR", "cpm(2^x, log=TRUE)", "system"),
    ),
    Job(
        "log_normalize",
        "drain(xs.log_normalize(counts))",
        {"read": 2, "write": 1},
        scanpy("sc.pp.normalize_total(adata); sc.pp.log1p(adata)"),
    ),
    Job(
        "filter_genes",
        "xs.filter_genes(x, top=50, adjust_for_mean=True)",
        READ,
        scanpy("sc.pp.highly_variable_genes(adata, n_top_genes=50)"),
    ),
    Job("impute", "drain(xs.impute(x))", {"read": 2}, sklearn("impute", "SimpleImputer().fit_transform(x.T)")),
    Job("inverse_normal", "drain(xs.inverse_normal(x))", {"read": 1, "sort": 1, "write": 1}),
    Job(
        "pseudobulk",
        "drain(xs.pseudobulk(counts, 'group', min_cells=1))",
        READ,
        scanpy("sc.get.aggregate(adata, 'g', 'sum')"),
    ),
    Job("time_weights", "xs.time_weights(x, 'age')", {}),
    Job("shrink_mean", "xs.shrink_mean(x).compute()", READ),
    Job("shrink_variance", "xs.shrink_variance(x).compute()", READ, r("corpcor", "corpcor", "var.shrink(t(x))")),
    Job("james_stein", "xs.james_stein(x['true_effect']).compute()", {}),
    Job("shrink", "xs.shrink(x['true_effect'], 0, 0.01).compute()", {}),
    Job("shrink_frequencies", "xs.shrink_frequencies(counts[:100]).compute()", {}),
    Job(
        "entropy",
        "xs.entropy(counts, dim='sample').compute()",
        READ,
        r("entropy", "entropy", "apply(round(2^x), 1, entropy.shrink, verbose=FALSE)"),
    ),
    Job("differential_expression", "xs.differential_expression(x, 'group', ('B', 'A')).compute()", READ, LIMMA),
    Job("linear_model", "xs.linear_model(x, '~ group + age').compute()", {"read": 2}, LIMMA),
    Job(
        "shrink_covariance",
        "xs.shrink_covariance(x).shrinkage",
        {"read": 1, "write": 1, "gram": 1},
        r("corpcor", "corpcor", "estimate.lambda(t(x))"),
    ),
    Job("network(top=)", f"{PCOR}.network(top=1000)", {"read": 1, "gram": 3, "sweep": 1}),
    Job("neighbors", f"{PCOR}.neighbors(10)", {"read": 1, "gram": 3, "sweep": 1}),
    Job(
        "partial_correlation_network", "xs.partial_correlation_network(x)", {"read": 1, "gram": 4, "sweep": 2}, GENENET
    ),
    Job(
        "the empirical test",
        "xs.partial_correlation_network(x, test='empirical')",
        {"read": 1, "gram": 3, "sweep": 3},
        GENENET,
    ),
    Job(
        "regulatory_scores", "xs.regulatory_scores(x).network(top=1000)", {"read": 1, "sort": 1, "gram": 6, "sweep": 8}
    ),
    Job(
        "mutual_information",
        "xs.mutual_information(x).network(top=1000, regulators=regulators)",
        {"read": 1, "sort": 1, "tables": 1},
    ),
    Job("aracne", "xs.aracne(x, regulators=regulators)", {"read": 1, "sort": 1, "tables": 1}),
    Job(
        "ShrinkageLDA",
        "xs.ShrinkageLDA().fit(x, 'group')",
        {"read": 2, "write": 1, "gram": 1},
        r("sda", "sda", "sda(t(x), g, verbose=FALSE)"),
    ),
    Job(
        "NearestShrunkenCentroids",
        "xs.NearestShrunkenCentroids(cv=5).fit(x, 'group')",
        {"read": 2},
        r("pamr", "pamr", "d <- list(x=x, y=g); pamr.cv(pamr.train(d), d, nfold=5)"),
    ),
    Job("RegularizedLDA", "xs.RegularizedLDA(cv=5).fit(x, 'group')", {"read": 2, "write": 1, "gram": 1}),
    Job("cross_validate", "xs.cross_validate(xs.ShrinkageLDA(diagonal=True), x, 'group', cv=5)", {"read": 2}),
    Job(
        "ShrinkageKMeans",
        "xs.ShrinkageKMeans(2, n_init=1, max_iter=5).fit(x)",
        {"read": 10},
        sklearn("cluster", "KMeans(2, n_init=1, max_iter=5).fit(x.T)"),
    ),
    Job("xshrink convert", COMMAND.format("convert {folder}/x.zarr {fresh()}"), {"read": 1, "write": 1}),
    Job("xshrink de", COMMAND.format("de {folder}/x.zarr --group group --contrast B A -o {fresh()}.tsv"), READ),
    Job(
        "xshrink network",
        COMMAND.format("network {folder}/x.zarr -o {fresh()}.tsv"),
        {"read": 1, "gram": 4, "sweep": 2},
    ),
]
