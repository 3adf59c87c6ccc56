import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import xshrink as xs
from tests.support import (
    DATA,
    as_sparse,
    assert_close,
    correlated,
    expected,
    labelled,
    ragged,
    read_table,
    reference,
)

CASES = [
    *("ecoli", "ecoli_weighted", "ecoli_dynamic", "ecoli_constant", "arth800", "arth800_dynamic"),
    *("khan2001", "khan2001_weighted", "khan2001_tall", "khan2001_tall_weighted", "singh2002"),
]
SHAPES = [(40, 12), (12, 40), (15, 15)]


def corpcor_input(case):
    x = reference(case.split("_")[0])
    if "tall" in case or "constant" in case:
        x = x[:20]
    if "constant" in case:
        names = expected(f"corpcor.{case}.genes")["gene"]
        x = labelled(np.vstack([x.values, np.zeros(x.shape[1])]), names, x["sample"].values)
    return x, expected("corpcor.json")[case].get("weights")


def matrices(covariance):
    return {
        "cor": covariance.correlation(),
        "cov": covariance.covariance(),
        "pcor": covariance.partial_correlation(),
        "invcov": covariance.precision(),
        "powcor_minus_half": covariance.correlation_power(-0.5),
    }


def check_against_r(x, weights, intensities, genes, pairs):
    covariance, variance = (
        xs.shrink_covariance(x, weights=weights),
        xs.shrink_variance(x, weights=weights).compute(),
    )
    assert_close(covariance.shrinkage, intensities["lambda"])
    assert_close([covariance.variance_shrinkage, variance["shrinkage"]], [intensities["lambda_var"]] * 2)
    assert_close(variance["estimate"], genes["var"])
    assert_close(covariance.partial_variance(), genes["pvar"])
    assert_close(covariance.partial_variance(standardized=True), genes["spv"])
    (i, first), (j, second) = pd.factorize(pairs["gene1"]), pd.factorize(pairs["gene2"])
    for column, matrix in matrices(covariance).items():
        assert_close(matrix.sel(first, second).values[i, j], pairs[column])


@pytest.mark.parametrize("way", ["numpy", "chunks", "cluster"])
@pytest.mark.parametrize("case", CASES)
def test_equals_corpcor(case, way, request):
    x, weights = corpcor_input(case)
    if way == "cluster":
        request.getfixturevalue("client")
    tables = (expected(f"corpcor.{case}.{part}") for part in ("genes", "pairs"))
    check_against_r(x if way == "numpy" else ragged(x), weights, expected("corpcor.json")[case], *tables)


@pytest.mark.parametrize("case", ["choe", "brain"])
def test_intensities_equal_corpcor_on_whole_arrays(case):
    covariance, wanted = xs.shrink_covariance(reference(case)), expected("corpcor.json")[case]
    assert_close([covariance.shrinkage, covariance.variance_shrinkage], [wanted["lambda"], wanted["lambda_var"]])


@pytest.mark.parametrize("case", ["wide", "tall"])
def test_equals_corpcor_on_simulated_data(case):
    table, genes, pairs = (read_table(DATA / f"corpcor/{case}.{part}.tsv") for part in ("input", "genes", "pairs"))
    x = labelled(table.to_numpy()[:, 1:].astype(float), table["gene"])
    check_against_r(x, np.arange(x.shape[1]) % 4 + 1, genes.iloc[0], genes, pairs)


def by_the_formula(values, covariates):
    """Schäfer and Strimmer's estimate pair by pair, on residuals with n - K degrees of freedom."""
    n = values.shape[1]
    design = np.column_stack([np.ones(n), *covariates])
    df = n - design.shape[1]
    c = values - (design @ np.linalg.lstsq(design, values.T)[0]).T
    v = (c**2).sum(axis=1) / df
    lam_v = min(1, (n**2 / df**3 * (c**2).var(axis=1)).sum() / ((v - np.median(v)) ** 2).sum())
    z = c / np.sqrt(v)[:, None]
    products, off = z[:, None] * z[None], ~np.eye(len(z), dtype=bool)
    r = products.sum(axis=2) / df
    lam = min(1, (n**2 / df**3 * products.var(axis=2))[off].sum() / (r[off] ** 2).sum())
    deviations = np.sqrt((1 - lam_v) * v + lam_v * np.median(v))
    return lam, lam_v, ((1 - lam) * r + lam * ~off) * np.outer(deviations, deviations)


