"""Progress bars."""

import sys
from typing import Any

from tqdm import tqdm

from xshrink.blocks.options import option


def progress_bar(label: str, total: int | None) -> Any:
    """A plain text bar, which needs no widget extension in a notebook. A step within a step has no label, and no bar."""
    wanted = option("progress")
    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    shown = watched if wanted is None else wanted
    return tqdm(desc=label, total=total, unit="task", leave=False, delay=0 if wanted else 1, disable=not (shown and label))
