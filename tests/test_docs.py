import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def as_script(page):
    """A page's Python blocks and xshrink commands, in order."""
    lines = ["import subprocess"]
    for language, code in re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL):
        if language == "python":
            lines.append(code)
        else:
            commands = re.findall(r"^xshrink .*", code.replace("\\\n", " "), re.MULTILINE)
            lines += [f"subprocess.run({command!r}, shell=True, check=True)" for command in commands]
    return "\n".join(lines[len(lines) == 1 :])


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if as_script(page)]


@pytest.mark.example
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_example_runs(page, tmp_path):
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "MPLBACKEND": "Agg"}
    command = [sys.executable, "-c", as_script(page)]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
