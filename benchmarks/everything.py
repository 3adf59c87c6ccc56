"""Times every job of ``jobs.py`` on four inputs, from NumPy, from Zarr on threads, and from Zarr on a cluster.

Each input and way gets a fresh process. "First" is a job's first call there, with numba's cache already filled and
the workers' imports done; one that takes over 5 s also stands as the warm time. "GB" is the most that the job adds to
any one process.
"""

import argparse
import itertools
import json
import math
import re
import subprocess
import sys
import tempfile
import warnings
from contextlib import ExitStack, redirect_stdout
from functools import cache
from pathlib import Path

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pyarrow as pa
import pyarrow.csv
import scipy.sparse

import xshrink as xs
from benchmarks import harness
from benchmarks.covariance import cohort
from benchmarks.floors import pass_seconds
from benchmarks.jobs import COMMANDS, GIVEN, JOBS
from tests.faults.processes import Cluster
from xshrink.cli import app
from xshrink.kernels.sparse import SparseBlock
from xshrink.labels import annotations

SHAPES = {"small": (100, 10), "usual": (20_000, 500), "wide": (60_000, 1_000), "tall": (2_000, 200_000)}
WAYS = ("numpy", "zarr", "cluster")
PEER_SECONDS = 40
TEXT_SAMPLES = 10_000  # the most that the text file holds
R_PEER = """
read <- function(name) matrix(readBin(name, "double", {p} * {n}), {p})
x <- read("x.bin"); counts <- read("counts.bin"); g <- factor((seq_len({n}) - 1) %% 2); {setup}
timed <- function() {{start <- Sys.time(); {code}; as.numeric(Sys.time() - start, units = "secs")}}
first <- timed(); cat("\\n", if (first < 1) min(timed(), timed()) else first)"""
PYTHON_PEER = """
import time, anndata; {setup}
folder, times = ".", []
while len(times) < 2 or (len(times) < 4 and times[-1] < 1):
    logs, raw = anndata.read_h5ad("x.h5ad"), anndata.read_h5ad("counts.h5ad")
    x, start = logs.X.T, time.perf_counter()
    {code}
    times.append(time.perf_counter() - start)
print(min(times))"""


