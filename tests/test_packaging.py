"""Installs without extras, used from outside the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import read_table, shared

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.packaging


def run(*command, folder, check=True, **environment):
    clean = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "NUMBA_CACHE_DIR")}
    done = subprocess.run(command, cwd=folder, env=clean | environment, capture_output=True, text=True)
    assert done.returncode == 0 or not check, done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    run(sys.executable, "-m", "venv", "venv", folder=folder)
    pip, source = folder / "venv/bin/pip", f"git+{ROOT.as_uri()}"
    if request.param == "wheel":
        run(pip, "wheel", "--no-deps", ROOT, folder=folder)
        (source,) = folder.glob("*.whl")
    run(pip, "install", source, folder=folder)
    return folder


def test_a_read_only_install_runs_and_compiles_once(installed):
    # Even root cannot make a cache directory where a file stands.
    (package,) = installed.glob("venv/lib/*/site-packages/xshrink")
    for cache in list(package.rglob("__pycache__")):
        run("rm", "-r", cache, folder=installed)
        cache.touch()
    demo = installed / "venv/bin/xshrink", "demo", "--genes", "3000"
    home = {"folder": installed, "XDG_CACHE_HOME": str(installed / "cache"), "NUMBA_DEBUG_CACHE": "1"}
    first, second = run(*demo, **home), run(*demo, **home)
    assert "of 2,700 planted edges" in first
    assert ("data saved" in first, "data saved" in second, "data loaded" in second) == (True, False, True)
    assert "planted edges" in run(*demo, folder=installed, XDG_CACHE_HOME=os.devnull)


def test_a_real_file_runs(installed):
    source = shared("benchmarks/ecoli_m3d_expression.tsv.gz")
    run(installed / "venv/bin/xshrink", "network", source, "-o", "edges.tsv", folder=installed)
    assert len(read_table(installed / "edges.tsv")) > 100


@pytest.mark.parametrize(
    ("code", "extra"),
    [
        ("xs.plot.volcano(xs.differential_expression(xs.simulate(9, 8), 'group', ('A', 'B')))", "plot"),
        ("open('x.h5ad', 'wb').write(b'\\x89HDF\\r\\n\\x1a\\n'); xs.read_expression('x.h5ad')", "anndata"),
        ("xs.load('s3://bucket/x.zarr')", "s3"),
    ],
)
def test_a_missing_extra_names_the_command_that_installs_it(code, extra, installed):
    output = run(installed / "venv/bin/python", "-c", f"import xshrink as xs; {code}", folder=installed, check=False)
    assert f'pip install ".[{extra}]"' in output
