"""Shrinkage discriminant analysis, with genes ranked by their CAT scores."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from xshrink import labels
from xshrink.blocks.correlation import Correlation, fit_correlation
from xshrink.kernels.arrays import Array
from xshrink.kernels.classes import Classes, Path, Rule, class_design, listed_path, log_shares
from xshrink.kernels.clusters import LEAST_SHRINKAGE
from xshrink.kernels.design import inverse_root
from xshrink.kernels.frequencies import shrunk_frequencies
from xshrink.kernels.shrinkage import blend, shrunk_variances
from xshrink.models.base import Learned
from xshrink.models.classifier import Fitted, LinearClassifier, Search, ranked
from xshrink.models.tuning import is_fixed

_STEPS = 12


class ShrinkageLDA(LinearClassifier):
    """Linear discriminant analysis with shrunken correlations, variances and class frequencies.

    A class has the coefficients ``D^-1 R^-1 D^-1 (class mean - overall mean)``, where R and D are the shrunken
    correlations and standard deviations within classes (Ahdesmäki and Strimmer 2010). All three intensities are
    estimated analytically, and with more genes than samples no genes x genes matrix is made.

    Parameters
    ----------
    diagonal
        Ignore correlations. Fitting then reads the data once, or twice to tune ``n_genes``.
    n_genes
        Fit again on this many genes with the largest CAT scores. A list, or ``"cv"`` for 12 geometric steps from
        1 to all, is chosen from by cross-validation, ranking anew in each fold. By default all genes are used.
    shrinkage, variance_shrinkage, frequency_shrinkage
        From 0 to 1. Estimated if omitted.
    cv, scoring, random_state
        As in :class:`NearestShrunkenCentroids`.

    Attributes
    ----------
    cat_scores_
        Classes x genes: correlation-adjusted t scores of each class against the overall mean (t scores if
        ``diagonal``), from the fit on all genes.
    importance_
        Each gene's ranking score: the sum over classes of ``(1 - prior) * cat ** 2``.
    selected_genes_, cv_results_
        The genes in use, by falling ``importance_``, and the error curve as a DataFrame if ``n_genes`` was tuned.
    shrinkage_, variance_shrinkage_, frequency_shrinkage_, priors_
        The intensities of the final fit, and the shrunken class frequencies.

    Examples
    --------
    >>> import xshrink as xs
    >>> x = xs.simulate(200, 60)
    >>> model = ShrinkageLDA(n_genes=3).fit(x, "group")
    >>> x["changed"].sel(gene=model.selected_genes_).values
    array([ True,  True,  True])
    """

    cat_scores_ = Learned()
    shrinkage_ = Learned()
    variance_shrinkage_ = Learned()
    frequency_shrinkage_ = Learned()

    def __init__(
        self,
        *,
        diagonal: bool = False,
        n_genes: Any = None,
        shrinkage: float | None = None,
        variance_shrinkage: float | None = None,
        frequency_shrinkage: float | None = None,
        cv: Any = 10,
        scoring: Any = "accuracy",
        random_state: Any = 0,
    ):
        self.diagonal = diagonal
        self.n_genes = n_genes
        self.shrinkage = shrinkage
        self.variance_shrinkage = variance_shrinkage
        self.frequency_shrinkage = frequency_shrinkage
        self.cv = cv
        self.scoring = scoring
        self.random_state = random_state

    def _is_tuned(self) -> bool:
        labels.check_choice("diagonal", self.diagonal, [True, False])
        for name in ("shrinkage", "variance_shrinkage", "frequency_shrinkage"):
            labels.check_fraction(name, getattr(self, name))
        if self.diagonal and self.shrinkage not in (None, 1):
            raise ValueError("diagonal=True sets all correlations to 0. Leave shrinkage unset, or drop diagonal.")
        if isinstance(self.n_genes, str):
            labels.check_choice("n_genes, as text,", self.n_genes, ["cv"])
        elif self.n_genes is not None:
            for count in labels.as_list(self.n_genes) or [self.n_genes]:
                labels.check_count("n_genes", count)
        return not (self.n_genes is None or is_fixed(self.n_genes))

    def _search(self, data: labels.Expression, classes: Array, whole: Classes) -> Search:
        if isinstance(self.n_genes, str):
            wanted = np.geomspace(1, data.n_genes, _STEPS).round()
        else:
            wanted = np.ravel(data.n_genes if self.n_genes is None else self.n_genes)
        counts = np.unique(np.minimum(wanted, data.n_genes)).astype(int)
        rank = labels.label_rank(data.genes.index)

        def path(train: Array, summary: Classes) -> Path:
            fold = _Discriminant(self, data, np.where(train, classes, -1), summary)
            order = ranked(fold.ranking()[1], rank)
            return listed_path([fold.on_genes(order[:count])[0] for count in counts])

        def fitted(point: int) -> Fitted:
            everything = _Discriminant(self, data, classes, whole)
            cat, importance = everything.ranking()
            rule, intensities = everything.on_genes(ranked(importance, rank)[: counts[point]])
            variables = {"cat_scores": (("group", "gene"), cat.T), "priors": ("group", everything.priors)}
            return Fitted(rule, importance, variables | intensities)

        return Search(pd.DataFrame({"n_genes": counts}), path, fitted)


class _Discriminant:
    """The shrunken estimates of one training set: the samples whose class is not -1."""

    def __init__(self, model: ShrinkageLDA, data: labels.Expression, classes: Array, summary: Classes) -> None:
        self.model, self.data, self.classes, self.summary = model, data, classes, summary
        n, present = summary.n, summary.counts > 0
        self.priors = np.zeros(len(present))
        self.priors[present], frequency_shrinkage = shrunk_frequencies(
            summary.counts[present], shrinkage=model.frequency_shrinkage
        )
        self.centre, self.offsets = summary.around(self.priors)
        # As in sda, both intensities treat the residuals as one sample, and only the variances count the classes.
        some = summary.of_genes(summary.informative)
        variances = shrunk_variances(some.squares / n, some.fourths / n, 1 / n, 1 - 1 / n, model.variance_shrinkage)
        estimate = blend(summary.squares / (n - 1), variances.target, variances.shrinkage)
        self.scale = inverse_root(estimate * (n - 1) / summary.df)[:, None]
        self.shrinkage = 1.0 if model.diagonal else model.shrinkage
        self.correlation: Correlation | None = None
        if self.shrinkage != 1:
            self.data, self.classes = data.with_samples(classes >= 0), classes[classes >= 0]
            refuse = partial(labels.refuse_non_finite, data.genes.index)
            self.correlation = fit_correlation(self.data.values, class_design(self.classes), refuse)
            if self.shrinkage is None:
                self.shrinkage = max(self.correlation.intensity(1 - 1 / n), LEAST_SHRINKAGE)
        self.intensities = {
            "shrinkage": self.shrinkage,
            "variance_shrinkage": variances.shrinkage,
            "frequency_shrinkage": frequency_shrinkage.item(),
        }

    def ranking(self) -> tuple[Array, Array]:
        """CAT scores, genes x classes, and each gene's summary of them."""
        others = 1 - self.priors
        cat = self._decorrelated(-1 / 2) * np.sqrt(self.summary.n * self.priors) * inverse_root(others)
        return cat, cat**2 @ others

    def on_genes(self, positions: Array) -> tuple[Rule, dict[str, Any]]:
        """The rule and the intensities of a fit that sees only these genes."""
        positions, part, data = np.sort(positions), self, self.data
        if len(positions) < len(self.centre):
            if self.correlation is not None:  # nothing else reads the data
                data = labels.Expression(data.values[positions], data.genes.iloc[positions], data.samples)
            part = _Discriminant(self.model, data, self.classes, self.summary.of_genes(positions))
        coefficients = np.zeros(self.offsets.shape)
        coefficients[positions] = part.scale * part._decorrelated(-1)
        intercept = log_shares(self.priors) - (coefficients * self.offsets).sum(axis=0) / 2
        return Rule(self.centre, coefficients, intercept), part.intensities

    def _decorrelated(self, power: float) -> Array:
        standardised: Array = self.scale * self.offsets
        if self.correlation is None or self.shrinkage is None:
            return standardised
        return self.correlation.apply_power(self.shrinkage, power, standardised)