@pytest.mark.parametrize("way", ["numpy", "transposed", "chunks", "sparse", "tiny budget"])
@pytest.mark.parametrize("shape", SHAPES)
def test_every_method_follows_the_formula_with_covariates(shape, way):
    rng, x = np.random.default_rng(1), correlated(*shape)
    age, batch = rng.normal(50, 9, shape[1]), np.array(list("abc"))[np.arange(shape[1]) % 3]
    x = (x + 3 * (batch == "b") + age / 10).assign_coords(age=("sample", age), batch=("sample", batch))
    lam, lam_v, sigma = by_the_formula(x.values, [age, batch == "b", batch == "c"])
    given = {"numpy": x, "transposed": x.T, "sparse": as_sparse(x, "csc", (-1, 5))}.get(way, ragged(x))
    with xs.set_options(memory="12kB" if way == "tiny budget" else None):
        covariance = xs.shrink_covariance(given, covariates=["age", "batch"])
        assert_close([covariance.shrinkage, covariance.variance_shrinkage], [lam, lam_v])
        assert_close(covariance.covariance().to_xarray(), sigma)
        assert_close(covariance.precision().to_xarray(), np.linalg.inv(sigma))
        assert_close(covariance.log_determinant(), np.linalg.slogdet(sigma)[1])
        v = pd.DataFrame(rng.normal(size=(shape[0], 2)), index=x["gene"].values)
        assert_close(covariance.solve(v.iloc[::-1]), np.linalg.solve(sigma, v))


@pytest.mark.parametrize("shrinkage", [0.3, 1])
@pytest.mark.parametrize("power", [-2, 0, 0.5, 3])
@pytest.mark.parametrize("shape", SHAPES[:2])
def test_powers_are_matrix_powers(shape, power, shrinkage):
    x = correlated(*shape)
    values, vectors = np.linalg.eigh((1 - shrinkage) * np.corrcoef(x) + shrinkage * np.eye(len(x)))
    matrix = xs.shrink_covariance(x, shrinkage=shrinkage).correlation_power(power)
    assert_close(matrix.sel(x["gene"]), (vectors * values**power) @ vectors.T)


@pytest.mark.parametrize("shape", SHAPES[:2])
class TestWhereCorpcorIsWrong:
    def test_an_offset_of_1e8_changes_nothing(self, shape):
        x = np.round(correlated(*shape) * 1024) / 1024  # so that adding 1e8 is exact
        plain, moved = xs.shrink_covariance(x), xs.shrink_covariance(ragged(x + 1e8))
        # A mean near 1e8 is itself known only to 1e-8.
        assert_close(moved.precision().sel(x["gene"]), plain.precision().sel(x["gene"]), 1e-8)
        assert_close(xs.shrink_variance(x + 1e8)["estimate"], plain.variance())

    def test_a_scale_of_1e_minus_9_changes_nothing(self, shape):
        x = correlated(*shape)
        plain, small = xs.shrink_covariance(x), xs.shrink_covariance(x * 1e-9)
        assert_close([small.shrinkage, small.variance_shrinkage], [plain.shrinkage, plain.variance_shrinkage])
        edges = [covariance.covariance().network(top=9).edges for covariance in (plain, small)]
        pd.testing.assert_frame_equal(edges[0], edges[1].assign(weight=edges[1]["weight"] * 1e18))

    @pytest.mark.parametrize("convert", [ragged, as_sparse, xr.DataArray.copy])
    def test_a_gene_constant_at_7_3_is_constant(self, shape, convert):
        x = correlated(*shape)
        x[3] = 7.3
        covariance = xs.shrink_covariance(convert(x), weights=np.arange(shape[1]) % 3 + 1)
        without = xs.shrink_covariance(x.drop_isel(gene=3), weights=np.arange(shape[1]) % 3 + 1)
        assert_close(covariance.shrinkage, without.shrinkage)
        assert covariance.correlation_power(-1).sel("g00003", x["gene"]).values.tolist() == [np.eye(len(x))[3].tolist()]

    @pytest.mark.parametrize("value", [np.nan, np.inf])
    def test_values_that_are_not_finite_are_named(self, shape, value):
        x = correlated(*shape)
        x[5, 2] = value
        with pytest.raises(ValueError, match=r"'g00005'.*xs\.impute"):
            xs.shrink_covariance(ragged(x)).partial_variance()


