"""Reading: a gzip GCT against pandas, its memory, refusals, and a large h5ad on small workers.

python -m benchmarks.reading [speed] [memory] [refusal] [h5ad]
"""

import gzip
import shutil
import subprocess
import sys

import h5py
import numpy as np
import pandas as pd

import xshrink as xs
from benchmarks.harness import at_most, best_of, faster, peak_memory, run_sections

SAMPLES, BAND = 2000, 500


def write_gct(path, n_genes, claimed=None):
    """TPM as GTEx prints it: four digits, and a third zeros. One compressed band of values is used throughout."""
    rng = np.random.default_rng(0)
    values = rng.lognormal(1, 2, (BAND, SAMPLES)) * (rng.random((BAND, SAMPLES)) > 1 / 3)
    rows = [("\t".join(f"{value:.4g}" for value in row) + "\n").encode() for row in values.tolist()]
    names = "\t".join(f"GTEX-{k}" for k in range(SAMPLES))
    header = f"#1.2\n{claimed or n_genes}\t{SAMPLES}\nName\tDescription\t{names}\n".encode()
    lines = (f"ENSG{i:011}.1\tG{i}\t".encode() + rows[i % BAND] for i in range(n_genes))
    if n_genes <= 60_000:  # one stream, as real files are; level 4 is near their size and much quicker to make
        with gzip.open(path, "wb", compresslevel=4) as file:
            file.write(header)
            file.writelines(lines)
        return
    packed = [gzip.compress(row, 4) for row in rows]  # gzip members may be strung together
    with open(path, "wb") as file:
        file.write(gzip.compress(header))
        file.writelines(gzip.compress(f"ENSG{i:011}.1\tG{i}\t".encode(), 0) + packed[i % BAND] for i in range(n_genes))


def gct(folder, n_genes):
    if not (path := folder / f"{n_genes}.gct.gz").exists():
        write_gct(path, n_genes)
    return path


def speed(folder):
    path, store = gct(folder, 60_000), folder / "x.zarr"
    xs.read_expression(gct(folder, 10))  # imports
    ours = best_of(lambda: xs.save(xs.read_expression(path), store, overwrite=True), 2, warm_up=False)
    theirs = best_of(lambda: pd.read_csv(path, sep="\t", skiprows=2, index_col=0), 2, warm_up=False)
    faster("gzip GCT to Zarr", ours, "pandas.read_csv", theirs, 2)
    shutil.rmtree(store)


def memory(folder):
    """The larger run needs 20 GB of disk."""
    peaks = []
    for n_genes in (60_000, 600_000):
        arguments = ["convert", str(gct(folder, n_genes)), str(folder / "x.zarr")]
        peaks.append(peak_memory(f"from xshrink.cli import app; app({arguments}, standalone_mode=False)"))
        at_most(f"peak memory of convert, {n_genes:,} x {SAMPLES:,}", peaks[-1], 1, " GB")
        shutil.rmtree(folder / "x.zarr")
    at_most("growth with ten times the genes", peaks[1] / peaks[0], 1.5, "x")


def refusal(folder):
    write_gct(path := folder / "absurd.gct.gz", 2000, claimed=10**12)

    def refuse():
        done = subprocess.run(
            [sys.executable, "-m", "xshrink", "convert", path, folder / "x.zarr"], capture_output=True
        )
        assert b"cannot be" in done.stderr
        assert not list(folder.glob("x.zarr*"))

    at_most("refusing an absurd header, with start-up", best_of(refuse, 1, warm_up=False), 5, " s")


def h5ad(folder):
    import anndata

    n_cells, n_genes, per_cell, band = 1_000_000, 20_000, 200, 10_000
    obs = pd.DataFrame({"donor": pd.Categorical(np.arange(n_cells) % 50)}, [f"cell{k}" for k in range(n_cells)])
    anndata.AnnData(obs=obs, var=pd.DataFrame(index=[f"g{i}" for i in range(n_genes)])).write_h5ad(folder / "a.h5ad")
    rng = np.random.default_rng(0)
    indices = (np.arange(per_cell) * 100 + rng.integers(0, 100, (band, per_cell))).ravel()
    with h5py.File(folder / "a.h5ad", "r+") as file:
        file.pop("X", None)
        group = file.create_group("X")
        group.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": (n_cells, n_genes)})
        group["indptr"] = np.arange(n_cells + 1) * per_cell
        for name, dtype, values in (("indices", "i4", indices), ("data", "f4", rng.poisson(1, len(indices)) + 1)):
            array = group.create_dataset(name, (n_cells * per_cell,), dtype)
            for start in range(0, len(array), len(values)):
                array[start : start + len(values)] = values[: len(array) - start]
    code = f"""
import distributed, xshrink as xs
with distributed.Client(n_workers=2, threads_per_worker=1, memory_limit="1GB", dashboard_address=None) as client:
    workers = set(client.nthreads())
    x = xs.read_expression("{folder}/a.h5ad")
    xs.shrink_variance(x).compute()
    xs.save(x, "{folder}/a.zarr")
    assert set(client.nthreads()) == workers, "a worker was restarted"
"""
    at_most(f"client memory, h5ad of {n_cells:,} cells on two 1 GB workers", peak_memory(code), 1, " GB")


if __name__ == "__main__":
    run_sections(speed, memory, refusal, h5ad)
