"""Timing, peers and reporting that the benchmarks share."""

import inspect
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
PEERS = Path(os.environ.get("XSHRINK_PEERS", ROOT / ".peers"))  # made by benchmarks/install_peers.sh
CONDA_R = PEERS / "R/bin/Rscript"
SYSTEM_R = "Rscript"  # Debian's, which has limma and edgeR


def run_sections(*sections):
    """Run the sections named on the command line, or all of them. One that takes a folder gets an empty one."""
    known = {section.__name__: section for section in sections}
    if unknown := set(sys.argv[1:]) - set(known):
        sys.exit(f"Unknown sections {sorted(unknown)}; there are {list(known)}.")
    for name in sys.argv[1:] or known:
        with tempfile.TemporaryDirectory() as folder:
            wants_folder = "folder" in inspect.signature(known[name]).parameters
            known[name](*[Path(folder)] if wants_folder else [])


def best_of(function, repeats=3, warm_up=True):
    """The shortest wall time in seconds."""
    if warm_up:
        function()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def drain(array):
    """Compute every block of a DataArray without holding it whole."""
    if array.chunks is not None:
        array.data.map_blocks(lambda block: np.zeros((1, 1)), chunks=(1, 1), dtype=float).compute()


def time_r(values, setup, timed, rscript=CONDA_R):
    """Seconds that R takes for the expression ``timed``, with ``values`` loaded as the matrix ``x``."""
    with tempfile.TemporaryDirectory() as folder:
        np.asarray(values, np.float64).T.tofile(f"{folder}/x")
        load = f'x <- matrix(readBin("{folder}/x", "double", {values.size}), {values.shape[0]})'
        code = f'{load}; suppressMessages({{{setup}}}); cat("\\n", system.time({{{timed}}})[["elapsed"]])'
        return float(_output([rscript, "-e", code], folder).split()[-1])


def time_python_peer(peer, code):
    """Run code in a peer's own environment; it prints its seconds last."""
    return float(_output([PEERS / peer / "bin/python", "-c", code], ROOT).split()[-1])


def own_peak_memory():
    """The largest resident size of this process so far, in GB."""
    status = Path("/proc/self/status").read_text()
    # getrusage would also count the parent's size when this process was started.
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e9


def restart_peak_memory():
    """Forget the peak so far, and give the present size in GB."""
    Path("/proc/self/clear_refs").write_text("5")
    return own_peak_memory()


def peak_memory(code):
    """The largest resident size, in GB, of a fresh process that runs this code."""
    report = "from benchmarks.harness import own_peak_memory; print(own_peak_memory())"
    return float(_output([sys.executable, "-c", f"{code}\n{report}"], ROOT).split()[-1])


def faster(job, ours, peer, theirs, target):
    _report(
        f"{job}: {ours:.3g} s; {peer} {theirs:.3g} s; {theirs / ours:.3g}x faster",
        f">= {target}x",
        theirs / ours >= target,
    )


def within(job, ours, floor, bare, target):
    _report(
        f"{job}: {ours:.3g} s; {floor} {bare:.3g} s; {ours / bare:.3g}x the time",
        f"<= {target}x",
        ours / bare <= target,
    )


def at_most(what, value, target, unit=""):
    _report(f"{what}: {value:.3g}{unit}", f"<= {target}{unit}", value <= target)


def at_least(what, value, target, unit=""):
    _report(f"{what}: {value:.3g}{unit}", f">= {target}{unit}", value >= target)


def _report(line, target, met):
    print(f"{line} (target {target}: {'met' if met else 'MISSED'})", flush=True)


def _output(command, folder):
    done = subprocess.run(command, capture_output=True, text=True, cwd=folder, check=False)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stderr}")
    return done.stdout
