"""The options that say what a command reads, and how it is prepared."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

import xshrink as xs

if TYPE_CHECKING:
    import xarray as xr


def read_input(
    source: Annotated[str, Argument(metavar="IN", help="Expression file, store, URL, or quoted pattern of files.")],
    samples: Annotated[str | None, Option(help="Sample sheet, matched by label.")] = None,
    samples_on: Annotated[str | None, Option(help="Match the sheet by this annotation, such as donor.")] = None,
    genes: Annotated[str | None, Option(help="Table of gene annotations, matched by label.")] = None,
    layer: Annotated[str | None, Option(help="The AnnData layer, variable or column to read.")] = None,
    raw: Annotated[bool, Option("--raw", help="Read AnnData's raw.")] = False,
    transpose: Annotated[bool | None, Option(help="Whether genes are in columns. By default the ids tell.")] = None,
    duplicates: Annotated[Literal["keep", "sum", "mean", "highest"], Option(help="For repeated gene ids.")] = "keep",
    where: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="Keep these samples; may repeat.")] = None,
    relabel: Annotated[str | None, Option(help="Gene annotation to use as ids, such as symbol.")] = None,
    strip_version: Annotated[bool, Option("--strip-version", help="Drop the .5 of ENSG00000141510.5.")] = False,
    pseudobulk: Annotated[list[str] | None, Option(help="Sum cells by this annotation; may repeat.")] = None,
    min_cells: Annotated[int | None, Option(min=1, help="Smallest --pseudobulk group; 10 by default.")] = None,
    min_expression: Annotated[float | None, Option(help="Keep genes that reach this value.")] = None,
    min_cpm: Annotated[float | None, Option(help="Keep genes that reach these counts per million.")] = None,
    min_samples: Annotated[float | None, Option(help="In this many samples or, below 1, this share.")] = None,
    max_missing: Annotated[float | None, Option(min=0, max=1, help="Drop genes with a larger share missing.")] = None,
    impute: Annotated[Literal["mean", "median", "minimum"] | None, Option(help="Fill each gene's gaps.")] = None,
    log_cpm: Annotated[bool, Option("--log-cpm", help="Turn counts into log2 counts per million.")] = False,
    tmm: Annotated[bool, Option("--tmm", help="As --log-cpm, with TMM factors.")] = False,
    prior_count: Annotated[float | None, Option(help="What --log-cpm adds to counts; 2 by default.")] = None,
    log_normalize: Annotated[bool, Option("--log-normalize", help="Scale cells to one total, then log1p.")] = False,
    target_sum: Annotated[float | None, Option(help="That total; the median by default.")] = None,
    top_genes: Annotated[int | None, Option(min=1, help="Keep this many genes, by variance after logs.")] = None,
    adjust_for_mean: Annotated[bool, Option("--adjust-for-mean", help="Rank by variance for the mean.")] = False,
    inverse_normal: Annotated[bool, Option("--inverse-normal", help="Turn each gene into normal scores.")] = False,
) -> "xr.DataArray":
    """The steps run in the order of the options above, however they are given."""
    log_cpm = log_cpm or tmm
    for option, value, step, asked in [
        ("--samples-on", samples_on, "--samples", samples),
        ("--min-cells", min_cells, "--pseudobulk", pseudobulk),
        ("--prior-count", prior_count, "--log-cpm", log_cpm),
        ("--target-sum", target_sum, "--log-normalize", log_normalize),
        ("--adjust-for-mean", adjust_for_mean or None, "--top-genes", top_genes),
    ]:
        if value is not None and not asked:
            raise ValueError(f"{option} has no effect without {step}. Add that, or leave it out.")
    if log_cpm and log_normalize:
        raise ValueError(
            "Choose one of --log-cpm (or --tmm), for bulk or summed counts, and --log-normalize, for cells."
        )
    conditions = _conditions(where or [])

    reading = _given(sample_table=None if samples_on else samples, gene_table=genes, layer=layer, transpose=transpose)
    x = xs.read_expression(source, raw=raw, duplicates=duplicates, **reading)
    if samples_on:
        x = xs.annotate(x, sample_table=samples, on=samples_on)
    if conditions:
        x = _selected(x, conditions)
    if relabel or strip_version:
        x = xs.relabel_genes(x, relabel, duplicates=duplicates, strip_version=strip_version)
    if pseudobulk:
        x = xs.pseudobulk(x, pseudobulk, **_given(min_cells=min_cells))
    if tests := _given(
        min_expression=min_expression, min_cpm=min_cpm, min_samples=min_samples, max_missing=max_missing
    ):
        x = xs.filter_genes(x, **tests)
    if impute:
        x = xs.impute(x, impute)
    if log_cpm:
        x = xs.log_cpm(x, tmm=tmm, **_given(prior_count=prior_count))
    if log_normalize:
        x = xs.log_normalize(x, target_sum=target_sum)
    if top_genes:
        x = xs.filter_genes(x, top=top_genes, adjust_for_mean=adjust_for_mean)
    return xs.inverse_normal(x) if inverse_normal else x


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _conditions(where: list[str]) -> dict[str, list[str]]:
    conditions: dict[str, list[str]] = {}
    for item in where:
        name, equals, value = item.partition("=")
        if not equals:
            raise ValueError(f"--where takes NAME=VALUE, such as tissue=liver; got {item!r}.")
        conditions.setdefault(name.strip(), []).append(value.strip())
    return conditions


def _selected(x: "xr.DataArray", conditions: dict[str, list[str]]) -> "xr.DataArray":
    """The samples that have, for every name, one of its values."""
    import numpy as np

    from xshrink import labels
    from xshrink.labels import as_names

    samples, keep = labels.annotations(x, "sample"), np.ones(x.sizes["sample"], bool)
    for name, wanted in conditions.items():
        column = as_names(labels.aligned(samples, name, "--where"))
        held = column.dropna().unique()
        if absent := [value for value in wanted if value not in set(held)]:
            raise ValueError(f"No sample has {name} = {labels.examples(absent)}. It holds {labels.examples(held, 20)}.")
        keep &= column.isin(wanted).to_numpy()
    if not keep.any():
        raise ValueError("No sample meets every --where at once. Leave one out.")
    return x.isel(sample=np.flatnonzero(keep))
