import numpy as np
import pytest

import xshrink as xs
from tests.prepare.layouts import LAYOUTS, by_gene, counts, every_layout, with_gaps
from tests.support import assert_close, labelled
from xshrink.blocks.arrays import is_lazy, is_sparse


def kept(x, **tests):
    return [int(label[1:]) for label in xs.filter_genes(x, **tests)["gene"].values]


@every_layout
def test_each_test_keeps_what_numpy_would(layout):
    x = with_gaps(counts())
    values, stored = x.values, layout(x)
    cpm = values / np.nansum(values, axis=0) * 1e6
    for tests, wanted in [
        ({"min_samples": 12}, (values > 0).sum(1) >= 12),
        ({"min_expression": 3}, (values >= 3).any(1)),
        ({"min_expression": 0, "min_samples": 21}, (values >= 0).sum(1) >= 21),
        ({"min_cpm": 2e4, "min_expression": 2, "min_samples": 0.25}, ((cpm >= 2e4) & (values >= 2)).sum(1) >= 6),
        ({"max_missing": 0.125}, np.isnan(values).sum(1) <= 3),
    ]:
        assert 0 < wanted.sum() < len(wanted)
        assert kept(stored, **tests) == np.flatnonzero(wanted).tolist()


@every_layout
def test_the_top_is_taken_among_those_that_pass(layout):
    x = with_gaps(counts())
    variance = np.where(np.isnan(x.values).sum(1) <= 3, np.nanvar(x.values, axis=1, ddof=1), 0)
    result = xs.filter_genes(stored := layout(x), top=7, max_missing=0.125)
    assert_close(by_gene(result), x[np.sort(np.argsort(-variance)[:7])], 0)
    assert_close(result["library_size"], x.sum("gene"))
    assert (is_sparse(result.data), is_lazy(result.data)) == (is_sparse(stored.data), is_lazy(stored.data))
    assert is_sparse(result.compute().data) == is_sparse(stored.data)


@pytest.mark.parametrize("adjust", [False, True])
def test_ties_follow_labels_in_any_storage_and_order(adjust):
    rng = np.random.default_rng(0)
    x = labelled(rng.permuted(np.repeat(rng.poisson(0.7, (6, 30)), 10, axis=0), axis=1))
    wanted = kept(x, top=13, adjust_for_mean=adjust)
    for layout in LAYOUTS.values():
        assert sorted(kept(layout(x[::-1, ::-1]), top=13, adjust_for_mean=adjust)) == wanted
    if not adjust:
        assert sorted(gene % 10 for gene in wanted) == sorted([*range(10), 0, 1, 2])


@pytest.mark.parametrize("scale", [lambda x: x, xs.log_normalize], ids=["counts", "logs"])
def test_adjusting_for_the_mean_finds_overdispersed_genes_at_every_level(scale):
    rng = np.random.default_rng(0)
    means = np.repeat(np.geomspace(0.5, 500, 600)[:, None], 300, axis=1)
    means[5::20] *= rng.gamma(1, 1, (30, 300))
    x, planted = scale(labelled(rng.poisson(means))), set(range(5, 600, 20))
    adjusted, plain = (len(planted & set(kept(x, top=30, adjust_for_mean=adjust))) for adjust in (True, False))
    assert adjusted >= 28 > plain


def test_constant_and_empty_genes_come_last_and_an_offset_does_no_harm():
    x = labelled(1e8 + np.array([[1, 1, 1], [np.nan] * 3, [0, 1, 2], [0, 2, 4.0]]))
    assert [kept(x, top=n, adjust_for_mean=n > 2) for n in (1, 2, 3, 9)] == [[3], [2, 3], [0, 2, 3], [0, 1, 2, 3]]
    assert kept(x[:2], top=1) == [0]


def test_cuts_that_are_met_exactly_pass():
    x = labelled(np.array([[7] * 7 + [0] * 93, [93] * 100]))
    assert kept(x, min_cpm=7e4, min_samples=0.07) == [0, 1]
    assert kept(x, min_cpm=7e4, min_samples=0.071) == [1]


def test_infinity_counts_as_missing_and_logs_get_no_library_size():
    x = counts() - 1.0
    x[4, 0] = -np.inf
    with pytest.raises(ValueError, match="infinite values: 'g00004'"):
        xs.filter_genes(x, top=3)
    result = xs.filter_genes(x, max_missing=0, top=100)
    assert set(x["gene"].values) - set(result["gene"].values) == {"g00004"}
    assert "library_size" not in result.coords
    with pytest.raises(ValueError, match="min_cpm needs counts"):
        xs.filter_genes(x, min_cpm=1)


@pytest.mark.parametrize(
    ("tests", "message"),
    [
        ({}, "Say which genes"),
        ({"adjust_for_mean": True}, "Say how many"),
        ({"top": 0}, "top must be"),
        ({"min_samples": 25}, "up to the 24 samples"),
        ({"min_samples": 2.5}, "whole number"),
        ({"max_missing": 20}, "from 0 to 1"),
        ({"min_expression": "1"}, "must be a number"),
        ({"min_expression": 1e9}, "None of the 40 genes.*0 are expressed"),
    ],
)
def test_refusals(tests, message):
    with pytest.raises(ValueError, match=message):
        xs.filter_genes(counts(), **tests)