def prepare(shape, folder, seed):
    """Store x and counts as Zarr, and in the forms that the readers and the peers take."""
    (p, n), rng = SHAPES[shape], np.random.default_rng(seed)
    if shape == "tall":
        matrix = scipy.sparse.random_array((n, p), density=0.05, format="csr", dtype=np.float32, rng=rng).T
        matrix.data = np.ceil(matrix.data * 6)
        counts = xs.simulate(p, n).copy(data=SparseBlock(matrix))
        x = xs.log_normalize(counts)
    else:
        x = cohort(p, n, seed)
        counts = np.round(2**x)
    coords = {"age": ("sample", rng.uniform(20, 80, n)), "family": ("gene", (np.arange(p) // 2).astype(str))}
    for name, data in {"x": x.assign_coords(coords), "counts": counts}.items():
        xs.save(data, f"{folder}/{name}.zarr")
        cells = scipy.sparse.csr_matrix(data.data.T.matrix) if shape == "tall" else data.values.T.copy()
        obs, var = (annotations(data, dim) for dim in ("sample", "gene"))  # the peers carry the same labels
        adata = anndata.AnnData(cells, obs.assign(g=(np.arange(n) % 2).astype(str)), var)
        adata.write_h5ad(f"{folder}/{name}.h5ad")
        if shape != "tall":
            cells.tofile(f"{folder}/{name}.bin")
    table = pa.Table.from_pandas(x[:, :TEXT_SAMPLES].to_pandas().round(3).reset_index())
    pyarrow.csv.write_csv(table, f"{folder}/x.tsv", pyarrow.csv.WriteOptions(delimiter="\t", quoting_style="none"))


def command(line):
    with redirect_stdout(None):
        app(line.split(), standalone_mode=False)


def supply(code, scope):
    """Make the results that this code starts from."""
    for name in compile(code, "job", "exec").co_names:
        if name in GIVEN and name not in scope:
            scope[name] = None
            supply(GIVEN[name], scope)
            exec(f"{name} = {GIVEN[name]}", scope)


def measure(folder, way, jobs):
    """Print one line of JSON for each job."""
    warnings.simplefilter("ignore")
    plt.switch_backend("Agg")
    passes, names = pass_seconds(xs.load(f"{folder}/x.zarr"), way == "numpy"), itertools.count()
    with ExitStack() as stack:
        out, client = stack.enter_context(tempfile.TemporaryDirectory()), None
        if way == "cluster":
            cluster = stack.enter_context(Cluster(out))
            for _ in range(2):
                cluster.add_worker("6GB")
            client = stack.enter_context(cluster.connect())
            client.run(lambda: all(getattr(xs, name) for name in xs.__all__))  # or any call might pay for the imports

        def everywhere(function):
            return np.array([function(), *(client.run(function).values() if client else ())])

        scope = {name: xs.load(f"{folder}/{name}.zarr") for name in ("x", "counts")}
        scope = {name: data.compute() if way == "numpy" else data for name, data in scope.items()}
        scope |= {"xs": xs, "anndata": anndata, "drain": harness.drain, "command": command, "close": plt.close}
        scope |= {"folder": folder, "fresh": lambda: f"{out}/{next(names)}"}
        for job in jobs:
            supply(job.code, scope)
            before = everywhere(harness.restart_peak_memory)
            call = lambda: exec(job.code, scope)  # noqa: B023, E731
            first = harness.best_of(call, 1, warm_up=False)
            warm = harness.best_of(call, 3 if first < 0.5 else 1, warm_up=False) if first < 5 else first
            added = (everywhere(harness.own_peak_memory) - before).max()
            floor = sum(count * passes[name] for name, count in (job.floor or {}).items())
            print(json.dumps([job.name, first, warm, added, floor]), flush=True)


@cache
def peer_seconds(peer, shape, folder):
    """Infinity where the peer is stopped, and NaN where it fails."""
    p, n = SHAPES[shape]
    if peer.where == "python":
        line = [harness.PEERS / "scanpy/bin/python", "-c", PYTHON_PEER.format(**peer._asdict())]
    else:
        script = R_PEER.format(p=p, n=n, **peer._asdict())
        line = [harness.CONDA_R if peer.where == "conda" else harness.SYSTEM_R, "-e", script]
    try:
        # Time to start and to load the data is allowed beyond the limit.
        done = subprocess.run(line, capture_output=True, text=True, timeout=PEER_SECONDS + 5, cwd=folder, check=True)
    except subprocess.TimeoutExpired:
        return math.inf
    except subprocess.CalledProcessError as error:
        print(f"{peer.name} failed on {peer.code}: {error.stderr[-300:]}", file=sys.stderr)
        return math.nan
    return float(done.stdout.split()[-1])


def against_peers(job, shape, folder, seconds):
    times = [(peer_seconds(peer, shape, folder), peer.name) for peer in job.peers if shape in peer.shapes]
    if not (times := [pair for pair in times if not math.isnan(pair[0])]):
        return ""
    theirs, name = min(times)
    return f"{'over ' * (theirs == math.inf)}{figure(min(theirs, PEER_SECONDS) / seconds)} ({name})"


def figure(number):
    return f"{number:,.0f}" if number >= 9.95 else f"{number:.2g}"


def report(shape, ways, folder, jobs, with_peers):
    found = {}
    for way in ways:
        own = [job.name for job in jobs if way != "numpy" or job not in COMMANDS]
        line = [sys.executable, "-m", "benchmarks.everything", "--measure", folder, "--ways", way, "--jobs", *own]
        done = subprocess.run(line, stdout=subprocess.PIPE, text=True, check=False, cwd=harness.ROOT)
        found[way] = {name: figures for name, *figures in map(json.loads, done.stdout.splitlines())}
        if done.returncode:
            print(f"FAILED: {shape}, {way}")
    print(f"\n{shape}, {SHAPES[shape][0]:,} x {SHAPES[shape][1]:,}\n")
    columns = [f"{way}: first, warm ms | x floor | GB" for way in ways]
    print(f"| Job | {' | '.join(columns)} | x as fast as the fastest peer |\n{'|---' * (3 * len(ways) + 2)}|")
    for job in jobs:
        cells, warm_times = [], [found[way][job.name][1] for way in ways if job.name in found[way]]
        for way in ways:
            if job.name not in found[way]:
                cells += [""] * 3
                continue
            first, warm, added, floor = found[way][job.name]
            ratio = figure(warm / floor) if floor and shape != "small" else ""
            cells += [f"{figure(1000 * first)} / {figure(1000 * warm)}", ratio, f"{max(added, 0):.1f}"]
        beside = against_peers(job, shape, folder, warm_times[0]) if with_peers and warm_times else ""
        print(f"| {' | '.join([job.name, *cells, beside])} |", flush=True)


def check_complete():
    timed = set(re.findall(r"\w+", " ".join(job.name + " " + job.code for job in JOBS)))
    commands = [command.callback.__name__ for command in app.registered_commands]
    if missing := {*xs.__all__, *xs.plot.__all__, *commands} - timed:
        sys.exit(f"jobs.py has no job for {sorted(missing)}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--jobs", nargs="+", choices=[job.name for job in JOBS], metavar="JOB")
    parser.add_argument("--seed", type=int, default=1, help="of the inputs; tune with another")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    given = parser.parse_args()
    check_complete()
    jobs = [job for job in JOBS if given.jobs is None or job.name in given.jobs]
    if given.measure:
        return measure(given.measure, given.ways[0], jobs)
    for shape in given.shapes:
        with tempfile.TemporaryDirectory() as folder:
            prepare(shape, Path(folder), given.seed)
            report(shape, given.ways, folder, jobs, not given.no_peers)


if __name__ == "__main__":
    main()
