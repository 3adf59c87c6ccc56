"""Every plot is checked by what it draws."""

import io
import subprocess
import sys
from functools import cache
from itertools import combinations

import dask.array as da
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.text import Text
from scipy.cluster import hierarchy
from sklearn.metrics import precision_recall_curve

import xshrink as xs
from tests.support import as_sparse, assert_close, labelled, ragged
from xshrink import plot

matplotlib.use("Agg")
NOT_MATHEMATICS = r"_$\nope{$"  # as mathematics this cannot be drawn, and legends skip a leading underscore


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")


@cache
def cohort(n_groups=2):
    return xs.simulate(120, 90, n_groups=n_groups).compute()


def compared(x=None, **options):
    return xs.differential_expression(cohort() if x is None else x, "group", ("B", "A"), **options)


def texts(items):
    return [item.get_text() for item in items]


def legend(ax):
    return texts(ax.get_legend().get_texts())


def dots(ax):
    """The other, higher and lower genes of a volcano or MA plot."""
    return [line.get_xydata() for line in ax.lines if line.get_marker() == "o" and line.get_fillstyle() == "full"]


def cells(ax):
    image = ax.images[0].get_array().filled(np.nan)
    return pd.DataFrame(image, texts(ax.get_yticklabels()), texts(ax.get_xticklabels()) or None)


def network_of(edges, method="partial_correlation", regulators=None, **columns):
    table = pd.DataFrame(edges, columns=["source", "target", "weight"]).assign(**columns)
    genes = pd.DataFrame(index=pd.Index(list("abcdefz"), name="gene"))
    return xs.Network(table, genes, {"method": method, "pairs": {}}, regulators)


def drawn_edges(ax):
    name_at = {tuple(text.xy): text.get_text() for text in ax.texts if text.get_text()}
    return {
        "".join(name_at[tuple(end)] for end in segment): (lines.get_label(), width)
        for lines in ax.collections
        if hasattr(lines, "get_segments")
        for segment, width in zip(lines.get_segments(), lines.get_linewidths(), strict=True)
    }


@pytest.mark.parametrize("draw", [plot.volcano, plot.ma])
def test_genes_are_drawn_at_their_values_and_coloured_by_their_calls(draw):
    table = compared().to_dataframe().assign(height=lambda t: -np.log10(t["p_value"]))
    columns = ["effect", "height"] if draw is plot.volcano else ["mean_expression", "effect"]
    called, up = table["q_value"] <= 0.2, table["effect"] > 0
    ax = draw(compared(), fdr=0.2, highlight=3)
    for points, chosen in zip(dots(ax), [~called, called & up, called & ~up], strict=True):
        assert chosen.any()
        assert_close(points, table.loc[chosen, columns])
    assert legend(ax) == ["q ≤ 0.2", f"Higher: {(called & up).sum()}", f"Lower: {(called & ~up).sum()}"]
    top = table.nsmallest(3, "p_value")
    assert texts(ax.texts) == list(top.index)
    assert_close([text.xy for text in ax.texts], top[columns])
    assert "Effect (B - A)" in (ax.get_xlabel(), ax.get_ylabel())


