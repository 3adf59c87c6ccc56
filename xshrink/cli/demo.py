"""``xshrink demo``."""

import time
from typing import Annotated

import typer

import xshrink as xs
from xshrink.cli.compute import Memory, Scheduler, Scratch, computing


def demo(
    genes: Annotated[int, typer.Option(help="Genes to simulate.")] = 20_000,
    samples: Annotated[int, typer.Option(help="Samples to simulate.")] = 500,
    seed: int = 0,
    scheduler: Scheduler = "threads",
    memory: Memory = None,
    scratch: Scratch = None,
) -> None:
    """Simulate a cohort, store it, infer its network, and check that against the planted edges."""
    from xshrink.blocks.scratch import Scratch as ScratchDirectory

    with computing(scheduler, memory, scratch):
        folder = ScratchDirectory()
        xs.save(xs.simulate(genes, samples, seed=seed), f"{folder.location}/cohort.zarr")
        x = xs.load(f"{folder.location}/cohort.zarr")
        typer.echo(f"Simulated and stored {genes:,} genes x {samples:,} samples.")
        start = time.perf_counter()
        network = xs.partial_correlation_network(x, covariates=["group"])
        seconds = time.perf_counter() - start
    found, planted = (
        {frozenset(pair) for pair in table[["source", "target"]].to_numpy()}
        for table in (network.edges, xs.planted_edges(x))
    )
    typer.echo(f"Tested {network.summary['pairs']['possible']:,} pairs in {seconds:.1f} s (a first run also compiles).")
    typer.echo(
        f"Found {len(found & planted):,} of {len(planted):,} planted edges, and {len(found - planted):,} false ones."
    )
