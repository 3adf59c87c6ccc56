"""Linear models of each gene on sample annotations."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xshrink import labels
from xshrink.blocks.regression import Fitted, fit_model
from xshrink.estimators import sample_design
from xshrink.estimators.analysis import METHODS, Analysis, Columns, q_values, variable
from xshrink.kernels.arrays import Array
from xshrink.kernels.moderation import Moderation, f_test


def linear_model(
    x: xr.DataArray,
    formula: str,
    *,
    contrasts: Any = None,
    method: str = "shrinkage",
    covariates: Any = None,
    trend: bool = False,
    shrinkage: float | None = None,
    assume_log: bool = False,
) -> xr.Dataset:
    """Fit a formula over sample annotations to every gene, and test its coefficients and terms.

    Each gene is fitted by least squares on the values that it has. Its residual variance is then shrunk as in
    :func:`differential_expression`, and used in ``t = b / sqrt(U v)`` and the matching F, where
    ``U = (X'X)^-1`` (Smyth 2004). With the default method, a rarely detected or heavy-tailed gene
    gets a larger standard error where a few of its values would decide the test. Dask input stays lazy.

    Parameters
    ----------
    x
        Log-scale expression, genes by samples, in either order.
    formula
        As in R, such as ``"~ diagnosis * sex + age"``. Parts of it are evaluated as Python, by formulaic.
    contrasts
        Further sums of coefficients to test: text such as ``"stage[T.III] - stage[T.II]"``, a list of such, or a
        mapping from names to text or to ``{coefficient: weight}``. Names with a colon go in backticks.
    method
        ``"shrinkage"``, ``"moderated"`` or ``"ordinary"``; or, without p-values, ``"cui"`` or ``"efron"``.
    covariates
        Annotations to adjust for without reporting them; one may have any number of levels. They take the
        place of the intercept.
    trend, shrinkage, assume_log
        As in :func:`differential_expression`.

    Returns
    -------
    xarray.Dataset
        The variables of :func:`differential_expression` along ``coefficient``, with the contrasts last. Along
        ``term``: ``f_statistic``, ``f_p_value`` and ``f_q_value``, which test that all ``term_df`` coefficients
        of a term are 0, given every other column. Samples that lack a variable are counted in ``n_unlabelled``.

    Examples
    --------
    >>> dose = ("sample", [0, 1, 2, 3])
    >>> x = xr.DataArray([[1.0, 3.5, 4.5, 7.0], [2.0, 1.0, 1.0, 2.0]], dims=("gene", "sample"), coords={"dose": dose})
    >>> linear_model(x, "~ dose")["effect"].sel(coefficient="dose").values.round(3) + 0
    array([1.9, 0. ])
    """
    data = labels.expression(x, min_samples=3)
    labels.check_choice("method", method, [name for name in METHODS if name != "cat"])
    analysis = Analysis(data.genes.index, Moderation(method, shrinkage, trend), assume_log)
    table = labels.covariate_table(data.samples, covariates)
    keep, columns, names, terms = _design(data.samples, formula, table)
    extra = _contrasts(contrasts, names)
    weights = np.vstack([np.eye(len(names)), *extra.values()])

    model = sample_design.build_model(keep, table, columns=columns, contrasts=weights, terms=list(terms.values()))
    projection = model.projection(0)
    if len(unseen := pd.Index(names)[~projection.estimable[: len(names)]]):
        raise ValueError(
            f"The design is confounded: {labels.examples(unseen, 8)} cannot be told apart from the other columns"
            f"{' and the covariates' if table.shape[1] else ''}. Remove a term that the others determine, or an "
            "interaction whose groups do not all occur."
        )
    sample_design.check_residual_df(projection.df, int(keep.sum()))

    term_df = np.array([len(term) for term in terms.values()], np.int64)
    result = fit_model(data.values, model).then(partial(_test, analysis, term_df))
    variables = analysis.variables(result, "coefficient", len(weights))
    coords: dict[str, Any] = {"coefficient": np.array([*names, *extra], object)}
    if method != "efron" and terms:
        for name in ["f_statistic", "f_p_value", "f_q_value"][: 3 if analysis.has_null else 1]:
            variables[name] = variable(result, name, "term", len(terms), data.n_genes)
        coords |= {"term": np.array(list(terms), object), "term_df": ("term", term_df)}
    counts = {"n_samples": int(keep.sum()), "n_unlabelled": int((~keep).sum())}
    return labels.dataset(variables, data.genes, **coords).assign_attrs(method=method, formula=formula, **counts)


def _design(
    samples: pd.DataFrame, formula: str, covariates: pd.DataFrame
) -> tuple[Array, Array, list[str], dict[str, list[int]]]:
    """The samples kept, columns x those samples, the columns' names, and each term's columns."""
    from formulaic import Formula, SimpleFormula

    if not isinstance(formula, str):
        raise ValueError(f"formula must be text such as '~ group + age'; got {formula!r}.")
    hint = f"The samples' annotations are: {labels.examples(samples.columns, 20) or 'none'}."
    with _reading(f"the formula {formula!r}", f"{hint} Put names that are not plain words in backticks."):
        parsed = Formula(formula)
        if not isinstance(parsed, SimpleFormula):
            raise ValueError("It must have only a right-hand side, as in '~ group + age'.")
        needed = parsed.get_model_matrix(_typed(samples), output="sparse", context={}, na_action="ignore").model_spec
        used = samples[[name for name in samples if name in needed.required_variables]]
        keep = labels.is_labelled(used, covariates)
        if keep.sum() < 3:
            raise ValueError(f"Only {keep.sum()} samples have a value for every variable.")
        matrix = parsed.get_model_matrix(_typed(used[keep]), output="sparse", context={}, na_action="raise")
    sample_design.check_design_size(*matrix.shape)
    columns, names = matrix.T.toarray().astype(float), list(matrix.model_spec.column_names)
    if len(bad := pd.Index(names)[~np.isfinite(columns).all(axis=1)]):
        raise ValueError(f"The column(s) {labels.examples(bad)} have infinite values. Leave those samples out.")
    terms = {str(term): list(places) for term, places in matrix.model_spec.term_indices.items() if term.degree}
    if single := [term for term, places in terms.items() if not places]:
        raise ValueError(f"{labels.examples(single)} has only one level among the samples. Remove it from the formula.")
    if covariates.shape[1] and names[:1] == ["Intercept"]:
        columns, names = columns[1:], names[1:]
        terms = {term: [place - 1 for place in places] for term, places in terms.items()}
    if not names:
        raise ValueError(f"The formula {formula!r} has nothing to test. Name an annotation, as in '~ group'.")
    return keep, columns, names, terms


def _typed(samples: pd.DataFrame) -> pd.DataFrame:
    """Text as categories, and no category without samples."""
    table = samples.infer_objects().reset_index(drop=True)
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].astype("category").cat.remove_unused_categories()
    return table


def _contrasts(contrasts: Any, names: list[str]) -> dict[str, Array]:
    """Each contrast's weights on the coefficients."""
    from formulaic.utils.constraints import LinearConstraints

    if not isinstance(contrasts, Mapping):
        contrasts = {str(text): text for text in ([] if contrasts is None else labels.as_list(contrasts))}
    rows = {}
    for name, given in contrasts.items():
        with _reading(f"the contrast {name!r}", f"The coefficients are {labels.examples(names, 20)}."):
            if isinstance(given, str):
                parsed = LinearConstraints.from_spec(given, names)
                if parsed.n_constraints != 1 or parsed.constraint_values.any():
                    raise ValueError("It must be one weighted sum of coefficients, without a constant.")
                weights = parsed.constraint_matrix[0].astype(float)
            elif isinstance(given, Mapping):
                weights = (
                    np.array(list(given.values()), float)
                    @ pd.DataFrame(np.eye(len(names)), names).loc[list(given)].values
                )
            else:
                raise ValueError("It must be text, or a mapping from coefficients to weights.")
            if name in names or not (weights.any() and np.isfinite(weights).all()):
                raise ValueError("It needs a name of its own, and finite weights that are not all 0.")
        rows[str(name)] = weights
    return rows


@contextmanager
def _reading(what: str, hint: str) -> Iterator[None]:
    from formulaic.errors import FormulaicError

    try:
        yield
    except (FormulaicError, SyntaxError, KeyError, ValueError, RuntimeError) as error:
        reason = f"{error} is unknown." if isinstance(error, KeyError) else str(error).partition("\n")[0]
        raise ValueError(f"Cannot use {what}. {reason} {hint}") from error


def _test(analysis: Analysis, term_df: Array, fitted: Fitted) -> Columns:
    analysis.check_values(fitted.overall, fitted.whole)
    (fit,) = fitted.fits
    variance = analysis.moderation.variance(fit.spread, fitted.overall)
    variance_for = partial(fit.guarded, variance, rare=fitted.rare(fit) & (analysis.moderation.method == "shrinkage"))
    effects = range(len(fit.effect))
    tests = [analysis.moderation.test(fit.effect[k], (fit.unscaled[k], variance_for(k))) for k in effects]
    statistic, p_value = f_test(fit.term_squares, term_df[:, None], variance_for(slice(len(effects), None)))
    terms = {"f_statistic": statistic, "f_p_value": p_value, "f_q_value": q_values(p_value)}
    return analysis.columns(tests, fitted.overall) | terms