@pytest.mark.parametrize("draw", [plot.volcano, plot.ma])
def test_names_of_crowded_genes_stay_apart_and_inside(draw):
    result = compared().assign_coords(symbol=("gene", [f"LONGNAME{k}" for k in range(120)]))
    ax = draw(result, highlight=result["p_value"].to_series().nlargest(15).index)
    ax.figure.draw_without_rendering()
    boxes = [Text.get_window_extent(text) for text in ax.texts]
    assert len(boxes) == 15
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert all(ax.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_genes_go_by_symbol_where_they_have_one():
    result = compared().assign_coords(symbol=("gene", np.array(["TWIN", "TWIN", None, *["x"] * 117], object)))
    assert texts(plot.volcano(result, highlight=["TWIN", "G003"]).texts) == ["TWIN", "TWIN", "G003"]
    assert texts(plot.volcano(result, highlight="G001", labels="gene").texts) == ["G001"]
    assert not plot.volcano(result, highlight=0).texts


def test_an_untested_gene_is_left_out_and_a_p_value_of_0_is_not():
    x = cohort().copy()
    x[0] = 1
    result = compared(x)
    result["p_value"][1] = 0
    points = np.concatenate(dots(plot.volcano(result)))
    assert len(points) == len(np.concatenate(dots(plot.ma(result)))) == 119
    assert 307 < points[:, 1].max() < 309


def test_a_ranking_has_a_volcano_but_no_histogram():
    result = compared(method="efron")
    assert_close(dots(plot.volcano(result))[0][:, 1], abs(result["statistic"]))
    with pytest.raises(ValueError, match="gives no p-values"):
        plot.p_values(result)


def test_one_of_several_comparisons_must_be_chosen(no_computing):
    result = xs.differential_expression(cohort(3).chunk(), "group")
    with no_computing(), pytest.raises(ValueError, match=r"result.sel\(group='C'\)"):
        plot.volcano(result)
    assert plot.volcano(result.sel(group="C")).get_xlabel() == "Effect (C - the rest)"
    model = xs.linear_model(cohort(3), "~ group")
    assert plot.ma(model.sel(coefficient="group[T.C]")).get_ylabel() == "Effect (group[T.C])"
    assert sum(bar.get_height() for bar in plot.p_values(model["f_p_value"]).patches) == 120


def test_the_histogram_counts_the_p_values_that_exist():
    ax = plot.p_values(xr.DataArray([0, 0.1, 0.2, 0.6, 1, np.nan], dims="gene"), bins=4)
    assert [bar.get_height() for bar in ax.patches] == [3, 0, 1, 1]
    assert ax.lines[0].get_ydata()[0] == 5 / 4


def test_variances_before_and_after():
    x = cohort()[:, :8].astype(float)
    x[0] = 1
    ax, raw = plot.variances(x, shrinkage=0.5), x.var("sample", ddof=1).values
    target = float(xs.shrink_variance(x)["target"])
    for patch, values in zip(ax.patches, [raw[1:], (raw[1:] + target) / 2], strict=True):
        counts, edges, _ = patch.get_data()
        assert counts.sum() == 119
        assert list(counts) == list(np.histogram(values, edges)[0])
    assert (ax.get_xscale(), ax.lines[0].get_xdata()[0]) == ("log", target)


def test_the_heat_map_puts_standardised_values_under_their_names_in_wards_order():
    x = cohort()[:12, :20].astype(float)
    scores = ((x - x.mean("sample")) / x.std("sample", ddof=1)).to_pandas()
    ax = plot.heatmap(x, group="group")
    shown = cells(ax)
    assert_close(shown, scores.loc[shown.index, shown.columns])
    trees = [hierarchy.dendrogram(hierarchy.linkage(v, "ward"), no_plot=True) for v in (scores, scores.T)]
    assert list(shown.index) == list(scores.index[trees[0]["leaves"]])
    assert list(shown.columns) == list(scores.columns[trees[1]["leaves"]])
    links = np.array(ax.collections[0].get_segments())
    assert_close(np.sort(links[:11, :, 1], None), np.sort(trees[0]["icoord"], None) / 10)
    assert_close(np.sort(links[11:, :, 0], None), np.sort(trees[1]["icoord"], None) / 10)
    colour = {name: key.get_facecolor() for name, key in zip(legend(ax), ax.get_legend().legend_handles, strict=True)}
    assert_close(ax.images[1].get_array()[0], [colour[g] for g in x["group"].sel(sample=list(shown.columns)).values])


@pytest.mark.parametrize("form", [ragged, as_sparse, lambda x: x[::-1, ::-1].T, lambda x: as_sparse(x, chunks=7)])
def test_the_heat_map_is_the_same_for_any_storage_or_order(form):
    x, genes = cohort().round(), ["G005", "G001", "G077", "G030"]
    wanted, found = (cells(plot.heatmap(y, genes, max_samples=15)) for y in (x, form(x)))
    assert wanted.shape == (4, 15)
    pd.testing.assert_frame_equal(found, wanted)


def test_the_heat_map_takes_gaps_constant_genes_and_a_single_row():
    x = labelled(np.array([[1, np.nan, 3], [0.1, 0.1, 0.1], [np.nan] * 3]))
    shown = cells(plot.heatmap(x)).sort_index().sort_index(axis=1)
    assert_close(shown, [[-(0.5**0.5), np.nan, 0.5**0.5], [0, 0, 0], [np.nan] * 3])
    assert_close(cells(plot.heatmap(x, "g00000", standardize=False)).sort_index(axis=1), x[:1])


def test_groups_beyond_the_colours_are_kept_together_and_named():
    group = [f"t{k % 11:02}" for k in range(22)]
    x = labelled(np.tile(np.arange(23.0) % 11, (2, 1)))
    ax = plot.heatmap(x, group=[*group, None], standardize=False)
    assert texts(ax.get_xticklabels()) == [*group[:11], "(none)"]
    assert list(ax.images[0].get_array()[0]) == [*np.repeat(range(11), 2), 0]


def test_lazy_input_is_read_once_and_only_where_it_is_drawn():
    reads = []

    def counted(block, block_id=None):
        reads.append(block_id[0])
        return block

    x = cohort().copy(data=da.from_array(cohort().values, (30, 90)).map_blocks(counted, meta=np.empty((0, 0), "f4")))
    plot.heatmap(x, ["G031", "G040"])
    assert reads == [1]
    for draw in plot.variances, lambda x: plot.volcano(compared(x)), lambda x: plot.p_values(compared(x)):
        reads.clear()
        draw(x)
        assert sorted(reads) == [0, 1, 2, 3]


def test_plots_of_lazy_input_on_a_cluster(client):
    x, genes = cohort()[:, :30], ["G001", "G100"]
    assert_close(dots(plot.ma(compared(ragged(x))))[0], dots(plot.ma(compared(x)))[0])
    pd.testing.assert_frame_equal(cells(plot.heatmap(ragged(x), genes)), cells(plot.heatmap(x, genes)))


def test_a_neighbourhood_has_the_near_genes_and_all_edges_among_them():
    network = network_of([("a", "b", 0.8), ("c", "d", 0.6), ("a", "c", -0.4), ("b", "c", 0.2), ("d", "e", 0.1)])
    ax = plot.neighborhood(network, "a")
    assert drawn_edges(ax) == {"ab": ("Positive", 2.5), "ac": ("Negative", 1.5), "bc": ("Positive", 1)}
    assert ax.get_title() == "a and its 2 neighbours"
    assert texts(plot.neighborhood(network, "a", depth=2).texts) == list("abcd")
    ax = plot.neighborhood(network, "c", max_genes=3)
    assert (texts(ax.texts), ax.get_title()) == (list("cda"), "c and 2 of 3 neighbours")
    assert plot.neighborhood(network, "z").get_title() == "z has no edge"


def test_a_neighbourhood_shows_signs_arrows_and_regulators_only_where_they_exist():
    edges = [("a", "b", 0.8), ("c", "a", 0.4)]
    assert legend(plot.neighborhood(network_of(edges, "mutual_information"), "a")) == ["Edge"]
    ax = plot.neighborhood(network_of(edges, "aracne", pd.Index(["a"]), correlation=[-0.5, 0.5]), "a")
    assert (drawn_edges(ax)["ab"][0], legend(ax)) == ("Negative", ["Positive", "Negative", "Regulator"])
    arrow, *names = plot.neighborhood(network_of(edges, directed=[False, True]), "a").texts
    place = {name.get_text(): name.xy for name in names}
    assert (arrow.xyann, arrow.xy) == (place["c"], place["a"])


def test_the_precision_recall_curve_is_scikit_learns():
    x = cohort()[:40, :25]
    matrix, known = xs.shrink_covariance(x).correlation(), xs.planted_edges(x)
    pairs = matrix.network(threshold=0).edges.merge(known, how="left", indicator=True)
    precision, recall, _ = precision_recall_curve(pairs["_merge"] == "both", pairs["weight"].abs())
    ax = plot.precision_recall(matrix, known)
    curve, chance = ax.lines
    assert_close(curve.get_xydata()[1:], pd.Series(precision).groupby(recall).max().reset_index()[1:])
    assert chance.get_ydata()[0] == 36 / 780
    assert legend(ax) == [f"correlation (AUPR {matrix.score(known)['aupr']:.2g})", "Chance"]


def test_a_networks_curve_ends_with_its_edges_and_later_calls_add_to_it():
    known = [("a", "b"), ("c", "d"), ("e", "f"), ("a", "z")]
    network = network_of([("a", "b", 0.8), ("a", "c", 0.6), ("c", "d", 0.4), ("b", "c", 0.2)])
    ax = plot.precision_recall({"first": network}, known)
    assert_close(ax.lines[0].get_xydata(), [[0, 1], [0.25, 1], [0.5, 2 / 3], [0.5, 0.5]])
    empty = xs.shrink_covariance(labelled(np.eye(7), list("abcdefz"))).correlation().network(threshold=0.99)
    plot.precision_recall(empty, known, label="second", ax=ax)
    assert [text.split()[0] for text in legend(ax)] == ["first", "second", "Chance"]
    assert ax.lines[0].get_color() != ax.lines[2].get_color()


def test_the_cross_validation_curve_marks_the_chosen_point():
    model = xs.NearestShrunkenCentroids(cv=3).fit(cohort(), "group")
    table, ax = model.cv_results_, plot.cv_curve(model)
    assert_close(ax.lines[0].get_xydata(), table[["n_genes", "error"]])
    assert_close(ax.lines[1].get_xydata(), [[len(model.selected_genes_), table["error"].min()]])
    model = xs.RegularizedLDA([0.1, 0.5], cv=3, scoring="neg_log_loss").fit(cohort(), "group")
    table, ax = model.cv_results_, plot.cv_curve(model)
    assert legend(ax)[:2] == ["alpha 0.1", "alpha 0.5"]
    assert_close(ax.lines[1].get_xydata(), table.loc[table["alpha"] == 0.5, ["n_genes", "log_loss"]])


@pytest.mark.parametrize(
    ("model", "variable"),
    [
        (xs.NearestShrunkenCentroids(0.5), "differences"),
        (xs.ShrinkageLDA(), "cat_scores"),
        (xs.RegularizedLDA(0.5, 0.1), "coef"),
    ],
)
def test_centroid_bars_are_each_classes_values_on_one_scale(model, variable):
    ax = plot.centroids(model.fit(cohort(3), "group"), top=6)
    genes, bars = texts(ax.get_yticklabels()), np.zeros((3, 6))
    for bar in ax.patches:
        bars[round(bar.get_x()), round(bar.get_center()[1])] = bar.get_width()
    wanted = model.result_[variable].sel(gene=genes, group=texts(ax.get_xticklabels()))
    assert set(genes) == set(model.selected_genes_[:6])
    assert_close(bars / abs(bars).max(), wanted / abs(wanted).max())


def test_profiles_of_sample_clusters_follow_the_genes_that_differ_most():
    x = labelled(np.outer([0.1, 5, 0, -3], [0, 0, 0, 2, 2, 2]), list("abcd"))
    model = xs.ShrinkageKMeans(2, covariance=None).fit(x)
    ax = plot.cluster_profiles(model, top=2)
    profile = dict(zip(texts(ax.get_xticklabels()), ax.lines[int(model.labels_[-1])].get_ydata(), strict=True))
    assert profile == pytest.approx({"b": 5, "d": -3})
    assert legend(ax) == ["0: 3 samples", "1: 3 samples"]


def test_profiles_of_gene_clusters_average_the_samples_of_each_time():
    x = labelled(np.array([[9.0, 1, 7, 3]] * 3 + [[0, 0, 0, 0]])).assign_coords(hour=("sample", [24, 1, 24, 1]))
    model = xs.ShrinkageKMeans(2, "gene", covariance=None).fit(x)
    rising = int(model.labels_[0])
    assert_close(plot.cluster_profiles(model, by="hour").lines[rising].get_xydata(), [[1, 2], [24, 8]])
    assert_close(plot.cluster_profiles(model).lines[rising].get_ydata(), [9, 1, 7, 3])


def correlations(x):
    return xs.shrink_covariance(x).correlation()


EVERY_PLOT = {
    "volcano": lambda x: [xs.differential_expression(x, "group").isel(group=0)],
    "ma": lambda x: [xs.differential_expression(x, "group").isel(group=0)],
    "p_values": lambda x: [xs.differential_expression(x, "group").isel(group=0)],
    "variances": lambda x: [x],
    "heatmap": lambda x: [x],
    "neighborhood": lambda x: [correlations(x).network(top=10), x["gene"][0].item()],
    "precision_recall": lambda x: [{NOT_MATHEMATICS: correlations(x)}, [x["gene"].values[:2].tolist()]],
    "cv_curve": lambda x: [xs.NearestShrunkenCentroids(cv=2).fit(x, "group")],
    "centroids": lambda x: [xs.NearestShrunkenCentroids(0).fit(x, "group")],
    "cluster_profiles": lambda x: [xs.ShrinkageKMeans(2, n_init=1).fit(x)],
}


@pytest.mark.parametrize("name", plot.__all__)
def test_every_plot_draws_on_the_given_axes_with_labels_as_plain_text(name):
    x = cohort()[:6, :10]
    x = x.assign_coords({key: NOT_MATHEMATICS + x[key] for key in ("gene", "sample", "group")})
    figure, (other, ax) = plt.subplots(1, 2)
    options = {"group": "group"} if name == "heatmap" else {}
    assert getattr(plot, name)(*EVERY_PLOT[name](x), ax=ax, **options) is ax
    with plt.rc_context({"svg.fonttype": "none"}):
        figure.savefig(picture := io.StringIO(), format="svg")
    assert (NOT_MATHEMATICS in picture.getvalue()) == (name not in ("p_values", "variances", "cv_curve"))
    assert ax.get_title() if name == "neighborhood" else ax.get_xlabel() and ax.get_ylabel()
    assert not other.has_data()
    assert plt.get_fignums() == [figure.number]


@pytest.mark.parametrize("name", plot.__all__)
def test_the_wrong_object_is_named_and_leaves_no_figure(name):
    with pytest.raises(TypeError, match="not DataFrame"):
        getattr(plot, name)(pd.DataFrame(), *["a"] * (name in ("neighborhood", "precision_recall")))
    assert not plt.get_fignums()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: plot.volcano(xs.shrink_variance(x)), ValueError, "needs 'effect'"),
        (lambda x: plot.volcano(compared(), highlight=["TP53"]), KeyError, "No gene is labelled 'TP53'"),
        (lambda x: plot.volcano(compared(), labels="name"), ValueError, "no such annotation"),
        (lambda x: plot.volcano(compared(), ax=plt.subplots(2)[1]), TypeError, "one Matplotlib Axes"),
        (lambda x: plot.p_values(compared()["effect"]), ValueError, "from 0 to 1"),
        (lambda x: plot.p_values(x), ValueError, "one result for each gene"),
        (lambda x: plot.variances(xs.shrink_variance(x)), TypeError, "takes the expression data"),
        (lambda x: plot.variances(x * 0), ValueError, "No gene has a variance"),
        (lambda x: plot.heatmap(xs.simulate(3000, 10)), ValueError, "filter_genes"),
        (lambda x: plot.heatmap(x, []), ValueError, "got 0"),
        (lambda x: plot.heatmap(x, group=range(90)), ValueError, "90 values"),
        (lambda x: plot.heatmap(x, split=True), ValueError, "needs group"),
        (lambda x: plot.heatmap(x.where(x > 5, np.inf)), ValueError, "infinite"),
        (lambda x: plot.neighborhood(correlations(x), "G001"), TypeError, r"matrix.network\(top"),
        (lambda x: plot.cv_curve(xs.ShrinkageLDA()), ValueError, "not fitted"),
        (lambda x: plot.cv_curve(xs.ShrinkageLDA().fit(x, "group")), ValueError, "tuned nothing"),
        (lambda x: plot.centroids(xs.ShrinkageKMeans()), TypeError, "not ShrinkageKMeans"),
        (lambda x: plot.centroids(xs.NearestShrunkenCentroids(99).fit(x, "group")), ValueError, "uses no gene"),
    ],
)
def test_bad_input_names_its_cause(call, error, message):
    with pytest.raises(error, match=message):
        call(cohort())


def test_matplotlib_is_needed_only_to_draw():
    code = "import sys; sys.modules['matplotlib'] = sys.modules['networkx'] = None; import xshrink as xs; "
    code += "draw = xs.plot.p_values; print('imported'); import xarray; draw(xarray.DataArray([0.5], dims='gene'))"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert done.stdout == "imported\n"
    assert 'pip install ".[plot]"' in done.stderr
