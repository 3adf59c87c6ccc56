"""Times every job of ``jobs.py`` on four inputs, from NumPy, from Zarr on threads, and on a cluster.

Each input and way gets a fresh process. "First" is a job's first call there, with numba's cache already filled.
"""

import argparse
import itertools
import json
import math
import subprocess
import sys
import tempfile
import warnings
from contextlib import ExitStack, redirect_stdout
from functools import cache
from pathlib import Path

import numpy as np
import scipy.sparse

import xshrink as xs
from benchmarks import harness
from benchmarks.covariance import cohort, upper_triangle
from benchmarks.jobs import JOBS
from tests.faults.processes import Cluster
from xshrink.cli import app
from xshrink.kernels.sparse import SparseBlock

SHAPES = {"small": (100, 10), "usual": (20_000, 500), "wide": (60_000, 1_000), "tall": (2_000, 200_000)}
WAYS = ("numpy", "zarr", "cluster")
PEER_SECONDS = 60
REGULATOR_SHARE = 20  # mutual information is timed with one gene in 20 as a regulator


def prepare(shape, folder):
    """Store x and counts, and leave a plain copy for the peers."""
    (p, n), rng = SHAPES[shape], np.random.default_rng(2027)
    if shape == "tall":
        matrix = scipy.sparse.random_array((n, p), density=0.05, format="csr", dtype=np.float32, rng=rng).T
        matrix.data = np.ceil(matrix.data * 6)
        counts = xs.simulate(p, n).copy(data=SparseBlock(matrix))
        x = xs.log_normalize(counts)
        scipy.sparse.save_npz(f"{folder}/x.npz", x.data.matrix, compressed=False)
    else:
        x = cohort(p, n, seed=2027)
        counts = np.round(2**x)
        x.values.T.tofile(f"{folder}/x.bin")
    coords = {"age": ("sample", rng.uniform(20, 80, n)), "family": ("gene", (np.arange(p) // 2).astype(str))}
    xs.save(x.assign_coords(coords), f"{folder}/x.zarr")
    xs.save(counts, f"{folder}/counts.zarr")


def drain(array):
    """Compute every block of a result without holding it whole."""
    if array.chunks is not None:
        array.data.map_blocks(lambda block: np.zeros((1, 1)), chunks=(1, 1), dtype=float).compute()


def command(line):
    with redirect_stdout(None):
        app(line.split(), standalone_mode=False)


def seconds(function):
    return harness.best_of(function, 1, warm_up=False)


def floors(x, stored, way):
    p, n = x.sizes["gene"], x.sizes["sample"]
    part = cache(lambda: np.asarray(stored[: min(p, 8000), : min(n, 8000)], np.float64))  # scaled up from this

    def read():
        if way != "numpy":
            return harness.best_of(lambda: drain(stored), 2)
        return harness.best_of((x.data.matrix.data if isinstance(x.data, SparseBlock) else x.data).sum)

    def gram():
        short = part().T if p > n else part()
        return harness.best_of(lambda: short @ short.T, 1) * p * n / short.size

    def tables():
        matrix = xs.mutual_information(stored[: min(p, 2048 if n < 10_000 else 256)].compute())
        return harness.best_of(lambda: matrix.network(top=1), 1) * (p / len(matrix.genes)) ** 2 * 2 / REGULATOR_SHARE

    passes = {
        "read": read,
        "write": lambda: harness.best_of(lambda: np.ones(part().shape)) * p * n / part().size,
        "gram": gram,
        "sweep": lambda: upper_triangle(part()[:, : min(p, n)]) * (p / len(part())) ** 2,
        "sort": lambda: harness.best_of(lambda: np.sort(part()), 1) * p * n / part().size / 2,
        "tables": tables,
    }
    return cache(lambda name: passes[name]())


def measure(folder, way, jobs):
    """Print one line of JSON for each job."""
    warnings.simplefilter("ignore")
    stored, names = xs.load(f"{folder}/x.zarr"), itertools.count()
    x, counts = (a.compute() if way == "numpy" else a for a in (stored, xs.load(f"{folder}/counts.zarr")))
    floor = floors(x, stored, way)
    jobs = [job for job in jobs if way != "numpy" or not job.name.startswith("xshrink")]
    bare = [sum(count * floor(name) for name, count in job.floor.items()) for job in jobs]
    with ExitStack() as stack:
        out = stack.enter_context(tempfile.TemporaryDirectory())
        if way == "cluster":
            cluster = stack.enter_context(Cluster(out))
            for _ in range(2):
                cluster.add_worker("6GB")
            stack.enter_context(cluster.connect())
        scope = {"xs": xs, "x": x, "counts": counts, "folder": folder, "drain": drain, "command": command}
        scope |= {"fresh": lambda: f"{out}/{next(names)}", "regulators": x["gene"].values[::REGULATOR_SHARE]}
        for job, least in zip(jobs, bare, strict=True):
            Path("/proc/self/clear_refs").write_text("5")  # restarts the peak
            call = lambda: exec(job.code, scope)  # noqa: B023, E731
            first = seconds(call)
            warm = harness.best_of(call, 3 if first < 0.3 else 1, warm_up=False) if first < 5 else first
            print(json.dumps([job.name, first, warm, harness.own_peak_memory(), least]), flush=True)


@cache
def peer_seconds(peer, shape, folder):
    """NaN where the peer cannot take this input or fails on it, and infinity where it is stopped."""
    _, where, setup, code = peer
    p, n = SHAPES[shape]
    if where == "scanpy":
        dense = f"np.fromfile('{folder}/x.bin').reshape({n}, {p}).T"
        load = f"scipy.sparse.load_npz('{folder}/x.npz')" if shape == "tall" else dense
        script = f"""import time, anndata, numpy as np, scipy.sparse; {setup}
x = {load}
for _ in range(2):
    adata = anndata.AnnData(x.T.copy()); adata.obs['g'] = (np.arange({n}) % 2).astype(str)
    start = time.perf_counter(); {code}; seconds = time.perf_counter() - start
print(seconds)"""
        line = [harness.PEERS / "scanpy/bin/python", "-c", script]
    elif shape == "tall" or (peer[0] == "GeneNet" and shape != "small"):  # dense only; genes x genes in memory
        return math.nan
    else:
        load = f'x <- matrix(readBin("{folder}/x.bin", "double", {p * n}), {p})'
        script = f'{load}; {setup}; t0 <- Sys.time(); r <- {{{code}}}; cat("", difftime(Sys.time(), t0, units="s"))'
        line = [harness.CONDA_R if where == "conda" else harness.SYSTEM_R, "-e", script]
    try:
        done = subprocess.run(line, capture_output=True, text=True, timeout=PEER_SECONDS, cwd=folder, check=True)
    except subprocess.TimeoutExpired:
        return math.inf
    except subprocess.CalledProcessError:
        return math.nan
    return float(done.stdout.split()[-1])


def report(shape, way, folder, jobs, with_peers):
    print(f"\n{shape} ({SHAPES[shape][0]:,} x {SHAPES[shape][1]:,}), {way}\n")
    print("| Job | First, s | Warm, s | Peak, GB | Times the floor | Times as fast as the peer |")
    print("|---" * 6 + "|")
    line = [sys.executable, "-m", "benchmarks.everything", "--measure", folder, "--ways", way, "--jobs"]
    done = subprocess.run([*line, *(job.name for job in jobs)], stdout=subprocess.PIPE, text=True, check=False)
    for name, first, warm, peak, floor in map(json.loads, done.stdout.splitlines()):
        peer = next(job.peer for job in jobs if job.name == name) if with_peers else None
        theirs = peer_seconds(peer, shape, folder) if peer else math.nan
        gain = f"over {PEER_SECONDS / warm:.0f}" if theirs == math.inf else f"{theirs / warm:.3g}"
        beside = "" if math.isnan(theirs) else f"{gain} ({peer[0]})"
        ratio = f"{warm / floor:.2g}" if floor and shape != "small" else ""
        print(f"| {name} | {first:.3g} | {warm:.3g} | {peak:.2f} | {ratio} | {beside} |", flush=True)
    if done.returncode:
        print("FAILED")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--jobs", nargs="+", choices=[job.name for job in JOBS])
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    given = parser.parse_args()
    jobs = [job for job in JOBS if given.jobs is None or job.name in given.jobs]
    if given.measure:
        return measure(given.measure, given.ways[0], jobs)
    for shape in given.shapes:
        with tempfile.TemporaryDirectory() as folder:
            prepare(shape, folder)
            for way in given.ways:
                report(shape, way, folder, jobs, not given.no_peers)


if __name__ == "__main__":
    main()