def test_no_shrinkage_has_an_inverse_only_at_full_rank():
    with pytest.raises(ValueError, match="rank 11 and no inverse"):
        xs.shrink_covariance(correlated(40, 12), shrinkage=0).precision().sel("g00000")
    x = correlated(12, 40)
    precision = xs.shrink_covariance(x, shrinkage=0, variance_shrinkage=0).precision()
    assert_close(precision.sel(x["gene"]), np.linalg.inv(np.cov(x)))


@pytest.mark.parametrize("shape", SHAPES[:2])
def test_a_gene_that_is_a_function_of_the_covariates_is_constant(shape):
    x = correlated(*shape).assign_coords(dose=("sample", np.arange(shape[1]) / 7))
    x[0] = 0.3 + 1.7 * x["dose"]
    row = xs.shrink_covariance(x, covariates="dose").correlation().sel("g00000", x["gene"][1:])
    assert not row.values.any()


def test_weights_are_matched_by_label_and_zero_leaves_a_sample_out():
    x = correlated(20, 10)
    weights = pd.Series([0, *range(1, 10)], index=x["sample"].values)
    wanted = xs.shrink_covariance(x[:, 1:], weights=range(1, 10)).covariance().sel(x["gene"])
    x[:, 0] = np.nan
    assert_close(xs.shrink_covariance(x, weights=weights[::-1]).covariance().sel(x["gene"]), wanted)


def test_nothing_is_read_until_needed_and_then_only_once(no_computing):
    x, reads = correlated(30, 8), []

    def counted(block):
        reads.append(block.shape)
        return block

    lazy = x.copy(data=da.map_blocks(counted, x.chunk(gene=10).data, meta=np.empty((0, 0))))
    with no_computing():
        covariance = xs.shrink_covariance(lazy)
        made = matrices(covariance)
        repr(covariance), repr(made)
    for matrix in made.values():
        matrix.network(top=3)
    assert reads == [(10, 8)] * 3


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda x: x[:, :2], {}, "at least 3 samples"),
        (lambda x: x.rename(sample="patient"), {}, r"x\.rename\(\{'patient': 'sample'\}\)"),
        (lambda x: x.astype(str), {}, "must hold numbers"),
        (lambda x: x[[0, 0, 1]], {}, "'g00000' repeat"),
        (lambda x: x, {"shrinkage": 1.5}, "from 0 to 1"),
        (lambda x: x, {"weights": [-1, 1, 1, 1, 1, 1]}, "'s00000' are not"),
        (lambda x: x, {"weights": pd.Series([1, 2])}, "lacks the samples 's00000'"),
        (lambda x: x, {"covariates": ["batch"]}, "no such annotation"),
        (
            lambda x: x.assign_coords(age=("sample", [1, 2, np.nan, 4, 5, 6])),
            {"covariates": "age"},
            "no value for 's00002'",
        ),
        (lambda x: x.assign_coords(donor=("sample", list("abcdef"))), {"covariates": "donor"}, "6 levels"),
    ],
)
def test_bad_input_is_refused_at_the_call(change, options, message):
    with pytest.raises(ValueError, match=message):
        xs.shrink_covariance(change(correlated(5, 6)), **options)


def test_tiny_weights_are_not_taken_for_gaps_and_hide_none():
    x = correlated(6, 40)
    for centre in range(20):
        assert xs.shrink_covariance(x, weights=np.exp(-((np.arange(40) - centre) ** 2) / 8)).shrinkage > 0
    x[2, 39] = np.nan
    with pytest.raises(ValueError, match="'g00002'"):
        xs.shrink_covariance(x, weights=np.exp(-(np.arange(40) ** 2) / 8)).variance()
