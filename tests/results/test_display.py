from xml.etree import ElementTree

import pytest

import xshrink as xs
from tests.support import correlated

MARKUP = "<b>R&D</b> $x$"


def cohort():
    x = correlated(3, 20).assign_coords(gene=[MARKUP, "b", "c"])
    return x.assign_coords({MARKUP: ("sample", ["early", "late"] * 10)})


@pytest.mark.parametrize(
    "make",
    [
        lambda x: xs.shrink_covariance(x, covariates=[MARKUP]),
        lambda x: xs.shrink_covariance(x, shrinkage=0).correlation().network(top=3),
        lambda x: xs.GeneMatrix(MARKUP, xs.shrink_covariance(x).genes, pytest.fail),
    ],
)
def test_users_text_is_shown_as_it_is_in_both_reprs(make):
    shown = make(cohort())
    page = ElementTree.fromstring(shown._repr_html_())
    assert MARKUP in repr(shown)
    assert MARKUP in "".join(page.itertext())
    assert page.find(".//b") is None
    assert "mathjax_ignore" in page.get("class")


def test_showing_a_lazy_result_computes_nothing(no_computing):
    with no_computing():
        covariance = xs.shrink_covariance(xs.simulate(60_000, 100))
        for shown in covariance, covariance.partial_correlation():
            assert "60,000 x 60,000 genes, 26.82 GiB" in repr(shown)
            assert "26.82 GiB" in shown._repr_html_()
