"""The notebooks run, and a real kernel survives Ctrl-C."""

import re
import textwrap
from pathlib import Path

import pytest

pytestmark = pytest.mark.notebook
NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def read(path):
    import nbformat

    return nbformat.read(path, as_version=4)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def pictures(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs(notebook))


def noise(notebook):
    return [output for output in outputs(notebook) if output.get("name") == "stderr" or output.output_type == "error"]


@each_notebook
def test_a_notebook_is_stored_executed_with_pictures_and_nothing_of_the_machine(path):
    notebook = read(path)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert pictures(notebook)
    assert not noise(notebook)
    assert path.stat().st_size < 500_000
    for output in outputs(notebook):
        text = output.get("text") or output["data"].get("text/plain", "")
        assert not re.search(r"/(tmp|home|root|Users|work)/|127\.0\.0\.1| at 0x", text)


@each_notebook
def test_a_notebook_runs_without_warnings_and_leaves_no_files(path, tmp_path, monkeypatch):
    from nbclient import NotebookClient

    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = NotebookClient(read(path), timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    assert not noise(notebook)
    assert pictures(notebook) == pictures(read(path))
    assert not list(tmp_path.iterdir())


@pytest.fixture
def kernel(tmp_path):
    """Runs code in a new Jupyter kernel, and interrupts it when its progress matches a pattern."""
    from jupyter_client.manager import start_new_kernel

    manager, client = start_new_kernel(cwd=tmp_path, startup_timeout=300)

    def run(code, interrupt_at=None):
        printed = []

        def watch(message):
            nonlocal interrupt_at
            content = message["content"]
            if (text := content.get("text", content.get("data", {}).get("text/plain"))) is None:
                return
            printed.append(text)
            if interrupt_at and re.search(interrupt_at, text):
                interrupt_at = None
                manager.interrupt_kernel()

        print(code)  # shown if the kernel hangs
        reply = client.execute_interactive(textwrap.dedent(code), output_hook=watch, timeout=180)["content"]
        return reply.get("ename", "ok"), printed, reply.get("traceback")

    yield run
    client.stop_channels()
    manager.shutdown_kernel()


NESTED_BARS = """
    import xshrink as xs
    from xshrink.blocks.progress import progress_bar

    with xs.set_options(progress=True), progress_bar("Outer", 2), progress_bar("Inner", 3), progress_bar("", 4):
        pass
"""


def test_bars_within_bars_share_one_output_that_ends_empty(kernel):
    outcome, printed, _ = kernel(NESTED_BARS)
    shown = [re.findall(r"^\w+", text, re.MULTILINE) for text in printed]
    assert (outcome, shown) == ("ok", [["Outer"], ["Outer", "Inner"], ["Outer"], []])


CLUSTER = """
    from distributed import Client
    client = Client(n_workers=2, threads_per_worker=1, memory_limit="2GB", dashboard_address="127.0.0.1:0")
"""
MATRIX = """
    import pandas as pd
    import xshrink as xs

    xs.set_options(memory="20MB", progress=True)
    x = xs.simulate(20_000, 200).compute()
    undisturbed = xs.shrink_covariance(x).partial_correlation().network(top=5000).edges
    matrix = xs.shrink_covariance(x).partial_correlation()
"""
SAME_AS_UNDISTURBED = """
    resumed = matrix.network(top=5000).edges
    assert len(resumed) == 5000
    pd.testing.assert_frame_equal(resumed, undisturbed, rtol=1e-10)
"""


@pytest.mark.parametrize("setup", ["", CLUSTER], ids=["threads", "cluster"])
def test_after_ctrl_c_in_a_sweep_the_same_objects_give_the_undisturbed_result(kernel, setup):
    def succeeds(code):
        outcome, _, traceback = kernel(code)
        assert outcome == "ok", traceback

    succeeds(MATRIX + setup)
    outcome, printed, _ = kernel("matrix.network(top=5000)", interrupt_at=r"Sweeping pairs.*\| [1-9]\d*/\d+")
    assert outcome == "KeyboardInterrupt", printed
    done, total = map(int, re.findall(r"Sweeping pairs.*\| (\d+)/(\d+)", "\n".join(printed))[-1])
    assert 0 < done < total
    assert printed[-1] == ""  # the bar is gone
    if setup:
        succeeds("assert len(client.run(int)) == 2")  # the signal reached the workers too
    succeeds(SAME_AS_UNDISTURBED)
    if setup:
        succeeds("client.shutdown()")
