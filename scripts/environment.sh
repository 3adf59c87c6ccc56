# Sourced by the other scripts: `environment FOLDER EXTRAS` makes a virtual environment with xshrink in it.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

environment() {
    local folder=$1 extras=$2
    [ -x "$folder/bin/python" ] || "${PYTHON:-python3}" -m venv "$folder"
    if ! cmp -s pyproject.toml "$folder/installed.toml"; then
        "$folder/bin/python" -m pip install --quiet --editable ".$extras"
        cp pyproject.toml "$folder/installed.toml"
    fi
    export PATH="$(cd "$folder" && pwd)/bin:$PATH"
}
