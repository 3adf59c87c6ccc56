"""Importing the package and showing help, against importing xarray."""

import subprocess
import sys

from benchmarks import harness


def seconds(*arguments):
    return harness.best_of(lambda: subprocess.run([sys.executable, *arguments], capture_output=True, check=True), 5)


if __name__ == "__main__":
    xarray = seconds("-c", "import xarray")
    harness.within("import xshrink", seconds("-c", "import xshrink"), "import xarray", xarray, 1.2)
    harness.within("xshrink --help", seconds("-m", "xshrink", "--help"), "import xarray", xarray, 0.33)
