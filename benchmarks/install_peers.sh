#!/usr/bin/env bash
# Installs the programs that the benchmarks compare with, under .peers/. Needs micromamba and, as root, apt-get.
set -euo pipefail
peers=${XSHRINK_PEERS:-$(cd "$(dirname "$0")/.." && pwd)/.peers}
[ -d "$peers/R" ] || micromamba create -y -q -p "$peers/R" -c conda-forge \
    r-corpcor r-genenet r-st r-sda r-entropy r-infotheo r-parmigene r-pamr r-rda
Rscript -e 'library(edgeR)' 2>/dev/null || { apt-get update && apt-get install -y r-bioc-limma r-bioc-edger; }

python_peer() {
    [ -d "$peers/$1" ] || { python3 -m venv "$peers/$1" && "$peers/$1/bin/pip" install -q "${@:2}"; }
}
python_peer corals corals
python_peer scanpy scanpy
python_peer consumers decoupler viper-in-python networkx
