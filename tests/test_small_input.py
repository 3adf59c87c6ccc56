"""Input that is in memory and fits one tile pays for no scheduling."""

import anndata
import numpy as np
import pytest
import scipy.sparse

import xshrink as xs
from tests.support import as_sparse, correlated


def cohort():
    x = correlated(60, 12)
    return x.where(x > 4, 0).assign_coords(group=("sample", list("ab") * 6), age=("sample", np.arange(12.0)))


def use_everything(x, folder):
    counts = x.copy(data=x.data.astype(int))
    xs.save(x, folder / "x.zarr")
    for step in (xs.log_cpm, xs.log_normalize, xs.impute, xs.inverse_normal, xs.shrink_mean, xs.shrink_variance):
        assert not step(counts).chunks
    xs.filter_genes(xs.relabel_genes(x, np.arange(60) // 2, duplicates="sum"), top=5)
    xs.pseudobulk(counts, "group", min_cells=1)
    for result in (
        xs.entropy(counts, dim="sample"),
        xs.shrink_frequencies(counts),
        xs.differential_expression(x, "group", method="cat"),
        xs.linear_model(x, "~ group + age"),
        xs.james_stein(x[:, 0], covariance=xs.shrink_covariance(x)),
    ):
        assert not result.chunks
    xs.partial_correlation_network(x)
    xs.aracne(x, resamples=2)
    xs.regulatory_scores(x).clr().prune()
    for model in (xs.ShrinkageLDA(), xs.NearestShrunkenCentroids(cv=2), xs.RegularizedLDA(cv=2)):
        xs.cross_validate(model, x, "group", cv=2)
    xs.ShrinkageKMeans(2).fit(x).predict(x)


@pytest.mark.parametrize("layout", [lambda x: x, as_sparse])
def test_no_call_starts_dask(layout, no_computing, tmp_path):
    with no_computing():
        use_everything(layout(cohort()), tmp_path)


def test_no_call_sends_a_task_to_an_active_cluster(client, tmp_path):
    def tasks_so_far():
        return client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)

    before = tasks_so_far()
    use_everything(cohort(), tmp_path)
    assert tasks_so_far() == before
    xs.shrink_variance(cohort().chunk()).compute()
    assert tasks_so_far() > before


def test_a_small_sparse_anndata_stays_in_memory(no_computing):
    with no_computing():
        x = xs.read_expression(anndata.AnnData(scipy.sparse.csr_matrix(cohort().values.T)))
        np.testing.assert_allclose(xs.shrink_variance(x)["estimate"], xs.shrink_variance(cohort())["estimate"])


def test_one_small_lazy_block_is_read_once_by_a_job_of_many_passes():
    reads = []
    x = cohort().chunk()
    x = x.copy(data=x.data.map_blocks(lambda block: reads.append(1) or block, meta=x.data._meta))
    xs.cross_validate(xs.NearestShrunkenCentroids(cv=2), x, "group", cv=3)
    assert len(reads) == 1
